"""The registers that every kernel has. design_interface.py gives one design's arguments."""

from __future__ import annotations

from gemmgen_runtime.interface import Bit, Register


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

#: Read-only, and in the RTL only. Each describes the last run.
STATUS = Register("status", 0x200, 32, "what went wrong, if anything")

STATUS_BITS = _bits(
    Bit("misaligned", 0, "an address, pitch or stride is not whole bus words; memory untouched"),
    Bit("bad_layout", 1, "the layout is not built in; memory untouched"),
    Bit("read_error", 2, "a read got an error response; C is not to be trusted"),
    Bit("write_error", 3, "a write got an error response"),
    Bit("start_ignored", 4, "a start arrived during the run and was dropped"),
)

#: One more bit of `status`, in a kernel that walks images. Those between belong to programs.
BAD_IMAGE = Bit("bad_image", 7, "the windows are outside the kernel's limits; memory untouched")

#: The bits that mean a call has failed. A dropped start does no harm to the call that was running.
FAULT_BITS = [bit for bit in (*STATUS_BITS.values(), BAD_IMAGE) if bit.name != "start_ignored"]


def status_bits(walks_images: bool) -> list[Bit]:
    """The bits of `status` that a single call can set."""
    return [*STATUS_BITS.values(), *[BAD_IMAGE] * walks_images]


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
