# One float32 build for training and attention. The layout is picked per call.
dtype: float32
pes: 4
lanes: 2
tile_n: 16
tile_m: 16
layouts: [NN, NT, TN]
epilogue: [scale]
