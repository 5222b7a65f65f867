"""Formats, operators and epilogues in whole arrays, with edge values in the matrices."""

from itertools import combinations

import pytest
from support.outputs import both_outputs, slow, verify

from gemmgen import Spec
from gemmgen.design.keys import EPILOGUES
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case

SHAPE = dict(pes=2, tile_n=6, lanes=4, tile_m=16)
FLOAT_STEPS = ("scale", "accumulate", "bias", "relu")


def design(name, mark=pytest.param, **keys):
    return mark(Spec(**SHAPE, **keys), id=name)


DESIGNS = [
    design("requantize", dtype="uint8", b_dtype="int8", out_dtype="int8", epilogue=EPILOGUES),
    design("bfloat16", dtype="bfloat16", out_dtype="bfloat16", epilogue=FLOAT_STEPS),
    design("int48", slow, dtype="int32", b_dtype="int16", acc_dtype="int48", epilogue=EPILOGUES),
    design("int4", dtype="int4", acc_dtype="int16"),
    design("float8", slow, dtype="float8_e4m3fn", b_dtype="float8_e5m2", acc_dtype="float16"),
    design("max-min", map_op="min", reduce_op="max", epilogue=["accumulate"]),
    design(
        "half-up", slow, dtype="int8", out_dtype="uint8", epilogue=EPILOGUES, rounding="half_up"
    ),
    design("tflite", slow, dtype="int8", epilogue=["requantize"], rounding="tflite_double"),
    design("float64", slow, dtype="float64", out_dtype="float32", epilogue=FLOAT_STEPS),
    design("float16", slow, dtype="float16", acc_dtype="float16"),
    design("uint4", slow, dtype="uint4", out_dtype="uint8"),
    design("uint16", slow, dtype="uint16", acc_dtype="uint64"),
    design("int16", slow, dtype="int16", k_width=2, epilogue=FLOAT_STEPS),
    design("int48-dequantize", slow, dtype="int16", epilogue=["scale", "bias", "dequantize"]),
    design(
        "uint48",
        slow,
        dtype="uint32",
        acc_dtype="uint48",
        epilogue=EPILOGUES,
        rounding="tflite_double",
    ),
    design(
        "int48-min-plus",
        slow,
        dtype="int32",
        acc_dtype="int48",
        map_op="add",
        reduce_op="min",
        epilogue=["accumulate", "relu"],
    ),
    design("int64", slow, dtype="int64", b_dtype="uint32", epilogue=FLOAT_STEPS),
    design("max-plus", slow, dtype="int8", map_op="add", reduce_op="max", epilogue=["accumulate"]),
    design("and-or", slow, dtype="uint8", map_op="and", reduce_op="or"),
    design("and-xor", slow, dtype="uint32", map_op="and", reduce_op="xor", k_width=2),
    design("max-product", slow, dtype="float16", map_op="max", reduce_op="multiply"),
]


@both_outputs
@pytest.mark.parametrize("spec", DESIGNS)
def test_bit_exact_with_any_steps_switched_on(output, spec):
    subsets = [
        steps
        for count in range(len(spec.epilogue) + 1)
        for steps in combinations(spec.epilogue, count)
    ]
    problems = [
        Problem(13, 5, 35),
        Problem(6, 2, 16, batch=3),
        Problem(7, 0, 17),
        Problem(3, 40, 9),
    ]
    cases = [
        random_case(spec, problem, seed, edges=edges, scatter=edges, steps=steps)
        for seed, steps in enumerate(subsets)
        for problem in (problems if steps == spec.epilogue else problems[:1])
        for edges in (False, True)
    ]
    verify(output, spec, cases)


def test_the_epilogue_keeps_the_drain_rate():
    spec = DESIGNS[0].values[0]
    problem = Problem(60, 1, 16)  # all drain
    cases = [
        random_case(spec, problem, steps=steps) for steps in ((), ("scale", "bias", "requantize"))
    ]
    plain, fused = (run.counters["total"] for run in verify("rtl", spec, cases, memory="ideal"))
    assert fused - plain <= 16  # the first tile's columns
