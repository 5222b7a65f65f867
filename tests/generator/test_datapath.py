"""How many products share a DSP. The latencies are held to the RTL's in tests/hw."""

import pytest

from gemmgen.design.dot import dsp_use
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
        dsp_use(design(dtype=a, b_dtype=b, device=device)).products
        for device in (None, "u250", "pynq-z2", "ecp5-85f")
    ]
    assert counts == [ultrascale, ultrascale, series_7, 1]


def test_no_more_products_share_a_dsp_than_there_are_lanes():
    assert [dsp_use(design(dtype="int4", lanes=n)).products for n in (1, 2, 4, 8)] == [1, 2, 4, 4]


def test_only_products_are_packed():
    assert dsp_use(design(dtype="int8", map_op="add", reduce_op="min")).products == 1


@pytest.mark.parametrize(
    ("a", "b", "ultrascale", "series_7"),
    [  # products in a DSP, and DSPs in a cascade
        ("int8", "int8", (2, 8), (2, 2)),
        ("uint8", "int8", (2, 4), (2, 1)),
        ("int8", "int4", (3, 1), (2, 8)),
        ("uint8", "int4", (3, 0), (2, 8)),
        ("int4", "int4", (4, 1), (3, 8)),
        ("int16", "int16", (1, 8), (1, 8)),
        ("int32", "int32", (1, 0), (1, 0)),
        ("q8_0", "q4_0", (2, 8), (2, 8)),
        ("mxfp4", "mxfp4", (3, 2), (2, 8)),
        ("bfloat16", "bfloat16", (2, 0), (2, 0)),
        ("float8_e4m3fn", "float8_e4m3fn", (3, 0), (3, 0)),
        ("float16", "float16", (1, 0), (1, 0)),
    ],
)
def test_cascades_by_family(a, b, ultrascale, series_7):
    uses = [
        dsp_use(design(dtype=a, b_dtype=b, k_width=16, device=device))[:2]
        for device in ("u250", "pynq-z2", "ecp5-85f")
    ]
    assert uses == [ultrascale, series_7, (1, 0)]


def test_three_products_share_a_dsp_only_where_that_saves_one():
    designs = [design(dtype="int8", b_dtype="int4", lanes=n) for n in (2, 4, 8, 16)]
    assert [dsp_use(spec).products for spec in designs] == [2, 2, 3, 3]
