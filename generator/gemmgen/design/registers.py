"""The register map: the one source for the RTL, the HLS pragmas, the C header, driver and docs."""

from dataclasses import dataclass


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
class Bit:
    name: str
    index: int
    meaning: str

    @property
    def mask(self) -> int:
        return 1 << self.index


def _bits(*bits: Bit) -> dict[str, Bit]:
    return {bit.name: bit for bit in bits}


def _registers(*registers: Register) -> dict[str, Register]:
    return {register.name: register for register in registers}


#: Width of the control port's address.
ADDRESS_BITS = 12

#: The block that Vitis gives every `ap_ctrl_hs` kernel.
CONTROL = _registers(
    Register("ctrl", 0x00, 32, "start, done and idle"),
    Register("gie", 0x04, 32, "bit 0 enables the interrupt line"),
    Register("ier", 0x08, 32, "interrupt on done (bit 0) and on ready (bit 1)"),
    Register("isr", 0x0C, 32, "pending interrupts, as in `ier`; writing 1 toggles a bit"),
)

CTRL_BITS = _bits(
    Bit("ap_start", 0, "write 1 to start; reads 1 until the run ends"),
    Bit("ap_done", 1, "the run has ended; cleared by reading"),
    Bit("ap_idle", 2, "no run is under way"),
    Bit("ap_ready", 3, "ready for the next start; cleared by reading"),
    Bit("auto_restart", 7, "start again after each run"),
    Bit("interrupt", 9, "the state of the interrupt line"),
)

#: The kernel's arguments, in order. The 64-bit ones are byte addresses.
ARGUMENTS = _registers(
    Register("a", 0x10, 64, "address of A"),
    Register("b", 0x1C, 64, "address of B"),
    Register("c", 0x28, 64, "address of C"),
    Register("n", 0x34, 32, "rows of C"),
    Register("k", 0x3C, 32, "terms in each sum"),
    Register("m", 0x44, 32, "columns of C"),
    Register("lda", 0x4C, 32, "row pitch of A as stored, in elements"),
    Register("ldb", 0x54, 32, "row pitch of B as stored, in elements"),
    Register("ldc", 0x5C, 32, "row pitch of C, in elements"),
    Register("batch", 0x64, 32, "products in this call"),
    Register("stride_a", 0x6C, 32, "elements from one A to the next; 0 shares it"),
    Register("stride_b", 0x74, 32, "elements from one B to the next; 0 shares it"),
    Register("stride_c", 0x7C, 32, "elements from one C to the next"),
    Register("flags", 0x84, 32, "layout, and the epilogue steps to apply"),
    Register("alpha", 0x8C, 32, "alpha as a bit pattern of `acc_dtype`: the low 32 bits"),
    Register("alpha_hi", 0x94, 32, "its high 32 bits, for a 64-bit accumulator"),
    Register("beta", 0x9C, 32, "beta, like alpha"),
    Register("beta_hi", 0xA4, 32, "its high 32 bits"),
    Register("c_zero", 0xAC, 32, "zero point of C after requantising, two's complement"),
    Register("bias", 0xB4, 64, "address of M biases in `acc_dtype`"),
    Register("multiplier", 0xC0, 64, "address of M int32 multipliers"),
    Register("shift", 0xCC, 64, "address of M int32 right shifts, each 0 to 63"),
)

#: Bits of `flags`. The epilogue bits carry the names of the spec's `epilogue` steps.
FLAG_BITS = _bits(
    Bit("a_transposed", 0, "memory holds the transpose of A"),
    Bit("b_transposed", 1, "memory holds the transpose of B"),
    Bit("scale", 2, "multiply by alpha"),
    Bit("accumulate", 3, "add beta times the old C"),
    Bit("bias", 4, "add the column's bias"),
    Bit("requantize", 5, "apply the column's multiplier and shift, then add `c_zero`"),
    Bit("relu", 6, "clamp from below"),
)

#: Read-only, and in the RTL only. Each describes the last run.
STATUS = Register("status", 0x200, 32, "what went wrong, if anything")

STATUS_BITS = _bits(
    Bit("misaligned", 0, "an address, pitch or stride is not whole bus words; memory untouched"),
    Bit("bad_layout", 1, "the layout is not built in; memory untouched"),
    Bit("read_error", 2, "a read got an error response; C is not to be trusted"),
    Bit("write_error", 3, "a write got an error response"),
    Bit("start_ignored", 4, "a start arrived during the run and was dropped"),
)

#: Read-only cycle counters of the RTL. The others add up to `total`.
COUNTERS = _registers(
    Register("total", 0x208, 64, "from the accepted start to done"),
    Register("compute", 0x210, 64, "the array took a word of B"),
    Register("wait_a", 0x218, 64, "the array waited for A"),
    Register("wait_b", 0x220, 64, "the array waited for B"),
    Register("wait_drain", 0x228, 64, "the array waited for room in the drain queues"),
    Register("hazard", 0x230, 64, "bubbles that keep a sum clear of its own write"),
    Register("fill", 0x238, 64, "before the first multiplication"),
    Register("tail", 0x240, 64, "after the last multiplication"),
)
