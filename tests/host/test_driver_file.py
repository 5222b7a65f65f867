"""The Python in a generated host/ folder: what it holds, and that it stands alone."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemmgen
import gemmgen_runtime
from gemmgen.emit import host
from gemmgen_runtime.design import Design

PLAIN = gemmgen.Spec(dtype="int8", pes=4, lanes=4, tile_n=64, tile_m=64)
IMAGES = {"epilogue": "bias,requantize", "out_dtype": "int8", "convolution": True}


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


def printed_without_site(program, *folders):
    """An editable install would find the modules that a copy lacks, so its hook is left out."""
    path = [*map(str, folders), str(Path(np.__file__).parent.parent)]
    command = [sys.executable, "-S", "-c", f"import sys; sys.path[:0] = {path}; {program}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout.strip()


RUNS_A_PRODUCT = """
import numpy as np, onnx.parser, gemm_runner, gemmgen
model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 17]> g (int8[2,3] x, int8[3,2] w) => (int32[2,2] y)'
    '{ y = MatMulInteger(x, w) }'
)
with gemmgen.accelerator(SPEC, backend="numpy") as device:
    ones = {"x": np.ones((2, 3), "int8"), "w": np.ones((3, 2), "int8")}
    result = gemm_runner.Runner(model, device).run(ones)
print(result.layers[0].where, result.outputs["y"].sum())
print([name for name in sys.modules if "networks" in name])
"""


def test_only_a_design_that_keeps_networks_gets_their_planner(tmp_path):
    pytest.importorskip("onnxruntime")
    assert any("/networks/" in name for name in host.files(PLAIN.replace(**IMAGES)))
    assert not any("/networks/" in name for name in gemmgen.generate(PLAIN, tmp_path).files)
    program = f"import sys; SPEC = {str(tmp_path / 'spec.yaml')!r}{RUNS_A_PRODUCT}"
    # Another design in the same process finds the planner in the installed runtime.
    program += "import gemmgen_runtime.networks.loading"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path / "host", capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("kernel 12\n[]\n", "")


def test_a_program_that_uses_one_project_generates_another_whole(tmp_path):
    gemmgen.generate(PLAIN, tmp_path)
    with (tmp_path / "host/gemmgen_runtime/intmath.py").open("a") as file:
        file.write("# an edit that belongs to this project alone")
    program = (
        "import gemm_driver, gemmgen;"
        f"gemmgen.generate(gemmgen.load('../spec.yaml', **{IMAGES}), '../images')"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path / "host", check=True)
    files = host.files(PLAIN.replace(**IMAGES))
    assert "gemmgen_runtime/emulator.py" not in files, "it marks the installed runtime"
    for name in (name for name in files if name.startswith("gemmgen_runtime/")):
        assert (tmp_path / "images/host" / name).read_text() == files[name]


def test_a_copy_of_the_runtime_hides_no_module_of_another(tmp_path):
    """Each project holds a part of the runtime, and Python imports the first that it finds."""
    designs = {"paths": PLAIN.replace(name="paths", map_op="add", reduce_op="min"), "gemm": PLAIN}
    for name, spec in designs.items():
        for path, text in host.files(spec).items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
    installed = Path(gemmgen_runtime.__file__).parent.parent
    program = (
        "import paths_driver, gemm_driver, gemmgen_runtime.reference, gemmgen_runtime.emulator;"
        "print(paths_driver.DESIGN.reduce_op, gemm_driver.DESIGN.reduce_op)"
    )
    printed = printed_without_site(program, tmp_path / "paths", tmp_path / "gemm", installed)
    assert printed == "min add"
