"""The command line: flags, exit statuses, JSON, progress and interruptions."""

import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import gemmgen
from gemmgen.cli import main
from gemmgen.cli.console import Console
from gemmgen.cli.parser import COMMANDS, parse_arguments
from gemmgen.design.keys import KEYS

WIDE = "pes: 128\nlanes: 8\ntile_n: 512\ntile_m: 512\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a line in a folder that holds s.yaml, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(WIDE)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.mark.parametrize("size", ["--size 512 64 96", "--size 512x64x96", "--size=512,64,96"])
def test_the_json_is_the_functions_result(run, size):
    status, out, err = run(f"check {size} s.yaml --batch 2 --memory ddr --json")
    expected = gemmgen.check("s.yaml", size=(512, 64, 96), batch=2, memory="ddr")
    assert (status, json.loads(out), err) == (0, expected.to_dict(), "")


def test_every_key_is_a_flag(run):
    spec = gemmgen.load("s.yaml", device="u250", epilogue="bias,relu", layouts="NN,TT")
    flags = (f"--{key.replace('_', '-')} '{getattr(spec, key)}'" for key in KEYS)
    assert json.loads(run(f"check {' '.join(flags)} --json")[1])["spec"] == spec.to_dict()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("check s.yaml --a-width 1", 1),
        ("check --a_width=1 --allow-stall s.yaml", 0),
        ("check --allow-stall false s.yaml --a-width 1", 1),
        ("--quiet check s.yaml --a-width auto", 0),
    ],
)
def test_flags_override_the_file(run, line, status):
    assert run(line)[0] == status


@pytest.mark.parametrize("command", ["generate -o out", "simulate --size 8 8 8 --out out.npy"])
def test_a_refused_design_writes_nothing(run, command):
    status, out, err = run(f"{command} s.yaml --a-width 1 --json")
    fields = json.loads(out)
    assert (status, fields["ok"], fields["error"] + "\n") == (1, False, err)
    assert {"a_width": 2} in next(r["fixes"] for r in fields["rules"] if r["name"] == "feed")
    assert os.listdir() == ["s.yaml"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", f"no command is given; use one of {', '.join(COMMANDS)}, or --help"),
        ("simulte s.yaml", "unknown command 'simulte'; did you mean 'simulate'?"),
        ("check s.yaml --lane 4", "unknown option --lane; did you mean --lanes?"),
        ("check s.yaml --pes -4", "pes is -4, but it must be a whole number from 1 to 4096"),
        ("check nope.yaml", "nope.yaml: cannot read it: No such file or directory"),
        (
            "check s.yaml --layouts NN NT",
            "unexpected argument 'NT'; a list takes commas (--layouts NN,NT), "
            "and a value with spaces takes quotes",
        ),
        (
            "check",
            "no design is given; name a spec file (gemmgen init writes one), or give flags such "
            "as --pes 8 --lanes 4 --tile-n 64 --tile-m 64",
        ),
        (
            "generate s.yaml",
            "the following arguments are required: -o/--output; see gemmgen generate --help",
        ),
        ("init s.yaml", "s.yaml: already exists; choose another name, or pass --force"),
    ],
)
def test_bad_usage(run, line, message):
    assert run(line) == (2, "", f"error: {message}\n")
    status, out, _ = run(f"{line} --json")
    assert (status, json.loads(out)) == (2, {"ok": False, "error": message})


def test_values_that_look_like_options(run):
    assert run("init h.yaml --from-gemm-hls -DMM_DATA_TYPE=half")[0] == 0
    assert gemmgen.load("h.yaml").dtype == "float16"
    Path("a.csv").write_text("1;2,5\n")
    Path("b.csv").write_text("4\n8\n")
    line = "simulate s.yaml --backend numpy --a a.csv --b b.csv --out c.npy --epilogue scale"
    assert run(f"{line} --alpha -5e-1")[0] == 0
    assert np.load("c.npy").tolist() == [[-12]]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert run(f"help {command}")[1] == out
    for example in out.split("examples:\n")[1].splitlines():
        assert parse_arguments(shlex.split(example)[1:]).run is COMMANDS[command].run


def test_version(run):
    assert run("--version") == (0, f"gemmgen {gemmgen.__version__}\n", "")


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("action", "status", "message"),
    [
        (lambda: throw(gemmgen.ToolError("no Verilator")), 3, "no Verilator"),
        (lambda: signal.raise_signal(signal.SIGINT), 130, "interrupted"),
        (lambda: signal.raise_signal(signal.SIGTERM), 143, "interrupted"),
        (lambda: throw(MemoryError()), 2, "out of memory; try a smaller problem or design"),
        (
            lambda: {}["x"],
            3,
            "a bug in gemmgen: KeyError: 'x'; "
            "please report it, with the traceback that GEMMGEN_DEBUG=1 shows",
        ),
    ],
)
def test_any_failure_is_one_object(run, monkeypatch, action, status, message):
    def command(*_):
        print("a library's chatter")
        warnings.warn("take care", stacklevel=1)
        action()

    monkeypatch.delenv("GEMMGEN_DEBUG", raising=False)
    monkeypatch.setattr(COMMANDS["devices"], "run", command)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    got, out, err = run("devices --json")
    signal.signal(signal.SIGINT, previous)
    assert (got, json.loads(out)) == (status, {"ok": False, "error": message})
    assert err == f"a library's chatter\nnote: take care\nerror: {message}\n"


def test_no_download_reaches_the_toolchain(run, monkeypatch):
    from gemmgen.base import toolchain

    monkeypatch.setenv(toolchain.NO_DOWNLOAD, "0")
    run("devices --no-download")
    assert toolchain.download_forbidden()


def test_a_closed_pipe_is_silent():
    read, write = os.pipe()
    os.close(read)
    with os.fdopen(write) as pipe:
        command = [sys.executable, "-m", "gemmgen", "devices"]
        child = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (child.returncode, child.stderr) == (0, b"")


def test_a_log_gets_sparse_progress(capsys):
    second = 0
    with Console(quiet=False, clock=lambda: second) as console:
        console.progress("building", 0, 0)
        for second in range(12):
            console.progress("running", second, 20)
    assert capsys.readouterr().err == "building\nrunning: 25%\nrunning: 50%\n"


def test_a_terminal_gets_a_bar_that_makes_way_for_messages(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with Console(quiet=False) as console:
        console.progress("running", 1, 4)
        console.progress("done", 0, 0)
    assert terminal.getvalue().startswith("\rrunning  25%|")
    assert terminal.getvalue().endswith(" \rdone\n")


@pytest.mark.parametrize(
    "line",
    [
        "simulate s.yaml --workload w.csv --backend numpy --out w.csv",
        "simulate s.yaml --workload w.csv --backend numpy --out link.csv",
        "simulate s.yaml --epilogue accumulate --a m.csv --b m.csv --c c.csv --out ./c.csv",
        "report s.yaml --size 8 8 8 -o s.yaml --force",
        "explore --device kv260 --dtype int8 --workload w.csv -o w.csv --force",
        "explore --device board.yaml --dtype int8 --size 8 8 8 --page board.yaml --force",
        "init board.yaml --device board.yaml --force",
        "generate spec.yaml --pes 64 -o . --force",
    ],
)
def test_no_output_replaces_an_input(run, line):
    board = "{part: xcu1, lut: 90000, dsp: 990, bram: 990, bank_gbps: 1}"
    files = {"w.csv": "n,k,m\n1,2,3\n", "m.csv": "1\n", "c.csv": "2\n", "board.yaml": board}
    files |= {"s.yaml": WIDE, "spec.yaml": WIDE}
    for name, text in files.items():
        Path(name).write_text(text)
    Path("link.csv").symlink_to("w.csv")
    status, _, err = run(line)
    assert status == 2
    assert "this output is also an input" in err
    assert {name: Path(name).read_text() for name in files} == files


@pytest.mark.parametrize(
    "line",
    [
        "check {}",
        "check s.yaml --workload {}.csv",
        "init {}",
        "generate s.yaml -o {}",
        "simulate s.yaml --size 1 1 1 --rtl {}",
        "simulate s.yaml --size 1 1 1 --backend numpy --out {}.npy",
        "simulate s.yaml --size 1 1 1 --waves {}.vcd",
        "report s.yaml --run {} -o page.html",
    ],
)
def test_a_name_too_long_for_a_file_is_bad_input(run, line):
    status, _, err = run(line.format("x" * 300))
    assert (status, "too long for a file's name" in err) == (2, True), err


def test_the_shapes_that_were_read_are_shown(run):
    Path("w.csv").write_text("Layer,M,N,K,\nproject,600,40,80,\n")
    status, _, err = run("check s.yaml --workload w.csv --letters blas")
    assert status == 0
    assert err == "w.csv: 1 problem, as rows of C x K x columns:\n  project 600 x 80 x 40\n"


def test_a_tilde_that_names_no_user_is_part_of_the_name(run):
    assert run("init ~spec.yaml")[0] == run("generate ~spec.yaml -o ~build")[0] == 0
    assert Path("./~build/README.md").is_file()


def test_one_of_anything_is_singular(run):
    out = run("check --pes 1 --lanes 1 --tile-n 1 --tile-m 1 --size 1 1 1 --explain")[1]
    assert "= 1 cycle." in out
    assert not re.search(r"(?<![0-9,.])1\s+(cycles|rows|words|elements|lanes|PEs|calls)", out)


def test_ctrl_c_during_start_up():
    script = """if True:
        import sys
        class Interrupt:
            def find_spec(self, name, *_):
                if name == "gemmgen.design.spec":
                    raise KeyboardInterrupt
        sys.meta_path.insert(0, Interrupt())
        from gemmgen.cli import main
        sys.exit(main(["devices"]))"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (child.returncode, child.stderr) == (130, "error: interrupted\n")
