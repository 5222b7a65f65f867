"""Runs products on the kernel, between cocotbext-axi's bus models, and compares them with numpy."""

import itertools
import logging
import os
import warnings
from types import SimpleNamespace

import cocotb
import numpy as np
import reference
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam
from packing import pack_bits, pack_stream
from reference import DESIGN, FORMATS, OUT
from stream import Stream

SEED = int(os.environ.get("SEED", "0"))
BUS_BYTES, FLAGS, REGISTERS = DESIGN["bus_bytes"], DESIGN["flags"], DESIGN["registers"]
STREAMS = {role: Stream(**fields) for role, fields in DESIGN["streams"].items()}
PERIOD, PAGE = 2, 4096

warnings.filterwarnings("ignore", category=DeprecationWarning, module="cocotbext")


def bus_of(dut, prefix):
    """A master port without its LOCK pins, which have AXI3's width and which the models refuse."""
    names = [name for name in dir(dut) if name.startswith(prefix) and not name.endswith("LOCK")]
    pins = {name: getattr(dut, name) for name in names}
    return AxiBus.from_prefix(SimpleNamespace(_log=dut._log, _name=dut._name, **pins), prefix)


def stored(patterns, bits):
    return patterns.astype(f"u{max(bits // 8, 1)}")


class Board:
    """The kernel, with a host on its control port and a memory on each of the others."""

    def __init__(self, dut):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        self.dut, self.rng = dut, np.random.default_rng(SEED)
        # The buffers soon cross 4 GiB, and each begins on the last word of a page.
        self.free = (1 << 32) - 3 * PAGE - BUS_BYTES

    async def reset(self):
        dut = self.dut
        dut.ap_rst_n.value = 0
        Clock(dut.ap_clk, PERIOD, "step").start()
        await ClockCycles(dut.ap_clk, 8)
        timing = dut.ap_clk, dut.ap_rst_n, False
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), *timing)
        self.memories = {
            port: AxiRam(bus_of(dut, f"m_axi_{port}"), *timing, size=1 << 40)
            for port in dict.fromkeys(DESIGN["ports"].values())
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
        self.memories[DESIGN["ports"][name]].write(address, data.tobytes())
        return address

    def padded(self, patterns, bits, gap=0):
        """Rows of whole bus words, and `gap` more, with garbage after the elements."""
        per_word, columns = 8 * BUS_BYTES // bits, patterns.shape[-1]
        shape = (*patterns.shape[:-1], columns + -columns % per_word + gap * per_word)
        rows = self.rng.integers(0, 1 << bits, shape, np.uint64)
        rows[..., :columns] = patterns
        return stored(rows, bits)

    def put_matrix(self, role, rows):
        address = self.put(role, pack_bits(rows, FORMATS[role].bits))
        return {role: address, f"ld{role}": rows.shape[-1], f"stride_{role}": rows[0].size}

    def put_operand(self, role, planes, along_k):
        """The arguments for A or B, whose planes are stacks of lines x K."""
        elements, bits = planes["elements"], FORMATS[role].bits
        if role not in STREAMS:
            matrix = elements if along_k else elements.swapaxes(1, 2)
            return self.put_matrix(role, self.padded(matrix, bits, gap=1))
        stream = STREAMS[role]
        widths = {"elements": bits, "scales": stream.scale_bits, "zeros": stream.zero_bits}
        items = [
            pack_stream(stream, {name: stored(planes[name][i], widths[name]) for name in planes})
            for i in range(len(elements))
        ]
        shares = {f"{role}{port or ''}": data for port, data in enumerate(np.hstack(items))}
        arguments = {name: self.put(name, data) for name, data in shares.items()}
        arguments[f"ld{role}"] = stream.pitch(elements.shape[-1])
        arguments[f"stride_{role}"] = items[0].shape[1] * 8 // bits
        return arguments

    def put_parameters(self, given):
        """The arguments for the epilogue's scalars and its per-column and per-row arrays."""
        arguments = {}
        for name, values in given.items():
            patterns = FORMATS[name].encode(values)
            if name in DESIGN["ports"]:
                rows = self.padded(patterns.reshape(len(values), -1), FORMATS[name].bits)
                arguments[name] = self.put(name, rows.view(np.uint8))
            else:
                arguments[f"{name}_hi"], arguments[name] = divmod(int(patterns[0]), 1 << 32)
        return arguments

    async def call(self, arguments):
        for name, (offset, bits) in DESIGN["arguments"].items():
            await self.host.write(offset, arguments.get(name, 0).to_bytes(bits // 8, "little"))
        await self.host.write_dword(REGISTERS["ctrl"], DESIGN["ctrl"]["ap_start"])
        while not await self.host.read_dword(REGISTERS["ctrl"]) & DESIGN["ctrl"]["ap_done"]:
            await ClockCycles(self.dut.ap_clk, 20)
        status = await self.host.read_dword(REGISTERS["status"])
        assert status == 0, f"the status register holds {status:#x}"

    async def multiply(self, n, k, m, layout, batch=1, steps=()):
        """Runs one random product, and checks C and the bytes around it."""
        rows, a = reference.draw_operand(self.rng, "a", (batch, n, k), steps)
        columns, b = reference.draw_operand(self.rng, "b", (batch, m, k), steps)
        with np.errstate(all="ignore"):
            expected, given = reference.finish(self.rng, reference.product(rows, columns), steps)
        old = OUT.encode(given.pop("c")) if "c" in given else np.ones((batch, n, m), np.uint64)
        before = self.padded(old, OUT.bits, gap=1)

        flags = [*steps, *(f"{role}_transposed" for i, role in enumerate("ab") if layout[i] == "T")]
        if batch > 1:
            flags.append("columns_per_item")
        arguments = {"n": n, "k": k, "m": m, "batch": batch}
        arguments["flags"] = sum(FLAGS.get(name, 0) for name in flags)
        arguments.update(self.put_operand("a", a, along_k=layout[0] == "N"))
        arguments.update(self.put_operand("b", b, along_k=layout[1] == "T"))
        arguments.update({**self.put_matrix("c", before), **self.put_parameters(given)})
        cycles = 5000 + 20 * batch * (k + 8) * (n + 8) * (m + 8) // min(DESIGN["multipliers"], 8)
        await with_timeout(self.call(arguments), cycles * PERIOD, "step")

        data = self.memories[DESIGN["ports"]["c"]].read(arguments["c"], before.nbytes)
        after = np.frombuffer(data, before.dtype).reshape(before.shape)
        with np.errstate(all="ignore"):
            c = OUT.decode(after[..., :m].astype(np.uint64))
        wrong = np.argwhere((c != expected) & ((c == c) | (expected == expected)))  # NaN equals NaN
        name = f"{batch} x ({n} x {k} x {m}), {layout}, {', '.join(steps) or 'no epilogue'}"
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
    terms = DESIGN["k_width"] * 2 + 1
    if reference.IS_MULTIPLY_ADD:
        terms += 36
    yield DESIGN["tile_n"] + 1, terms, DESIGN["lanes"] + 1
    yield DESIGN["pes"] + 1, terms, DESIGN["tile_m"] + 1


@cocotb.test()
async def every_layout(dut):
    board = await Board(dut).reset()
    for layout in DESIGN["layouts"]:
        for size in sizes():
            await board.multiply(*size, layout)


@cocotb.test()
async def batches_with_the_epilogue_and_a_stalling_memory(dut):
    board = await Board(dut).reset()
    board.stall_at_random()
    for size in sizes():
        await board.multiply(*size, DESIGN["layouts"][-1], batch=2, steps=DESIGN["epilogue"])
