"""Parsers that turn a typed value, or a Python or numpy one, into its canonical form.

Each raises ValueError with the cause, worded to follow "KEY is VALUE, but".
"""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from gemmgen.base.errors import InputError

Parser = Callable[[Any], Any]

_DECIMAL = re.compile(r"[+-]?([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_SHOWN_CHARACTERS = 60


def show(value: Any) -> str:
    """A value as it should stand in a message: numbers bare, text quoted, neither long."""
    if isinstance(value, list | tuple):
        text = f"[{', '.join(item if _is_word(item) else show(item) for item in value[:20])}]"
    elif isinstance(value, str):
        text = value if _DECIMAL.fullmatch(value) else repr(str(value))
    else:
        text = " ".join(str(value).split())
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and value.isidentifier()


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    matches = difflib.get_close_matches(word[:100], list(known), n=1, cutoff=0.7)
    return matches[0] if matches else None


def option(name: str, value: Any, parse: Parser) -> Any:
    """The canonical value of a function's option, or an `InputError` that names it."""
    try:
        return parse(value)
    except ValueError as cause:
        raise InputError(f"{name} is {show(value)}, but {cause}") from None


def number(value: Any) -> Decimal | None:
    """The exact value of a number in any usual spelling. A leading zero never means octal."""
    text = str(value).strip()
    if len(text) > 100:
        return None
    if re.fullmatch(r"0[xX][0-9a-fA-F]+", text):
        return Decimal(int(text, 16))
    return Decimal(text) if _DECIMAL.fullmatch(text) else None


def whole(limit: int, least: int = 1) -> Parser:
    def parse(value: Any) -> int:
        if grouped := re.fullmatch(r"([1-9][0-9]{0,2})\.000", str(value).strip()):
            raise ValueError(f"that can mean {grouped[1]} or {grouped[1]}000; write one of those")
        exact = number(value)
        if exact is None or exact != exact.to_integral_value() or not least <= exact <= limit:
            raise ValueError(f"it must be a whole number from {least} to {limit}")
        return int(exact)

    return parse


def choice(names: Mapping[str, Iterable[str]] | Iterable[str]) -> Parser:
    """One of `names`, in any case. A mapping gives each name's other spellings."""
    aliases = names if isinstance(names, Mapping) else dict.fromkeys(names, ())
    table = {fold(word): name for name, more in aliases.items() for word in (name, *more)}

    def parse(value: Any) -> str:
        word = fold(str(value))
        if word in table:
            return str(table[word])
        guess = closest(word, table)
        hint = f"; did you mean {table[guess]!r}?" if guess else ""
        raise ValueError(f"it must be one of {', '.join(aliases)}{hint}")

    return parse


def fold(word: str) -> str:
    """A key or keyword without its differences in case, hyphens and spaces."""
    return re.sub(r"[\s_-]+", "_", word.strip().lower()).strip("_")


def items(value: Any) -> list[Any]:
    """The members of a list, or of a list typed as text."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(value)
    return [item for item in re.split(r"""[\s,;+\[\]()'"]+""", str(value)) if item]


def subset(names: tuple[str, ...], one: Parser, *, may_be_empty: bool) -> Parser:
    """Some of `names`, each read by `one`, in the order of `names`."""

    def parse(value: Any) -> tuple[str, ...]:
        given = items(value)
        if may_be_empty and [fold(str(item)) for item in given] == ["none"]:
            return ()
        chosen = set()
        for item in given:
            try:
                chosen.add(one(item))
            except ValueError as cause:
                raise ValueError(f"each item {str(cause).removeprefix('it ')}") from None
        if not chosen and not may_be_empty:
            raise ValueError(f"it needs at least one of {', '.join(names)}")
        return tuple(name for name in names if name in chosen)

    return parse


_truth = choice({"true": ("yes", "y", "on", "1"), "false": ("no", "n", "off", "0")})


def boolean(value: Any) -> bool:
    return bool(_truth(value) == "true")
