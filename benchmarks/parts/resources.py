"""The resource model's error against Yosys. It needs the `synth` extra."""

from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

from results import Row, array_of, require, types_of, with_tools

import gemmgen
from gemmgen.commands.synth import count_blocks
from gemmgen.design.keys import LAYOUTS
from gemmgen.resources import estimate, total
from gemmgen.synthesis.yosys import map_design

conditions = partial(with_tools, "Yosys")


def design(device: str, dtype: str, array: str, tile: str, **keys: Any) -> gemmgen.Spec:
    (pes, lanes), (tile_n, tile_m) = (text.split("x") for text in (array, tile))
    sizes = {"pes": pes, "lanes": lanes, "tile_n": tile_n, "tile_m": tile_m}
    return gemmgen.Spec(device=device, dtype=dtype, **sizes, **keys)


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
    "uint8 for images": design(
        "zcu102",
        "uint8",
        "6x4",
        "78x96",
        b_dtype="int8",
        out_dtype="uint8",
        k_width=4,
        bus_bytes=32,
        epilogue=["bias", "requantize", "table", "residual", "relu"],
        convolution=True,
        window_lanes=16,
    ),
    "int8 windows": design(
        "ecp5-85f",
        "int8",
        "3x2",
        "45x40",
        out_dtype="int8",
        bus_bytes=4,
        epilogue=["requantize", "residual"],
        window_lanes=4,
    ),
    "int16 convolution": design("kv260", "int16", "5x4", "60x64", bus_bytes=8, convolution=True),
}


def errors(spec: gemmgen.Spec) -> dict[str, float]:
    """As shares of Yosys's counts, for the resources that either of the two uses."""
    mapped = total(count_blocks(map_design(spec, spec.board, None)).values()).to_dict()
    require(mapped["lut"] and mapped["ff"], f"Yosys left no logic of {spec!r}")
    estimated = estimate(spec).to_dict()
    return {
        kind: (estimated[kind] - used) / max(used, 0.5)
        for kind, used in mapped.items()
        if used or estimated[kind]
    }


def measure() -> Iterator[Row]:
    found = [(spec, errors(spec)) for spec in HELD_OUT.values()]
    for kind in dict.fromkeys(kind for _, shares in found for kind in shares):
        shares = [(shares[kind], spec) for spec, shares in found if kind in shares]
        worst, spec = max(shares, key=lambda pair: abs(pair[0]))
        yield {
            "resource": kind.upper(),
            "median error": f"{median(abs(share) for share, _ in shares):.1%}",
            "worst": f"{worst:+.1%}",
            "in": f"{types_of(spec)} {array_of(spec)}" if worst else "",
        }
