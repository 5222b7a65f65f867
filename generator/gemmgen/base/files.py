"""Opening and writing the user's files. A written file is whole or absent, and never an input."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from gemmgen.base.errors import InputError

PathLike = str | os.PathLike[str]

_inputs: ContextVar[list[Path]] = ContextVar("inputs")


def expand(path: PathLike) -> Path:
    """The path with `~` expanded as a shell does it: `~build` stays unless build is a user.

    Refuses a name that no file can have, since even `Path.exists` raises on one.
    """
    try:
        expanded = Path(os.path.expanduser(path))
        expanded.lstat()
    except ValueError:
        raise InputError(f"{os.fspath(path)!r}: no file can have that name") from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise InputError(f"{os.fspath(path)[:60]}...: too long for a file's name") from None
    return expanded


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Inside this block, or a command that it decorates, no file that was read can be replaced."""
    token = _inputs.set(list(_inputs.get(())))
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: PathLike) -> None:
    """Guards a file that is read by other means than `opened`."""
    _inputs.get([]).append(expand(path))


def is_input(path: PathLike) -> bool:
    """Whether the running command has read this file, under any of its names."""
    target = expand(path)
    for source in _inputs.get(()):
        with suppress(OSError):
            if target.is_file() and target.samefile(source):
                return True
    return False


def refuse_inputs(*outputs: PathLike | None) -> None:
    """Writing checks this too; a command that takes long calls it before it starts."""
    for path in outputs:
        if path is not None and is_input(path):
            raise InputError(f"{path}: this output is also an input; choose another name")


@contextmanager
def opened(path: PathLike) -> Iterator[BinaryIO]:
    """An input file, with any failure to read it turned into a message."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, but got a {type(path).__name__}")
    note_input(path)
    try:
        with open(expand(path), "rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from None


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turns a failure to write at or below `path` into a message."""
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path}: cannot write it: a file stands where a folder must") from None
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields an empty draft, which takes the place of `path` if the block ends well."""
    refuse_inputs(path)
    target = Path(os.path.realpath(expand(path)))
    draft = target.with_name(f".gemmgen-{secrets.token_hex(6)}.tmp")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    try:
        yield draft
        with writing(path):
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: PathLike, data: str | bytes, *, force: bool = False) -> Path:
    """Writes `data` atomically, text as UTF-8, making folders as needed.

    A file that is already there with other content is replaced only with `force`.
    """
    content = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    target = expand(path)
    with writing(path):
        if target.is_dir():
            raise InputError(f"{path}: this is a folder; name a file")
        if target.exists() and not target.is_file():  # a pipe or a device, such as /dev/stdout
            target.write_bytes(content)
            return target
        with replacing(path) as draft:
            draft.write_bytes(content)
            if not force and target.exists() and not holds(target, content):
                raise InputError(f"{path}: already exists; choose another name, or pass --force")
    return target


def holds(path: Path, content: bytes) -> bool:
    """Whether `path` is a file with exactly this content."""
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
