"""Plays vectors.txt through the stream block, with cocotbext-axi's stream models on its ports.

A line of that file is one word: its port, TLAST, TUSER, and TDATA in hexadecimal. The words of C
are numpy's. An x in one stands for any digit, since a NaN has many patterns.
"""

import logging
import os
import random
import re
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

from gemmgen_runtime.design import Design

HERE = Path(__file__).parent
DESIGN = Design.load(HERE / "design.json")
PERIOD_NS = 4


def read_frames():
    """Each frame's port, and the TUSER and the digits of each of its words."""
    frames, words = [], []
    for line in (HERE / "vectors.txt").read_text().splitlines():
        port, last, user, digits = line.split()
        words.append((int(user), digits))
        if last == "1":
            frames.append((port, words))
            words = []
    return frames


def stalls(rng):
    """Runs of full speed, of short stalls and of long ones."""
    while True:
        share = rng.choice((0, 0.3, 0.9))
        yield from (rng.random() < share for _ in range(rng.randrange(1, 100)))


async def play(dut, rng=None):
    frames, size = read_frames(), DESIGN.bus_bytes
    logging.getLogger(f"cocotb.{DESIGN.name}").setLevel(logging.WARNING)
    dut.ap_rst_n.value = 0
    cocotb.start_soon(Clock(dut.ap_clk, PERIOD_NS, "ns").start())
    await ClockCycles(dut.ap_clk, 4)
    models = {
        port: (AxiStreamSink if port == "c" else AxiStreamSource)(
            AxiStreamBus.from_prefix(dut, f"{'m' if port == 'c' else 's'}_axis_{port}"), dut.ap_clk
        )
        for port in sorted({port for port, _ in frames})
    }
    for model in models.values() if rng else ():
        model.set_pause_generator(stalls(rng))
    await ClockCycles(dut.ap_clk, 2)
    dut.ap_rst_n.value = 1

    async def send():
        """A port begins only when the other has sent its frames, which settles their order."""
        for port, words in frames:
            if port != "c":
                for other in models.keys() - {port, "c"}:
                    await models[other].wait()
                data = b"".join(bytes.fromhex(digits)[::-1] for _, digits in words)
                users = [user for user, _ in words for _ in range(size)]
                await models[port].send(AxiStreamFrame(data, tuser=users))

    cocotb.start_soon(send())
    # Even one multiplier with long stalls would be done in this time.
    most_cycles = 1000 * sum(len(words) for _, words in frames) * max(DESIGN.tile_m, size)
    for index, wanted in enumerate(words for port, words in frames if port == "c"):
        frame = await with_timeout(models["c"].recv(compact=False), most_cycles * PERIOD_NS, "ns")
        assert len(frame.tdata) == size * len(wanted), f"frame {index} has the wrong length"
        assert all(frame.tkeep), f"frame {index} has bytes that are not kept"
        for at, (user, digits) in enumerate(wanted):
            got = frame.tdata[at * size : (at + 1) * size][::-1].hex()
            where = f"frame {index}, word {at}"
            assert re.fullmatch(digits.replace("x", "."), got), f"{where}: {got}, not {digits}"
            assert frame.tuser[at * size] == user, f"{where}: TUSER is not {user}"
    await ClockCycles(dut.ap_clk, 200)
    assert models["c"].empty() and models["c"].idle(), "the block sent more than its frames"


@cocotb.test()
async def at_full_speed(dut):
    await play(dut)


@cocotb.test()
async def with_stalls_on_every_port(dut):
    await play(dut, random.Random(int(os.environ.get("SEED") or 0)))
