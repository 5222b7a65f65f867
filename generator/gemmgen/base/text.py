"""Text files in the encodings and line endings that editors and spreadsheets produce."""

import math
import re

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, opened
from gemmgen.base.units import format_binary_size

#: The encodings that put zero bytes in a text, and those that do not.
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NARROW = ["utf_8", "cp1252", "latin_1"]
_BINARY_KINDS = {
    rb"PK\x03\x04": "a zip archive, such as .xlsx or .npz; save the one table or array by itself",
    rb"\xd0\xcf\x11\xe0": "an Office document; export it as CSV",
    rb"\x1f\x8b": "compressed; unpack it first",
    rb"\x93NUMPY": "a .npy array, not text",
    rb"\x80[\x02-\x05]": "a pickle, which could run code and is never loaded; use numpy.save",
    rb"\{\\rtf": "rich text; save it as plain text",
}
#: What word processors, web pages and input methods put in place of plain characters.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u200b\u2060\ufeff", "")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | dict.fromkeys(map(chr, range(0x80, 0xA0)), "\ufffd")  # bytes of an unknown code page
    | {chr(0xFF01 + offset): chr(0x21 + offset) for offset in range(94)}  # full-width forms
)


def read_text(path: PathLike, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with `\\n` line ends."""
    with opened(path) as file:
        return decode(path, file.read(limit + 1), limit)


def decode(path: PathLike, data: bytes, limit: int) -> str:
    """As `read_text`, from bytes already read."""
    from charset_normalizer import from_bytes

    for magic, kind in _BINARY_KINDS.items():
        if re.match(magic, data):
            raise InputError(f"{path}: this is {kind}")
    if len(data) > limit:
        size = format_binary_size(limit)
        raise InputError(f"{path}: larger than {size}, the limit for such a file")
    # The library scores prose. A table of numbers scores badly, yet valid UTF-8 is never chance.
    readings = from_bytes(data, threshold=math.inf, cp_isolation=_WIDE if 0 in data else _NARROW)
    best = min(readings, key=lambda one: "utf_8" not in one.could_be_from_charset, default=None)
    if best is None:
        raise InputError(f"{path}: not a text file, or a damaged one; save it as UTF-8")
    text = re.sub(r"\r(\r?\n)?", "\n", str(best)).rstrip("\x1a").translate(_PLAIN)
    text = re.sub(r"```(?<![^\n]```)\w*(?=\n|$)", "", text)  # the fences of a Markdown block
    if control := re.search(r"[\x00-\x08\x0e-\x1f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{path}:{line}: not a text file: it holds the byte {ord(control[0]):#04x}"
        )
    return text
