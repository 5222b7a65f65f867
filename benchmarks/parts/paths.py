"""The longest paths of whole kernels on 7-series cells, from Yosys. It needs the `synth` extra."""

from collections.abc import Iterator
from functools import partial

from results import Row, require, with_tools

import gemmgen
from gemmgen.emit import rtl
from gemmgen.synthesis.paths import measure_paths

conditions = partial(with_tools, "Yosys")

#: A longer chain repeats its PEs, and has no longer path.
PLAIN = gemmgen.Spec(
    dtype="int8", pes=2, lanes=2, k_width=2, tile_n=64, tile_m=64, drain_width=2, device="pynq-z2"
)
DESIGNS = {
    "int8": PLAIN,
    "int8, requantised": PLAIN.replace(out_dtype="int8", epilogue=["bias", "requantize", "relu"]),
    "int8, for images": PLAIN.replace(
        out_dtype="int8",
        epilogue=["bias", "requantize", "table", "residual", "relu"],
        convolution=True,
        window_lanes=4,
        tile_n=98,
    ),
}


def measure() -> Iterator[Row]:
    for name, spec in DESIGNS.items():
        files = rtl.files(spec)
        paths = measure_paths({path: files[path] for path in files["files.f"].split()}, spec.name)
        require(paths.fabric_ns and any(paths.levels.values()), f"Yosys left no logic of {spec!r}")
        yield {
            "design": name,
            "longest path, ns": paths.longest_ns,
            "outside the DSPs, ns": paths.fabric_ns,
            "LUT levels": max(paths.levels.values()),
        }
