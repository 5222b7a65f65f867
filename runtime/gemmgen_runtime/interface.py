"""What the kernel has, said once: its ports, arrays, scalars and epilogue steps.

Registers, pragmas, link lines, traffic, footprints, memory images, stimuli, options and the driver
all follow from the tables here. design_interface.py makes one design's share of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

from gemmgen_runtime.formats import FORMATS, Format

#: Which operand's port: A's, one of B's, or the one that writes C and reads for the epilogue.
Role = Literal["a", "b", "c"]


@dataclass(frozen=True)
class Bit:
    name: str
    index: int
    meaning: str

    @property
    def mask(self) -> int:
        return 1 << self.index


@dataclass(frozen=True)
class Register:
    name: str
    offset: int
    bits: int
    meaning: str

    @property
    def word_offsets(self) -> range:
        """The offset of each 32-bit word, low word first."""
        return range(self.offset, self.offset + self.bits // 8, 4)


@dataclass(frozen=True)
class Array:
    """Values in memory, whose address is the argument of the same name."""

    name: str
    #: A format's name, or the spec key that holds it.
    dtype: str
    #: A stack of matrices, one value for each column or each row of C, one for each of the 256
    #: patterns of a byte, or a program's table.
    shape: Literal["matrix", "columns", "rows", "lookup", "table"]
    meaning: str
    role: Role = "c"
    #: The least and the greatest value, where the format holds more.
    limits: tuple[int, int] | None = None

    @property
    def spacing(self) -> tuple[str, str]:
        """The arguments that hold a matrix's row pitch and its stride."""
        name = self.name if self.role == "c" else self.role
        return f"ld{name}" if len(name) == 1 else f"ld_{name}", f"stride_{name}"

    def kept_bits(self, fmt: Format) -> int:
        """The low bits of each element that the kernel looks at."""
        if not self.limits:
            return fmt.bits
        return self.limits[1].bit_length() + (self.limits[0] < 0)


@dataclass(frozen=True)
class Scalar:
    """A value in a register. One that may have 64 bits continues in the argument `NAME_hi`."""

    name: str
    meaning: str
    #: A format's name, or the spec key that holds it.
    dtype: str = "uint32"
    #: The least and the greatest value, where the format holds more.
    limits: tuple[int, int] | None = None

    @property
    def has_high_word(self) -> bool:
        return self.dtype not in FORMATS or FORMATS[self.dtype].bits > 32


@dataclass(frozen=True)
class Step:
    """A step of the epilogue. A call switches it on with the bit of `flags` that has its name."""

    name: str
    bit: int
    meaning: str
    scalars: tuple[Scalar, ...] = ()
    arrays: tuple[Array, ...] = ()
    reads_old_c: bool = False
    #: Whether every kernel has its arguments, built in or not. That is so for the first five steps,
    #: whose registers are part of the fixed map.
    reserved: bool = False
    aliases: tuple[str, ...] = ()

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of `simulate` and of the driver's `matmul` that belong to this step."""
        names = [scalar.name for scalar in self.scalars] + [array.name for array in self.arrays]
        return (*names, "c") if self.reads_old_c else tuple(names or [self.name])


MATRICES = (
    Array("a", "dtype", "matrix", "address of A", "a"),
    Array("b", "b_dtype", "matrix", "address of B", "b"),
    Array("c", "out_dtype", "matrix", "address of C", "c"),
)

SCALARS = (
    Scalar("n", "rows of C"),
    Scalar("k", "terms in each sum"),
    Scalar("m", "columns of C"),
    Scalar("lda", "row pitch of A as stored, in elements"),
    Scalar("ldb", "row pitch of B as stored, in elements"),
    Scalar("ldc", "row pitch of C, in elements"),
    Scalar("batch", "products in this call"),
    Scalar("stride_a", "elements from one A to the next; 0 shares it"),
    Scalar("stride_b", "elements from one B to the next; 0 shares it"),
    Scalar("stride_c", "elements from one C to the next"),
    Scalar("flags", "layout, and the epilogue steps to apply"),
)

#: The scales of the `residual` step are unsigned fixed-point numbers.
RESIDUAL_SCALE_BITS, RESIDUAL_FRACTION_BITS = 24, 18
_RESIDUAL_SCALES = (0, (1 << RESIDUAL_SCALE_BITS) - 1)

#: In the order in which they run.
STEPS: dict[str, Step] = {
    step.name: step
    for step in (
        Step(
            "scale",
            2,
            "multiply by alpha",
            (Scalar("alpha", "alpha as a bit pattern of `acc_dtype`", "acc_dtype"),),
            reserved=True,
        ),
        Step(
            "accumulate",
            3,
            "add beta times the old C",
            (Scalar("beta", "beta, like alpha", "acc_dtype"),),
            reads_old_c=True,
            reserved=True,
        ),
        Step(
            "bias",
            4,
            "add the column's bias",
            arrays=(Array("bias", "acc_dtype", "columns", "address of M biases in `acc_dtype`"),),
            reserved=True,
        ),
        Step(
            "requantize",
            5,
            "apply the column's multiplier and shift, then add `c_zero`",
            (Scalar("c_zero", "zero point of C after requantising, two's complement", "int32"),),
            (
                Array("multiplier", "int32", "columns", "address of M int32 multipliers"),
                Array(
                    "shift",
                    "int32",
                    "columns",
                    "address of M int32 right shifts, each 0 to 63",
                    limits=(0, 63),
                ),
            ),
            reserved=True,
            aliases=("requantise",),
        ),
        Step(
            "dequantize",
            7,
            "multiply by the row's and the column's scale, in float32",
            arrays=(
                Array("row_scale", "float32", "rows", "address of N float32 scales"),
                Array("column_scale", "float32", "columns", "address of M float32 scales"),
            ),
            aliases=("dequantise",),
        ),
        Step(
            "table",
            9,
            "replace each value by its entry in the table",
            arrays=(
                Array("table", "out_dtype", "lookup", "address of a value for each bit pattern"),
            ),
        ),
        Step(
            "residual",
            10,
            "add a second matrix; each has its own zero point and scale",
            (
                Scalar("term_zero", "zero point of the value so far", "int32"),
                Scalar(
                    "term_scale", "its scale over the sum's, times 2^18", limits=_RESIDUAL_SCALES
                ),
                Scalar("residual_zero", "zero point of the second matrix", "int32"),
                Scalar("residual_scale", "its scale, like `term_scale`", limits=_RESIDUAL_SCALES),
                Scalar("sum_zero", "zero point of the sum", "int32"),
            ),
            (Array("residual", "out_dtype", "matrix", "address of a matrix shaped like C"),),
        ),
        Step("relu", 6, "clamp from below", reserved=True),
    )
}

#: The step that each option of `simulate` and `matmul` belongs to.
OPTION_STEPS = {option: step.name for step in STEPS.values() for option in step.options}

#: The flags that make A an image. A call sets at most one. All but the first run in the window
#: engine, where each column of C is one channel of the image.
IMAGE_FLAGS = {
    bit.name: bit
    for bit in (
        Bit("convolution", 11, "each row of A is a window of an image"),
        Bit("depthwise", 12, "C is the sum over each window, weighted by B's row for each tap"),
        Bit("sum_pool", 13, "C is the sum over each window"),
        Bit("max_pool", 14, "C is the maximum over each window"),
    )
}

#: The arguments of a kernel that walks images. A pair has its vertical value in the high 16 bits.
IMAGE_SCALARS = (
    Scalar("image_size", "pair: the image's height and width; `lda` is the pitch of its pixels"),
    Scalar("image_pitch", "elements from one row of the image to the next"),
    Scalar("out_width", "rows of C in each row of the result's image"),
    Scalar("filter_size", "pair: the taps of a window"),
    Scalar("filter_stride", "pair: pixels from one window to the next"),
    Scalar("dilation", "pair: pixels from one tap to the next"),
    Scalar("padding", "pair: pixels of padding above the image and left of it"),
    Scalar("pad_value", "the integer that padding holds, two's complement", "int32"),
)
CHANNELS = Scalar("channels", "channels of each tap of a convolution")
REPEAT = Scalar("repeat", "pair: neighbouring results that share a window, in the window engine")

#: Every bit of `flags`, lowest first.
FLAG_BITS: dict[str, Bit] = {
    bit.name: bit
    for bit in sorted(
        (
            Bit("a_transposed", 0, "memory holds the transpose of A"),
            Bit("b_transposed", 1, "memory holds the transpose of B"),
            Bit("columns_per_item", 8, "each batch item has its own per-column and per-row values"),
            *(Bit(step.name, step.bit, step.meaning) for step in STEPS.values()),
            *IMAGE_FLAGS.values(),
        ),
        key=lambda bit: bit.index,
    )
}

#: The arguments of a kernel with a queue. Only a design of several units has `unit`.
PROGRAM = Array("program", "uint32", "table", "address of a program's table")
RECORDS = Scalar("records", "records to run; 0 runs the call that the registers hold")
UNIT = Scalar("unit", "which column of the table is this unit's")

#: The number by which a record names what runs it. None is 0, so cleared memory is no record.
ENGINES = {"product": 1}


def without_gaps(*fields: Register) -> dict[str, Register]:
    """Fields in memory, each straight after the one before."""
    offsets = accumulate((field.bits // 8 for field in fields), initial=0)
    return {field.name: replace(field, offset=at) for field, at in zip(fields, offsets)}


#: A record starts with these. A product's goes on with the arguments that the design uses.
RECORD_HEAD = without_gaps(
    Register("engine", 0, 32, "what runs the record"),
    Register(
        "waits_for", 0, 32, "a bit for each unit that must first reach its record of this row"
    ),
)
