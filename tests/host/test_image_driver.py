"""The driver's calls on images, against onnxruntime."""

from random import Random

import pytest
from support.image_calls import calls_of, check_random_call, emulated
from support.images import BYTES, FLOATS, WIDE

APART = BYTES.replace(units=3, banks=[0, 0, 0, 1, 1, 1, 2, 2, 2])
DESIGNS = {
    "bytes": BYTES,
    "wide": WIDE,
    "floats": FLOATS,
    "floats by three": FLOATS.replace(units=3, layouts=["TN", "NT"]),
    "separate banks": APART,
    "no engine": WIDE.replace(window_lanes=0, programs=False),
    "no convolution": BYTES.replace(convolution=False),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_random_geometries_equal_onnxruntime(name):
    spec, rng = DESIGNS[name], Random(name)
    with emulated(spec) as device:
        for kind in 12 * calls_of(spec):
            check_random_call(spec, device, rng, kind)
