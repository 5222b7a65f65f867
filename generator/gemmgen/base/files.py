"""Writing one file so that it is either whole or not there, and never over the user's work."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gemmgen.base.errors import InputError
from gemmgen.inputs import PathLike


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turns a failure to write at or below `path` into a message."""
    try:
        yield
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path}: cannot write it: a file stands where a folder must") from None
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None


def write_file(path: PathLike, data: str | bytes, *, force: bool = False) -> Path:
    """Writes `data` atomically, text as UTF-8, making folders as needed.

    A file that is already there with other content is replaced only with `force`.
    """
    content = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    given = Path(path).expanduser()
    with writing(path):
        if given.is_dir():
            raise InputError(f"{path}: this is a folder; name a file")
        if given.exists() and not given.is_file():  # a pipe or a device, such as /dev/stdout
            given.write_bytes(content)
            return given
        target = Path(os.path.realpath(given))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".gemmgen-{secrets.token_hex(6)}.tmp")
        try:
            draft.write_bytes(content)
            if force:
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
            elif not _create(draft, target) and not holds(target, content):
                raise InputError(f"{path}: already exists; choose another name, or pass --force")
        finally:
            draft.unlink(missing_ok=True)
    return given


def holds(path: Path, content: bytes) -> bool:
    """Whether `path` is a file with exactly this content."""
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _create(draft: Path, target: Path) -> bool:
    """Gives `draft` the name `target` unless that is taken, even by a run racing with this one."""
    try:
        target.hardlink_to(draft)
    except OSError:  # taken, or a file system without hard links
        if target.exists():
            return False
        draft.replace(target)
    return True
