"""Which words can name the kernel, as both a C++ function and a SystemVerilog module."""

import re
from functools import cache
from importlib import resources
from typing import Any

from gemmgen.base.limits import NAME_LENGTH

_MATHS = "a function of the C maths library"
#: Each of those also comes with a suffix for every other float type, as in `sinf`.
_MATHS_VARIANT = re.compile(r"(\w+?)(f|l|f32x?|f64x?|f128)")
_LIBRARY = "a name in the C library"
#: Its functions come in reentrant, locale, unlocked and large-file forms, as in `rand_r`.
_LIBRARY_VARIANT = re.compile(r"(\w+?)(_r|_l|_unlocked|64)")
_LIBRARY_FAMILIES = re.compile(
    r"(pthread|pkey|posix|sched|ADJ|ATOMIC|CLOCK|CLONE|FD|LC|MADV|MAP|MCL|MFD|MREMAP|NL|PKEY|POSIX"
    r"|PROT|PTHREAD|RENAME|SCHED|SEEK|STA|XATTR)_|HUGE_VAL"
    r"|([SUW]?(CHAR|SHRT|INT|L?LONG|SIZE)\w*|BOOL|PTRDIFF|SIG_ATOMIC)_(MIN|MAX|WIDTH|BIT|C)$"
    r"|(f\d+x?(add|sub|mul|div|fma|sqrt)|strto|strfrom|wcsto)f\d+x?$"
)


@cache
def reserved_words() -> dict[str, str]:
    """Each word of reserved_words.txt, with the heading that says who has taken it."""
    text = resources.files(__package__).joinpath("reserved_words.txt").read_text(encoding="utf-8")
    words: dict[str, str] = {}
    for section in text.split("# ")[1:]:
        owner, _, body = section.partition("\n")
        words = dict.fromkeys(body.split(), owner) | words
    return words


def _owner(name: str) -> str | None:
    if owner := reserved_words().get(name):
        return owner
    for pattern, owners in ((_MATHS_VARIANT, {_MATHS}), (_LIBRARY_VARIANT, {_MATHS, _LIBRARY})):
        if (variant := pattern.fullmatch(name)) and (owner := _owner(variant[1])) in owners:
            return owner
    return _LIBRARY if _LIBRARY_FAMILIES.match(name) else None


def _objection(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        return "it must start with a letter and hold only ASCII letters, digits and underscores"
    if len(name) > NAME_LENGTH:
        return f"it may have at most {NAME_LENGTH} characters"
    if "__" in name or name.endswith("_"):
        return "C++ reserves double underscores, which a trailing one would also lead to"
    if name.lower().startswith("gg_"):
        return "names that start with gg_ belong to the generated code"
    if prefix := re.match(r"(ap|[ms]_axi)_", name):
        return f"names that start with {prefix[0]} belong to Vitis HLS"
    if name.endswith("_t"):
        return "names that end in _t are kept for types"
    owner = _owner(name)
    return f"that is {owner}" if owner else None


def kernel_name(value: Any) -> str:
    """The name, or a ValueError that gives the cause and a name that would do."""
    name = str(value).strip()
    objection = _objection(name)
    if objection is None:
        return name
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", name))
    offers = (stem, f"gemm_{stem}", f"{stem}_gemm", "gemm")
    raise ValueError(f"{objection}; try {next(o for o in offers if not _objection(o))!r}")
