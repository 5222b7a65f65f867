"""Random data must show a lost term, whatever the operators, the types and K."""

import numpy as np
import pytest

from gemmgen import Problem, Spec, check
from gemmgen.sim.cases.case import random_product
from gemmgen_runtime import reference
from gemmgen_runtime.operators import OPERATORS
from gemmgen_runtime.reference.arithmetic import same

INTEGERS = [
    ("int8", None, None),
    ("uint8", None, None),
    ("uint8", "uint32", "uint8"),
    ("int4", "int8", None),
    ("int16", "int32", "int8"),
    ("int32", None, None),
    ("int8", "int32", "uint8"),
    ("uint64", None, None),
]
FLOATS = [
    ("float32", None, None),
    ("bfloat16", "bfloat16", None),
    ("float8_e5m2", "float16", "float8_e4m3fn"),
    ("float16", "float32", "float8_e5m2"),
]


def designs(map_op, reduce_op):
    epilogues = [[], ["accumulate", "relu"]]
    if (map_op, reduce_op) == ("multiply", "add"):
        scaled = ["scale", "accumulate", "bias", "relu"]
        epilogues += [scaled, [*scaled, "requantize"], ["requantize"]]
    for dtype, acc, out in INTEGERS + FLOATS:
        for epilogue in epilogues:
            types = {"dtype": dtype, "acc_dtype": acc, "out_dtype": out}
            shape = {"pes": 1, "lanes": 1, "tile_n": 16, "tile_m": 16}
            spec = Spec(**types, **shape, map_op=map_op, reduce_op=reduce_op, epilogue=epilogue)
            if check(spec).ok:
                yield spec


def hidden(spec, size, terms, seed=0):
    """Those of `terms` whose loss leaves C as it is."""
    product = random_product(spec, Problem(*size), np.random.default_rng(seed))
    kept = np.array([np.delete(np.arange(size[1]), k) for k in terms])
    a, b = product.a[0][:, kept].swapaxes(0, 1), product.b[0][kept]
    c = reference.gemm(spec, a, b, product.epilogue)
    unchanged = same(c, product.expected, spec.out).all((1, 2))
    return [k for k, is_hidden in zip(terms, unchanged, strict=True) if is_hidden]


@pytest.mark.parametrize("reduce_op", OPERATORS)
@pytest.mark.parametrize("map_op", [name for name, op in OPERATORS.items() if op.maps])
def test_a_lost_first_or_last_term_shows_at_large_k(map_op, reduce_op):
    found = {repr(spec): hidden(spec, (8, 200, 8), [0, 199]) for spec in designs(map_op, reduce_op)}
    assert found
    assert {spec: lost for spec, lost in found.items() if lost} == {}


@pytest.mark.parametrize(
    "keys",
    [
        {"dtype": "int8", "map_op": "add", "reduce_op": "min"},
        {"dtype": "uint8", "map_op": "add", "reduce_op": "max"},
        {"dtype": "float32", "map_op": "add", "reduce_op": "min"},
        {"dtype": "uint8", "map_op": "and", "reduce_op": "or"},
        {"dtype": "uint8", "out_dtype": "uint8"},
        {"dtype": "uint8", "out_dtype": "uint8", "epilogue": ["bias", "requantize", "relu"]},
        {"dtype": "float16", "out_dtype": "float8_e4m3fn"},
    ],
)
def test_every_term_shows_where_c_has_room(keys):
    spec = Spec(**keys, pes=1, lanes=1, tile_n=16, tile_m=16)
    assert hidden(spec, (16, 128, 16), range(128)) == []
    assert hidden(spec, (1, 1000, 1), [999]) == []
