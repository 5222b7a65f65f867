"""The dequantize step, 64-bit requantising and per-item values, in both outputs."""

import numpy as np
import pytest
from support.outputs import both_outputs, slow, verify

import gemmgen
from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case

SHAPE = {"pes": 3, "tile_n": 6, "lanes": 4, "tile_m": 16}
#: Its tiles' row scales begin inside bus words.
DYNAMIC = Spec(dtype="uint8", b_dtype="int8", epilogue=["bias", "dequantize", "relu"], **SHAPE)
DESIGNS = [
    pytest.param(DYNAMIC, id="float32"),
    slow(
        DYNAMIC.replace(
            tile_n=99, acc_dtype="int64", out_dtype="bfloat16", epilogue="scale,dequantize"
        ),
        id="tall-bfloat16",
    ),
    slow(DYNAMIC.replace(pes=1, tile_n=1, bus_bytes=4, epilogue="dequantize"), id="one-row"),
    slow(
        Spec(dtype="int16", acc_dtype="int64", out_dtype="int16", **SHAPE).replace(
            epilogue="accumulate,bias,requantize"
        ),
        id="int64-requantize",
    ),
]


@both_outputs
@pytest.mark.parametrize("spec", DESIGNS)
def test_bit_exact_with_shared_and_per_item_values(output, spec):
    tall, wide = 3 * spec.tile_n + 1, 2 * spec.tile_m + 3
    problems = [
        Problem(tall, 3, wide, batch=2),
        Problem(1, 5, 1, batch=40),
        Problem(7, 0, 9, batch=2),
    ]
    cases = [
        random_case(spec, problem, seed, edges=bool(seed), scatter=True, per_item=per_item)
        for problem in problems
        for seed, per_item in ((0, True), (1, True), (2, False))
    ]
    for step in spec.epilogue:
        others = [other for other in spec.epilogue if other != step]
        cases.append(random_case(spec, problems[0], steps=others, per_item=True))
    verify(output, spec, cases)


def test_dequantize_switched_off_gives_the_sum_as_a_float():
    spec = DYNAMIC.replace(dtype="int32")
    c = gemmgen.simulate(spec, [[2**24 + 1], [2**24 + 3], [-7]], [[1]], backend="numpy").c
    assert c.dtype == np.float32 and c.ravel().tolist() == [2**24, 2**24 + 4, -7]


def test_each_item_has_its_own_scales():
    rows, columns = np.array([[1, 2], [3, 4]]), np.array([[1, 10, 100], [5, 50, 500]])
    a, b = np.ones((2, 2, 1), int), np.ones((1, 3), int)
    run = gemmgen.simulate(DYNAMIC, a, b, backend="numpy", row_scale=rows, column_scale=columns)
    np.testing.assert_array_equal(run.c, rows[:, :, None] * columns[:, None])


def test_dequantize_equals_onnx_dynamic_quantisation_bit_for_bit():
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        layer (float[n, k] x, uint8[k, m] w, uint8[m] w_zero, float[m] w_scale)
            => (float[n, m] y, uint8[n, k] q, float q_scale, uint8 q_zero) {
          q, q_scale, q_zero = DynamicQuantizeLinear(x)
          sums = MatMulInteger(q, w, q_zero, w_zero)
          real = Cast<to = 1>(sums)
          scales = Mul(q_scale, w_scale)
          y = Mul(real, scales)
        }
    """)
    rng = np.random.default_rng(0)
    given = {
        "x": rng.normal(4, 2, (20, 3000)).astype(np.float32),
        "w": rng.integers(0, 256, (3000, 24), np.uint8),
        "w_zero": rng.integers(0, 256, 24, np.uint8),
        "w_scale": rng.uniform(0.001, 0.1, 24).astype(np.float32),
    }
    session = runtime.InferenceSession(model.SerializeToString())
    y, q, q_scale, q_zero = session.run(None, given)
    bias = -int(q_zero) * (given["w"].astype(int) - given["w_zero"]).sum(0)
    options = {"row_scale": q_scale, "column_scale": given["w_scale"], "b_zero": given["w_zero"]}
    spec = DYNAMIC.replace(b_dtype="uint8")
    c = gemmgen.simulate(spec, q, given["w"], backend="numpy", bias=bias, **options).c
    assert np.abs(c / (q_scale * given["w_scale"])).max() > 2**24  # so the sums are rounded too
    np.testing.assert_array_equal(c, y)
