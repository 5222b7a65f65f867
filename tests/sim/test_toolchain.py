"""Finding tools, fetching the missing ones, and `doctor`. The download itself is a stand-in."""

import io
import json
import sys

import pytest

from gemmgen import ToolError, cli
from gemmgen.base import process, toolchain
from gemmgen.commands.doctor import doctor


def fake_tool(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{output}'\n")
    path.chmod(0o755)


def fake_verilator(path, version):
    fake_tool(path, f"Verilator {version} 2025-01-01\n    VERILATOR_ROOT     = /some where")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """A machine with no tools. Gives the list of the downloads that it makes."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("GEMMGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv(toolchain.NO_DOWNLOAD, "0")
    monkeypatch.delenv("CXX", raising=False)
    made, run = [], process.run

    def run_or_fetch(command, **options):
        if "gemmgen.base.fetch" not in command:
            return run(command, **options)
        prefix = command[3]
        made.append(prefix)
        fake_verilator(prefix / "bin/verilator_bin", "5.052")
        fake_tool(prefix / "bin" / toolchain._CONDA_COMPILER, "fetched c++")
        return process.Finished("python", 0, "")

    monkeypatch.setattr(process, "run", run_or_fetch)
    return made


def test_a_new_enough_verilator_on_path_is_used(tmp_path, downloads):
    fake_verilator(tmp_path / "bin/verilator", "5.036")
    found = toolchain.verilator()
    assert (found.version, str(found.root), downloads) == ("5.036", "/some where", [])


def test_an_old_verilator_is_replaced_once_and_the_download_announced(tmp_path, downloads):
    fake_verilator(tmp_path / "bin/verilator", "5.006")
    said = []
    assert toolchain.verilator(lambda message, *_: said.append(message)).version == "5.052"
    assert all(part in said[0] for part in ("is version 5.006", "conda-forge", "GB", "cache"))
    assert toolchain.verilator().version == "5.052"
    assert toolchain.compiler().version == "fetched c++"
    assert len(downloads) == 1


def test_a_damaged_download_is_made_again(downloads):
    toolchain.verilator().path.write_text("")
    assert toolchain.verilator().version == "5.052"
    assert len(downloads) == 2


@pytest.mark.parametrize("tool", [toolchain.verilator, toolchain.compiler])
def test_the_download_can_be_forbidden(monkeypatch, downloads, tool):
    monkeypatch.setenv(toolchain.NO_DOWNLOAD, "1")
    with pytest.raises(ToolError, match="downloads are forbidden"):
        tool()
    assert not downloads


@pytest.mark.parametrize(("answer", "count"), [("\n", 1), ("Y\n", 1), ("no\n", 0), ("", 0)])
def test_the_command_asks_a_terminal_first(monkeypatch, downloads, answer, count):
    monkeypatch.setattr(sys, "stdin", Terminal(answer))
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert cli.main(["doctor", "--fetch"]) == (0 if count else 3)
    assert "GB on disk) into" in sys.stderr.getvalue()
    assert ("declined" in sys.stderr.getvalue()) == (count == 0)
    assert len(downloads) == count


def test_the_library_never_reads_standard_input(monkeypatch, downloads):
    monkeypatch.setattr(sys, "stdin", Terminal("no\n"))
    monkeypatch.setattr(sys, "stderr", Terminal())
    toolchain.verilator()
    assert (len(downloads), sys.stdin.read()) == (1, "no\n")


def test_a_failed_download_names_its_cause(monkeypatch):
    monkeypatch.setattr(process, "run", lambda *_, **__: process.Finished("", 1, "no route\n"))
    with pytest.raises(ToolError, match=r"download failed \(no route\)"):
        toolchain.verilator()


def test_cxx_is_honoured_or_refused(tmp_path, monkeypatch):
    fake_tool(tmp_path / "my tools/c++", "mine")
    monkeypatch.setenv("CXX", str(tmp_path / "my tools/c++"))
    assert toolchain.compiler().version == "mine"
    monkeypatch.setenv("CXX", "absent -O2")
    with pytest.raises(ToolError, match="CXX is 'absent -O2'"):
        toolchain.compiler()


def test_a_python_without_a_shared_library_is_explained(monkeypatch):
    monkeypatch.delenv("LIBPYTHON_LOC", raising=False)
    monkeypatch.setattr("find_libpython.find_libpython", lambda: None)
    assert not doctor().ok
    assert "--enable-shared" in str(doctor())


def test_doctor_fetches_only_on_request(monkeypatch, capsys, downloads):
    def states(*flags):
        cli.main(["doctor", "--json", *flags])
        report = json.loads(capsys.readouterr().out)
        return report["ok"], [tool["state"] for tool in report["tools"][:2]]

    assert states() == (True, ["to fetch"] * 2)
    monkeypatch.setenv(toolchain.NO_DOWNLOAD, "1")
    assert states() == (False, ["missing"] * 2)
    assert not downloads
    monkeypatch.setenv(toolchain.NO_DOWNLOAD, "0")
    assert states("--fetch") == (True, ["found"] * 2)
