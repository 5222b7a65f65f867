"""The table of number formats. It imports no numpy, so that `check` starts fast."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Dict, Literal

from gemmgen_runtime.fixed_point import Fixed

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Block:
    """What a block format stores: a value is (element - zero point) * 2**exponent * scale."""

    #: Elements along K that share a scale.
    size: int
    element: Format
    scale: Format
    #: Whether each block also has a zero point, in the element's format.
    has_zero: bool = False
    exponent: int = 0
    #: Whether the whole matrix has a float32 scale too. It reaches the kernel as part of alpha.
    has_tensor_scale: bool = False
    #: Whether a byte in the zero point's place says how to read the block; see modes.py.
    has_mode: bool = False

    @property
    def full_scale(self) -> Format:
        """The format of the scale that a lane multiplies by."""
        return _LONG_FLOAT16 if self.has_mode else self.scale


@dataclass(frozen=True)
class Format:
    """One element type, under its numpy or ml_dtypes name, or a block or fixed-point format."""

    name: str
    kind: Literal["int", "uint", "float", "block"]
    #: Of one element.
    bits: int
    exp_bits: int = 0
    #: No infinities; the one NaN has every exponent and mantissa bit set.
    finite_only: bool = False
    aliases: tuple[str, ...] = ()
    #: Only a `finite_only` format can be without a NaN. Every pattern is then a number.
    has_nan: bool = True
    block: Block | None = None
    #: A fixed-point value is stored, and computed with, as an integer in the low part of `bits`.
    fixed: Fixed | None = None

    @property
    def width(self) -> int:
        """The bits of an element that hold its value."""
        return self.fixed.width if self.fixed else self.bits

    @property
    def fraction(self) -> int:
        """The bits of a fixed-point value that are after the point; 0 for any other."""
        return self.fixed.fraction if self.fixed else 0

    @property
    def as_weights(self) -> Format:
        """As B holds it. A and C give a fixed-point value a byte at least, so that layers chain."""
        return replace(self, bits=4) if self.fixed and self.width <= 4 else self

    @property
    def element(self) -> Format:
        """The format of one stored element."""
        return self.block.element if self.block else self

    @property
    def stored(self) -> Format:
        """The format in which memory and registers hold a value: 64 bits for one of 48."""
        return FORMATS[f"{self.kind}64"] if self.name in ACCUMULATOR_FORMATS else self

    @property
    def scale_bits(self) -> int:
        return self.block.scale.bits if self.block else 0

    @property
    def zero_bits(self) -> int:
        """Of a block's zero point, or of its mode."""
        if self.block and self.block.has_mode:
            return 8
        return self.bits if self.block and self.block.has_zero else 0

    @property
    def dtype(self) -> np.dtype[Any]:
        """The numpy type of the elements. Four-bit ones take a byte each until they are packed."""
        import numpy as np

        element = self.element.stored
        if not element.is_float:
            return np.dtype(f"{element.kind}{max(element.bits, 8)}")
        if hasattr(np, element.name):
            return np.dtype(element.name)
        import ml_dtypes  # only now, since its import can take a second

        scalar: type[np.generic] = getattr(ml_dtypes, element.name)
        return np.dtype(scalar)

    def pack(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """The bytes of each row of elements, as memory holds them."""
        from gemmgen_runtime.packing import pack_bits

        return pack_bits(values, self.bits)

    def unpack(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        """The elements in each row of bytes."""
        from gemmgen_runtime.packing import unpack_bits

        return unpack_bits(data, self.dtype, self.bits)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_signed(self) -> bool:
        return self.kind != "uint"

    @property
    def man_bits(self) -> int:
        """Stored mantissa bits of a float; 0 for an integer."""
        return self.bits - 1 - self.exp_bits if self.is_float else 0

    @property
    def min(self) -> int:
        """The smallest value of an integer format."""
        return -(1 << (self.width - 1)) if self.is_signed else 0

    @property
    def max(self) -> int:
        """The largest value of an integer format."""
        return (1 << (self.width - self.is_signed)) - 1

    def holds(self, other: Format) -> bool:
        """Whether every value of `other` widens exactly to this format."""
        if self.block or other.block:
            return self == other
        if self.is_float != other.is_float:
            return False
        if not self.is_float:
            return self.min <= other.min and other.max <= self.max
        return self == other or (
            not self.finite_only
            and self.exp_bits >= other.exp_bits + other.finite_only
            and self.man_bits >= other.man_bits
        )


E2M1 = Format(
    "float4_e2m1fn", "float", 4, 2, finite_only=True, has_nan=False, aliases=("e2m1", "fp4")
)

FORMATS: dict[str, Format] = {
    entry.name: entry
    for entry in (
        Format("int4", "int", 4, aliases=("i4", "ap_int<4>")),
        Format("uint4", "uint", 4, aliases=("u4", "ap_uint<4>")),
        Format("int8", "int", 8, aliases=("i8", "int8_t", "char", "signed char")),
        Format("uint8", "uint", 8, aliases=("u8", "uint8_t", "unsigned char")),
        Format("int16", "int", 16, aliases=("i16", "int16_t", "short")),
        Format("uint16", "uint", 16, aliases=("u16", "uint16_t", "unsigned short")),
        Format("int32", "int", 32, aliases=("i32", "int32_t", "int")),
        Format("uint32", "uint", 32, aliases=("u32", "uint32_t", "unsigned", "unsigned int")),
        Format("int64", "int", 64, aliases=("i64", "int64_t", "long", "long long")),
        Format(
            "uint64", "uint", 64, aliases=("u64", "uint64_t", "unsigned long", "unsigned long long")
        ),
        E2M1,
        Format("float8_e4m3fn", "float", 8, 4, finite_only=True, aliases=("e4m3", "fp8_e4m3")),
        Format("float8_e5m2", "float", 8, 5, aliases=("e5m2", "fp8_e5m2")),
        Format("float16", "float", 16, 5, aliases=("fp16", "f16", "half")),
        Format("bfloat16", "float", 16, 8, aliases=("bf16",)),
        Format("float32", "float", 32, 8, aliases=("fp32", "f32", "float", "single")),
        Format("float64", "float", 64, 11, aliases=("fp64", "f64", "double")),
    )
}

#: For `acc_dtype` only. They are as wide as the adder of an AMD DSP, and numpy has no such types.
ACCUMULATOR_FORMATS: dict[str, Format] = {
    entry.name: entry
    for entry in (
        Format("int48", "int", 48, aliases=("i48",)),
        Format("uint48", "uint", 48, aliases=("u48",)),
    )
}

#: A scale that is only an exponent, with no sign: 2 ** (byte - 127), and 0xFF is NaN.
E8M0 = Format("float8_e8m0fnu", "float", 8, 8, finite_only=True)
#: A float16 scale with the seven more bits of mantissa that a mode holds.
_LONG_FLOAT16 = Format("float23", "float", 23, 5)


def _block_format(name: str, block: Block, *aliases: str) -> Format:
    return Format(name, "block", block.element.bits, aliases=aliases, block=block)


#: For A and B only. block_encodings.py has their quantisers.
BLOCK_FORMATS: dict[str, Format] = {
    entry.name: entry
    for entry in (
        _block_format("mxfp4", Block(32, E2M1, E8M0)),
        _block_format("mxfp8", Block(32, FORMATS["float8_e4m3fn"], E8M0), "mxfp8_e4m3"),
        _block_format("mxint8", Block(32, FORMATS["int8"], E8M0, exponent=-6)),
        _block_format("nvfp4", Block(16, E2M1, FORMATS["float8_e4m3fn"], has_tensor_scale=True)),
        _block_format("q4_0", Block(32, FORMATS["int4"], FORMATS["float16"])),
        _block_format("q8_0", Block(32, FORMATS["int8"], FORMATS["float16"])),
        # The weights of ONNX Runtime's MatMulNBits, and its activations at accuracy level 4.
        _block_format(
            "nbits4", Block(32, FORMATS["uint4"], FORMATS["float32"], has_zero=True), "matmulnbits"
        ),
        _block_format("nbits8", Block(32, FORMATS["int8"], FORMATS["float32"])),
        # Weights of every type in gguf_types.py, on one kernel.
        _block_format("gguf", Block(32, FORMATS["uint4"], FORMATS["float16"], has_mode=True)),
    )
}


@lru_cache(maxsize=1024)
def fixed_format(name: str) -> Format:
    fixed = Fixed.parse(name)
    bits = next(bits for bits in (8, 16, 32, 64) if bits >= fixed.width)
    return Format(fixed.name, "int" if fixed.is_signed else "uint", bits, fixed=fixed)


class _Formats(Dict[str, Format]):
    """The fixed-point formats are too many to list, so each is made from its name."""

    def __missing__(self, name: str) -> Format:
        return fixed_format(name)


ALL_FORMATS = _Formats({**FORMATS, **ACCUMULATOR_FORMATS, **BLOCK_FORMATS})
