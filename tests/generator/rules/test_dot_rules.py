"""What the rule `formats` says about fused floats and block formats."""

import pytest

from gemmgen import Spec, check

SHAPE = {"pes": 2, "lanes": 2, "tile_n": 32, "tile_m": 32}


def refusal(**keys):
    """The message, and the design after the first fix, which `check` must accept."""
    spec = Spec(**SHAPE, **keys)
    rule = next(rule for rule in check(spec).errors if rule.name == "formats")
    fixed = spec.replace(**rule.fixes[0])
    assert check(fixed).ok
    return rule.message, fixed


@pytest.mark.parametrize(
    ("given", "nearest"),
    [
        (("float32", "q4_0"), ("q8_0", "q4_0")),
        (("float32", "nbits4"), ("nbits8", "nbits4")),
        (("bfloat16", "mxfp4"), ("mxfp8", "mxfp4")),
        (("int8", "mxfp4"), ("mxint8", "mxfp4")),
        (("mxfp8", "q4_0"), ("q8_0", "q4_0")),
        (("q4_0", "q8_0"), ("q8_0", "q8_0")),
        (("q8_0", "int4"), ("q8_0", "q4_0")),
    ],
)
def test_a_pair_that_is_not_offered_gets_the_nearest(given, nearest):
    message, fixed = refusal(dtype=given[0], b_dtype=given[1])
    assert message == (
        f"dtype is {given[0]} and b_dtype is {given[1]}, a pair that is not offered; "
        f"the nearest is {nearest[0]} x {nearest[1]}"
    )
    assert (fixed.dtype, fixed.b_dtype) == nearest


@pytest.mark.parametrize(
    ("keys", "words", "mended"),
    [
        ({"dtype": "bfloat16", "k_width": 32}, "at most 16 float products", {"k_width": 16}),
        ({"map_op": "add", "k_width": 2}, "only under multiply/add", {"k_width": 1}),
        ({"dtype": "nvfp4", "k_width": 32}, "a whole block of 16", {"k_width": 16}),
        ({"dtype": "mxfp4", "k_width": 1}, "from 8 elements", {"k_width": 8}),
        ({"dtype": "q8_0", "acc_dtype": "float16"}, "in float32", {"acc_dtype": "float32"}),
        ({"dtype": "q8_0", "reduce_op": "max"}, "multiplied and added", {"reduce_op": "add"}),
        ({"dtype": "q8_0", "out_dtype": "q8_0"}, "only A and B", {"out_dtype": "float32"}),
        ({"dtype": "int8", "acc_dtype": "mxint8"}, "only A and B", {"acc_dtype": "int32"}),
    ],
)
def test_a_fault_is_named_and_mended(keys, words, mended):
    message, fixed = refusal(**keys)
    assert words in message
    assert {key: getattr(fixed, key) for key in mended} == mended
