"""Converts the cmake options of spcl/gemm_hls into spec keys."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.values import Parser, closest, number, show, whole
from gemmgen.design.banks import Entry, entry_of
from gemmgen.design.devices import Device, known_devices, load_device
from gemmgen.design.keys import KEYS
from gemmgen_runtime.intmath import ceil_div


def _switch(value: str) -> bool:
    """As cmake's `if`, to which all but a few words are true."""
    return value.upper() not in ("", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND")


def _resource(value: str) -> str | None:
    """Where a Vivado HLS core, such as FAddSub_nodsp, puts its operator."""
    if not _switch(value) or value.lower() in ("mul", "mulns"):
        return None
    if re.search(r"(?i)no_?dsp|lut|fabric|^addsub(ns)?$", value):
        return "fabric"
    if "dsp" in value.lower():
        return "dsp"
    raise ValueError("it must be OFF or a core such as FAddSub_nodsp or FMul_fulldsp")


def _clock(value: str) -> Any:
    mhz = number(value)
    uses_default = not _switch(value) or (mhz is not None and mhz <= 0)
    return None if uses_default else KEYS["clock_mhz"].parse(value)


def _operator(key: str) -> Parser:
    return lambda value: KEYS[key].parse(value.rpartition("::")[2])


#: The options that have a counterpart, each with its parser and gemm_hls's default.
OPTIONS: dict[str, tuple[Parser, str]] = {
    "MM_DATA_TYPE": (KEYS["dtype"].parse, "float"),
    "MM_PARALLELISM_N": (KEYS["pes"].parse, "32"),
    "MM_PARALLELISM_M": (KEYS["lanes"].parse, "8"),
    "MM_MEMORY_TILE_SIZE_N": (KEYS["tile_n"].parse, "256"),
    "MM_MEMORY_TILE_SIZE_M": (KEYS["tile_m"].parse, "256"),
    "MM_MEMORY_BUS_WIDTH_N": (KEYS["bus_bytes"].parse, "64"),
    "MM_MEMORY_BUS_WIDTH_K": (KEYS["bus_bytes"].parse, "64"),
    "MM_MEMORY_BUS_WIDTH_M": (KEYS["bus_bytes"].parse, "64"),
    "MM_TRANSPOSE_WIDTH": (whole(1 << 15), "64"),
    "MM_TRANSPOSED_A": (_switch, "OFF"),
    "MM_MAP_OP": (_operator("map_op"), "Multiply"),
    "MM_REDUCE_OP": (_operator("reduce_op"), "Add"),
    "MM_ADD_RESOURCE": (_resource, "OFF"),
    "MM_MULT_RESOURCE": (_resource, "OFF"),
    "MM_TWO_DIMMS": (_switch, "OFF"),
    "MM_PLATFORM": (str, "u250"),
    "MM_TARGET_CLOCK": (_clock, "0"),
}
_OLD_NAMES = {"MM_DSA_NAME": "MM_PLATFORM"}
_REASONS = {
    r"MM_(SIZE_[NKM]|DYNAMIC_SIZES)": "sizes are always chosen per call (--size N K M)",
    r"MM_PART_NAME": "the part follows from device",
    r"MM_ENABLE_PROFILING": "the RTL always has cycle counters",
    r"MM_(VITIS|XOCC)_\w*FLAGS": "add such flags to the generated build scripts",
}
_DEFINITION = re.compile(r"(?:-D(?=\w)|(?=MM_))(\w+)(?::\w+)?(?:=(.*))?", re.DOTALL)
#: What a word processor or a web page makes of quotes, hyphens and spaces.
_TYPESET = str.maketrans("“”‘’–—−\u00a0", "\"\"''--- ")
_TYPE_WORDS = ("char", "short", "int", "long", "double")


@dataclass
class Conversion:
    keys: dict[str, Any] = field(default_factory=dict)
    #: What the user should know: options without a counterpart, and changes in behaviour.
    notes: list[str] = field(default_factory=list)
    #: The options without a counterpart.
    ignored: list[str] = field(default_factory=list)


def convert(line: str, device: str | None = None) -> Conversion:
    """The spec keys for a whole cmake command line, with gemm_hls's defaults for what it omits.

    `device` is the board that the design is for, if that is not the line's platform.
    """
    given = _definitions(line)
    options = _parse_options(given)
    result = Conversion(ignored=[name for name in given if name not in OPTIONS])
    result.notes += map(_no_counterpart, result.ignored)
    result.keys.update(
        dtype=options["MM_DATA_TYPE"],
        acc_dtype=options["MM_DATA_TYPE"],
        pes=options["MM_PARALLELISM_N"],
        lanes=options["MM_PARALLELISM_M"],
        tile_n=options["MM_MEMORY_TILE_SIZE_N"],
        tile_m=options["MM_MEMORY_TILE_SIZE_M"],
        layouts=("TN",) if options["MM_TRANSPOSED_A"] else ("NN",),
        map_op=options["MM_MAP_OP"],
        reduce_op=options["MM_REDUCE_OP"],
        add_impl=options["MM_ADD_RESOURCE"],
        mul_impl=options["MM_MULT_RESOURCE"],
        clock_mhz=options["MM_TARGET_CLOCK"],
    )
    _convert_bus(options, result)
    _convert_platform(options["MM_PLATFORM"], result)
    device = device or result.keys.get("device")
    _convert_banks(options["MM_TWO_DIMMS"], load_device(device) if device else None, result)
    if result.keys["reduce_op"] != "add":
        result.notes.append(
            f"Each {result.keys['reduce_op']} reduction starts from its identity here; "
            "gemm_hls starts it from 0, so results can differ."
        )
    if "and" in (result.keys["map_op"], result.keys["reduce_op"]):
        result.notes.append("And is bitwise here and logical in gemm_hls; they agree on 0 and 1.")
    return result


def _definitions(line: str) -> dict[str, str]:
    """Each -D option's value. As in cmake, the last of several wins."""
    try:
        words = _words(re.sub(r"[\\^`]\r?\n", " ", line).translate(_TYPESET))
    except ValueError as cause:
        raise InputError(f"the cmake line cannot be read: {str(cause).lower()}") from None
    given: dict[str, str] = {}
    name = ""
    for before, word in zip(["", *words], words, strict=False):
        if found := _DEFINITION.fullmatch(f"-D{word}" if before == "-D" else word):
            name = _OLD_NAMES.get(found[1], found[1])
            if found[2] is None:
                raise InputError(f"{found[1]} has no value; cmake needs -D{found[1]}=VALUE")
            given[name] = found[2].strip().removesuffix(";")
        elif name == "MM_DATA_TYPE" and word in _TYPE_WORDS:  # the shell took the inner quotes
            given[name] += f" {word}"
        else:
            name = ""
    if not any(re.fullmatch(known, name) for known in (*OPTIONS, *_REASONS) for name in given):
        slips = "".join(f"\n{_no_counterpart(name)}" for name in list(given)[:10])
        raise InputError(
            f"{show(line)} has no option of gemm_hls; give a line such as "
            f"--from-gemm-hls='cmake .. -DMM_DATA_TYPE=float'{slips}"
        )
    return given


def _words(line: str) -> list[str]:
    """As a shell splits the line. Quotes around several options are looked into."""
    words = shlex.split(line, comments=True)
    return [
        part
        for word in words
        for part in (_words(word) if word != line and re.search(r"\s-D *MM_", word) else [word])
    ]


def _parse_options(given: dict[str, str]) -> dict[str, Any]:
    options = {}
    faults = []
    for name, (parse, default) in OPTIONS.items():
        try:
            options[name] = parse(given.get(name, default))
        except ValueError as cause:
            faults.append(f"{name} is {show(given[name])}, but {cause}")
    if faults:
        raise InputError("\n".join(faults))
    return options


def _no_counterpart(name: str) -> str:
    for pattern, reason in _REASONS.items():
        if re.fullmatch(pattern, name):
            return f"{name} has no counterpart: {reason}."
    guess = closest(name.upper().removeprefix("MM_"), (option[3:] for option in OPTIONS))
    is_slip = guess and abs(len(guess) + 3 - len(name)) <= 3
    return f"{name} has no counterpart" + (f"; did you mean MM_{guess}?" if is_slip else ".")


def _convert_bus(options: dict[str, Any], result: Conversion) -> None:
    """gemm_hls has a width for each dimension, of which two are in use; we have one."""
    along_a = "N" if options["MM_TRANSPOSED_A"] else "K"
    widths = {axis: options[f"MM_MEMORY_BUS_WIDTH_{axis}"] for axis in "NKM"}
    bus = min(widths[along_a], widths["M"])
    if len(set(widths.values())) > 1:
        others = " and ".join(f"MM_MEMORY_BUS_WIDTH_{a}" for a in widths if widths[a] != bus)
        result.notes.append(
            f"All ports have one width here, so bus_bytes is {bus}, the narrowest in use, "
            f"also in place of {others}."
        )
    burst = ceil_div(options["MM_TRANSPOSE_WIDTH"], bus)
    if options["MM_TRANSPOSE_WIDTH"] % bus:
        result.notes.append(
            f"MM_TRANSPOSE_WIDTH is rounded up to whole bus words: a_burst {burst}."
        )
    result.keys.update(bus_bytes=bus, a_burst=burst)


def _convert_banks(two_dimms: bool, board: Device | None, result: Conversion) -> None:
    """A DDR bank holds as much as a card's whole HBM, so there it becomes a range of channels."""
    first: Entry = 0
    second: Entry = 1
    if board and board.bank_count == 1:
        return
    if board and board.bank_kind == "HBM":
        channels = range(board.bank_count)
        half = board.bank_count // 2 if two_dimms else 0
        first, second = entry_of(channels[: half or None]), entry_of(channels[half:])
        result.notes.append(
            f"{board.name} has HBM in place of gemm_hls's DDR banks, so A is in its channels "
            f"{first}, and B and C are in {second}."
        )
    result.keys["banks"] = (first if two_dimms else second, second, second)


def _convert_platform(platform: str, result: Conversion) -> None:
    words = set(re.split(r"[^a-z0-9]+", platform.lower()))
    boards = known_devices().values()
    board = next((board for board in boards if set(board.name.split("-")) <= words), None)
    if board is None:
        result.ignored.append("MM_PLATFORM")
        result.notes.append(
            f"MM_PLATFORM {show(platform)} has no counterpart among the known boards; "
            "set device to one of `gemmgen devices`, or to a device file."
        )
        return
    result.keys["device"] = board.name
    if platform not in (board.name, board.platform):
        result.notes.append(
            f"MM_PLATFORM becomes device {board.name}"
            + (f", whose scripts name the platform {board.platform}." if board.platform else ".")
        )
