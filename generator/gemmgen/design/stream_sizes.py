"""The tile of a stream block, which follows from its weights."""

from collections.abc import Mapping
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen_runtime.intmath import ceil_div, next_pow2

#: Cycles of a step that cover the accumulate loop of the usual types, in both outputs.
_INTEGER_STEP, _FLOAT_STEP = 4, 16


def stream_sizes(given: Mapping[str, Any], sums_floats: bool) -> dict[str, int]:
    """The sizes that take the place of those given. A memory kernel has none.

    Rows of C leave whole. A tile narrower than a row would need a buffer for the others' results
    and a second one to replay A, so the tile spans all the columns.
    """
    weights = given.get("weights")
    if given.get("ports") != "stream":
        if weights:
            raise InputError(
                f"weights is {list(weights)}, but only a stream block holds B on chip; "
                "set ports: stream, or take weights out"
            )
        return {}
    if not weights:
        raise InputError(
            "ports is stream, but weights is not given; set it to the shape of B as [K, M], "
            "such as weights: [64, 32]"
        )
    m, lanes = weights[1], given.get("lanes")
    if not lanes and "inner_m" in given:
        lanes = next_pow2(ceil_div(given.get("tile_m", m), given["inner_m"]))
    if not lanes or not ("pes" in given or {"tile_n", "inner_n"} <= given.keys()):
        raise InputError(
            "a stream block needs pes and lanes; set for example pes: 4 and lanes: 8, or let "
            "`gemmgen explore --rate` choose them"
        )
    inner_m = ceil_div(m, lanes)
    sizes = {"lanes": lanes, "inner_m": inner_m, "tile_m": lanes * inner_m}
    if not given.keys() & {"tile_n", "inner_n"}:
        sizes["inner_n"] = ceil_div(_FLOAT_STEP if sums_floats else _INTEGER_STEP, inner_m)
    return sizes
