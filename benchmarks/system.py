"""The whole system of `gemmgen soc`: its cycles on LiteDRAM's controller, and its routed clock."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gemmgen

SPEC = Path(__file__).parents[1] / "examples" / "ulx3s.yaml"
SIZES = ((32, 32, 32),)


def measure() -> Iterator[dict[str, Any]]:
    for size in SIZES:
        run, label = gemmgen.soc(SPEC, size=size), " x ".join(map(str, size))
        assert run.ok and run.kernel_cycles and run.call_cycles, run
        for name, ours, peer, unit in (
            ("kernel, beside its prediction", run.kernel_cycles, run.predicted_cycles, "cycles"),
            ("whole call, beside the CPU alone", run.call_cycles, run.cpu_cycles, "cycles"),
        ):
            yield {"name": f"{label}: {name}", "ours": ours, "peer": peer, "unit": unit}
    with tempfile.TemporaryDirectory() as folder:
        built = gemmgen.soc(SPEC, folder, bitstream=True)
    yield {"name": "clock", "ours": built.fmax_mhz, "limit": built.spec.clock_mhz, "unit": "MHz"}
    for kind, count in built.resources.items():
        yield {"name": kind.upper(), "ours": count}
