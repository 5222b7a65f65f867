"""The whole system of `gemmgen soc`: its cycles on LiteDRAM's controller, and its routed clock."""

import tempfile
from collections.abc import Iterator

from results import EXAMPLES, Row, require

import gemmgen

SPEC = EXAMPLES / "ulx3s.yaml"
SIZE = (32, 32, 32)


def cycles() -> Iterator[Row]:
    run = gemmgen.soc(SPEC, size=SIZE)
    require(run.ok and run.kernel_cycles and run.call_cycles, run)
    for what, count in (
        ("the CPU alone", run.cpu_cycles),
        ("a call, with packing and cache flushes", run.call_cycles),
        ("the kernel in it", run.kernel_cycles),
        ("the kernel, predicted", run.predicted_cycles),
    ):
        yield {"what": what, "figure": f"{count:,} cycles"}


def measure() -> Iterator[Row]:
    yield from cycles()
    with tempfile.TemporaryDirectory() as folder:
        built = gemmgen.soc(SPEC, folder, bitstream=True)
    require(built.ok, built)
    yield {"what": "routed clock, speed grade 6", "figure": f"{built.fmax_mhz:.1f} MHz"}
    used = (f"{count:,} {kind.upper()}" for kind, count in built.resources.items() if count)
    yield {"what": "size", "figure": ", ".join(used)}
