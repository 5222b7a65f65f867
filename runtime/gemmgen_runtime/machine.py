"""The keys that shape a kernel, and the sizes that follow from them. It imports no numpy."""

from __future__ import annotations

from functools import cached_property, lru_cache

from gemmgen_runtime import design_interface
from gemmgen_runtime.fixed_point import Fixed, Quantizer
from gemmgen_runtime.formats import ALL_FORMATS, Format
from gemmgen_runtime.intmath import lcm, next_pow2
from gemmgen_runtime.operators import OPERATORS, term_range, terms_that_fit
from gemmgen_runtime.split import Units
from gemmgen_runtime.stream import Stream


class Machine:
    """What the generator's `Spec` and the runtime's `Design` share. Each sets these keys."""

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
    drain_width: int
    k_width: int
    bus_bytes: int
    b_ports: int
    layouts: tuple[str, ...]
    map_op: str
    reduce_op: str
    epilogue: tuple[str, ...]
    rounding: str
    clock_mhz: float
    units: int
    programs: bool
    convolution: bool
    window_lanes: int

    # Number formats and operators.

    @property
    def a(self) -> Format:
        return ALL_FORMATS[self.dtype]

    @property
    def b(self) -> Format:
        return ALL_FORMATS[self.b_dtype].as_weights

    @property
    def acc(self) -> Format:
        return ALL_FORMATS[self.acc_dtype]

    @property
    def out(self) -> Format:
        return ALL_FORMATS[self.out_dtype]

    @property
    def is_fixed_point(self) -> bool:
        return bool(self.a.fixed or self.b.fixed or self.out.fixed)

    @property
    def sums(self) -> Fixed:
        """What the accumulator's integers stand for in a fixed-point design. So does the bias."""
        bits = self.acc.bits
        return Fixed(self.acc.is_signed, bits, bits - self.a.fraction - self.b.fraction)

    @property
    def quantizer(self) -> Quantizer | None:
        """The last step of a fixed-point design, unless C holds the sums as they are."""
        return Quantizer.between(self.sums, self.out.fixed) if self.out.fixed else None

    @property
    def is_multiply_add(self) -> bool:
        return (self.map_op, self.reduce_op) == ("multiply", "add")

    @property
    def sums_integers(self) -> bool:
        return self.is_multiply_add and not self.acc.is_float

    @property
    def has_byte_operands(self) -> bool:
        return {self.dtype, self.b_dtype} <= {"int8", "uint8"}

    @property
    def adds_integers(self) -> bool:
        """Whether the reduction is a sum of integers, under any `map_op`."""
        return self.reduce_op == "add" and all(
            fmt.kind in ("int", "uint") for fmt in (self.a, self.b, self.acc)
        )

    @cached_property
    def term_range(self) -> tuple[int, int]:
        """The least and the greatest `map_op(a, b)` of integer inputs."""
        return term_range(self.map_op, (self.a.min, self.a.max), (self.b.min, self.b.max))

    @property
    def safe_terms(self) -> int | None:
        """The largest K whose worst-case sum fits the accumulator; None unless `adds_integers`.

        It is about the sum alone: alpha, the old C and the bias can take a value further.
        """
        return terms_that_fit(self.term_range, self.acc) if self.adds_integers else None

    @property
    def identity(self) -> int:
        """The accumulator's bit pattern before the first k."""
        return OPERATORS[self.reduce_op].identity(self.acc)

    # Sizes that the rules, the models, both outputs and the driver share.

    @property
    def all_multipliers(self) -> int:
        return self.units * self.pes * self.lanes * self.k_width

    @cached_property
    def interface(self) -> design_interface.Interface:
        """One unit's ports, arguments and epilogue steps."""
        formats = (self.dtype, self.b_dtype, self.acc_dtype, self.out_dtype)
        queues, engine = self.units * self.programs, bool(self.window_lanes)
        return _interface(*formats, self.epilogue, self.b_ports, queues, self.convolution, engine)

    @property
    def walks_images(self) -> bool:
        return self.convolution or bool(self.window_lanes)

    @property
    def keeps_networks(self) -> bool:
        """Whether one call's bytes can be the next one's, and it does more than products."""
        steps = set(self.epilogue)
        return bool(
            (self.walks_images or steps & {"table", "residual"})
            and steps >= {"bias", "requantize"}
            and self.dtype == self.out_dtype in ("int8", "uint8")
            and self.b_dtype in ("int8", "uint8", "int16")
            and self.sums_integers
            and self.acc.is_signed
            and any(layout[0] == "N" for layout in self.layouts)
        )

    @property
    def image_layout(self) -> str:
        """The layout of calls that walk images, whose A is never transposed."""
        return next(layout for layout in self.layouts if layout[0] == "N")

    @property
    def window_entry(self) -> int:
        """The channels in one entry of the window engine's line buffer."""
        return max(self.window_lanes, self.per_word(self.a))

    @property
    def window_grain(self) -> int:
        """The channels at whose multiples a call of the window engine can start."""
        return self.word_grains[1]

    @property
    def a_packed(self) -> bool:
        """Whether memory holds A in the packed layout, whatever the call's layout says."""
        return self.a.block is not None

    @property
    def b_packed(self) -> bool:
        return self.b.block is not None or self.b_ports > 1

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """The layout of each packed operand, under "a" or "b"."""

        def stream(fmt: Format, tile: int, width: int, ports: int) -> Stream:
            bits = (fmt.bits, fmt.scale_bits, fmt.zero_bits)
            return Stream(tile, width, self.k_width, *bits, self.bus_bytes, ports)

        streams = {}
        if self.a_packed:
            streams["a"] = stream(self.a, self.tile_n, self.a_width, 1)
        if self.b_packed:
            streams["b"] = stream(self.b, self.tile_m, self.b_width, self.b_ports)
        return streams

    @cached_property
    def word_grains(self) -> tuple[int, int]:
        """The rows and columns of C at whose multiples every array starts a bus word."""
        grains = {"tile_n": 1, "tile_m": 1}
        for key, fmt in self.tile_edges.values():
            grains[key] = lcm(grains[key], max(self.per_word(fmt), 1))
        for pointer in self.interface.side_arrays:
            if pointer.array.shape == "rows":
                grains["tile_n"] = lcm(grains["tile_n"], max(self.per_word(pointer.format), 1))
        return grains["tile_n"], grains["tile_m"]

    @cached_property
    def sharing(self) -> Units:
        """How the units share a call."""

        def rate(fmt: Format) -> float:
            return 8 * self.bus_bytes / (fmt.bits + (fmt.scale_bits + fmt.zero_bits) / self.k_width)

        return Units(
            *(self.units, self.pes, self.lanes, self.k_width, self.tile_n, self.tile_m),
            a_width=self.a_width,
            row_grain=lcm(self.pes, self.word_grains[0]),
            column_grain=lcm(self.lanes, self.word_grains[1]),
            a_rate=rate(self.a),
            b_rate=rate(self.b) * self.b_ports,
            c_rate=self.store_elements,
        )

    def per_word(self, fmt: Format) -> int:
        """Elements of a format in one bus word."""
        return self.bus_bytes * 8 // fmt.bits

    @property
    def b_width(self) -> int:
        """Columns of B that leave its feeder per cycle."""
        return max(min(self.lanes, self.b_ports * self.per_word(self.b) // self.k_width), 1)

    @property
    def drain_elements(self) -> int:
        """The drain chain's width as built: `drain_width` rounded up to a power of two."""
        return next_pow2(max(self.drain_width, self.lanes))

    @property
    def store_elements(self) -> int:
        """Elements of C that pass the epilogue per cycle; more than a bus word could not leave."""
        return max(min(self.drain_elements, self.per_word(self.out)), 1)

    @property
    def tile_edges(self) -> dict[str, tuple[str, Format]]:
        """For each array whose tiles must start on bus words: the tile key and the element."""
        edges = {"C": ("tile_m", self.out)}
        if not self.a_packed and any(layout[0] == "T" for layout in self.layouts):
            edges["transposed A"] = ("tile_n", self.a)
        if not self.b_packed and any(layout[1] == "N" for layout in self.layouts):
            edges["B"] = ("tile_m", self.b)
        if self.window_lanes:
            edges["an image in the window engine"] = ("tile_m", self.a)
        for pointer in self.interface.side_arrays:
            if pointer.array.shape == "columns":
                edges[pointer.name] = ("tile_m", pointer.format)
        return edges


@lru_cache(maxsize=None)
def _interface(
    a: str,
    b: str,
    acc: str,
    out: str,
    epilogue: tuple[str, ...],
    b_ports: int,
    queues: int,
    convolution: bool,
    window_engine: bool,
) -> design_interface.Interface:
    """A search makes thousands of specs, which have few interfaces between them."""
    names = {"dtype": a, "b_dtype": b, "acc_dtype": acc, "out_dtype": out}
    formats = {key: ALL_FORMATS[name] for key, name in names.items()}
    formats["b_dtype"] = formats["b_dtype"].as_weights
    return design_interface.build(formats, epilogue, b_ports, queues, convolution, window_engine)
