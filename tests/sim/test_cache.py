"""The cache builds once, is shared safely, and heals itself."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from gemmgen import ToolError
from gemmgen.base import cache


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMGEN_CACHE", str(tmp_path / "ca ché"))
    return tmp_path / "ca ché"


def build(folder):
    with (cache.root() / "builds").open("a") as log:
        log.write("x")
    (folder / "deep").mkdir()
    (folder / "deep/program").write_text("half")
    time.sleep(0.05)
    (folder / "deep/program").write_text("whole")
    (folder / "deep/program").chmod(0o755)


def use(key=1):
    return (cache.entry("kind", key, build) / "deep/program").read_text()


def builds():
    return len((cache.root() / "builds").read_text())


def test_an_entry_is_built_once_per_key():
    assert cache.lookup("kind", 1) is None
    assert (use(1), use(1), use(2), builds()) == ("whole", "whole", "whole", 2)
    assert cache.lookup("kind", 1) == cache.entry("kind", 1, build)


def test_runs_at_once_share_one_build():
    with ProcessPoolExecutor(4, get_context("fork")) as pool:
        assert list(pool.map(use, [1] * 4)) == ["whole"] * 4
    assert builds() == 1


DAMAGE = {
    "deleted": lambda folder: (folder / "deep/program").unlink(),
    "truncated": lambda folder: (folder / "deep/program").write_text("wh"),
    "overwritten": lambda folder: (folder / "deep/program").write_text("whale"),
    "not executable": lambda folder: (folder / "deep/program").chmod(0o644),
    "no manifest": lambda folder: (folder / ".manifest.json").unlink(),
    "torn manifest": lambda folder: (folder / ".manifest.json").write_bytes(b'{"fi\xff'),
    "foreign manifest": lambda folder: (folder / ".manifest.json").write_text("[1]"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_rebuilt(damage):
    damage(cache.entry("kind", 1, build))
    assert (use(), builds()) == ("whole", 2)


def test_an_interrupted_build_leaves_no_entry():
    def interrupted(folder):
        build(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("kind", 1, interrupted)
    assert cache.lookup("kind", 1) is None
    assert use() == "whole"


def test_entries_unused_for_a_month_make_room():
    stale, used = (cache.entry("kind", key, build) for key in (1, 2))
    for folder in (stale, used):
        os.utime(folder, (0, 0))
    use(2)
    use(3)
    assert (stale.exists(), used.exists()) == (False, True)


def test_a_cache_that_cannot_be_written_says_what_to_do(root):
    root.write_text("a file")
    with pytest.raises(ToolError, match="set GEMMGEN_CACHE"):
        use()
