"""The table of number formats. It imports no numpy, so that `check` starts fast."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Format:
    """One element type, under its numpy or ml_dtypes name."""

    name: str
    kind: Literal["int", "uint", "float"]
    bits: int
    exp_bits: int = 0
    #: No infinities; the one NaN has every exponent and mantissa bit set.
    finite_only: bool = False
    aliases: tuple[str, ...] = ()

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
        return -(1 << (self.bits - 1)) if self.is_signed else 0

    @property
    def max(self) -> int:
        """The largest value of an integer format."""
        return (1 << (self.bits - self.is_signed)) - 1

    def holds(self, other: "Format") -> bool:
        """Whether every value of `other` widens exactly to this format."""
        if self.is_float != other.is_float:
            return False
        if not self.is_float:
            return self.min <= other.min and other.max <= self.max
        return self == other or (
            not self.finite_only
            and self.exp_bits >= other.exp_bits + other.finite_only
            and self.man_bits >= other.man_bits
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
        Format("float8_e4m3fn", "float", 8, 4, finite_only=True, aliases=("e4m3", "fp8_e4m3")),
        Format("float8_e5m2", "float", 8, 5, aliases=("e5m2", "fp8_e5m2")),
        Format("float16", "float", 16, 5, aliases=("fp16", "f16", "half")),
        Format("bfloat16", "float", 16, 8, aliases=("bf16",)),
        Format("float32", "float", 32, 8, aliases=("fp32", "f32", "float", "single")),
        Format("float64", "float", 64, 11, aliases=("fp64", "f64", "double")),
    )
}
