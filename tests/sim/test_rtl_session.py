"""The RTL as a device: memory that lasts, the real registers, and several units at once."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

from gemmgen import InputError, Spec, ToolError
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.cases.image import Placement
from gemmgen.sim.rtl import open_session
from gemmgen.sim.session import RegisterSession, run_images
from gemmgen_runtime.registers import CONTROL, COUNTERS, CTRL_BITS, STATUS, STATUS_BITS

# The number of units is not part of a build, so this shares one with test_rtl_bench.py.
SPEC = Spec(
    dtype="int16", acc_dtype="int32", pes=4, tile_n=8, lanes=2, tile_m=8, a_width=2, units=3
)
CTRL, START, DONE = CONTROL["ctrl"].offset, CTRL_BITS["ap_start"].mask, CTRL_BITS["ap_done"].mask
SIZE = 8


@pytest.fixture(scope="module")
def device():
    with open_session(SPEC, memory="hostile", seed=1, optimize=False) as session:
        yield session


def upload(device, seed):
    matrix = np.random.default_rng(seed).integers(-9, 9, (SIZE, SIZE), np.int16)
    address = device.memory.allocate(matrix.nbytes)
    device.memory.write(address, matrix.view(np.uint8))
    return address, matrix.astype(np.int32)


def product(device, a, b, **changes):
    sizes = dict.fromkeys(("n", "k", "m", "lda", "ldb", "ldc"), SIZE)
    return dict(a=a, b=b, c=device.memory.allocate(4 * SIZE**2), batch=1, **sizes) | changes


def result(device, arguments):
    return device.memory.read(arguments["c"], 4 * SIZE**2).view(np.int32).reshape(SIZE, SIZE)


def start(bus, arguments):
    for name, register in SPEC.interface.arguments.items():
        for index, offset in enumerate(register.word_offsets):
            bus.write(offset, arguments.get(name, 0) >> 32 * index & 0xFFFF_FFFF)
    bus.write(CTRL, START)


def test_a_call_reads_what_another_unit_wrote(device):
    (a, x), (b, y) = upload(device, 1), upload(device, 2)
    first = product(device, a, b)
    assert device.run({0: first})[0].failure is None
    assert np.array_equal(result(device, first), x @ y)
    second = product(device, first["c"], b, lda=2 * SIZE)
    assert device.run({2: second})[2].counters["compute"] == 2 * 4 * SIZE
    assert np.array_equal(result(device, second), (x @ y).view(np.int16)[:, :SIZE] @ y)


def test_the_registers_start_units_and_wait_leaves_them_done(device):
    assert isinstance(device, RegisterSession)
    (a, x), (b, y) = upload(device, 3), upload(device, 4)
    calls = [product(device, a, b), product(device, b, a)]
    for unit, arguments in enumerate(calls):
        start(device.bus(unit), arguments)
    assert device.wait(cycles=3) == {}
    assert not device.bus(1).read(CTRL) & DONE
    device.bus(1).write(CTRL, START)
    assert device.wait() == {}
    assert [device.bus(unit).read(CTRL) & DONE for unit in range(3)] == [DONE, DONE, 0]
    assert device.bus(1).read(STATUS.offset) == STATUS_BITS["start_ignored"].mask
    assert device.bus(1).read(COUNTERS["compute"].offset) == 2 * 4 * SIZE
    assert np.array_equal(result(device, calls[0]), x @ y)
    assert np.array_equal(result(device, calls[1]), y @ x)


def test_a_unit_that_reads_freed_memory_fails_alone_and_recovers(device):
    (a, x), (b, y), (gone, _) = (upload(device, seed) for seed in (5, 6, 7))
    good, bad = product(device, a, b), product(device, gone, b)
    device.memory.free(gone)
    endings = device.run({0: good, 1: bad})
    assert endings[0].failure is None
    assert "gmem0: the read" in endings[1].failure
    start(device.bus(1), bad)
    assert "outside this port's buffers" in device.wait()[1]
    again = product(device, b, a)
    start(device.bus(1), again)
    while not device.bus(1).read(CTRL) & DONE:
        pass
    assert device.wait() == {}
    assert np.array_equal(result(device, good), x @ y)
    assert np.array_equal(result(device, again), y @ x)


def test_a_bad_request_is_refused_and_the_session_lives(device):
    with pytest.raises(InputError, match="units 0 to 2"):
        device.bus(3)
    with pytest.raises(InputError, match="32 unsigned bits"):
        device.bus().write(0x34, -1)
    with pytest.raises(InputError, match="not inside one allocation"):
        device.memory.read(device.memory.allocate(8), 4096)
    assert device.bus().read(CTRL) & CTRL_BITS["ap_idle"].mask


def test_units_contend_only_for_a_memory_that_they_share():
    cases = [random_case(SPEC, Problem(4, 200, 8), seed) for seed in range(3)]
    rounds = [{0: cases[0].call}, {unit: case.call for unit, case in enumerate(cases)}]
    slowdown = {}
    for memory in ("ideal", "ddr"):
        with open_session(SPEC, memory=memory, optimize=False) as session:
            alone, together = run_images(session, rounds)
        for unit, case in enumerate(cases):
            case.verify(together[unit])
        longest = max(outcome.counters["total"] for outcome in together.values())
        slowdown[memory] = longest / alone[0].counters["total"]
    assert slowdown["ideal"] == 1
    assert 2.4 < slowdown["ddr"] < 3


def test_after_ctrl_c_each_request_gets_its_own_reply():
    def interrupted(request, *arguments):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            request(*arguments)

    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with open_session(SPEC, units=1, optimize=False) as device:
            (a, x), (b, y) = upload(device, 1), upload(device, 2)
            slow = product(device, a, b, batch=300)
            start(device.bus(), slow)
            interrupted(device.wait)
            assert device.bus().read(CTRL) & DONE
            assert np.array_equal(result(device, slow), x @ y)

            interrupted(device.run, {0: slow | {"batch": 1 << 30}})
            quick = product(device, b, a)
            assert device.run({0: quick})[0].counters["compute"] == 2 * 4 * SIZE
            assert np.array_equal(result(device, quick), y @ x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def test_images_keep_their_far_addresses_and_leave_no_allocation(device):
    case = random_case(SPEC, Problem(5, 3, 4), placement=Placement(base=0xAB_CDEF_0000))
    first, second = (device.memory.place(case.call) for _ in range(2))
    assert first.arguments == case.call.arguments
    assert (
        second.arguments["a"] > first.arguments["c"] and device.memory.path.stat().st_size < 1 << 24
    )
    for buffer in (*first.buffers.values(), *second.buffers.values()):
        device.memory.free(buffer.address)
    case.verify(run_images(device, [{1: case.call}])[0][1])
    assert device.memory.find(case.call.arguments["c"]) is None


def test_a_killed_simulator_is_a_tool_error_and_no_verdict():
    with open_session(SPEC, optimize=False) as session:
        session.bus().read(CTRL)
        os.kill(session._simulator._child._child.pid, signal.SIGKILL)
        with pytest.raises(ToolError, match="as happens when memory runs out"):
            session.run({0: {}})
        with pytest.raises(ToolError, match="has ended"):
            session.wait()
    assert not Path(session.memory.path).exists()
