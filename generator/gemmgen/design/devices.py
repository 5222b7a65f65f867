"""The known boards, and users' own device files."""

from __future__ import annotations

import os
import re
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.values import Parser, choice, closest, fold, items, number, show, whole
from gemmgen.base.yamlfile import Node, read_yaml
from gemmgen.design.keys import KEYS, is_device_file
from gemmgen.design.resource_count import KINDS


@dataclass(frozen=True)
class Capacity:
    """What a chip, a die or a share of one offers. `bram` counts the family's own blocks."""

    lut: int
    ff: int
    dsp: int
    bram: int
    uram: int

    def scaled(self, factor: float) -> Capacity:
        return Capacity(*(int(getattr(self, key) * factor) for key in KINDS))

    def to_dict(self) -> dict[str, int]:
        return {key: getattr(self, key) for key in KINDS}


@dataclass(frozen=True)
class Device:
    """A board: the chip's resources, its memory, and what the build scripts call it."""

    name: str
    part: str
    family: str
    lut: int
    ff: int
    dsp: int
    bram: int
    uram: int
    dies: int
    #: What a kernel may use of one die.
    die: Capacity
    port_bytes: int
    clock_mhz: float
    bank_kind: str
    bank_count: int
    bank_gbps: float
    bank_megabytes: int | None
    default_banks: tuple[int, int, int]
    #: The Vitis platform of an accelerator card.
    platform: str | None
    #: `zynq7` or `zynqmp` where the chip has a processing system.
    processor: str | None
    #: Vivado's board part, without its version.
    board_part: str | None
    unconfirmed: tuple[str, ...]

    @property
    def chip(self) -> Capacity:
        return Capacity(self.lut, self.ff, self.dsp, self.bram, self.uram)

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


def load_device(name_or_path: str | os.PathLike[str]) -> Device:
    """A known board by name, or the device that a YAML file describes."""
    text = str(name_or_path)
    if not isinstance(name_or_path, str) or is_device_file(text):
        path = Path(text).expanduser().absolute()
        version = path.stat().st_mtime_ns if os.path.isfile(path) else 0
        return _from_file(path, version)
    name = fold(text).replace("_", "-")
    if name not in known_devices():
        guess = closest(name, known_devices())
        hint = f"; did you mean {guess!r}?" if guess else ""
        raise InputError(
            f"device is {show(text)}, but it must be a known board "
            f"({', '.join(known_devices())}) or the path of a .yaml file{hint}"
        )
    return known_devices()[name]


@cache
def known_devices() -> dict[str, Device]:
    path = Path(__file__).with_suffix(".yaml")
    return {
        str(key.text): _build(node, path, key.text) for key, node in read_yaml(path).pairs or ()
    }


@lru_cache(maxsize=32)
def _from_file(path: Path, version: int) -> Device:
    """`version` only keeps the cache from outliving an edit."""
    return _build(read_yaml(path), path, re.sub(r"[^\w.-]", "-", path.stem, flags=re.ASCII))


def _whole(least: int) -> Parser:
    """Data sheets group their digits."""
    parse = whole(10**9, least)
    return lambda value: parse(re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", str(value)))


def _rate(value: Any) -> float:
    rate = number(value)
    if rate is None or not 0.001 <= float(rate) <= 100_000:
        raise ValueError("it must be a number from 0.001 to 100000")
    return float(rate)


def _word(value: Any) -> str:
    """Names go into Tcl, Makefiles and configuration files, so they hold nothing to quote."""
    if not re.fullmatch(r"[\w.:+/-]{1,200}", str(value), flags=re.ASCII):
        raise ValueError("it may hold only letters, digits and _ . : + / -")
    return str(value)


def _die(value: Any) -> dict[str, int]:
    if not isinstance(value, dict) or not set(value) <= set(KINDS):
        raise ValueError(f"it must map some of {', '.join(KINDS)} to counts")
    return {key: _whole(0)(count) for key, count in value.items()}


def _key_names(value: Any) -> tuple[str, ...]:
    return tuple(choice(list(_KEYS))(key) for key in items(value))


_REQUIRED = object()

#: Each key's parser and default. `_build` derives `ff`, `die` and `default_banks`.
_KEYS: dict[str, tuple[Parser, Any]] = {
    "name": (_word, _REQUIRED),
    "part": (_word, _REQUIRED),
    "family": (choice(("xcup", "xc7", "ecp5")), "xcup"),
    "lut": (_whole(1), _REQUIRED),
    "ff": (_whole(1), None),
    "dsp": (_whole(0), _REQUIRED),
    "bram": (_whole(0), _REQUIRED),
    "uram": (_whole(0), 0),
    "dies": (_whole(1), 1),
    "die": (_die, {}),
    "port_bytes": (KEYS["bus_bytes"].parse, 64),
    "clock_mhz": (KEYS["clock_mhz"].parse, 300.0),
    "bank_kind": (choice(("DDR", "HBM", "PS")), "DDR"),
    "bank_count": (_whole(1), 1),
    "bank_gbps": (_rate, _REQUIRED),
    "bank_megabytes": (_whole(1), None),
    "default_banks": (KEYS["banks"].parse, None),
    "platform": (_word, None),
    "processor": (choice(("zynq7", "zynqmp")), None),
    "board_part": (_word, None),
    "unconfirmed": (_key_names, ()),
}


def _build(node: Node, path: Path, name: str | None) -> Device:
    """Reports every fault at once."""
    if node.pairs is None:
        raise InputError(f"{path}:{node.line}: a device file is lines of 'key: value'")
    values: dict[str, Any] = {key: default for key, (_, default) in _KEYS.items()}
    values["name"] = name
    faults = []
    for typed, entry in node.pairs:
        key, value, place = fold(str(typed.text)), entry.plain(), f"{path}:{typed.line}"
        if key not in _KEYS:
            guess = closest(key, _KEYS)
            hint = f"did you mean {guess!r}?" if guess else f"the keys are {', '.join(_KEYS)}"
            faults.append(f"{place}: unknown key {show(typed.text)}; {hint}")
        elif value is not None:
            try:
                values[key] = _KEYS[key][0](value)
            except ValueError as cause:
                values[key] = None
                faults.append(f"{place}: {key} is {show(value)}, but {cause}")
    if missing := [key for key, value in values.items() if value is _REQUIRED]:
        faults.append(f"{path}: a device needs {', '.join(missing)}")
    if faults:
        raise InputError("\n".join(faults))

    last = values["bank_count"] - 1
    values["default_banks"] = values["default_banks"] or (0, min(1, last), min(2, last))
    if max(values["default_banks"]) > last:
        raise InputError(f"{path}: default_banks names a bank past the last, which is {last}")
    values["ff"] = values["ff"] or values["lut"] * (1 if values["family"] == "ecp5" else 2)
    die = {key: values[key] // values["dies"] for key in KINDS}
    if "lut" in values["die"]:
        die["ff"] = values["die"]["lut"] * values["ff"] // values["lut"]
    values["die"] = Capacity(**{**die, **values["die"]})
    return Device(**values)
