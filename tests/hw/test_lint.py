"""The RTL is clean under `verilator --lint-only -Wall`, as generated and module by module."""

import re

import pytest

from gemmgen import Spec
from gemmgen.base import process, toolchain
from gemmgen.design.keys import EPILOGUES, LAYOUTS
from gemmgen.emit import rtl

SMALL = Spec(dtype="int8", pes=4, lanes=4, tile_n=16, tile_m=16)
DESIGNS = {
    "plain": SMALL,
    "smallest": Spec(pes=1, lanes=1, tile_n=1, tile_m=1, a_burst=1, layouts="TT"),
    "everything": SMALL.replace(
        name="Layer_2",
        pes=6,
        tile_n=48,
        k_width=4,
        layouts=LAYOUTS,
        epilogue=EPILOGUES,
        out_dtype="int8",
        drain_width=12,
        a_burst=3,
    ),
    "narrow-bus": SMALL.replace(dtype="int16", lanes=16, bus_bytes=4, epilogue=["bias"]),
    "float": SMALL.replace(dtype="bfloat16", out_dtype="float16", epilogue=["accumulate", "relu"]),
    "dequantize": SMALL.replace(pes=3, tile_n=9, epilogue=["bias", "dequantize", "relu"]),
    "ports": SMALL.replace(b_dtype="int4", k_width=4, bus_bytes=4, b_ports=4, device="kv260"),
    "zero-points": SMALL.replace(dtype="nbits8", b_dtype="nbits4", lanes=2, device="pynq-z2"),
    "tropical": SMALL.replace(dtype="uint64", map_op="add", reduce_op="min", bus_bytes=128),
}


def lint(folder, files, *options):
    for name, text in files.items():
        (folder / name).write_text(text)
    verilator = toolchain.verilator()
    command = [verilator.path, "--lint-only", "--quiet", "-Wall", "-f", "files.f", *options]
    return process.run(command, cwd=folder, env=verilator.env, check=False)


@pytest.mark.parametrize("spec", DESIGNS.values(), ids=DESIGNS)
def test_a_generated_design_is_clean(spec, tmp_path):
    finished = lint(tmp_path, rtl.files(spec))
    assert (finished.returncode, finished.output.strip()) == (0, "")


def test_each_module_elaborates_with_its_defaults(tmp_path):
    files = rtl.files(SMALL)
    for name in files["files.f"].split():
        if name.startswith("gg_") and not name.endswith("_pkg.sv"):
            # A module on its own uses few of the packages' constants.
            finished = lint(tmp_path, files, "-Wno-UNUSEDPARAM", "--top-module", name[:-3])
            assert (finished.returncode, finished.output.strip()) == (0, ""), name


def test_the_design_uses_nothing_that_only_a_simulator_has():
    for name, text in rtl.files(DESIGNS["float"]).items():
        code = re.sub(r"//.*", "", text)
        assert not re.search(r'"DPI|\b(real|shortreal|initial)\b|#\d', code), name
