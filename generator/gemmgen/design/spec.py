"""The frozen description of one accelerator, with every default resolved."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gemmgen.base.errors import InputError
from gemmgen.base.intmath import ceil_div, next_pow2
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.keys import BUS_BYTES, KEYS, parse_keys
from gemmgen.design.operators import OPERATORS

if TYPE_CHECKING:
    from gemmgen.design.devices import Device

#: (units, tile, inner) of each axis: tile = units * inner.
AXES = (("pes", "tile_n", "inner_n"), ("lanes", "tile_m", "inner_m"))

_CONSTANT_DEFAULTS: dict[str, Any] = {
    "name": "gemm",
    "dtype": "float32",
    "a_burst": 4,
    "k_width": 1,
    "layouts": ("NN",),
    "map_op": "multiply",
    "reduce_op": "add",
    "epilogue": (),
    "rounding": "half_even",
    "mul_impl": "dsp",
    "device": None,
    "allow_stall": False,
    "allow_overfit": False,
}


class Spec:
    """One design. Takes the spec keys as keywords; each is then an attribute with its value.

    Only malformed input raises. A design that breaks a rule is still a `Spec`, for `check` to
    explain.
    """

    name: str
    dtype: str
    b_dtype: str
    acc_dtype: str
    out_dtype: str
    pes: int
    tile_n: int
    inner_n: int
    lanes: int
    tile_m: int
    inner_m: int
    a_width: int
    a_burst: int
    drain_rows: int
    drain_width: int
    k_width: int
    bus_bytes: int
    layouts: tuple[str, ...]
    map_op: str
    reduce_op: str
    epilogue: tuple[str, ...]
    rounding: str
    add_impl: str
    mul_impl: str
    device: str | None
    clock_mhz: float
    banks: tuple[int, int, int]
    allow_stall: bool
    allow_overfit: bool
    _given: dict[str, Any]

    def __init__(self, **keys: Any) -> None:
        given = {key: value for key, value in parse_keys(keys).items() if value is not None}
        values = self.__dict__
        values.update(_CONSTANT_DEFAULTS, **given, _given=given)
        for axis in AXES:
            values.update(_solve_axis(axis, given))
        values.setdefault("b_dtype", self.dtype)
        values.setdefault("acc_dtype", self._default_acc())
        values.setdefault("out_dtype", self.acc_dtype)
        values.setdefault("add_impl", "dsp" if self.acc.is_float else "fabric")
        values.setdefault("drain_rows", self.inner_n)
        values.setdefault("drain_width", self.lanes)
        board = self.board
        values.setdefault("bus_bytes", board.port_bytes if board else self._widest_bus())
        values.setdefault("clock_mhz", board.clock_mhz if board else 300)
        values.setdefault("banks", board.default_banks if board else (0, 0, 0))
        values.setdefault("a_width", self._least_a_width())

    # The spec as a value.

    @property
    def given(self) -> dict[str, Any]:
        """The keys that were set, as against derived or defaulted."""
        return dict(self._given)

    def replace(self, **changes: Any) -> Spec:
        """A copy with some keys overridden, and all that was derived from them recomputed."""
        parsed = parse_keys(changes)
        keys = {**self._given, **parsed}
        for units, tile, inner in AXES:
            new = [key for key in (units, tile, inner) if parsed.get(key) is not None]
            if new:
                kept = [key for key in (units, tile, inner) if key not in parsed]
                keys.update(dict.fromkeys(kept))
                keys.update({key: getattr(self, key) for key in kept[: max(2 - len(new), 0)]})
        return Spec(**keys)

    def to_dict(self) -> dict[str, Any]:
        """Every key, resolved to its value."""
        values = {key: getattr(self, key) for key in KEYS}
        return {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Spec is frozen; use spec.replace({name}={value!r})")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple(getattr(self, key) for key in KEYS))

    def __repr__(self) -> str:
        return f"Spec({', '.join(f'{key}={value!r}' for key, value in self._given.items())})"

    # Number formats and operators.

    @property
    def a(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def b(self) -> Format:
        return FORMATS[self.b_dtype]

    @property
    def acc(self) -> Format:
        return FORMATS[self.acc_dtype]

    @property
    def out(self) -> Format:
        return FORMATS[self.out_dtype]

    @property
    def is_multiply_add(self) -> bool:
        return (self.map_op, self.reduce_op) == ("multiply", "add")

    @property
    def identity(self) -> int:
        """The accumulator's bit pattern before the first k."""
        return OPERATORS[self.reduce_op].identity(self.acc)

    # Sizes that the rules, the model and both outputs share.

    @cached_property
    def board(self) -> Device | None:
        if self.device is None:
            return None
        from gemmgen.design.devices import load_device

        return load_device(self.device)

    @property
    def multipliers(self) -> int:
        return self.pes * self.lanes * self.k_width

    @property
    def step_cycles(self) -> int:
        """Cycles to add one outer product to a full tile."""
        return self.inner_n * self.inner_m

    @property
    def feed_cycles(self) -> int:
        """Cycles to send one column of a full A tile down the chain."""
        return ceil_div(self.tile_n, self.a_width)

    def per_word(self, fmt: Format) -> int:
        """Elements of a format in one bus word."""
        return self.bus_bytes * 8 // fmt.bits

    @property
    def b_width(self) -> int:
        """Columns of B that leave its feeder per cycle."""
        return max(min(self.lanes, self.per_word(self.b) // self.k_width), 1)

    @property
    def drain_elements(self) -> int:
        """The drain chain's width as built: `drain_width` rounded up to a power of two."""
        return next_pow2(max(self.drain_width, self.lanes))

    @property
    def drain_words(self) -> int:
        """Words of the drain chain in one row of a full tile."""
        return ceil_div(self.tile_m, self.drain_elements)

    @property
    def store_elements(self) -> int:
        """Elements of C that pass the epilogue per cycle; more than a bus word could not leave."""
        return max(min(self.drain_elements, self.per_word(self.out)), 1)

    @property
    def tile_edges(self) -> dict[str, tuple[str, Format]]:
        """For each array whose tiles must start on bus words: the tile key and the element."""
        edges = {"C": ("tile_m", self.out)}
        if any(layout[0] == "T" for layout in self.layouts):
            edges["transposed A"] = ("tile_n", self.a)
        if any(layout[1] == "N" for layout in self.layouts):
            edges["B"] = ("tile_m", self.b)
        if "bias" in self.epilogue:
            edges["bias"] = ("tile_m", self.acc)
        if "requantize" in self.epilogue:
            edges["multiplier and shift"] = ("tile_m", FORMATS["int32"])
        return edges

    # Defaults that depend on other keys.

    def _default_acc(self) -> str:
        if not self.is_multiply_add:
            return self.dtype
        bits = max(32, self.a.bits, self.b.bits)
        if self.a.is_float or self.b.is_float:
            return f"float{bits}"
        return f"int{bits}" if self.a.is_signed or self.b.is_signed else f"uint{bits}"

    def _widest_bus(self) -> int:
        rows = [getattr(self, key) * fmt.bits for key, fmt in self.tile_edges.values()]
        allowed = [b for b in BUS_BYTES if b <= 64 and all(row % (8 * b) == 0 for row in rows)]
        return max(allowed, default=BUS_BYTES[0])

    def _least_a_width(self) -> int:
        """The least width that meets the feed rule, or else the widest that can be built."""
        width = 1
        while (
            self.tile_m * width < self.pes * self.lanes
            and self.pes % (2 * width) == 0
            and 2 * width * self.k_width <= self.per_word(self.a)
        ):
            width *= 2
        return width


def _solve_axis(axis: tuple[str, str, str], given: Mapping[str, Any]) -> dict[str, int]:
    """All three sizes of an axis from any two. One that does not divide is the tiling rule's."""
    present = [key for key in axis if key in given]
    if len(present) < 2:
        have = f"only {present[0]} is given" if present else "none is given"
        raise InputError(
            f"a design needs two of {', '.join(axis)}, but {have}; "
            f"set for example {axis[0]}: 8 and {axis[1]}: 64"
        )
    units, tile, inner = (given.get(key, 0) for key in axis)
    if len(present) == 3 and units * inner != tile:
        raise InputError(
            f"{axis[1]} is {tile}, but {axis[0]} * {axis[2]} is {units} * {inner} = "
            f"{units * inner}; they must agree, so set one of the three to auto"
        )
    sizes = (units or ceil_div(tile, inner), tile or units * inner, inner or ceil_div(tile, units))
    return dict(zip(axis, sizes, strict=True))
