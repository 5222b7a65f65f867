"""A quantised network that stays on the device, from its image to its scores, in one launch.

A convolution and a pooling write their channels side by side, which concatenates them. An average
over all pixels and a classifier follow.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("int8_images.yaml"))
SIDE, CHANNELS, FEATURES, CLASSES, ZERO = 8, 8, 16, 5, -3


def with_numpy(image, filters, classifier):
    padded = np.pad(image.astype(int) - ZERO, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]
    convolved = np.rint(np.einsum("nyxcij,ijcm->nyxm", windows, filters) / 1024).clip(0, 127)
    pooled = image.reshape(1, SIDE // 2, 2, SIDE // 2, 2, CHANNELS).max((2, 4))
    means = np.rint(np.concatenate([convolved, pooled], -1).mean((1, 2)))
    return np.rint(means @ classifier / 512).clip(-128, 127)


def main(backend="rtl", images=2):
    rng = np.random.default_rng(0)
    filters = rng.integers(-127, 128, (3, 3, CHANNELS, FEATURES), np.int8)
    classifier = rng.integers(-127, 128, (FEATURES + CHANNELS, CLASSES), np.int8)
    layer = gemmgen.requantization(
        filters.reshape(-1, FEATURES), a_scale=1 / 16, a_zero=ZERO, b_scale=1 / 128, c_scale=1 / 2
    )

    with gemmgen.accelerator(SPEC, backend) as device:  # on a board: Accelerator.pynq("gemm.bit")
        x = device.empty((1, SIDE, SIDE, CHANNELS), "image")
        joined = device.empty((1, SIDE // 2, SIDE // 2, FEATURES + CHANNELS), "image")
        first, last = device.upload(filters, "filter"), device.upload(classifier, "b")
        windows = {"stride": 2, "padding": 1, "pad_value": ZERO}
        with device.record() as program:
            left, right = joined[..., :FEATURES], joined[..., FEATURES:]
            device.convolve(x, first, **windows, **layer.options(), relu=True, out=left)
            device.pool(x, "max", 2, out=right)
            means = device.pool(joined, "sum", multiplier=1, shift=4, on_device=True)  # 16 pixels
            scores = device.matmul(means[:, 0, 0], last, multiplier=1, shift=9, on_device=True)

        for image in rng.integers(-128, 128, (images, *x.shape), np.int8):
            x[...] = image
            program.run()
            np.testing.assert_array_equal(scores.numpy(), with_numpy(image, filters, classifier))
    print(f"{images} images agree with numpy, in {device.launches} launches")


if __name__ == "__main__":
    main(*sys.argv[1:2])
