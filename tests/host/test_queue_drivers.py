"""A kernel with a queue under the Python driver, on the emulator and under XRT."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support.images import BYTES
from support.queues import SPEC, record_chain
from support.runtimes import Board, fake_pyxrt, load_driver

import gemmgen
from gemmgen import Problem
from gemmgen.timing.card import card_cost
from gemmgen_runtime import records
from gemmgen_runtime.emulator import ArrayMemory, run_launches

ONE = SPEC.replace(units=1, banks=None)


def test_units_wait_only_where_one_needs_what_another_touched():
    with gemmgen.accelerator(SPEC) as device:
        x, w = device.upload(np.ones((2, 16)), "a"), device.upload(np.ones((16, 16)), "b")
        with device.record() as program:
            first = device.matmul(x, w, on_device=True)
            device.matmul(x, w, on_device=True)
            device.matmul(first, w, on_device=True)  # reads what both wrote
            device.matmul(x, w, on_device=True)
            device.matmul(x, w, out=first)  # overwrites what both read
        program.run()
        table, buffer = (
            records.table_of(SPEC),
            program._tables[0].jobs[0].pointers["program"].buffer,
        )
        slots = (buffer.read(table.offset(0, number), table.slot_bytes) for number in range(5))
        waits = [records.decode(table.record, slot.tobytes())["waits_for"] for slot in slots]
        assert waits == [0, 0, 2, 0, 2]


@pytest.mark.parametrize("shape", [(2, 8, 16), (16, 16)])
def test_on_a_card_each_unit_runs_its_own_share_in_one_launch(shape):
    card, rng = SPEC.replace(device="u250", banks=None), np.random.default_rng(0)
    with gemmgen.accelerator(card) as device:
        y = given = device.empty(shape, "a")
        weights = device.upload(np.zeros((16, 16)), "b")
        with device.record() as program:
            for _ in range(3):
                y = device.matmul(y, weights, on_device=True)
        for _ in range(2):
            given[...] = x = rng.integers(-99, 99, shape, np.int16)
            weights[...] = w = rng.integers(-99, 99, (16, 16), np.int16)
            program.run()
            assert np.array_equal(y.numpy(), x @ w @ w @ w)
        assert device.launches == 2 * card_cost(card, [Problem(16, 16, 16, count=3)]).launches == 4


def test_a_launch_ends_where_units_cannot_wait_for_each_other():
    """Unit 0 reads A from the bank in which unit 1 writes C."""
    spec = SPEC.replace(device="u250", banks=[1, 0, 0, 1, 1, 1])
    x, w = np.arange(32, dtype=np.int16).reshape(2, 16), np.eye(16, dtype=np.int16)
    with gemmgen.accelerator(spec) as device:
        with device.record() as program:
            y = device.matmul(device.upload(x, "a"), device.upload(w, "b"), on_device=True)
            z = device.matmul(y[:, 8:], device.upload(w[:8, :4], "b"), on_device=True)
        program.run()
        assert np.array_equal(z.numpy(), x[:, 8:12]) and device.launches == 3


def test_a_replay_sees_new_copies_and_moves_nothing_else():
    with gemmgen.accelerator(ONE) as device:
        x, w = device.empty((4, 4), "a"), np.arange(32, dtype=np.int16).reshape(4, 8)
        with device.record() as program:
            y = device.matmul(x.T, device.upload(w, "b"), on_device=True)
        for shift in range(3):
            x[...] = values = np.arange(shift, shift + 16, dtype=np.int16).reshape(4, 4)
            program.run()
            before = device.transferred, device.allocated
            program.run()
            assert (device.transferred, device.allocated) == before
            assert np.array_equal(y.numpy(), values.T @ w)


def test_replays_in_the_queue_do_not_let_a_sum_wrap():
    spec = ONE.replace(dtype="int8", acc_dtype=None)
    with gemmgen.accelerator(spec) as device:
        a, b = device.upload(np.full((1, 8), 100), "a"), device.upload(np.full((8, 1), 100), "b")
        y = device.upload([[0]], "c")
        with device.record() as program:
            device.matmul(a, b, c=y, out=y)
            device.matmul(a, b, c=y, out=y)
        program.run()
        assert (device.launches, y.numpy()) == (1, 160_000)
        y[...] = (1 << 31) - 500_000
        for _ in range(3):
            program.run()
        assert y.numpy() == (1 << 31) - 20_000
        with pytest.raises(ValueError, match=r"call 0 of the program.*do not fit int32"):
            program.run()


@pytest.fixture
def card(monkeypatch):
    """The driver on a stand-in for pyxrt, whose kernel is the emulator."""
    memory, board = ArrayMemory(), Board()

    def allocate(size):
        address = memory.allocate(size)
        board.memory[address] = memory.read(address, size)
        return address

    class Kernel:
        def __init__(self, *_):
            self.group_id = int

        def __call__(self, *values):
            numbers = (v.at if isinstance(v, pyxrt.bo) else v % (1 << 32) for v in values)
            launch = dict(zip(ONE.interface.arguments, numbers, strict=True))
            run_launches(ONE, memory, {0: {**launch, **faults}})
            return SimpleNamespace(wait=lambda _: pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED)

    board.allocate, faults = allocate, {}
    pyxrt = fake_pyxrt(board)
    pyxrt.kernel = Kernel
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    return load_driver(ONE).Accelerator.xrt("gemm.xclbin"), faults


def test_under_xrt_programs_and_single_calls_report_their_faults(card):
    device, faults = card
    program, y, x = record_chain(device, 3)
    for fault, cause in (({"a": 1}, "not whole bus words"), ({"program": 1}, "left no report")):
        program.run()
        assert np.array_equal(y.numpy(), x) and np.array_equal(
            device.matmul(y[1:], x.T), x[1:] @ x.T
        )
        faults.update(fault)
        with pytest.raises(RuntimeError, match=cause):
            program.run()
        with pytest.raises(RuntimeError, match=cause):
            device.matmul(x, x.T)
        faults.clear()


@pytest.mark.parametrize("banks", [[0] * 6, [0, 0, 0, 1, 1, 1]])
def test_a_unit_waits_for_the_unit_that_writes_its_residual(banks):
    spec = BYTES.replace(units=2, banks=banks)
    a = np.random.default_rng(0).integers(-9, 9, (32, 8), np.int8)
    with gemmgen.accelerator(spec) as device:
        x, identity = device.upload(a, "a"), device.upload(np.eye(8), "b")
        # Units with banks of their own can add only their own rows.
        rows = slice(24, 32) if len(set(banks)) == 1 else slice(32)
        with device.record() as program:
            skip = device.matmul(x, identity, on_device=True)
            y = device.matmul(x[: len(a[rows])], identity, residual=skip[rows], on_device=True)
        program.run()
        assert np.array_equal(y.numpy(), a[: len(a[rows])] + a[rows])
        assert device.launches == 2
