"""How many products share a DSP. The latencies are held to the RTL's in tests/hw."""

import pytest

from gemmgen.design.datapath import products_per_dsp
from gemmgen.design.spec import Spec


def design(**keys):
    return Spec(**{"pes": 4, "lanes": 8, "tile_n": 64, "tile_m": 64, **keys})


@pytest.mark.parametrize(
    ("a", "b", "ultrascale", "series_7"),
    [
        ("int4", "int4", 4, 3),
        ("uint4", "uint4", 4, 3),
        ("int8", "int8", 2, 2),
        ("uint8", "uint8", 2, 2),
        ("uint8", "int4", 3, 2),
        ("int4", "int8", 2, 2),
        ("uint16", "int4", 2, 2),
        ("int16", "int8", 1, 1),
        ("int16", "int16", 1, 1),
        ("int4", "int64", 1, 1),
        ("int32", "int4", 1, 1),
        ("float8_e5m2", "float8_e5m2", 1, 1),
    ],
)
def test_products_per_dsp_by_family(a, b, ultrascale, series_7):
    counts = [
        products_per_dsp(design(dtype=a, b_dtype=b, device=device))
        for device in (None, "u250", "pynq-z2", "ecp5-85f")
    ]
    assert counts == [ultrascale, ultrascale, series_7, 1]


def test_no_more_products_share_a_dsp_than_there_are_lanes():
    assert [products_per_dsp(design(dtype="int4", lanes=n)) for n in (1, 2, 4, 8)] == [1, 2, 4, 4]


def test_only_products_are_packed():
    assert products_per_dsp(design(dtype="int8", map_op="add", reduce_op="min")) == 1
