"""Memory images, and the judgement of what comes back."""

import numpy as np
import pytest

from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim.cases import image
from gemmgen.sim.cases.call import Ending
from gemmgen.sim.cases.case import make_case, random_case
from gemmgen_runtime.reference.epilogue import Epilogue

SPEC = Spec(dtype="int8", pes=2, lanes=4, tile_n=8, tile_m=8, bus_bytes=8)


def right_bytes(case):
    """C's buffer as a correct kernel leaves it."""
    arguments, buffer = case.call.arguments, case.call.buffers["c"]
    data = buffer.data.copy()
    elements = data[arguments["c"] - buffer.address :].view(case.expected.dtype)
    for (item, row, column), value in np.ndenumerate(case.expected):
        elements[item * arguments["stride_c"] + row * arguments["ldc"] + column] = value
    return data


def test_a_transposed_int4_operand_is_packed_low_nibble_first():
    spec = SPEC.replace(dtype="int4", bus_bytes=4)
    a = np.array([[1, -1], [2, -8], [7, 0]], np.int8)
    call = image.build_call(spec, Problem(3, 2, 1, "TN"), a, np.zeros((2, 1), np.int8))
    rows = call.buffers["a"].data.reshape(2, 4)
    assert rows[:, 0].tolist() == [0x21, 0x8F]
    assert (rows[:, 1] & 0xF).tolist() == [7, 0]
    assert (call.arguments["lda"], call.arguments["flags"]) == (8, 1)


def test_a_shared_operand_has_stride_zero_and_others_honour_the_gaps():
    placement = image.Placement(row_gap={"a": 1}, item_gap={"a": 3})
    case = random_case(SPEC, Problem(3, 9, 5, batch=2), share="b", placement=placement)
    arguments = case.call.arguments
    assert [arguments[name] for name in ("lda", "stride_a", "stride_b")] == [24, 96, 0]
    assert case.call.buffers["a"].data.size == 96 + 2 * 24 + 16


def test_scattered_buffers_are_aligned_and_apart():
    spec = SPEC.replace(epilogue=["bias", "requantize"], bus_bytes=128)
    for seed in range(20):
        buffers = random_case(spec, Problem(9, 5, 70), seed, scatter=True).call.buffers.values()
        edges = [edge for b in buffers for edge in (b.address, b.address + b.data.size)]
        assert edges == sorted(set(edges))
        assert all(edge % 128 == 0 for edge in edges)


def test_a_64_bit_alpha_takes_two_registers():
    spec = SPEC.replace(dtype="float64", epilogue=["scale"])
    one = np.ones((1, 1))
    call = make_case(spec, Problem(1, 1, 1), one, one, Epilogue(alpha=np.array(0.1))).call
    assert (call.arguments["alpha_hi"], call.arguments["alpha"]) == (0x3FB99999, 0x9999999A)


@pytest.fixture
def case():
    return random_case(SPEC, Problem(4, 3, 7, batch=2), scatter=True)


def test_the_right_answer_passes(case):
    case.verify(Ending(c=right_bytes(case)))


def test_a_mismatch_names_its_place_and_both_values():
    a, b = np.full((4, 1), 2, np.int8), np.full((1, 7), 5, np.int8)
    case = make_case(SPEC, Problem(4, 1, 7), a, b)
    data = right_bytes(case)
    data[16 + 4 * (3 * 8 + 6)] = 11
    verdict = case.judge(Ending(c=data))
    assert (verdict.ok, verdict.mismatches) == (False, 1)
    assert verdict.message == (
        "1 of 28 elements of C differ from numpy:\n"
        "  C[3, 6], PE 1, lane 2: got 11 (0x0000000b), expected 10 (0x0000000a)"
    )


@pytest.mark.parametrize("offset", [-1, 28])
def test_a_touched_guard_or_padding_byte_fails(case, offset):
    data = right_bytes(case)
    data[16 + offset] ^= 1
    verdict = case.judge(Ending(c=data))
    assert verdict.mismatches == 0
    assert verdict.message.endswith(f"from its address: {offset:+}")


@pytest.mark.parametrize(
    ("fields", "text"), [({"failure": "it hung"}, "it hung"), ({"status": 4}, "read_error")]
)
def test_right_values_do_not_excuse_a_failure(case, fields, text):
    with pytest.raises(AssertionError, match=text):
        case.verify(Ending(c=right_bytes(case), **fields))
