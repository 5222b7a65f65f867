"""The kernel's predicted time on whole boards, for the designs that `explore` finds."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from results import EXAMPLES, Row, array_of, require, types_of

import gemmgen

WORK = {
    "8192³": {"size": (8192, 8192, 8192)},
    "Llama 7B, a token": {"workload": EXAMPLES / "workloads" / "llama_7b_decode.yaml"},
}
#: The work, the board, the types of A and B, and the target.
CASES = [
    ("8192³", "u250", "float64", "float64", "both"),
    ("8192³", "u250", "float32", "float32", "rtl"),
    ("8192³", "u250", "float32", "float32", "hls"),
    ("8192³", "u250", "bfloat16", "bfloat16", "both"),
    ("8192³", "u250", "int8", "int8", "both"),
]
CLOCK_MHZ = 300


@cache
def best(work: str, device: str, dtype: str, b_dtype: str, target: str) -> Any:
    keys = {"device": device, "dtype": dtype, "b_dtype": b_dtype, "target": target}
    found = gemmgen.explore(**keys, clock_mhz=CLOCK_MHZ, top=1, **WORK[work])
    require(found.ok, found)
    checked = gemmgen.check(found.best.spec, **WORK[work])
    # The time leaves out uploads, so it holds only if the weights can stay on the board.
    (capacity,) = (rule for rule in checked.to_dict()["rules"] if rule["name"] == "capacity")
    require(checked.ok and capacity["ok"], checked)
    return found.best


def measure() -> Iterator[Row]:
    for case in CASES:
        design = best(*case)
        spec = design.spec
        yield {
            "work": case[0],
            "board": f"{spec.device}, {spec.clock_mhz:g} MHz",
            "target": spec.target,
            "units": spec.units,
            "array": f"{types_of(spec)} {array_of(spec)}",
            "kernel ms": 1000 * design.predicted.seconds,
            "GOp/s": design.gops,
        }
