"""Nothing is lost: single files, and folders of generated files among the user's own."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from gemmgen import InputError
from gemmgen.base.files import write_file
from gemmgen.base.tree import STATE, Changes, write_tree

OLD = {"a/one": b"1", "a/same": b"=", "gone/deep/two": b"2"}
NEW = {"a/one": b"one", "a/same": b"=", "b/three": b"3"}


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and STATE not in path.parts)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def root(tmp_path):
    write_tree(tmp_path / "l'été 1", OLD)
    return tmp_path / "l'été 1"


def test_a_file_is_replaced_only_by_force(tmp_path):
    path = write_file(tmp_path / "new/f", "é")
    write_file(path, "é")
    with pytest.raises(InputError) as refusal:
        write_file(path, "other")
    assert str(refusal.value) == f"{path}: already exists; choose another name, or pass --force"
    assert contents(tmp_path) == {"new/f": "é".encode()}
    write_file(path, b"other", force=True)
    assert contents(tmp_path) == {"new/f": b"other"}


def test_a_file_in_place_of_a_folder(root):
    with pytest.raises(InputError) as refusal:
        write_tree(root / "a/one", NEW)
    assert str(refusal.value) == f"{root}/a/one: cannot write it: a file stands where a folder must"


def test_regenerating_touches_only_what_changed(root):
    (root / "a/notes").write_bytes(b"mine")
    os.utime(root / "a/same", (1, 1))
    assert write_tree(root, NEW) == Changes(("a/one", "b/three"), ("gone/deep/two",), ())
    assert contents(root) == NEW | {"a/notes": b"mine"}
    assert (root / "a/same").stat().st_mtime == 1
    assert not (root / "gone").exists()


def test_the_users_work_is_in_the_way(root):
    (root / "a/one").write_bytes(b"edited")
    write_file(root / "b/three", b"mine")
    before = contents(root)
    with pytest.raises(InputError) as refusal:
        write_tree(root, NEW)
    assert str(refusal.value) == (
        f"{root}: nothing was written, since that would overwrite your work in:\n"
        "  a/one (edited)\n  b/three (not written by gemmgen)\n"
        "Choose another folder, move those files away, or pass --force."
    )
    assert contents(root) == before
    write_tree(root, NEW, force=True)
    assert contents(root) == NEW


def test_a_refusal_leaves_no_trace_in_a_foreign_folder(tmp_path):
    (tmp_path / "one").write_bytes(b"mine")
    with pytest.raises(InputError):
        write_tree(tmp_path, {"one": b"1"})
    assert os.listdir(tmp_path) == ["one"]


def test_an_edited_file_outlives_its_design(root):
    (root / "gone/deep/two").write_bytes(b"edited")
    assert write_tree(root, NEW, force=True).kept == ("gone/deep/two",)
    assert contents(root) == NEW | {"gone/deep/two": b"edited"}


def test_a_damaged_manifest_claims_nothing(root):
    (root / STATE / "manifest.json").write_text("{")
    with pytest.raises(InputError, match=r"a/one \(not written by gemmgen\)"):
        write_tree(root, NEW)
    write_tree(root, OLD)
    write_tree(root, NEW)
    assert contents(root) == NEW


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize(("step", "calls"), [("copy2", 2), ("move", 2)])
def test_a_failure_at_any_step_leaves_the_old_output(root, monkeypatch, failure, step, calls):
    real = getattr(shutil, step)
    for fatal in range(calls):

        def fail_once(*args, _calls=count(), _fatal=fatal, **options):  # noqa: B008
            real(*args, **options)
            if next(_calls) == _fatal:
                raise failure

        monkeypatch.setattr(shutil, step, fail_once)
        with pytest.raises((KeyboardInterrupt, InputError)):
            write_tree(root, NEW)
        assert contents(root) == OLD
    monkeypatch.undo()
    write_tree(root, NEW)
    assert contents(root) == NEW


KILLED_AFTER_ONE_MOVE = f"""
import os, pathlib, shutil, sys
from gemmgen.base.tree import write_tree
shutil.move = lambda *paths: (os.replace(*paths), os.kill(os.getpid(), {signal.SIGKILL:d}))
write_tree(pathlib.Path(sys.argv[1]), {NEW})
"""


def test_the_next_run_mends_what_a_kill_left(root):
    child = subprocess.run([sys.executable, "-c", KILLED_AFTER_ONE_MOVE, root], check=False)
    assert child.returncode == -signal.SIGKILL
    assert contents(root) == OLD | {"a/one": b"one"}
    write_tree(root, OLD)
    assert contents(root) == OLD


def test_runs_at_once_give_one_whole_output(tmp_path):
    versions = [{f"d/{i}": bytes([run]) for i in range(run, run + 20)} for run in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda files: write_tree(tmp_path, files), versions))
    assert contents(tmp_path) in versions
