"""The RTL asks Vivado for the kind of RAM that the resource estimate counts."""

import itertools
import re

import jinja2
import pytest
from support.outputs import slow
from support.units import source

from gemmgen import Spec
from gemmgen.base import process, toolchain
from gemmgen.emit import rtl
from gemmgen.resources.fabric import fabric_of, ram

DEPTHS = (1, 4, 32, 33, 64, 96, 256, 512, 1024, 2500, 4096, 20_000)
WIDTHS = (1, 3, 8, 20, 32, 72, 256, 521, 4096)
CHECKS = """module top;
{% for depth, width, style in rams %}
  if (gg_ram_pkg::style({{ fabric }}, {{ depth }}, {{ width }}) != gg_ram_pkg::Style{{ style }})
    $error("{{ depth }} x {{ width }} is not {{ style }}");
{% endfor %}
endmodule
"""


def counted(spec, depth, width):
    if spec.board is None or spec.board.family == "ecp5":
        return "Auto"
    used = ram(fabric_of(spec), depth, width)
    return "Ultra" if used.uram else "Block" if used.bram else "Distributed"


@pytest.mark.parametrize("device", ["u250", slow("zcu102"), slow("pynq-z2"), "ecp5-85f", None])
def test_each_size_gets_the_style_that_the_estimate_counts(device, tmp_path):
    spec = Spec(pes=2, lanes=2, tile_n=8, tile_m=8, device=device)
    fabric = re.search(r"fabric: (\S+)", rtl.files(spec)["gemm.sv"])[1]
    rams = [(*size, counted(spec, *size)) for size in itertools.product(DEPTHS, WIDTHS)]
    (tmp_path / "top.sv").write_text(jinja2.Template(CHECKS).render(fabric=fabric, rams=rams))
    package = source("gg_ram_pkg")
    verilator = toolchain.verilator()
    command = [verilator.path, "--lint-only", "--quiet", "-Wno-lint", package, "top.sv"]
    finished = process.run(command, cwd=tmp_path, env=verilator.env, check=False)
    assert (finished.returncode, finished.output.strip()) == (0, "")
