"""The build cache: folders that are built once, shared safely and rebuilt when damaged.

An entry is built in place under its lock, and counts as present only once its manifest, which is
written last, matches its files. So an interrupted build is simply built again.
"""

import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gemmgen.base.errors import ToolError
from gemmgen.base.files import expand
from gemmgen.base.progress import Progress

_MANIFEST = ".manifest.json"
#: A larger file is read again only if its time stamp has changed.
_ALWAYS_READ_BYTES = 16 << 20
#: An entry unused for this long is removed when another of its kind is built.
_UNUSED_SECONDS = 30 * 24 * 3600


def root() -> Path:
    """$GEMMGEN_CACHE, or `gemmgen` in the user's cache folder."""
    if chosen := os.environ.get("GEMMGEN_CACHE"):
        return expand(chosen).absolute()
    try:
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    except RuntimeError:
        raise ToolError("this user has no home folder for the cache; set GEMMGEN_CACHE") from None
    return Path(caches).absolute() / "gemmgen"


def digest(key: object) -> str:
    """A short name for anything that JSON can hold; other values count by their `str`."""
    return hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()[:24]


def lookup(kind: str, key: object) -> Path | None:
    """The entry's folder if it is present and whole. Builds nothing and waits for nothing."""
    folder = root() / kind / digest(key)
    return folder if _is_whole(folder) else None


def entry(
    kind: str,
    key: object,
    build: Callable[[Path], object],
    *,
    watch: Sequence[str] = ("**/*",),
    progress: Progress | None = None,
) -> Path:
    """The folder for `key`, which `build` fills if it is absent or damaged. Treat it as read-only.

    `key` must cover all that the result depends on. `watch` holds glob patterns of the files to
    check on every use.
    """
    folder = root() / kind / digest(key)
    try:
        if not _is_whole(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with _lock(folder, progress):
                if not _is_whole(folder):
                    _build(folder, build, watch)
                    _drop_unused(folder.parent)
    except OSError as error:
        raise ToolError(
            f"cannot build in the cache {root()}: {error}; "
            "free some space, or set GEMMGEN_CACHE to a folder that you can write to"
        ) from error
    with suppress(OSError):
        os.utime(folder)
    return folder


def _lock(folder: Path, progress: Progress | None) -> FileLock:
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        with lock.acquire(blocking=False):
            pass
    except Timeout:
        if progress:
            progress("waiting for another run that is building the same thing", 0, 0)
    return lock


def _build(folder: Path, build: Callable[[Path], object], watch: Sequence[str]) -> None:
    _remove(folder)
    folder.mkdir()
    try:
        build(folder)
        files = {path for pattern in watch for path in folder.glob(pattern) if path.is_file()}
        stamps = {str(path.relative_to(folder)): [*_stamp(path), _checksum(path)] for path in files}
        (folder / _MANIFEST).write_text(json.dumps({"files": stamps}))
    except BaseException:
        _remove(folder)
        raise


def _is_whole(folder: Path) -> bool:
    try:
        stamps = json.loads((folder / _MANIFEST).read_text())["files"]
        for name, (size, mode, modified, checksum) in stamps.items():
            stamp = _stamp(folder / name)
            if stamp[:2] != (size, mode):
                return False
            trusted = size > _ALWAYS_READ_BYTES and stamp[2] == modified
            if not trusted and _checksum(folder / name) != checksum:
                return False
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return False
    return True


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mode & 0o500, status.st_mtime_ns


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _remove(folder: Path) -> None:
    if folder.is_dir():
        (folder / _MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
    else:
        folder.unlink(missing_ok=True)


def _drop_unused(kind: Path) -> None:
    oldest = time.time() - _UNUSED_SECONDS
    for manifest in list(kind.glob(f"*/{_MANIFEST}")):
        folder = manifest.parent
        with suppress(OSError):  # a held lock raises Timeout, which is one
            if folder.stat().st_mtime < oldest:
                with FileLock(folder.with_suffix(".lock"), blocking=False):
                    _remove(folder)


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Fills a build's own folder with texts, by their paths in it."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
