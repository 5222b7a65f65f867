"""Whether pages can be drawn, and how one is written. This needs no matplotlib itself."""

import hashlib
from importlib import import_module
from pathlib import Path

from gemmgen.base.errors import ToolError
from gemmgen.base.files import expand, write_file, writing
from gemmgen.inputs import PathLike

_SEAL_START = b"<!-- gemmgen sha256 "


def require_plotting() -> None:
    try:
        import_module("matplotlib")
    except ImportError:
        raise ToolError(
            'the pictures need matplotlib: run pip install ".[report]" in gemmgen\'s folder'
        ) from None


def write_page(path: PathLike, html: str, force: bool) -> Path:
    """A page ends with its own hash, so that one that nobody has edited can be replaced."""
    target = expand(path)
    with writing(path):
        old = target.read_bytes() if target.is_file() else b""
    untouched = old == _sealed(old.rpartition(_SEAL_START)[0])
    return write_file(path, _sealed(html.encode(errors="replace")), force=force or untouched)


def _sealed(page: bytes) -> bytes:
    return page + _SEAL_START + hashlib.sha256(page).hexdigest().encode() + b" -->\n"
