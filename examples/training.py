"""The three products of a linear layer's forward and backward pass, all on one build.

X, W and dY stay on the device as they are. Only the layout flag changes from call to call.
"""

import sys
from pathlib import Path

import numpy as np

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("float_layers.yaml"))


def main(backend="rtl", samples=24, inputs=40, outputs=18):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((samples, inputs), np.float32)
    w = rng.standard_normal((inputs, outputs), np.float32)
    dy = rng.standard_normal((samples, outputs), np.float32)

    with gemmgen.accelerator(SPEC, backend) as device:  # on a board: Accelerator.pynq("gemm.bit")
        on_x, on_w, on_dy = device.upload(x, "a"), device.upload(w, "b"), device.upload(dy, "a")
        uploaded = device.transferred["to_device"]
        for name, a, b, expected in (
            ("Y = X W", on_x, on_w, x @ w),
            ("dX = dY W'", on_dy, on_w.T, dy @ w.T),
            ("dW = X' dY", on_x.T, on_dy, x.T @ dy),
        ):
            # BLAS adds in another order, so it agrees only to rounding.
            np.testing.assert_allclose(device.matmul(a, b), expected, atol=1e-4)
            print(f"{name:<11} agrees with numpy, in {device.counters['total']:,} cycles")
        print(f"The products sent {device.transferred['to_device'] - uploaded} more bytes.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
