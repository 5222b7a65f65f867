"""The C++ loses subnormals where it uses AMD's float cores, and only there. The RTL keeps them."""

import numpy as np
import pytest
from support.outputs import run_hls, slow

import gemmgen
from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import make_case, random_product
from gemmgen_runtime import reference
from gemmgen_runtime.reference.arithmetic import same, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue, finish
from gemmgen_runtime.reference.subnormals import may_reach_cores

SHAPE = dict(pes=2, lanes=2, tile_n=4, tile_m=8)
SPEC = Spec(**SHAPE)
TINY = 2.0**-126


def one_sum(spec, a, b, flush):
    x, y = np.array([a], spec.a.dtype), np.array([b], spec.b.dtype).T
    return reference.product(spec, x, y, flush=flush)


@pytest.mark.parametrize(
    ("keys", "a", "b", "kept", "flushed"),
    [
        ({}, [TINY / 2], [4], 2 * TINY, 0),  # an operand
        ({}, [TINY, TINY], [0.5, 1], 1.5 * TINY, TINY),  # a product
        ({}, [1.5 * TINY, TINY, TINY], [1, -1, 1], 1.5 * TINY, TINY),  # a sum
        ({}, [TINY, 1.5 * TINY], [1, -1], -TINY / 2, -0.0),
        ({"dtype": "float64"}, [2.0**-1023], [4], 2.0**-1021, 0),
        ({"dtype": "float64"}, [TINY / 2], [1], TINY / 2, TINY / 2),
        ({"dtype": "bfloat16", "acc_dtype": "bfloat16"}, [TINY / 2], [4], 2 * TINY, 0),
        ({"dtype": "float16", "acc_dtype": "float16"}, [2.0**-24], [1], 2.0**-24, 2.0**-24),
        ({"k_width": 2}, [TINY / 2], [4], 2 * TINY, 2 * TINY),  # a fused product is integer logic
        ({"k_width": 2}, [TINY / 2], [1], TINY / 2, 0),  # but its addition to the sum is not
        ({"map_op": "min", "reduce_op": "max"}, [TINY / 2], [1], TINY / 2, TINY / 2),
        ({"map_op": "add", "reduce_op": "min"}, [TINY / 2], [TINY], 1.5 * TINY, TINY),
    ],
)
def test_the_reference_flushes_only_in_the_cores(keys, a, b, kept, flushed):
    spec = Spec(**SHAPE, **keys)
    for flush, right in ((False, kept), (True, flushed)):
        assert to_bits(one_sum(spec, a, b, flush)) == to_bits(np.array(right, spec.acc.dtype))


def test_the_epilogue_flushes_in_its_arithmetic_alone():
    spec, sums = SPEC.replace(epilogue=["scale", "relu"]), np.float32([[TINY / 2]])
    assert finish(spec, sums, Epilogue(relu=True), flush=True) == TINY / 2
    assert finish(spec, sums, Epilogue(alpha=np.float32(4)), flush=True) == 0


@pytest.mark.parametrize("keys", [{}, {"k_width": 4}, {"map_op": "add"}, {"dtype": "bfloat16"}])
def test_the_second_reference_is_skipped_only_where_it_would_be_the_same(keys):
    spec, rng, skipped = Spec(**SHAPE, **keys), np.random.default_rng(0), 0
    for power in range(-130, 0, 3):
        a, b = (np.ldexp(rng.uniform(-2, 2, (8, 8)), power).astype(spec.a.dtype) for _ in "ab")
        if not may_reach_cores(spec, a, b):
            skipped += 1
            kept, flushed = (reference.product(spec, a, b, flush=on) for on in (False, True))
            assert same(kept, flushed, spec.acc).all()
    assert 0 < skipped < 20


@pytest.mark.parametrize(
    "keys",
    [
        dict(epilogue=["scale", "accumulate", "bias"]),
        slow(dict(dtype="float64", epilogue=["scale", "bias"])),
        slow(dict(dtype="bfloat16", acc_dtype="bfloat16", epilogue=["accumulate"])),
        slow(dict(k_width=2)),
    ],
)
def test_the_cpp_is_the_flushing_reference(keys):
    spec, rng = Spec(**SHAPE, **keys), np.random.default_rng(0)
    problem, least = Problem(9, 3, 11), -1022 if spec.acc.bits == 64 else -126
    usual = random_product(spec, problem, rng)
    a = np.ldexp(rng.uniform(-4, 4, (9, 3)), least).astype(spec.a.dtype)
    b = rng.uniform(-2, 2, (3, 11)).astype(spec.b.dtype)
    scale = Epilogue(alpha=usual.epilogue.alpha)
    cases = [make_case(spec, problem, a, b, steps) for steps in (None, scale, usual.epilogue)]
    endings = run_hls(spec, [case.call for case in cases], optimize=False)
    for case, ending in zip(cases, endings, strict=True):
        case.verify(ending)
    assert not same(cases[0].flushed, cases[0].expected, spec.out).all()


def test_simulate_says_where_the_outputs_differ():
    a, b = np.float32([[TINY / 2], [1]]), np.float32([[4]])
    result = gemmgen.simulate(SPEC, a, b, backend="hls")
    assert result.ok and result.c.tolist() == [[0], [4]]
    [note] = [note for note in result.notes if "subnormals" in note]
    assert "differ in 1 element of C" in note and "the result is the HLS C++'s" in note
    assert "subnormals" not in "".join(gemmgen.simulate(SPEC, a[1:], b, backend="hls").notes)
    with gemmgen.accelerator(SPEC, backend="hls") as device:
        assert device.matmul(a, b).tolist() == [[0], [4]]


@pytest.mark.parametrize(("target", "first"), [("hls", 0), ("rtl", 2 * TINY), ("both", 2 * TINY)])
def test_the_numpy_backend_gives_what_the_targets_board_will(target, first):
    spec = SPEC.replace(target=target, epilogue=["scale"], programs=True)
    a, b = np.float32([[TINY / 2], [1]]), np.float32([[4]])
    assert gemmgen.simulate(spec, a, b, backend="numpy").c.tolist() == [[first], [4]]
    with gemmgen.accelerator(spec) as device:
        assert device.matmul(a, b).tolist() == [[first], [4]]
        assert device.matmul(a[1:], b, alpha=TINY / 2).tolist() == [[first]]
        x, w = device.upload(a, "a"), device.upload(b, "b")
        with device.record() as program:
            results = [device.matmul(x, w, on_device=True) for _ in range(2)]
        program.run()
        assert [y.numpy().tolist() for y in results] == [[[first], [4]]] * 2


@pytest.mark.slow
def test_each_output_is_held_to_its_own_reference():
    result = gemmgen.simulate(SPEC, np.float32([[TINY / 2]]), np.float32([[4]]))
    assert result.ok and result.c.tolist() == [[2 * TINY]]
    assert "the result is the RTL's" in "".join(result.notes)
