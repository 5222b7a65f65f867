"""A program written against a release keeps working, and what users stored with it still opens.

v1/ holds what commit 4c849c7 wrote or read; its project folder is cut down to a few files. Nothing
in it may be changed to make a test pass.
"""

import re
import runpy
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import gemmgen
from gemmgen.sim import rtl

V1 = Path(__file__).with_name("v1")


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(V1, tmp_path / "v1"))


def test_a_released_program_runs(folder):
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", sorted(path.name for path in V1.glob("layers*")))
def test_released_workloads_open_whole(name):
    calls = gemmgen.check(V1 / "spec.yaml", workload=V1 / name).predicted.calls
    assert [problem for problem, _ in calls] == [
        gemmgen.Problem(20, 1200, 30, count=2, name="größe"),
        gemmgen.Problem(8, 4, 8, "NT", batch=3, name="scores"),
    ]


def test_released_matrices_open_whole():
    run = gemmgen.simulate(V1 / "spec.yaml", V1 / "a.csv", V1 / "b.npy", backend="numpy")
    assert run.c.tolist() == [[10, 12], [-11, -8]]


def test_an_accelerator_still_counts_the_multipliers_of_all_its_units():
    spec = gemmgen.Spec(dtype="int8", pes=2, lanes=4, tile_n=16, tile_m=64, units=3)
    with gemmgen.accelerator(spec, "numpy") as device:
        assert device.design.multipliers == 24


def test_released_runs_open_whole(folder):
    """Commit 3ce6049 wrote these two."""
    keys = {"dtype": "int8", "out_dtype": "int8", "epilogue": "requantize", "device": "kv260"}
    spec = gemmgen.Spec(pes=2, lanes=2, tile_n=16, tile_m=16, **keys)
    gemmgen.report(spec, run=V1 / "run", output=folder / "run.html")
    page = (folder / "run.html").read_text()
    assert "<td>first</td>\n<td>QLinearMatMul</td>\n<td>kernel</td>" in page
    assert "71.4% of the multiply-accumulates; 204 cycles" in page
    assert "z differs from onnxruntime by at most 0 among values up to 5.83" in page
    spec = gemmgen.Spec(pes=2, lanes=2, tile_n=8, tile_m=8, dtype="float16", acc_dtype="float16")
    gemmgen.report(spec, run=V1 / "run-nan", output=folder / "nan.html")
    assert "y differs from onnxruntime by at most nan" in (folder / "nan.html").read_text()


def test_a_released_device_file_opens_whole():
    board = gemmgen.load(V1 / "spec.yaml").board
    assert (board.lut, board.die.lut, board.die.dsp, board.die.bram) == (1182240, 350000, 2200, 720)
    assert (board.bank_gbps, board.default_banks, board.unconfirmed) == (19.2, (0, 1, 1), ("bram",))


def test_a_released_project_is_brought_up_to_date_with_the_same_kernel_interface(folder):
    project = folder / "project"

    def interface():
        header = (project / "host/gemm_registers.h").read_text()
        top = (project / "hls/kernel/top.h").read_text()
        signature = re.search(r"void gemm\((.*?)\)", top, re.DOTALL)[1]
        return set(re.findall(r"#define (\w+) +(\S+)", header)), re.findall(r"[\w:<>]+", signature)

    registers, signature = interface()
    changes = gemmgen.generate(project / "spec.yaml", project).to_dict()
    assert "host/gemm_driver.py" in changes["written"]
    assert len(registers) > 40
    assert registers <= interface()[0]
    assert signature == interface()[1]


def test_an_edit_in_a_released_project_is_still_protected(folder):
    (folder / "project/README.md").write_text("my notes")
    with pytest.raises(gemmgen.InputError, match=r"README\.md"):
        gemmgen.generate(folder / "spec.yaml", folder / "project")
    assert (folder / "project/README.md").read_text() == "my notes"


def test_the_released_driver_drives_the_rtl_of_today():
    driver = runpy.run_path(str(V1 / "project/host/gemm_driver.py"))

    class Runtime:
        def run(self, arguments, contents, timeout):
            addresses = {
                name: session.memory.allocate(data.size) for name, data in contents.items()
            }
            for name, data in contents.items():
                session.memory.write(addresses[name], data)
            port = driver["ControlPort"](session.bus())
            port.start({**arguments, **addresses})
            assert session.wait() == {}
            port.wait(timeout)
            return session.memory.read(addresses["c"], contents["c"].size), port.counters()

    rng = np.random.default_rng(0)
    a, b = rng.integers(-5, 5, (2, 19, 7)), rng.integers(-5, 5, (21, 7)).T
    with closing(rtl.open_session(gemmgen.load(V1 / "spec.yaml"), optimize=False)) as session:
        accelerator = driver["Accelerator"](Runtime())
        c = accelerator.matmul(a, b, bias=np.arange(21), relu=True)
    np.testing.assert_array_equal(c, np.clip(a @ b + np.arange(21), 0, 127))
    assert accelerator.counters["compute"] == 2 * 10 * 7 * 11
