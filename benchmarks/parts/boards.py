"""The kernel's predicted time on whole boards, for the designs that `explore` finds by default.

No rate of tokens or images is given, since the host's share of a model is not in these times.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from results import EXAMPLES, Row, array_of, require, types_of

import gemmgen

WORK = {
    "8192³": {"size": (8192, 8192, 8192)},
    "ResNet-50": {"workload": EXAMPLES / "workloads" / "resnet50.yaml"},
    "Llama 7B, a token": {"workload": EXAMPLES / "workloads" / "llama_7b_decode.yaml"},
}
#: The work, the board, and the types of A and B.
CASES = [
    ("8192³", "u250", "float64", "float64"),
    ("8192³", "u250", "float32", "float32"),
    ("8192³", "u250", "bfloat16", "bfloat16"),
    ("8192³", "u250", "int8", "int8"),
    ("ResNet-50", "kv260", "int8", "int8"),
    ("Llama 7B, a token", "u55c", "q8_0", "q4_0"),
]


@cache
def best(work: str, device: str, dtype: str, b_dtype: str) -> Any:
    found = gemmgen.explore(device=device, dtype=dtype, b_dtype=b_dtype, **WORK[work])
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
            "units": spec.units,
            "array": f"{types_of(spec)} {array_of(spec)}",
            "kernel ms": 1000 * design.predicted.seconds,
            "GOp/s": design.gops,
        }
