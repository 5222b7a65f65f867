"""Children are reported clearly, and never outlive their caller."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gemmgen import ToolError
from gemmgen.base import process

#: Prints the ids of a child and a grandchild, which then wait.
FAMILY = ["sh", "-c", "sleep 100 & echo $$ $!; wait"]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def assert_gone(pids):
    assert pids
    deadline = time.monotonic() + 30
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_output_is_streamed_and_kept():
    lines = []
    command = ["sh", "-c", r'echo "$WORD"; printf "\377\n" >&2; exit 3']
    finished = process.run(command, env={"WORD": "a é"}, on_line=lines.append, check=False)
    assert (lines, finished.returncode) == (["a é", "\ufffd"], 3)
    assert str(finished.error()) == "sh ended with status 3:\na é\n\ufffd"


def test_a_missing_program_is_a_tool_error(tmp_path):
    with pytest.raises(ToolError, match=r"cannot run .*absent: No such file"):
        process.run([tmp_path / "absent"])


def test_a_time_out_stops_the_whole_family():
    finished = process.run(FAMILY, timeout=1, check=False)
    assert finished.ending == "ran out of time"
    assert_gone(finished.output.split())


def test_the_first_failure_stops_the_commands_beside_it():
    with pytest.raises(ToolError, match="false ended with status 1"):
        process.run_all([["false"], *[["sleep", "1000"]] * 4])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_caller_leaves_no_process_behind(stop):
    script = (
        "import signal; from gemmgen.base import process; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"process.run({FAMILY}, on_line=print)"
    )
    command = [sys.executable, "-uc", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as caller:
        pids = caller.stdout.readline().decode().split()
        assert all(map(is_alive, pids))
        caller.send_signal(stop)
    assert_gone(pids)
