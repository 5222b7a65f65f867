"""The table of spec keys: what each means, and how a typed value becomes a canonical one."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gemmgen.errors import InputError
from gemmgen.formats import FORMATS
from gemmgen.operators import OPERATORS

LAYOUTS = ("NN", "NT", "TN", "TT")
EPILOGUES = ("scale", "accumulate", "bias", "requantize", "relu")
ROUNDINGS = ("half_even", "half_up", "tflite_double")
BUS_BYTES = (4, 8, 16, 32, 64, 128)

#: Turns what the user typed into the canonical value, or raises ValueError with the cause.
Parser = Callable[[Any], Any]


def _count(limit: int, least: int = 1) -> Parser:
    def parse(value: Any) -> int:
        if isinstance(value, bool) or not re.fullmatch(r"\+?\d+(\.0*)?", str(value).strip()):
            raise ValueError(f"it must be a whole number from {least} to {limit}")
        number = int(str(value).split(".")[0])
        if not least <= number <= limit:
            raise ValueError(f"it must be from {least} to {limit}")
        return number

    return parse


def _choice(names: Mapping[str, Iterable[str]] | Iterable[str]) -> Parser:
    aliases = names if isinstance(names, Mapping) else dict.fromkeys(names, ())
    table = {word.lower(): name for name, more in aliases.items() for word in (name, *more)}

    def parse(value: Any) -> str:
        word = str(getattr(value, "__name__", value)).strip().lower()
        if word not in table:
            raise ValueError(f"it must be one of {', '.join(aliases)}")
        return str(table[word])

    return parse


def _items(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    return [item for item in re.split(r"[\s,]+", str(value).strip("[] ")) if item]


def _subset(names: tuple[str, ...], least: int) -> Parser:
    one = _choice(names)

    def parse(value: Any) -> tuple[str, ...]:
        chosen = {one(item) for item in _items(value)}
        if len(chosen) < least:
            raise ValueError(f"it needs at least one of {', '.join(names)}")
        return tuple(name for name in names if name in chosen)

    return parse


def _name(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", str(value)):
        raise ValueError("it must be an identifier")
    return str(value)


def _banks(value: Any) -> tuple[int, ...]:
    banks = tuple(_count(255, least=0)(item) for item in _items(value))
    if len(banks) != 3:
        raise ValueError("it needs three bank numbers, for A, B and C")
    return banks


_format = _choice({name: entry.aliases for name, entry in FORMATS.items()})
_map_op = _choice({name: entry.aliases for name, entry in OPERATORS.items() if entry.maps})
_reduce_op = _choice({name: entry.aliases for name, entry in OPERATORS.items()})
_impl = _choice(("dsp", "fabric"))
_word_bool = _choice({"true": ("yes", "on", "1"), "false": ("no", "off", "0")})


def _bool(value: Any) -> bool:
    return bool(_word_bool(value) == "true")


@dataclass(frozen=True)
class Key:
    name: str
    parse: Parser
    meaning: str


KEYS: dict[str, Key] = {
    key.name: key
    for key in (
        Key("name", _name, "kernel function and top module"),
        Key("dtype", _format, "elements of A"),
        Key("b_dtype", _format, "elements of B"),
        Key("acc_dtype", _format, "accumulator"),
        Key("out_dtype", _format, "elements of C"),
        Key("pes", _count(4096), "processing elements (PEs) in the chain"),
        Key("tile_n", _count(65536), "rows of C kept on chip"),
        Key("inner_n", _count(65536), "rows per PE"),
        Key("lanes", _count(1024), "multiply-accumulate lanes per PE"),
        Key("tile_m", _count(65536), "columns of C kept on chip"),
        Key("inner_m", _count(65536), "words of `lanes` columns per row"),
        Key("a_width", _count(256), "elements of A sent down the chain per cycle"),
        Key("a_burst", _count(256), "bus words per read of a row stored along K"),
        Key("drain_rows", _count(65536), "finished rows queued per PE"),
        Key("drain_width", _count(4096), "elements of C drained per cycle"),
        Key("k_width", _count(256), "k values per lane per cycle"),
        Key("bus_bytes", _count(128, 4), "width of each memory port"),
        Key("layouts", _subset(LAYOUTS, 1), "operand layouts built in"),
        Key("map_op", _map_op, "combines an element of A with one of B"),
        Key("reduce_op", _reduce_op, "folds those terms along K"),
        Key("epilogue", _subset(EPILOGUES, 0), "steps built in after the sum"),
        Key("rounding", _choice(ROUNDINGS), "rounding of requantize"),
        Key("add_impl", _impl, "where HLS puts adders"),
        Key("mul_impl", _impl, "where HLS puts multipliers"),
        Key("device", str, "a known board, or a device file"),
        Key("clock_mhz", float, "kernel clock"),
        Key("banks", _banks, "memory bank of A, B and C"),
        Key("allow_stall", _bool, "make a broken feed rule a warning"),
        Key("allow_overfit", _bool, "make a broken fit rule a warning"),
    )
}


def parse_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Canonical values of the given keys; None stands for `auto`. Reports every fault at once."""
    parsed: dict[str, Any] = {}
    faults = []
    for name, value in values.items():
        if name not in KEYS:
            close = difflib.get_close_matches(name, KEYS, n=1)
            faults.append(f"unknown key {name!r}" + (f"; did you mean {close[0]!r}?" * bool(close)))
        elif value is None or str(value).strip().lower() in ("auto", "null"):
            parsed[name] = None
        else:
            try:
                parsed[name] = KEYS[name].parse(value)
            except ValueError as cause:
                faults.append(f"{name} is {value!r}, but {cause}")
    if faults:
        raise InputError("\n".join(faults))
    return parsed
