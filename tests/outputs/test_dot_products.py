"""Fused floats, block formats and DSP cascades in whole arrays, with edge values and a ragged K."""

import pytest
from support.outputs import both_outputs, slow, verify

from gemmgen import Spec
from gemmgen.design.keys import LAYOUTS
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case


def design(dtype, b_dtype, k_width, mark=slow, **keys):
    shape = {"pes": 2, "tile_n": 16, "lanes": 2, "tile_m": 16}
    spec = Spec(dtype=dtype, b_dtype=b_dtype, k_width=k_width, **shape | keys)
    return mark(spec, id=f"{dtype}-{b_dtype}-{k_width}")


DESIGNS = [
    design("bfloat16", "bfloat16", 4, pytest.param, layouts=LAYOUTS),
    design("float32", "float32", 16, lanes=1, bus_bytes=64),
    design("float64", "float64", 2),
    design("float16", "float8_e5m2", 2, acc_dtype="float16", epilogue=["bias", "accumulate"]),
    design("float8_e4m3fn", "float4_e2m1fn", 2, lanes=8, layouts=["NN", "TT"]),
    design("float4_e2m1fn", "float4_e2m1fn", 4, layouts=LAYOUTS),
    design("float4_e2m1fn", "bfloat16", 1),
    design("int8", "int8", 16),
    design("int8", "int4", 2, lanes=8),
    design("uint8", "int4", 1, lanes=8),
    design("q8_0", "nbits4", 16),
    design("nbits8", "gguf", 32),
    design("mxfp8", "mxfp8", 8),
    design("mxfp4", "mxfp4", 8, lanes=8, pes=1),
]


@both_outputs
@pytest.mark.parametrize("spec", DESIGNS)
def test_bit_exact_with_a_ragged_last_group(output, spec):
    width = spec.k_width
    sizes = [(19, 3 * width + 1, 21), (5, 1, 16), (7, 0, 9), (16, 70, 5), (33, width, 17)]
    cases = [
        random_case(spec, Problem(*size, layout), seed, edges=edges, scatter=edges)
        for seed, size in enumerate(sizes)
        for layout in spec.layouts
        for edges in (False, True)
    ]
    verify(output, spec, cases)
