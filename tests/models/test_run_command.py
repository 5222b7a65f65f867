"""`gemmgen run` on files: its output, its refusals, and the copy that `generate` writes."""

import ast
import json
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.models import TINY, floats, model

import gemmgen
from gemmgen.cli import main

RNG = np.random.default_rng(0)
X, W = floats(RNG, 3, 80), floats(RNG, 80, 60)


def product(output="y"):
    proto = model("(float[n,80] x) => (y) { [fc] y = MatMul(x, w) }", w=W)
    proto.graph.output[0].name = proto.graph.node[0].output[0] = output
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return proto


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("s.json").write_text(json.dumps(TINY))
    onnx.save(product(), "m.onnx", save_as_external_data=True, location="w.bin")
    np.save("x.npy", X)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_the_outputs_and_the_table(run):
    status, out, _ = run("run s.json --input x=x.npy m.onnx --out results")
    assert status == 0
    np.testing.assert_allclose(np.load("results/y.npy"), X @ W, atol=1e-4)
    record = json.loads(Path("results/run.json").read_text())
    (layer,) = record["layers"]
    assert out.splitlines()[1].split()[:10] == [
        *("fc", "MatMul", "kernel", "-", "3", "x", "80", "x", "60"),
        f"{layer['cycles']:,}",
    ]
    assert 0 < record["errors"]["y"]["max_error"] < 1e-4
    assert "y differs from onnxruntime by at most" in out
    assert record["memory"] == "ideal" and "predicted, under ideal memory" in out


def test_an_outputs_name_cannot_leave_the_folder(run):
    onnx.save(product("../up/y"), "m.onnx")
    assert run("run s.json m.onnx --input x.npy --out results")[0] == 0
    assert sorted(path.name for path in Path("results").iterdir()) == ["_up_y.npy", "run.json"]


def relocate(location):
    proto = onnx.load("m.onnx", load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    Path("m.onnx").write_bytes(proto.SerializeToString())


def move_out(link):
    Path("w.bin").rename("../w.bin")
    Path("w.bin").symlink_to("../w.bin") if link else relocate("../w.bin")


def cut(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-20])


DAMAGE = {
    "text": (lambda: Path("m.onnx").write_text("name,n,k,m\n"), "not an ONNX model"),
    "empty": (lambda: Path("m.onnx").write_text(""), "not an ONNX model"),
    "cut short": (lambda: cut("m.onnx"), "cut short"),
    "no data": (lambda: Path("w.bin").unlink(), "'w.bin', but that external data file is missing"),
    "data cut short": (lambda: cut("w.bin"), "is cut short at 19,180"),
    "data above": (lambda: move_out(link=False), "outside the model's folder"),
    "data linked": (lambda: move_out(link=True), "outside the model's folder"),
    "absolute": (lambda: relocate(str(Path("w.bin").absolute())), "outside the model's folder"),
}


@pytest.mark.parametrize(
    "line", ["run s.json m.onnx --input x=x.npy", "check s.json --workload m.onnx --dim n=3"]
)
@pytest.mark.parametrize(("damage", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_models(run, line, damage, cause):
    damage()
    status, _, err = run(line)
    assert status == 2
    assert err.startswith("error: m.onnx: ") and cause in err


WANTS = "the model wants float32 of shape [n, 80]"


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("x", X.astype(float), f"the input 'x' is float64 of shape [3, 80], but {WANTS}"),
        ("x", X.T, f"the input 'x' is float32 of shape [80, 3], but {WANTS}"),
        (
            "image",
            X,
            "there is no input 'image', and the input 'x' is not given; "
            "the model wants 'x' (float32 of shape [n, 80])",
        ),
    ],
)
def test_refused_inputs(run, name, array, message):
    np.save("x.npy", array)
    assert run(f"run s.json m.onnx --input {name}=x.npy") == (2, "", f"error: m.onnx: {message}\n")


def test_an_output_does_not_replace_an_input(run):
    np.save("y.npy", X)
    status, _, err = run("run s.json m.onnx --input x=y.npy --out .")
    assert (status, np.load("y.npy").shape) == (2, X.shape)
    assert "also an input" in err


def test_the_generated_runner_is_the_same_program_without_gemmgen(run, monkeypatch, capsys):
    assert run("generate s.json --name board -o build")[0] == 0
    imported = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for path in Path("build/host/gemmgen_runtime/models").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 10)))
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level)
        for alias in node.names
    }
    # Protocol buffers, in the package `google`, come with onnx.
    assert imported - sys.stdlib_module_names == {
        "numpy",
        "onnx",
        "onnxruntime",
        "google",
        "gemmgen_runtime",
    }

    monkeypatch.syspath_prepend("build/host")
    import board_driver

    def simulated(image):
        return gemmgen.accelerator(gemmgen.load("build/spec.yaml"))

    monkeypatch.setattr(
        sys, "argv", ["-", "board.bit", "m.onnx", "--input", "x=x.npy", "--out", "there"]
    )
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(SystemExit, match="3"):
        runpy.run_module("board_runner", run_name="__main__")
    assert "a .bit file needs PYNQ" in capsys.readouterr().err

    monkeypatch.setattr(board_driver.Accelerator, "pynq", simulated)
    runpy.run_module("board_runner", run_name="__main__")
    assert "100.0% of the multiply-accumulates" in capsys.readouterr().out
    assert run("run s.json m.onnx --input x=x.npy --out here")[0] == 0
    assert Path("there/y.npy").read_bytes() == Path("here/y.npy").read_bytes()
    sys.argv += ["--tolerance", "0"]
    with pytest.raises(SystemExit, match="1"):
        runpy.run_module("board_runner", run_name="__main__")


def test_report_shows_a_run(run):
    onnx.save(product("<y>"), "m.onnx")
    assert run("run s.json m.onnx --input x=x.npy --out results")[0] == 0
    assert run("report s.json --run results -o page.html")[0] == 0
    page = Path("page.html").read_text()
    assert "<td>fc</td>\n<td>MatMul</td>\n<td>kernel</td>" in page
    assert "&lt;y&gt; differs from onnxruntime by at most" in page
    status, _, err = run("report s.json --pes 4 --run results -o page.html")
    assert status == 2
    assert "that run had pes 2, but this design has 4" in err
    record = Path("results/run.json").read_text()
    for damage in ("1.5", "null", '"\\ud800"'):
        Path("results/run.json").write_text(record.replace('"MatMul"', damage))
        status, _, err = run("report s.json --run results -o page.html --force")
        assert (status, "this is not what `gemmgen run` gave" in err) == (2, True)


def test_the_tolerance_sets_the_status(run):
    status, out, _ = run("run s.json m.onnx --input x.npy --tolerance 0 --out results")
    assert status == 1 and "y counts as wrong" in out
    assert json.loads(Path("results/run.json").read_text())["ok"] is False
    assert run("run s.json m.onnx --input x.npy --tolerance 1e-4 --out results")[0] == 0
    for wrong in ("-1", "nan", "much", "1 --no-compare"):
        status, _, err = run(f"run s.json m.onnx --input x.npy --tolerance={wrong}")
        assert (status, "tolerance is" in err) == (2, True)


def test_the_record_of_a_ruined_output_is_json_and_opens(run):
    text = "(float[1,1] x) => (y) { p = MatMul(x, w) d = Sub(p, w) y = Reciprocal(d) }"
    onnx.save(model(text, w=np.float32([[1]])), "m.onnx")
    np.save("x.npy", np.float32([[1.0001]]))  # which float16 rounds to 1
    halves = "s.json --dtype float16 --out-dtype float16"
    assert run(f"run {halves} m.onnx --input x.npy --out results")[0] == 1
    record = json.loads(Path("results/run.json").read_text(), parse_constant=pytest.fail)
    assert (record["ok"], record["errors"]["y"]["max_error"]) == (False, None)
    assert run(f"report {halves} --run results -o page.html")[0] == 0
    assert "y counts as wrong" in Path("page.html").read_text()


@pytest.mark.parametrize("name", ["run.json", "y.npy"])
def test_a_file_that_no_run_wrote_is_kept(run, name):
    Path("results").mkdir()
    Path("results", name).write_text('{"model": "mine"}')
    status, _, err = run("run s.json m.onnx --input x.npy --out results")
    assert status == 2 and "pass --force" in err
    assert [path.read_text() for path in Path("results").iterdir()] == ['{"model": "mine"}']
    assert run("run s.json m.onnx --input x.npy --out results --force")[0] == 0


def test_long_names_of_outputs_are_shortened(run):
    proto = product("\u51fa" * 300)
    proto.graph.node.append(onnx.helper.make_node("Neg", ["x"], ["\u51fa" * 301]))
    proto.graph.output.add(name="\u51fa" * 301)
    onnx.save(proto, "m.onnx")
    assert run("run s.json m.onnx --input x.npy --out results")[0] == 0
    outputs = json.loads(Path("results/run.json").read_text())["outputs"].values()
    assert [np.load(output["file"]).shape for output in outputs] == [(3, 60), (3, 80)]


@pytest.mark.parametrize("entry", ["rate=x.npy", "x=rate=x.npy"])
def test_a_path_may_hold_an_equals_sign(run, entry):
    np.save("rate=x.npy", -X)
    assert run(f"run s.json m.onnx --input {entry} --out results")[0] == 0
    np.testing.assert_allclose(np.load("results/y.npy"), -X @ W, atol=1e-4)


def test_a_design_for_a_device_is_timed_under_its_memory(run):
    assert "under device memory" in run("run s.json --device kv260 m.onnx --input x.npy")[1]
