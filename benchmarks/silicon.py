"""Clock rates from nextpnr, densities from Yosys, and the resource model's error against Yosys.

It needs the `synth` extra, and about 40 minutes of one core when nothing is cached.
"""

from collections.abc import Iterator
from typing import Any

import gemmgen
from gemmgen.commands.synth import count_blocks
from gemmgen.design.keys import LAYOUTS
from gemmgen.resources import Resources, estimate, total
from gemmgen.synthesis.yosys import map_design

Row = dict[str, Any]


def design(device: str, dtype: str, array: str, tile: str, **keys: Any) -> gemmgen.Spec:
    (pes, lanes), (tile_n, tile_m) = (text.split("x") for text in (array, tile))
    sizes = {"pes": pes, "lanes": lanes, "tile_n": tile_n, "tile_m": tile_m}
    return gemmgen.Spec(device=device, dtype=dtype, **sizes, **keys)


INT8_SMALL = design("ecp5-85f", "int8", "8x4", "64x64")
#: The same rows and columns per PE. Full drain queues would take more block RAM than there is.
INT8_LARGE = design("ecp5-85f", "int8", "32x4", "256x64", drain_rows=1)
FLOAT32 = design("ecp5-85f", "float32", "4x2", "32x32")
FUSED = design("ecp5-85f", "bfloat16", "2x2", "32x32", k_width=4)

#: No constant of the resource model was fitted to these. Keep it so: calibrate on others.
HELD_OUT = {
    "int4": design("u250", "int4", "12x16", "192x256", bus_bytes=32, layouts=["NT"]),
    "int8": design("u250", "int8", "96x32", "384x384", k_width=4, a_width=8),
    "int16": design(
        "zcu102", "int16", "10x4", "120x96", layouts=LAYOUTS, epilogue=["accumulate", "bias"]
    ),
    "float32": design("u250", "float32", "128x8", "512x512", a_width=2, drain_width=16),
    "bfloat16": design(
        "kv260", "bfloat16", "8x4", "256x256", out_dtype="bfloat16", epilogue=["scale", "relu"]
    ),
    "uint8 requantized": design(
        "pynq-z2",
        "uint8",
        "8x4",
        "64x96",
        b_dtype="int8",
        out_dtype="int8",
        k_width=2,
        epilogue=["bias", "requantize", "relu"],
    ),
    "int16 min-plus": design(
        "ecp5-85f", "int16", "6x4", "48x64", map_op="add", reduce_op="min", layouts=["TN", "TT"]
    ),
    "fused float16": design("u250", "float16", "12x4", "96x128", k_width=8),
    "mxfp8 x mxfp4": design("kv260", "mxfp8", "4x2", "64x64", b_dtype="mxfp4"),
    "float16": design("ecp5-85f", "float16", "4x4", "64x64", epilogue=["bias"]),
}

#: With no epilogue, every DSP outside the PEs computes addresses.
ADDRESSING = HELD_OUT["int16"].replace(epilogue=[])


def mapped(spec: gemmgen.Spec) -> dict[str, Resources]:
    return count_blocks(map_design(spec, spec.board, None))


def row(name: str, ours: float, limit: float | str | None, unit: str) -> Row:
    return {"name": name, "ours": ours, "limit": limit, "peer": None, "unit": unit}


def clock_rates() -> Iterator[Row]:
    small, large, floats = (gemmgen.synth(s).fmax_mhz for s in (INT8_SMALL, INT8_LARGE, FLOAT32))
    yield row("ecp5-85f clock, int8 8x4", small, ">= 125", "MHz")
    yield row("ecp5-85f clock, int8 32x4", large, f">= {0.85 * small:.1f}", "MHz")
    yield row("ecp5-85f clock, float32 4x2", floats, ">= 80", "MHz")
    yield row("ecp5-85f clock, bfloat16 2x2x4", gemmgen.synth(FUSED).fmax_mhz, ">= 100", "MHz")


def densities(blocks: dict[str, dict[str, Resources]]) -> Iterator[Row]:
    for dtype, least in (("int4", 3), ("int8", 2), ("int16", 1)):
        products = HELD_OUT[dtype].multipliers / blocks[dtype]["pes"].dsp
        yield row(f"UltraScale+ {dtype} products per DSP", products, f">= {least}", "")
    pes, count = blocks["float32"]["pes"], HELD_OUT["float32"].multipliers
    name = "UltraScale+ float32 multiply-accumulate, with its share of the PE"
    yield row(name, pes.dsp / count, "<= 2", "DSP")
    yield row(name, pes.lut / count, "<= 1100", "LUT")
    addressing = mapped(ADDRESSING)
    outside = total(addressing.values()).dsp - addressing["pes"].dsp
    yield row("address arithmetic, every layout and a 120x96 tile", outside, "<= 8", "DSP")


def model_errors(blocks: dict[str, dict[str, Resources]]) -> Iterator[Row]:
    for name, spec in HELD_OUT.items():
        estimated = estimate(spec).to_dict()
        for kind, used in total(blocks[name].values()).to_dict().items():
            if used or estimated[kind]:
                error = 100 * (estimated[kind] - used) / max(used, 0.5)
                what = f"model error, {name} {spec.pes}x{spec.lanes} on {spec.device}"
                limit = "±20" if kind in ("lut", "ff") else "±10"
                yield row(f"{what}, {used:,} {kind.upper()}", round(error, 1), limit, "%")


def measure() -> Iterator[Row]:
    blocks = {name: mapped(spec) for name, spec in HELD_OUT.items()}
    yield from densities(blocks)
    yield from model_errors(blocks)
    yield from clock_rates()
