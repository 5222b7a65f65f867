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


def measure() -> Iterator[Row]:
    long, one = (gemmgen.simulate(LAYER, size=(rows, K, M)) for rows in (ROWS, 1))
    built = gemmgen.synth(LAYER)
    for result in (long, one, built):
        require(result.ok, result)
    assert long.cycles and long.hls_cycles and one.cycles
    arithmetic = ROWS * K * M / LAYER.multipliers
    yield {
        "layer": f"int8 {K} × {M}, {LAYER.multipliers} multipliers",
        "busy, RTL": f"{arithmetic / long.cycles:.1%}",
        "busy, C++": f"{arithmetic / long.hls_cycles:.1%}",
        "one row, cycles": one.cycles,
        "its arithmetic": K * M // LAYER.lanes,
        **{kind.upper(): built.resources.to_dict()[kind] for kind in ("lut", "dsp", "bram")},
        "MHz": built.fmax_mhz,
    }
