"""Runs products on the kernel, between cocotbext-axi's bus models, and compares them with numpy."""

import itertools
import logging
import os
import warnings
from pathlib import Path
from types import SimpleNamespace

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam
from stimulus import draw, draw_epilogue, draw_operand

from gemmgen_runtime import reference
from gemmgen_runtime.design import Design
from gemmgen_runtime.packing import pack_stream
from gemmgen_runtime.reference.arithmetic import same, to_bits
from gemmgen_runtime.registers import CONTROL, CTRL_BITS, STATUS

DESIGN = Design.load(Path(__file__).with_name("design.json"))
SEED = int(os.environ.get("SEED", "0"))
INTERFACE = DESIGN.interface
PERIOD, PAGE = 2, 4096

warnings.filterwarnings("ignore", category=DeprecationWarning, module="cocotbext")


def bus_of(dut, prefix):
    """A master port without its LOCK pins, which have AXI3's width and which the models refuse."""
    names = [name for name in dir(dut) if name.startswith(prefix) and not name.endswith("LOCK")]
    pins = {name: getattr(dut, name) for name in names}
    return AxiBus.from_prefix(SimpleNamespace(_log=dut._log, _name=dut._name, **pins), prefix)


class Board:
    """The kernel, with a host on its control port and a memory on each of the others."""

    def __init__(self, dut):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        self.dut, self.rng = dut, np.random.default_rng(SEED)
        # The buffers soon cross 4 GiB, and each begins on the last word of a page.
        self.free = (1 << 32) - 3 * PAGE - DESIGN.bus_bytes

    async def reset(self):
        dut = self.dut
        dut.ap_rst_n.value = 0
        Clock(dut.ap_clk, PERIOD, "step").start()
        await ClockCycles(dut.ap_clk, 8)
        timing = dut.ap_clk, dut.ap_rst_n, False
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), *timing)
        self.memories = {
            port: AxiRam(bus_of(dut, f"m_axi_{port.bundle}"), *timing, size=1 << 40)
            for port in INTERFACE.ports
        }
        await ClockCycles(dut.ap_clk, 2)
        dut.ap_rst_n.value = 1
        await ClockCycles(dut.ap_clk, 2)
        return self

    def stall_at_random(self):
        for memory in self.memories.values():
            reads, writes = memory.read_if, memory.write_if
            channels = reads.ar_channel, reads.r_channel
            for channel in (*channels, writes.aw_channel, writes.w_channel, writes.b_channel):
                channel.set_pause_generator(itertools.cycle(self.rng.random(37) < 0.3))

    def put(self, name, data):
        """Stores bytes behind the port of the argument `name`, and returns their address."""
        address = self.free
        self.free += (data.size // PAGE + 2) * PAGE
        self.memories[INTERFACE.pointers[name].port].write(address, data.tobytes())
        return address

    def padded(self, values, fmt, gap=0):
        """Rows of whole bus words, and `gap` more, with garbage after the elements."""
        per_word, columns = DESIGN.per_word(fmt), values.shape[-1]
        shape = (*values.shape[:-1], columns + -columns % per_word + gap * per_word)
        rows = self.rng.integers(0, 1 << fmt.bits, shape, to_bits(values).dtype)
        rows[..., :columns] = to_bits(values)
        return rows

    def put_matrix(self, name, rows):
        pointer = INTERFACE.pointers[name]
        pitch, stride = pointer.array.spacing
        address = self.put(name, pointer.format.pack(rows))
        return {name: address, pitch: rows.shape[-1], stride: rows[0].size}

    def put_operand(self, role, lines, along_k):
        """The arguments for A or B, given as a stack of lines x K."""
        fmt, stream = getattr(DESIGN, role), DESIGN.streams.get(role)
        if not stream:
            matrix = lines if along_k else lines.swapaxes(1, 2)
            return self.put_matrix(role, self.padded(matrix, fmt, gap=1))
        planes = lines.planes(DESIGN.k_width) if fmt.block else {"elements": lines}
        items = [
            pack_stream(stream, {name: plane[item] for name, plane in planes.items()})
            for item in range(lines.shape[0])
        ]
        shares = {port.pointer: np.hstack(items)[port.slice] for port in INTERFACE.ports_of(role)}
        arguments = {name: self.put(name, data) for name, data in shares.items()}
        arguments[f"ld{role}"] = stream.pitch(lines.shape[-1])
        arguments[f"stride_{role}"] = items[0].shape[1] * 8 // fmt.bits
        return arguments

    def put_parameters(self, epilogue):
        """The arguments for the epilogue's scalars and its arrays."""
        arguments = {}
        for name, argument in INTERFACE.arguments.items():
            values = getattr(epilogue, name, None) if argument.step else None
            if values is not None and name == "residual":
                arguments.update(self.put_matrix(name, self.padded(values, argument.format, gap=2)))
            elif values is not None and argument.is_pointer:
                rows = self.padded(values, argument.format)
                arguments[name] = self.put(name, rows.view(np.uint8))
            elif values is not None:
                bits = int(to_bits(np.asarray(values, argument.format.dtype)))
                arguments[f"{name}_hi"], arguments[name] = divmod(bits, 1 << 32)
        return arguments

    async def call(self, arguments):
        for name, register in INTERFACE.arguments.items():
            value = arguments.get(name, 0).to_bytes(register.bits // 8, "little")
            await self.host.write(register.offset, value)
        control = CONTROL["ctrl"].offset
        await self.host.write_dword(control, CTRL_BITS["ap_start"].mask)
        while not await self.host.read_dword(control) & CTRL_BITS["ap_done"].mask:
            await ClockCycles(self.dut.ap_clk, 20)
        status = await self.host.read_dword(STATUS.offset)
        assert status == 0, f"the status register holds {status:#x}"

    async def multiply(self, n, k, m, layout, batch=1, steps=()):
        """Runs one random product, and checks C and the bytes around it."""
        a = draw_operand(self.rng, DESIGN, DESIGN.a, (batch, n, k), steps)
        b = draw_operand(self.rng, DESIGN, DESIGN.b, (batch, m, k), steps)
        sums = reference.product(DESIGN, a, b.T if DESIGN.b.block else b.swapaxes(1, 2))
        arguments = {"k": k, **self.put_operand("a", a, along_k=layout[0] == "N")}
        arguments.update(self.put_operand("b", b, along_k=layout[1] == "T"))
        flags = [f"{role}_transposed" for i, role in enumerate("ab") if layout[i] == "T"]
        await self.check(f"{batch} x ({n} x {k} x {m}), {layout}", arguments, flags, sums, steps)

    async def check(self, name, operands, flags, sums, steps):
        """Calls with these arguments for A and B. C must be `sums` after a random epilogue."""
        (batch, n, m), k = sums.shape, operands["k"]
        epilogue = draw_epilogue(self.rng, DESIGN, sums, steps)
        expected = reference.finish(DESIGN, sums, epilogue)
        old = draw(self.rng, DESIGN.out, sums.shape) if epilogue.c is None else epilogue.c
        before = self.padded(old, DESIGN.out, gap=1)

        flags = [*flags, *steps]
        if batch > 1:
            flags.append("columns_per_item")
        arguments = {**operands, "n": n, "m": m, "batch": batch}
        arguments["flags"] = sum(
            bit.mask for bit in INTERFACE.flag_bits.values() if bit.name in flags
        )
        arguments.update({**self.put_matrix("c", before), **self.put_parameters(epilogue)})
        cycles = 5000 + 20 * batch * (k + 8) * (n + 8) * (m + 8) // min(
            DESIGN.pes * DESIGN.lanes, 8
        )
        await with_timeout(self.call(arguments), cycles * PERIOD, "step")

        data = self.memories[INTERFACE.pointers["c"].port].read(arguments["c"], before.nbytes)
        after = np.frombuffer(data, before.dtype).reshape(before.shape)
        c = after[..., :m].copy().view(expected.dtype)
        wrong = np.argwhere(~same(c, expected, DESIGN.out))
        name += f", {', '.join(steps) or 'no epilogue'}"
        if len(wrong):
            at = tuple(wrong[0].tolist())
            raise AssertionError(
                f"{name}: {len(wrong)} of {c.size} elements differ from numpy; "
                f"C{list(at)} is {c[at]}, but should be {expected[at]}"
            )
        assert np.array_equal(after[..., m:], before[..., m:]), f"{name}: wrote outside C"
        cocotb.log.info("%s: equal to numpy", name)


def sizes():
    """Two products that between them use every PE and lane, and cross each edge of a tile."""
    terms = DESIGN.k_width * 2 + 1
    if DESIGN.is_multiply_add:
        terms += 36
    yield DESIGN.tile_n + 1, terms, DESIGN.lanes + 1
    yield DESIGN.pes + 1, terms, DESIGN.tile_m + 1


@cocotb.test()
async def every_layout(dut):
    board = await Board(dut).reset()
    for layout in DESIGN.layouts:
        for size in sizes():
            await board.multiply(*size, layout)


@cocotb.test()
async def batches_with_the_epilogue_and_a_stalling_memory(dut):
    board = await Board(dut).reset()
    board.stall_at_random()
    for size in sizes():
        await board.multiply(*size, DESIGN.layouts[-1], batch=2, steps=DESIGN.epilogue)
