"""The known boards, and users' own device files."""

from __future__ import annotations

import os
import re
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, note_input
from gemmgen.base.limits import MIB
from gemmgen.base.values import Parser, choice, closest, fold, items, number, show, whole
from gemmgen.base.yamlfile import Node, read_yaml
from gemmgen.design.banks import Entry, span
from gemmgen.design.keys import KEYS, is_device_file
from gemmgen.design.parts import FAMILIES, PROCESSORS, family_of, is_zynq
from gemmgen.design.resource_count import KINDS

_KNOWN_FILE = Path(__file__).with_suffix(".yaml")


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
    #: What a kernel may use of the smallest die, and of each.
    die: Capacity
    each_die: tuple[Capacity, ...]
    port_bytes: int
    clock_mhz: float
    bank_kind: str
    bank_count: int
    bank_gbps: float
    bank_megabytes: int | None
    #: The one region from which Linux on a Zynq allocates buffers (CMA); None on other boards.
    contiguous_megabytes: int | None
    default_banks: tuple[Entry, ...]
    #: The die at which each bank is reached.
    bank_dies: tuple[int, ...]
    #: The share of `bank_gbps` that long bursts reach.
    bank_efficiency: float
    #: How many AXI masters the memory takes in all; None where that is not a limit.
    masters: int | None
    #: How many of them one bank takes; None where that is not a limit.
    bank_masters: int | None
    #: How many bursts the interconnect lets one master keep open, in each direction.
    bursts_in_flight: int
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

    @property
    def bank_bytes(self) -> int | None:
        """What the driver can allocate in one bank; None if that is not known."""
        limits = [size for size in (self.bank_megabytes, self.contiguous_megabytes) if size]
        return min(limits) * MIB if limits else None

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


def load_device(name_or_path: str | os.PathLike[str]) -> Device:
    """A known board by name, or the device that a YAML file describes."""
    text = str(name_or_path)
    if not isinstance(name_or_path, str) or is_device_file(text):
        path = expand(text).absolute()
        note_input(path)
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
    return {name: _build(node, _KNOWN_FILE, name) for name, node in _known_entries().items()}


@cache
def _known_entries() -> dict[str, Node]:
    return {str(key.text): node for key, node in read_yaml(_KNOWN_FILE).pairs or ()}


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


def _share(value: Any) -> float:
    share = number(value)
    if share is None or not 0.01 <= share <= 1:
        raise ValueError("it must be a share from 0.01 to 1, such as 0.9")
    return float(share)


def _dies(value: Any) -> list[dict[str, int]]:
    """One mapping for all the dies, or a list with one for each."""
    dies = value if isinstance(value, list) else [value]
    if not dies or not all(isinstance(die, dict) and set(die) <= set(KINDS) for die in dies):
        raise ValueError(f"it must map some of {', '.join(KINDS)} to counts, or list such maps")
    return [{key: _whole(0)(count) for key, count in die.items()} for die in dies]


def _die_numbers(value: Any) -> tuple[int, ...]:
    return tuple(map(_whole(0), items(value)))


def _key_names(value: Any) -> tuple[str, ...]:
    return tuple(choice(list(_KEYS))(key) for key in items(value))


def _known_name(value: Any) -> str:
    name = fold(str(value)).replace("_", "-")
    if name not in _known_entries():
        raise ValueError(f"it must be a known board ({', '.join(_known_entries())})")
    return name


_REQUIRED = object()

#: The AXI ports of an HBM stack's switch, and the high-performance ports of a Zynq.
_MASTERS = {"HBM": 32, "zynqmp": 6, "zynq7": 4}
#: The kernel ports that v++ joins to one DDR bank (UG1393, Mapping Kernel Ports to Memory).
_DDR_MASTERS = 15
#: The width of a Zynq's high-performance ports.
_PORT_BYTES = {"zynqmp": 16, "zynq7": 8}
#: What PYNQ's kernel sets aside for buffers.
_CONTIGUOUS_MEGABYTES = 128

#: Each key's parser and default. `_complete` derives those that follow from others.
_KEYS: dict[str, tuple[Parser, Any]] = {
    "like": (_known_name, None),
    "name": (_word, _REQUIRED),
    "part": (_word, _REQUIRED),
    "family": (choice(FAMILIES), None),
    "lut": (_whole(1), _REQUIRED),
    "ff": (_whole(1), None),
    "dsp": (_whole(0), _REQUIRED),
    "bram": (_whole(0), _REQUIRED),
    "uram": (_whole(0), 0),
    "dies": (whole(64), None),
    "die": (_dies, [{}]),
    "port_bytes": (KEYS["bus_bytes"].parse, None),
    "clock_mhz": (KEYS["clock_mhz"].parse, 300.0),
    "bank_kind": (choice(("DDR", "HBM", "PS")), None),
    "bank_count": (whole(1024), 1),
    "bank_gbps": (_rate, _REQUIRED),
    "bank_megabytes": (_whole(1), None),
    "contiguous_megabytes": (_whole(1), None),
    "default_banks": (KEYS["banks"].parse, None),
    "bank_dies": (_die_numbers, None),
    "bank_efficiency": (_share, 0.9),
    "masters": (_whole(3), None),
    "bank_masters": (_whole(3), None),
    "bursts_in_flight": (_whole(1), 32),
    "platform": (_word, None),
    "processor": (choice(("zynq7", "zynqmp")), None),
    "board_part": (_word, None),
    "unconfirmed": (_key_names, ()),
}


def _build(node: Node, path: Path, name: str) -> Device:
    """Reports every fault at once."""
    given, faults = _parse(node, path)
    if like := given.pop("like", None):
        known, _ = _parse(_known_entries()[like], _KNOWN_FILE)
        doubts = tuple(key for key in known.get("unconfirmed", ()) if key not in given)
        given = known | {"unconfirmed": doubts} | given
    values = {key: default for key, (_, default) in _KEYS.items() if key != "like"}
    values |= {"name": name, **given}
    if missing := [key for key, value in values.items() if value is _REQUIRED]:
        faults.append(f"{path}: a device needs {', '.join(missing)}")
    if faults:
        raise InputError("\n".join(faults))
    return _complete(values, path)


def _parse(node: Node, path: Path) -> tuple[dict[str, Any], list[str]]:
    """The keys that are given, with None for a bad value, and the faults."""
    if node.pairs is None:
        raise InputError(f"{path}:{node.line}: a device file is lines of 'key: value'")
    given: dict[str, Any] = {}
    faults = []
    for typed, entry in node.pairs:
        key, value, place = fold(str(typed.text)), entry.plain(), f"{path}:{typed.line}"
        if key not in _KEYS:
            guess = closest(key, _KEYS)
            hint = f"did you mean {guess!r}?" if guess else f"the keys are {', '.join(_KEYS)}"
            faults.append(f"{place}: unknown key {show(typed.text)}; {hint}")
        elif value is not None:
            try:
                given[key] = _KEYS[key][0](value)
            except ValueError as cause:
                given[key] = None
                faults.append(f"{place}: {key} is {show(value)}, but {cause}")
    return given, faults


def _family(part: str, given: str | None, path: Path) -> str:
    known = family_of(part)
    if known and given and given != known:
        raise InputError(
            f"{path}: family is {given}, but the part {part} is of the family {known}; "
            "leave family out, or correct the part"
        )
    if family := known or given:
        return family
    raise InputError(
        f"{path}: part is {show(part)}, whose family gemmgen does not know; add a line with the "
        "nearest: 'family: xcup' (UltraScale+), 'family: xc7' (7 series) or 'family: ecp5'"
    )


def _memory_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """What follows from the kind of chip and memory, for the keys that were left out.

    A Zynq's kernel uses the processor's memory, unless `bank_kind` names another.
    """
    processor, family = values["processor"], values["family"]
    kind = values["bank_kind"] or ("PS" if processor or is_zynq(values["part"]) else "DDR")
    defaults: dict[str, Any] = {"bank_kind": kind, "port_bytes": 64}
    if kind == "PS" and (processor := processor or PROCESSORS.get(family)):
        defaults["processor"] = processor
        defaults["port_bytes"] = _PORT_BYTES[processor]
        defaults["contiguous_megabytes"] = _CONTIGUOUS_MEGABYTES
    if kind == "DDR" and family != "ecp5":
        defaults["bank_masters"] = _DDR_MASTERS
    defaults["masters"] = _MASTERS.get(processor or kind)
    return {key: value for key, value in defaults.items() if values[key] is None}


def _complete(values: dict[str, Any], path: Path) -> Device:
    """Holds the keys against one another, and derives those that were left out."""
    values["family"] = _family(values["part"], values["family"], path)
    part, processor, own = values["part"], values["processor"], PROCESSORS.get(values["family"])
    if is_zynq(part) and processor not in (None, own):
        raise InputError(
            f"{path}: processor is {processor}, but the part {part} has a {own}; "
            "leave processor out, or correct the part"
        )
    values |= _memory_defaults(values)
    if values["bank_kind"] != "PS":  # Linux does not manage memory on the fabric
        values["contiguous_megabytes"] = None
    banks, listed = values["bank_count"], values["die"]
    dies = values["dies"] = values["dies"] or len(listed)
    if len(listed) not in (1, dies):
        raise InputError(f"{path}: dies is {dies}, but die lists {len(listed)}; list one for each")
    last = banks - 1
    values["default_banks"] = values["default_banks"] or (0, min(1, last), min(2, last))
    if max(span(entry)[-1] for entry in values["default_banks"]) > last:
        raise InputError(f"{path}: default_banks names a bank past the last, which is {last}")
    if values["bank_dies"] is None:  # HBM enters at the first die, and DDR is spread over them all
        spread = dies if values["bank_kind"] == "DDR" else 1
        values["bank_dies"] = tuple(bank * spread // banks for bank in range(banks))
    if len(values["bank_dies"]) != banks or max(values["bank_dies"]) >= dies:
        raise InputError(
            f"{path}: bank_dies is {list(values['bank_dies'])}, but it needs a die from 0 to "
            f"{dies - 1} for each of the {banks} banks"
        )
    values["ff"] = values["ff"] or values["lut"] * (1 if values["family"] == "ecp5" else 2)

    def capacity(given: dict[str, int]) -> Capacity:
        die = {key: values[key] // dies for key in KINDS}
        if "lut" in given:
            die["ff"] = given["lut"] * values["ff"] // values["lut"]
        return Capacity(**{**die, **given})

    values["each_die"] = tuple(capacity(listed[die % len(listed)]) for die in range(dies))
    values["die"] = min(values["each_die"], key=lambda die: die.lut)
    return Device(**values)
