"""Programs on the emulator, the C++ with bounded streams, and the RTL under hostile memory."""

from pathlib import Path

import numpy as np
import pytest
from support.outputs import edit, slow
from support.queues import SPEC, record_chain

import gemmgen
from gemmgen.sim import hls, rtl
from gemmgen.sim.device.numpy_session import NumpySession
from gemmgen.sim.device.random_program import run_random_program
from gemmgen.sim.device.runtime import RegisterRuntime, SessionRuntime
from gemmgen_runtime import records
from gemmgen_runtime.driver.accelerator import Accelerator

TABLE = records.table_of(SPEC)


def connect(output, spec=SPEC, memory="hostile", **options):
    if output == "rtl":
        session = rtl.open_session(spec, memory=memory, optimize=False, **options)
        return Accelerator(spec.design, RegisterRuntime(spec, session))
    if output == "hls":
        session = hls.open_session(spec, mode="bounded", optimize=False, **options)
        return Accelerator(spec.design, SessionRuntime(spec, session))
    return Accelerator(spec.design, SessionRuntime(spec, NumpySession(spec)))


@pytest.fixture(scope="module", params=["numpy", "hls", slow("rtl")])
def device(request):
    with connect(request.param) as device:
        yield device


def change_record(program, unit, number, field, change):
    """Adds to a field of an uploaded record."""
    buffer = program._tables[0].jobs[0].pointers["program"].buffer
    at = TABLE.offset(unit, number) + TABLE.record[field].offset
    buffer.write((buffer.read(at, 4).view("<i4") + change).view(np.uint8), at)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_program(device, seed):
    assert run_random_program(SPEC, device, seed) == ""


def test_one_launch_runs_a_chain_and_single_calls_still_work(device):
    program, y, expected = record_chain(device, 5)
    for _ in range(2):
        before = device.launches
        program.run()
        assert device.launches - before == SPEC.units
        assert np.array_equal(y.numpy(), expected)
        assert np.array_equal(device.matmul(expected, expected.T), expected @ expected.T)


@pytest.mark.parametrize(
    ("unit", "number", "field", "change", "cause"),
    [
        (0, 0, "engine", -1, "names no engine"),
        (1, 2, "engine", 1, "names no engine"),
        (1, 1, "waits_for", 2, "or no other unit"),
        (0, 3, "waits_for", 4, "or no other unit"),
        (0, 1, "lda", 1, "not whole bus words"),
        (1, 3, "c", 2, "not whole bus words"),
        (1, 2, "flags", 1, "layout is not built in"),
    ],
)
def test_a_bad_record_ends_the_program_and_the_next_launch_is_right(
    device, unit, number, field, change, cause
):
    program, y, expected = record_chain(device, 4)
    program.run()
    change_record(program, unit, number, field, change)
    with pytest.raises(
        RuntimeError, match=f"^unit {unit}: call {number} of the program[^;]*{cause}"
    ):
        program.run()
    with pytest.raises(RuntimeError, match=cause):
        y.numpy()
    change_record(program, unit, number, field, -change)
    program.run()
    assert np.array_equal(y.numpy(), expected)


@pytest.mark.parametrize("output", ["numpy", "hls"])
def test_a_wait_for_a_unit_that_never_starts_is_reported_as_a_hang(output):
    with connect(output) as device:
        program, _, _ = record_chain(device, 2)
        program.run()
        del program._tables[0].jobs[1]
        with pytest.raises(RuntimeError, match="hang: unit 0 waits for ever before record 1"):
            program.run()


@pytest.mark.slow
@pytest.mark.parametrize(("size", "most"), [(4, 10), (16, 100)])
def test_a_record_costs_little_and_the_model_knows_it(size, most):
    """Only one unit has work in the smallest, so it waits for no other."""
    with connect("rtl", memory="ideal") as device, gemmgen.accelerator(SPEC) as model:
        cycles = []
        for calls in (1, 9):
            for each in (device, model):
                record_chain(each, calls, size=size)[0].run()
            cycles.append(device.counters["total"])
            assert model.counters["total"] == pytest.approx(cycles[-1], rel=0.05)
        device.matmul(np.ones((2, size)), np.ones((size, size)))
        single = device.counters["total"]
    assert 0 < cycles[0] - single <= 100
    assert 0 < (cycles[1] - cycles[0]) / 8 - single <= most


FAULTS = {
    "no-wait": ("rtl", "control/gg_queue.sv", "r_mark_i >= record_o", "1'b1"),
    "an-early-mark": ("hls", "kernel/queue.h", "mark >= number", "mark + 1 >= number"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("output", "name", "old", "new"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_reported(output, name, old, new):
    with connect(output, patch=edit(name, old, new)) as device:
        assert any(run_random_program(SPEC, device, seed) for seed in range(12))


@pytest.mark.slow
def test_a_bus_error_ends_the_program_at_its_record():
    module = Path(__file__).with_name("queue_cocotb.py")
    results = rtl.run_cocotb(SPEC, module, memory="hostile", seed=1)
    assert len(results) == 8
    assert not any(results.values()), "\n".join(filter(None, results.values()))


def test_the_model_knows_that_the_cpp_fetches_nothing_ahead():
    """The products are so small that one unit has all the work."""
    with connect("hls") as device, gemmgen.accelerator(SPEC.replace(target="hls")) as model:
        for each in (device, model):
            record_chain(each, 6, size=4)[0].run()
        assert model.cycles == pytest.approx(device.cycles, rel=0.05)
