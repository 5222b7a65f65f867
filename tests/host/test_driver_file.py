"""The Python in a generated host/ folder: what it holds, and that it stands alone."""

import subprocess
import sys
from pathlib import Path

import pytest

import gemmgen
from gemmgen.emit import host
from gemmgen_runtime.design import Design

PLAIN = gemmgen.Spec(dtype="int8", pes=4, lanes=4, tile_n=64, tile_m=64)


@pytest.mark.parametrize("keys", [{}, {"device": "u55c", "units": 2, "b_ports": 2}])
def test_design_json_holds_the_whole_design(tmp_path, keys):
    spec = PLAIN.replace(**keys)
    (tmp_path / "design.json").write_text(host.files(spec)["design.json"])
    design = Design.load(tmp_path / "design.json")
    assert design == spec.design
    assert (design.interface, design.sharing) == (spec.interface, spec.sharing)


def test_the_driver_needs_nothing_installed_but_numpy(tmp_path):
    gemmgen.generate(PLAIN, tmp_path)
    program = (
        "import sys; before = set(sys.modules); import gemm_driver, gemmgen_runtime;"
        "print(gemmgen_runtime.__file__);"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before})"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path / "host", capture_output=True, text=True
    )
    copy, imported = done.stdout.splitlines()
    assert Path(copy).is_relative_to(tmp_path)
    outside = {name for name in imported.split() if name[0] != "_"} - sys.stdlib_module_names
    assert outside == {"gemm_driver", "gemmgen_runtime", "numpy"}


def test_only_a_design_that_can_run_models_gets_the_runner():
    def has_runner(spec):
        return [any(part in name for name in host.files(spec)) for part in ("_runner", "/models/")]

    assert has_runner(PLAIN) == [True, True]
    assert has_runner(PLAIN.replace(map_op="add", reduce_op="min")) == [False, False]
