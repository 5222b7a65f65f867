"""The known boards, and users' own device files."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from gemmgen.errors import InputError
from gemmgen.keys import BUS_BYTES
from gemmgen.tables import Table

RESOURCES = ("lut", "ff", "dsp", "bram", "uram")
_MAX_FILE_BYTES = 1 << 16


@dataclass(frozen=True)
class Capacity:
    """What a chip, a die or a share of one offers. `bram` counts the family's own blocks."""

    lut: int
    ff: int
    dsp: int
    bram: int
    uram: int

    def scaled(self, factor: float) -> Capacity:
        return Capacity(*(int(getattr(self, key) * factor) for key in RESOURCES))

    def to_dict(self) -> dict[str, int]:
        return {key: getattr(self, key) for key in RESOURCES}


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


@dataclass(frozen=True)
class DeviceList:
    """What `devices` returns: a sequence of `Device` that prints as a table."""

    devices: tuple[Device, ...]

    def __iter__(self) -> Iterator[Device]:
        return iter(self.devices)

    def __len__(self) -> int:
        return len(self.devices)

    def __getitem__(self, index: int) -> Device:
        return self.devices[index]

    def to_dict(self) -> dict[str, Any]:
        return {"ok": True, "devices": [device.to_dict() for device in self]}

    def _table(self) -> Table:
        def cell(device: Device, key: str) -> str:
            return f"{getattr(device, key):,}" + "?" * (key in device.unconfirmed)

        header = ("device", "part", "LUT", "DSP", "BRAM", "URAM", "dies", "memory, GB/s")
        rows = [
            (
                device.name,
                device.part,
                *(cell(device, key) for key in ("lut", "dsp", "bram", "uram", "dies")),
                f"{device.bank_count} {device.bank_kind} x {cell(device, 'bank_gbps')}",
                cell(device, "port_bytes"),
                f"{device.clock_mhz:g}",
            )
            for device in self
        ]
        return Table((*header, "port bytes", "MHz"), rows, left=2)

    def __repr__(self) -> str:
        return f"{self._table()}\n\n? marks an unconfirmed figure. Clocks are assumptions."

    def _repr_markdown_(self) -> str:
        return self._table().markdown()


def devices() -> DeviceList:
    """The known boards."""
    return DeviceList(tuple(_known().values()))


def load_device(name_or_path: str | PathLike[str]) -> Device:
    """A known board by name, or the device that a YAML file describes."""
    text = str(name_or_path)
    name = text.strip().lower().replace("_", "-")
    if name in _known():
        return _known()[name]
    path = Path(text)
    try:
        path = path.expanduser()
        status = path.stat()
    except (OSError, RuntimeError, ValueError):
        close = difflib.get_close_matches(name, _known(), n=1)
        raise InputError(
            f"device is {text!r}, which is neither a file nor a known board "
            f"({', '.join(_known())})" + (f"; did you mean {close[0]!r}?" if close else "")
        ) from None
    if not path.is_file() or status.st_size > _MAX_FILE_BYTES:
        raise InputError(f"{path}: a device file must be a file of at most {_MAX_FILE_BYTES} bytes")
    return _from_file(path.absolute(), status.st_mtime_ns, status.st_size)


@cache
def _known() -> dict[str, Device]:
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    entries = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {name: _build({"name": name, **keys}, name) for name, keys in entries.items()}


@lru_cache(maxsize=32)
def _from_file(path: Path, *_version: int) -> Device:
    try:
        keys = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError, RecursionError) as cause:
        raise InputError(f"{path}: cannot read this device file: {cause}") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path}: a device file must be lines of `key: value`")
    return _build({"name": re.sub(r"[^\w.-]", "-", path.stem, flags=re.ASCII), **keys}, str(path))


def _whole(least: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        digits = re.sub(r"(?<=\d)[,_ ](?=\d{3})", "", str(value).strip())
        if not re.fullmatch(r"[0-9]{1,10}", digits) or int(digits) < least:
            raise ValueError(f"it must be a whole number, at least {least}")
        return int(digits)

    return parse


def _rate(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0.001 <= number <= 100_000:
        raise ValueError("it must be a number from 0.001 to 100000")
    return number


def _word(value: Any) -> str:
    """Names go into Tcl, Makefiles and configuration files, so they hold nothing to quote."""
    if not re.fullmatch(r"[\w.:+/-]{1,200}", str(value), flags=re.ASCII):
        raise ValueError("it may hold only letters, digits and _ . : + / -")
    return str(value)


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        for choice in choices:
            if str(choice).lower() == str(value).strip().lower():
                return choice
        raise ValueError(f"it must be one of {', '.join(map(str, choices))}")

    return parse


def _die(value: Any) -> dict[str, int]:
    if not isinstance(value, dict) or not set(value) <= set(RESOURCES):
        raise ValueError(f"it must map some of {', '.join(RESOURCES)} to counts")
    return {key: _whole(0)(count) for key, count in value.items()}


def _three_banks(value: Any) -> tuple[int, ...]:
    if not isinstance(value, list) or len(value) != 3:
        raise ValueError("it needs three bank numbers, for A, B and C, such as [0, 1, 1]")
    return tuple(_whole(0)(bank) for bank in value)


def _key_names(value: Any) -> tuple[str, ...]:
    return tuple(_one_of(*_KEYS)(key) for key in (value if isinstance(value, list) else [value]))


_REQUIRED = object()

#: Each key's parser and default. `_build` derives `ff`, `die` and `default_banks`.
_KEYS: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "name": (_word, _REQUIRED),
    "part": (_word, _REQUIRED),
    "family": (_one_of("xcup", "xc7", "ecp5"), "xcup"),
    "lut": (_whole(1), _REQUIRED),
    "ff": (_whole(1), None),
    "dsp": (_whole(0), _REQUIRED),
    "bram": (_whole(0), _REQUIRED),
    "uram": (_whole(0), 0),
    "dies": (_whole(1), 1),
    "die": (_die, {}),
    "port_bytes": (_one_of(*BUS_BYTES), 64),
    "clock_mhz": (_rate, 300.0),
    "bank_kind": (_one_of("DDR", "HBM", "PS"), "DDR"),
    "bank_count": (_whole(1), 1),
    "bank_gbps": (_rate, _REQUIRED),
    "bank_megabytes": (_whole(1), None),
    "default_banks": (_three_banks, None),
    "platform": (_word, None),
    "processor": (_one_of("zynq7", "zynqmp"), None),
    "board_part": (_word, None),
    "unconfirmed": (_key_names, ()),
}


def _build(given: Mapping[Any, Any], source: str) -> Device:
    """Reports every fault at once."""
    values = {key: default for key, (_, default) in _KEYS.items()}
    faults = []
    for typed, value in given.items():
        key = str(typed).strip().lower().replace("-", "_")
        if key not in _KEYS:
            close = difflib.get_close_matches(key, _KEYS, n=1)
            faults.append(
                f"unknown key {typed!r}" + "".join(f"; did you mean {c!r}?" for c in close)
            )
        elif value is not None and value != "null":
            try:
                values[key] = _KEYS[key][0](value)
            except ValueError as cause:
                values[key] = None
                faults.append(f"{key} is {value!r}, but {cause}")
    if missing := [key for key, value in values.items() if value is _REQUIRED]:
        faults.append(f"a device needs {', '.join(missing)}")
    if not faults:
        count = values["bank_count"]
        values["default_banks"] = values["default_banks"] or (
            0,
            min(1, count - 1),
            min(2, count - 1),
        )
        if max(values["default_banks"]) >= count:
            faults.append(f"default_banks must be below bank_count, which is {count}")
    if faults:
        raise InputError("\n".join(f"{source}: {fault}" for fault in faults))
    values["ff"] = values["ff"] or values["lut"] * (1 if values["family"] == "ecp5" else 2)
    die = {key: values[key] // values["dies"] for key in RESOURCES}
    if "lut" in values["die"]:
        die["ff"] = values["die"]["lut"] * values["ff"] // values["lut"]
    values["die"] = Capacity(**{**die, **values["die"]})
    return Device(**values)
