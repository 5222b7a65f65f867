"""Calls on images, where only the runtime is installed."""

import numpy as np
from support.emulated import assert_same, connect

KEYS = {"dtype": "int8", "pes": 2, "lanes": 4, "tile_n": 4, "tile_m": 16, "bus_bytes": 8}


def test_a_convolution_with_groups_and_a_pooling():
    device = connect(KEYS, convolution=True, window_lanes=4, units=2)
    rng = np.random.default_rng(0)
    image, weights = rng.integers(-99, 99, (2, 5, 4, 18)), rng.integers(-99, 99, (2, 3, 2, 27))
    windows = np.lib.stride_tricks.sliding_window_view(image, (2, 3), (1, 2))
    by_group = windows.reshape(2, 4, 2, 9, 2, 2, 3), weights.reshape(2, 3, 2, 9, 3)
    expected = np.einsum("nyxgcij,ijcgm->nyxgm", *by_group).reshape(2, 4, 2, 27)
    assert_same(device.convolve(image, weights, groups=9), expected.astype(np.int32))
    assert_same(device.pool(image, "max", (2, 3), stride=1), windows.max((4, 5)).astype(np.int32))
