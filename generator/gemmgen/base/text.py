"""Text files in the encodings and line endings that editors and spreadsheets produce."""

import math
import re

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, opened
from gemmgen.base.units import format_binary_size

#: UTF-16 and UTF-32 are known by their byte order marks. Latin-1 takes any other code page.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_BINARY_KINDS = {
    rb"PK\x03\x04": "a zip archive, such as .xlsx or .npz; save the one table or array by itself",
    rb"\xd0\xcf\x11\xe0": "an Office document; export it as CSV",
    rb"\x1f\x8b": "compressed; unpack it first",
    rb"\x93NUMPY": "a .npy array, not text",
    rb"\x80[\x02-\x05]": "a pickle, which could run code and is never loaded; use numpy.save",
    rb"GGUF[\x00-\x03]": "a GGUF model, which is a workload if its name ends in .gguf",
    rb"\{\\rtf": "rich text; save it as plain text",
}
#: What word processors, web pages and input methods put in place of plain characters. The last
#: are the full-width forms, less the two that would end or break a JSON string.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u200b\u2060\ufeff", "")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | dict.fromkeys(map(chr, range(0x80, 0xA0)), "\ufffd")  # bytes of an unknown code page
    | {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F) if chr(code) not in '"\\'}
)


def read_text(path: PathLike, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with `\\n` line ends."""
    with opened(path) as file:
        return decode(path, file.read(limit + 1), limit)


def decode(path: PathLike, data: bytes, limit: int) -> str:
    """As `read_text`, from bytes already read."""
    for magic, kind in _BINARY_KINDS.items():
        if re.match(magic, data):
            raise InputError(f"{path}: this is {kind}")
    if len(data) > limit:
        size = format_binary_size(limit)
        raise InputError(f"{path}: larger than {size}, the limit for such a file")
    text = re.sub(r"\r(\r?\n)?", "\n", _characters(data)).rstrip("\x1a").translate(_PLAIN)
    if control := re.search(r"[\x00-\x08\x0e-\x1f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{path}:{line}: not a text file: it holds the byte {ord(control[0]):#04x}; "
            "save it as UTF-8"
        )
    return text


def _characters(data: bytes) -> str:
    if data.isascii():  # as most files are, which saves loading the library
        return data.decode()
    from charset_normalizer import from_bytes

    # The library scores prose, which tables are not. With no sample to score, the first valid wins.
    found = from_bytes(data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS)
    return str(found.best())
