"""Text files in the encodings and line endings that editors and spreadsheets produce."""

import codecs
import re

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, opened
from gemmgen.base.units import format_binary_size

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY_KINDS = {
    b"PK\x03\x04": "a zip archive, such as .xlsx or .npz; save the one table or array by itself",
    b"\xd0\xcf\x11\xe0": "an Office document; export it as CSV",
    b"\x1f\x8b": "compressed; unpack it first",
    b"\x93NUMPY": "a .npy array, not text",
    b"\x80\x02": "a pickle, which could run code and is never loaded; use numpy.save",
    b"\x80\x03": "a pickle, which could run code and is never loaded; use numpy.save",
    b"\x80\x04": "a pickle, which could run code and is never loaded; use numpy.save",
    b"\x80\x05": "a pickle, which could run code and is never loaded; use numpy.save",
    b"{\\rtf": "rich text; save it as plain text",
}
#: What word processors, web pages and input methods put in place of plain characters.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2007\u2009\u202f", " ")
    | dict.fromkeys("\u200b\u2060\ufeff", "")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | {chr(0xFF01 + offset): chr(0x21 + offset) for offset in range(94)}  # full-width forms
)


def read_text(path: PathLike, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with `\\n` line ends."""
    with opened(path) as file:
        return decode(path, file.read(limit + 1), limit)


def decode(path: PathLike, data: bytes, limit: int) -> str:
    """As `read_text`, from bytes already read."""
    for magic, kind in _BINARY_KINDS.items():
        if data.startswith(magic):
            raise InputError(f"{path}: this is {kind}")
    if len(data) > limit:
        raise InputError(
            f"{path}: larger than {format_binary_size(limit)}, the limit for such a file"
        )
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise InputError(f"{path}: damaged {encoding.upper()}; save it as UTF-8") from None
        text = data.decode("cp1252", errors="replace")
    text = re.sub(r"\r\r?\n|\r", "\n", text).rstrip("\x1a").translate(_PLAIN)
    text = re.sub(r"(?m)^```\w*$", "", text)  # the fences of a block copied from Markdown
    if control := re.search(r"[\x00-\x08\x0e-\x1f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(
            f"{path}:{line}: not a text file: it holds the byte {ord(control[0]):#04x}"
        )
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if re.match(rb"([^\0]\0){2}", data):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[^\0]){2}", data) else "utf-8"
