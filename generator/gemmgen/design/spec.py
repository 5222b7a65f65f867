"""The frozen description of one accelerator, with every default resolved."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from gemmgen.base.errors import InputError
from gemmgen.design import placement
from gemmgen.design.accumulator import (
    DEFAULT_TERMS,
    default_accumulator,
    has_narrow_integers,
    holding,
)
from gemmgen.design.banks import Entry
from gemmgen.design.feed import is_fed
from gemmgen.design.keys import BUS_BYTES, KEYS, parse_keys
from gemmgen.design.stream_sizes import stream_sizes
from gemmgen_runtime.design import Design
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.machine import Machine

if TYPE_CHECKING:
    from gemmgen.design.devices import Device

Output = Literal["rtl", "hls"]

#: (count, tile, inner) of each axis: tile = count * inner.
AXES = (("pes", "tile_n", "inner_n"), ("lanes", "tile_m", "inner_m"))

_CONSTANT_DEFAULTS: dict[str, Any] = {
    "name": "gemm",
    "dtype": "float32",
    "ports": "memory",
    "weights": None,
    "a_burst": 4,
    "b_ports": 1,
    "units": 1,
    "programs": False,
    "convolution": False,
    "window_lanes": 0,
    "layouts": ("NN",),
    "map_op": "multiply",
    "reduce_op": "add",
    "epilogue": (),
    "rounding": "half_even",
    "mul_impl": "dsp",
    "target": "both",
    "device": None,
    "allow_stall": False,
    "allow_overfit": False,
}

_values = attrgetter(*KEYS)


class Spec(Machine):
    """One design. Takes the spec keys as keywords; each is then an attribute with its value.

    Only malformed input raises. A design that breaks a rule is still a `Spec`, for `check` to
    explain.
    """

    ports: str
    weights: tuple[int, int] | None
    a_burst: int
    drain_rows: int
    add_impl: str
    mul_impl: str
    target: str
    device: str | None
    banks: tuple[Entry, ...]
    allow_stall: bool
    allow_overfit: bool
    allow_wrap: bool
    _given: dict[str, Any]

    def __init__(self, **keys: Any) -> None:
        given = {key: value for key, value in parse_keys(keys).items() if value is not None}
        values = self.__dict__
        values.update(_CONSTANT_DEFAULTS, **given, _given=given)
        values.setdefault("b_dtype", self.dtype)
        values.setdefault("acc_dtype", default_accumulator(self))
        sizes = given | stream_sizes(given, self.acc.is_float)
        for axis in AXES:
            values.update(_solve_axis(axis, sizes))
        values.setdefault("out_dtype", self._default_out())
        blocks = [fmt.block for fmt in (self.a, self.b) if fmt.block]
        values.setdefault("k_width", min((block.size for block in blocks), default=1))
        if any(block.has_tensor_scale for block in blocks) and "scale" not in self.epilogue:
            values["epilogue"] = ("scale", *self.epilogue)
        if self._bus_is_too_narrow_for_sums():
            values["acc_dtype"] = f"{self.acc.kind}32"
            values["out_dtype"] = given.get("out_dtype") or self._default_out()
            values.pop("interface", None)  # cached for the wider formats
        wraps = "acc_dtype" in given or not has_narrow_integers(self)
        values.setdefault("allow_wrap", self.adds_integers and wraps and not self.is_fixed_point)
        values.setdefault("add_impl", "dsp" if self.acc.is_float else "fabric")
        values.setdefault("drain_rows", self.inner_n)
        values.setdefault("drain_width", self.lanes)
        board = self.board
        values.setdefault("bus_bytes", board.port_bytes if board else self._widest_bus())
        values.setdefault("clock_mhz", board.clock_mhz if board else 300)
        values.setdefault("banks", placement.default_banks(self, board))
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
        for count, tile, inner in AXES:
            new = [key for key in (count, tile, inner) if parsed.get(key) is not None]
            # A stream block may have only the count, and works out the rest.
            if new and sum(key in self._given for key in (count, tile, inner)) > 1:
                kept = [key for key in (count, tile, inner) if key not in parsed]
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
        return isinstance(other, Spec) and _values(self) == _values(other)

    def __hash__(self) -> int:
        return hash(_values(self))

    def __repr__(self) -> str:
        return f"Spec({', '.join(f'{key}={value!r}' for key, value in self._given.items())})"

    # The board, and the sizes that only the generator needs.

    @property
    def is_stream_block(self) -> bool:
        return self.ports == "stream"

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Those that the design is for."""
        every: tuple[Output, ...] = ("rtl", "hls")
        return tuple(output for output in every if self.target in (output, "both"))

    @property
    def outputs_on_chip(self) -> tuple[Output, ...]:
        """Those that must suit the device. Vitis cannot build for a Lattice chip."""
        is_lattice = self.board is not None and self.board.family == "ecp5"
        return ("rtl",) if is_lattice and self.target == "both" else self.outputs

    @cached_property
    def main_output(self) -> Output:
        """The one whose speed is quoted and whose size can refuse the design."""
        return self.outputs[0]

    def as_output(self, output: Output) -> Spec:
        """The same machine, with that `main_output`."""
        return self if self.main_output == output else self.replace(target=output)

    @cached_property
    def board(self) -> Device | None:
        if self.device is None:
            return None
        from gemmgen.design.devices import load_device

        return load_device(self.device)

    @property
    def multipliers(self) -> int:
        """Of one unit."""
        return self.pes * self.lanes * self.k_width

    @cached_property
    def port_banks(self) -> tuple[tuple[range, ...], ...]:
        """The banks that each port spans, by unit and then in the order of `interface.ports`."""
        return placement.port_banks(self.banks, self.board, self.units, self.b_ports)

    @property
    def unit_dies(self) -> tuple[int, ...]:
        return placement.unit_dies(self.board, self.units)

    @cached_property
    def design(self) -> Design:
        """What the runtime is told of this design."""
        board = self.board
        pointers = self.interface.pointers
        return Design(
            {key: getattr(self, key) for key in Design.KEYS},
            [
                {name: banks[p.port.index] for name, p in pointers.items()}
                for banks in self.port_banks
            ],
            bank_kind=board.bank_kind if board else "memory",
            bank_bytes=board.bank_bytes if board else None,
            refuses_wrapping=self.refuses_wrapping,
        )

    @property
    def refuses_wrapping(self) -> bool:
        """Whether a call is refused if its integer sums might wrap."""
        return self.adds_integers and not self.allow_wrap

    def keys_for_terms(self, k: int) -> dict[str, Any]:
        """What to change so that a design that refuses wrapping takes any values with this K."""
        if not self.refuses_wrapping or k <= max(self.safe_terms or 0, DEFAULT_TERMS):
            return {}
        return {"acc_dtype": holding(self, k).name, "allow_wrap": False}

    @property
    def step_cycles(self) -> int:
        """Cycles to add one outer product to a full tile."""
        return self.inner_n * self.inner_m

    @property
    def feed_cycles(self) -> int:
        """Cycles to send one column of a full A tile down the chain."""
        return ceil_div(self.tile_n, self.a_width)

    @property
    def drain_words(self) -> int:
        """Words of the drain chain in one row of a full tile."""
        return ceil_div(self.tile_m, self.drain_elements)

    # Defaults that depend on other keys.

    def _default_out(self) -> str:
        if self.a.fixed or self.b.fixed:
            return self.sums.name
        return "float32" if "dequantize" in self.epilogue else self.acc.stored.name

    def _bus_is_too_narrow_for_sums(self) -> bool:
        """Whether a default accumulator needs 64-bit elements, where a word can only have 32."""
        if "acc_dtype" in self._given or self.acc.bits <= 32 or not has_narrow_integers(self):
            return False
        if "bias" not in self.epilogue and self.out.bits <= 32:
            return False
        if bus := self._given.get("bus_bytes") or (self.board and self.board.port_bytes):
            return bus == 4
        if self.is_stream_block:
            return False
        # A search stands a tile of 1 in for one that it has yet to choose.
        rows = [(getattr(self, key), fmt.bits) for key, fmt in self.tile_edges.values()]
        return any(size > 1 and size * bits % 64 == 32 for size, bits in rows)

    def _widest_bus(self) -> int:
        if self.is_stream_block:  # the same for every shape, so that any two blocks can be joined
            return 64
        rows = [getattr(self, key) * fmt.bits for key, fmt in self.tile_edges.values()]
        allowed = [b for b in BUS_BYTES if b <= 64 and all(row % (8 * b) == 0 for row in rows)]
        return max(allowed, default=BUS_BYTES[0])

    def _least_a_width(self) -> int:
        """The least width that meets the feed rule, or else the widest that can be built."""
        width = 1
        while (
            not is_fed(self.pes, width, self.tile_m / self.lanes)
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
    count, tile, inner = (given.get(key, 0) for key in axis)
    if len(present) == 3 and count * inner != tile:
        raise InputError(
            f"{axis[1]} is {tile}, but {axis[0]} * {axis[2]} is {count} * {inner} = "
            f"{count * inner}; they must agree, so set one of the three to auto"
        )
    sizes = (count or ceil_div(tile, inner), tile or count * inner, inner or ceil_div(tile, count))
    return dict(zip(axis, sizes, strict=True))
