"""The table of spec keys: what each means, and how a typed value becomes a canonical one."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gemmgen.base import values
from gemmgen.base.errors import InputError
from gemmgen.base.values import Parser, boolean, choice, subset, whole
from gemmgen.design.banks import parse_banks
from gemmgen.design.identifiers import kernel_name
from gemmgen_runtime.fixed_point import Fixed
from gemmgen_runtime.formats import ACCUMULATOR_FORMATS, ALL_FORMATS
from gemmgen_runtime.interface import STEPS
from gemmgen_runtime.operators import OPERATORS

LAYOUTS = ("NN", "NT", "TN", "TT")
#: The steps whose arguments every kernel has. One design may build in all of them.
EPILOGUES = tuple(step.name for step in STEPS.values() if step.reserved)
ROUNDINGS = ("half_even", "half_up", "tflite_double")
BUS_BYTES = (4, 8, 16, 32, 64, 128)
B_PORTS = (1, 2, 4, 8, 16)
WINDOW_LANES = (0, 1, 2, 4, 8, 16, 32, 64, 128)
MOST_UNITS = 16
TARGETS = ("hls", "rtl", "both")
PORTS = ("memory", "stream")
FIXED_INPUT_BITS = 32

_FASTEST_CLOCK_MHZ = 2000
_format_name = choice({name: entry.aliases for name, entry in ALL_FORMATS.items()})
_map_op = choice({name: entry.aliases for name, entry in OPERATORS.items() if entry.maps})
_reduce_op = choice({name: entry.aliases for name, entry in OPERATORS.items()})
_step = choice({step.name: step.aliases for step in STEPS.values()})
_impl = choice(("dsp", "fabric", "none"))


def _format(value: Any) -> str:
    """A type's name in Python or C++, a numpy type or a numpy dtype."""
    name = str(getattr(value, "__name__", None) or getattr(value, "name", value)).strip()
    name = re.sub(r"^(std::|(np|numpy|ml_dtypes|torch|jnp)\.)", "", name)
    name = re.sub(r"^ap_(u?int) *< *([0-9]+) *>$", r"\1\2", name)
    return str(_format_name(name))


def _is_fixed(value: Any) -> bool:
    return isinstance(value, str) and "fixed" in value.lower()


def _fixed_format(value: str, most_bits: int, furthest: int) -> str:
    fixed = Fixed.parse(value)
    if not 1 <= fixed.width <= most_bits or abs(fixed.integer) > furthest:
        raise ValueError(f"W must be from 1 to {most_bits}, and I from -{furthest} to {furthest}")
    return fixed.name


def _accumulator_format(value: Any) -> str:
    if _is_fixed(value):
        raise ValueError(
            "fixed-point sums are exact, so their accumulator is a plain integer such as int32; "
            "leave acc_dtype out, and give this type as out_dtype"
        )
    return _format(value)


def _element_format(value: Any) -> str:
    if _is_fixed(value):
        return _fixed_format(value, FIXED_INPUT_BITS, 128)
    name = _format(value)
    if name in ACCUMULATOR_FORMATS:
        stored = ACCUMULATOR_FORMATS[name].stored.name
        raise ValueError(f"only acc_dtype can be {name}; A and B hold such values as {stored}")
    return name


def _stored_format(value: Any) -> str:
    """C holds the 48-bit formats in 64 bits. In fixed point, it can hold any sum exactly."""
    if _is_fixed(value):
        return _fixed_format(value, 64, 512)
    return ALL_FORMATS[_format(value)].stored.name


def _bus_bytes(value: Any) -> int:
    width = values.number(value)
    if width is not None and width in BUS_BYTES:
        return int(width)
    cause = f"it must be one of {', '.join(map(str, BUS_BYTES))}"
    if width is not None and width / 8 in BUS_BYTES:
        cause += f"; it counts bytes, so {width} bits is {int(width) // 8}"
    raise ValueError(cause)


def _clock_mhz(value: Any) -> float:
    text = str(value).lower().strip().removesuffix("mhz").strip()
    mhz = values.number(re.sub(r",(?=[0-9]{1,2}$)", ".", text))
    if mhz is None or not 1 <= mhz <= _FASTEST_CLOCK_MHZ:
        raise ValueError(f"it must be a number of megahertz from 1 to {_FASTEST_CLOCK_MHZ}")
    return int(mhz) if mhz == int(mhz) else float(mhz)


def _one_of(counts: tuple[int, ...]) -> Parser:
    def parse(value: Any) -> int:
        count = values.number(value)
        if count is None or count not in counts:
            raise ValueError(f"it must be one of {', '.join(map(str, counts))}")
        return int(count)

    return parse


def _weights(value: Any) -> tuple[int, int] | None:
    sizes = re.split(r"\s*[x×,\s]\s*", value.strip(" []()")) if isinstance(value, str) else value
    if str(value).strip().lower() == "none":
        return None
    if not isinstance(sizes, list | tuple) or len(sizes) != 2:
        raise ValueError("it must be the shape of B as [K, M], such as [64, 32]")
    try:
        k, m = map(whole(65536), sizes)
    except ValueError:
        raise ValueError("K and M must be whole numbers from 1 to 65536") from None
    return k, m


def is_device_file(device: str) -> bool:
    """Whether a `device` value is a path, as against the name of a known board."""
    return "/" in device or os.sep in device or device.lower().endswith((".yaml", ".yml", ".json"))


def _device(value: Any) -> str | None:
    if isinstance(value, os.PathLike):
        return _device(os.path.join(os.curdir, os.path.expanduser(value)))
    if not isinstance(value, str) or not value.strip().isprintable():
        raise ValueError("it must be the name of a board or the path of a device file")
    text = value.strip()
    if is_device_file(text):  # made absolute, so that the spec outlives a change of folder
        return os.path.realpath(os.path.expanduser(text))
    return None if text.lower() == "none" else text.lower()


@dataclass(frozen=True)
class Key:
    name: str
    parse: Parser
    meaning: str
    #: The default, in words.
    default: str
    #: Whether the default follows from other keys, so that a saved spec leaves it `auto`.
    derived: bool = False


def _derived(name: str, parse: Parser, meaning: str, default: str) -> Key:
    return Key(name, parse, meaning, default, derived=True)


#: The keys by topic, in the order of a saved spec.
KEY_GROUPS: dict[str, tuple[Key, ...]] = {
    "Name and number formats": (
        Key("name", kernel_name, "kernel function and top module", "gemm"),
        Key("dtype", _element_format, "elements of A", "float32"),
        _derived("b_dtype", _element_format, "elements of B", "dtype"),
        _derived(
            "acc_dtype",
            _accumulator_format,
            "accumulator",
            "holds 65,536 terms of up to 16-bit integers; float32 or wider for floats",
        ),
        _derived("out_dtype", _stored_format, "elements of C", "acc_dtype"),
    ),
    "Array and tile": (
        _derived("pes", whole(4096), "processing elements (PEs) in the chain", "tile_n / inner_n"),
        _derived("tile_n", whole(65536), "rows of C kept on chip", "pes * inner_n"),
        _derived("inner_n", whole(65536), "rows per PE", "tile_n / pes"),
        _derived("lanes", whole(1024), "multiply-accumulate lanes per PE", "tile_m / inner_m"),
        _derived("tile_m", whole(65536), "columns of C kept on chip", "lanes * inner_m"),
        _derived("inner_m", whole(65536), "columns per lane", "tile_m / lanes"),
    ),
    "Data movement": (
        Key("ports", choice(PORTS), "memory, or stream for a block in your own design", "memory"),
        Key("weights", _weights, "[K, M] of the B that a stream block holds", "none"),
        _derived(
            "a_width",
            whole(256),
            "elements of A fed per cycle",
            "the least that meets the feed rule",
        ),
        Key("a_burst", whole(256), "bus words per read of a row stored along K", "4"),
        _derived("drain_rows", whole(65536), "finished rows queued per PE", "inner_n"),
        _derived("drain_width", whole(4096), "elements of C drained per cycle", "lanes"),
        _derived("k_width", whole(256), "k values per lane per cycle", "1, or the format's block"),
        _derived(
            "bus_bytes", _bus_bytes, "width of each memory port", "the device's, else up to 64"
        ),
        Key("b_ports", _one_of(B_PORTS), "memory ports through which a unit reads B", "1"),
        Key(
            "layouts",
            subset(LAYOUTS, choice(LAYOUTS), may_be_empty=False),
            f"layouts built in, of {', '.join(LAYOUTS)}",
            "[NN]",
        ),
    ),
    "Arithmetic": (
        Key("map_op", _map_op, "combines an element of A with one of B", "multiply"),
        Key("reduce_op", _reduce_op, "folds those terms along K", "add"),
        Key(
            "epilogue",
            subset(tuple(STEPS), _step, may_be_empty=True),
            f"steps built in, of {', '.join(STEPS)}",
            "[]",
        ),
        Key("rounding", choice(ROUNDINGS), f"of requantize: {', '.join(ROUNDINGS)}", "half_even"),
        _derived(
            "add_impl", _impl, "HLS adders: dsp, fabric or none", "dsp for floats, else fabric"
        ),
        Key("mul_impl", _impl, "HLS multipliers: dsp, fabric or none", "dsp"),
    ),
    "Images": (
        Key("convolution", boolean, "A's feeder can walk the windows of an image", "false"),
        Key(
            "window_lanes",
            _one_of(WINDOW_LANES),
            "channels a cycle for depthwise layers and pooling; 0 for none",
            "0",
        ),
    ),
    "Board": (
        Key("target", choice(TARGETS), "the output that is built: hls, rtl or both", "both"),
        Key("device", _device, "a known board, or a device file", "none"),
        _derived("clock_mhz", _clock_mhz, "kernel clock", "the device's, else 300"),
        Key("units", whole(MOST_UNITS), "copies of the kernel that share a call", "1"),
        Key("programs", boolean, "the kernel can run a list of calls from memory", "false"),
        _derived(
            "banks", parse_banks, "memory banks of A, B and C", "the device's, else [0, 0, 0]"
        ),
    ),
    "Waivers": (
        Key("allow_stall", boolean, "make a broken feed rule a warning", "false"),
        Key("allow_overfit", boolean, "make a broken fit rule a warning", "false"),
        _derived(
            "allow_wrap",
            boolean,
            "let integer sums wrap, not refuse the call",
            "true with a written acc_dtype or over 16 bits of input, but not in fixed point",
        ),
    ),
}

KEYS: dict[str, Key] = {key.name: key for group in KEY_GROUPS.values() for key in group}

_BY_LETTERS = {name.replace("_", ""): name for name in KEYS}
#: Words that are natural to try but look nothing like the key.
_OTHER_WORDS = {
    "board": "device",
    "clock": "clock_mhz",
    "data_type": "dtype",
    "frequency": "clock_mhz",
    "num_pes": "pes",
    "platform": "device",
}


def key_name(typed: str) -> str:
    """The key that `typed` stands for, whatever its case and hyphens."""
    word = values.fold(typed)
    if name := _BY_LETTERS.get(word.replace("_", "")):
        return name
    if word in ("n", "k", "m", "size", "batch", "workload"):
        hint = "sizes are chosen per call, with --size N K M or --workload FILE"
    elif word.startswith("mm_"):
        hint = "convert gemm_hls's options with gemmgen init --from-gemm-hls"
    elif guess := _OTHER_WORDS.get(word) or values.closest(word, KEYS):
        hint = f"did you mean {guess!r}?"
    else:
        hint = "gemmgen init --help lists the keys"
    raise InputError(f"unknown key {values.show(typed)}; {hint}")


def parse_value(name: str, value: Any) -> Any:
    """The canonical value of one key; None stands for `auto`."""
    if value is None or (isinstance(value, str) and value.strip().lower() in ("auto", "null")):
        return None
    try:
        return KEYS[name].parse(value)
    except ValueError as cause:
        raise InputError(f"{name} is {values.show(value)}, but {cause}") from None


def parse_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """Canonical values of the given keys; None stands for `auto`. Reports every fault at once."""
    parsed: dict[str, Any] = {}
    faults = []
    for typed, value in given.items():
        try:
            name = key_name(typed)
            if name in parsed:
                raise InputError(f"{name} is given twice; keep one")
            parsed[name] = parse_value(name, value)
        except InputError as fault:
            faults.append(str(fault))
    if faults:
        raise InputError("\n".join(faults))
    return parsed
