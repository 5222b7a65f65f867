"""A stream block's cycles in both outputs, and its size and clock. It needs the `synth` extra."""

from collections.abc import Iterator
from functools import partial

from results import Row, require, with_tools

import gemmgen

conditions = partial(with_tools, "Yosys", "nextpnr-ecp5")

K, M, ROWS = 64, 32, 2000
LAYER = gemmgen.Spec(
    ports="stream", weights=(K, M), dtype="int8", pes=4, lanes=4, bus_bytes=4, device="ecp5-85f"
)


def cycles_of(spec: gemmgen.Spec) -> Row:
    long, one = (gemmgen.simulate(spec, size=(rows, K, M)) for rows in (ROWS, 1))
    for result in (long, one):
        require(result.ok, result)
    assert long.cycles and long.hls_cycles
    arithmetic = ROWS * K * M / spec.multipliers
    return {
        "layer": f"int8 {K} × {M}, {spec.multipliers} multipliers",
        "bus_bytes": spec.bus_bytes,
        "busy, RTL": f"{arithmetic / long.cycles:.1%}",
        "busy, C++": f"{arithmetic / long.hls_cycles:.1%}",
        "one row, cycles": one.cycles,
        "its arithmetic": K * M // spec.lanes,
    }


def measure() -> Iterator[Row]:
    built = gemmgen.synth(LAYER)
    require(built.ok and built.fmax_mhz, built)
    size = {kind.upper(): built.resources.to_dict()[kind] for kind in ("lut", "dsp", "bram")}
    yield {**cycles_of(LAYER), **size, "MHz": built.fmax_mhz}
    yield cycles_of(LAYER.replace(device="none", bus_bytes="auto"))
