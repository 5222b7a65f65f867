"""The three products of a linear layer's forward and backward pass, all on one build.

X, W and dY stay in memory as they are. Only the layout flag changes from call to call.
"""

import sys
from pathlib import Path

import numpy as np

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("float_layers.yaml"))


def main(backend="both", samples=24, inputs=40, outputs=18):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((samples, inputs), np.float32)
    w = rng.standard_normal((inputs, outputs), np.float32)
    dy = rng.standard_normal((samples, outputs), np.float32)

    for name, a, b, layout in (
        ("Y = X W", x, w, "NN"),
        ("dX = dY W'", dy, w.T, "NT"),
        ("dW = X' dY", x.T, dy, "TN"),
    ):
        run = gemmgen.simulate(SPEC, a, b, layout=layout, backend=backend)
        assert run.ok, run
        # `ok` is bit for bit. BLAS adds in another order, so it agrees only to rounding.
        np.testing.assert_allclose(run.c, a @ b, atol=1e-4)
        print(f"{name:<11} {run.summary}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
