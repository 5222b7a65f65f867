"""Draws array.svg, the README's picture, with the code that draws it in a report."""

from pathlib import Path

from gemmgen import Spec
from gemmgen.reporting import machine
from gemmgen.reporting.canvas import svg_file

spec = Spec(
    dtype="int8",
    out_dtype="int8",
    epilogue="bias,requantize,relu",
    pes=32,
    lanes=16,
    tile_n=128,
    tile_m=256,
)
Path(__file__).with_name("array.svg").write_text(svg_file(machine.array, 3.7, spec), "utf-8")
