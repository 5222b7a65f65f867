# One training step of a linear layer Y = X W, with 512 samples, inputs and outputs.
- {name: forward, n: 512, k: 512, m: 512, layout: NN}  # Y = X W
- {name: input-gradient, n: 512, k: 512, m: 512, layout: NT}  # dX = dY W^T
- {name: weight-gradient, n: 512, k: 512, m: 512, layout: TN}  # dW = X^T dY
