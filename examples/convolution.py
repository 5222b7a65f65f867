"""A convolution as one product: im2col makes a row of A from each window of the image."""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("float_layers.yaml"))


def im2col(images, side, stride):
    """Images × height × width × channels become images × windows × (side · side · channels)."""
    windows = sliding_window_view(images, (side, side), axis=(1, 2))[:, ::stride, ::stride]
    return windows.transpose(0, 1, 2, 4, 5, 3).reshape(len(images), -1, side**2 * images.shape[3])


def convolve_directly(images, filters, stride):
    side = len(filters)
    rows, columns = (extent - side + 1 for extent in images.shape[1:3])
    return sum(
        images[:, y : y + rows : stride, x : x + columns : stride] @ filters[y, x]
        for y, x in np.ndindex(side, side)
    )


def main(backend="rtl", extent=11, channels=4, features=10, side=3, stride=2):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((2, extent, extent, channels), np.float32)
    filters = rng.standard_normal((side, side, channels, features), np.float32)

    with gemmgen.accelerator(SPEC, backend) as device:  # on a board: Accelerator.pynq("gemm.bit")
        weights = device.upload(filters.reshape(-1, features), "b")
        # Each image is uploaded while the kernel works on the one before it.
        calls = [device.start(patches, weights) for patches in im2col(images, side, stride)]
        maps = np.stack([call.wait() for call in calls])

    expected = convolve_directly(images, filters, stride)
    np.testing.assert_allclose(maps.reshape(expected.shape), expected, atol=1e-4)
    print(f"{len(images)} images agree with a direct convolution, in {device.cycles:,} cycles")


if __name__ == "__main__":
    main(*sys.argv[1:2])
