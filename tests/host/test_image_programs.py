"""Programs of calls on images. The emulator runs a unit until it must wait, so no wait can lack."""

from dataclasses import astuple
from random import Random

import numpy as np
import pytest
from support.image_calls import emulated
from support.images import APART, BYTES, FLOATS, WIDE

import gemmgen
from gemmgen.inputs import work_for
from gemmgen.sim.cases.image_draws import draw_image_spec
from gemmgen.sim.device.random_image_program import run_random_image_program
from gemmgen.timing import predict
from gemmgen.timing.bounds import bounds
from gemmgen.timing.sizes import Sizes
from gemmgen_runtime.driver import accesses, program, queue

SHARED = BYTES.replace(units=3, banks=[0] * 9, epilogue=[*BYTES.epilogue, "accumulate"])
DESIGNS = {
    "shared": SHARED,
    "wide": WIDE,
    "separate banks": APART,
    "floats, call by call": FLOATS.replace(units=2, banks=[0] * 6),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_random_programs(name):
    spec = DESIGNS[name].replace(allow_wrap=True)
    with emulated(spec) as device:
        for seed in range(10):
            assert run_random_image_program(spec, device, seed) == "", seed


@pytest.mark.parametrize("seed", range(8))
def test_random_designs(seed):
    spec = draw_image_spec(Random(seed)).replace(allow_wrap=True)
    assert run_random_image_program(spec, emulated(spec), seed) == ""


def test_random_programs_notice_a_wait_that_lacks(monkeypatch):
    monkeypatch.setattr(accesses._Band, "misses", lambda one, other: one != other)
    spec = SHARED.replace(allow_wrap=True)
    assert any(run_random_image_program(spec, emulated(spec), seed) for seed in range(15))


@pytest.fixture
def rows(monkeypatch):
    """Those of the last program that was loaded."""
    found = []

    def launches_of(*arguments):
        [found[:]] = launches = queue.launches_of(*arguments)
        return launches

    monkeypatch.setattr(program, "launches_of", launches_of)
    return found


def test_units_wait_for_halos_and_reused_arrays_but_not_for_other_slices(rows):
    device, shape = emulated(SHARED), (1, 12, 8, 8)
    x, joined = device.upload(np.ones(shape), "image"), device.empty((1, 12, 8, 16), "image")
    point, square = np.ones((1, 1, 8, 8)), np.ones((3, 3, 8, 8))
    with device.record() as recorded:
        device.convolve(x, point, out=joined[..., :8])
        y = device.convolve(joined[..., :8], point, on_device=True)  # a unit's own rows
        device.convolve(x, square, padding=1, out=joined[..., 8:])
        device.convolve(y, square, padding=1, on_device=True)  # the rows next to them
        device.convolve(joined[..., :8], square, padding=1, on_device=True)
        device.convolve(x, point, out=joined[..., 8:])  # beside what the others have read
        device.convolve(x, point, out=joined[..., :8])  # over it
    recorded.run()
    assert [len(row.jobs) for row in rows] == [3] * 7
    assert [row.call for row in rows if row.waits] == [3, 6]


def test_a_chain_is_one_launch_a_unit_and_moves_nothing(rows):
    device = emulated(WIDE)
    x = given = device.upload(np.zeros((1, 3, 3, 150)), "image")
    with device.record() as recorded:
        for _ in range(3):
            x = device.convolve(x, np.ones((1, 1, 1, 150)), groups=150, bias=1, on_device=True)
    recorded.load()
    assert len(rows) > len(recorded) and not any(row.waits for row in rows)
    for value in (1, 2):
        given[...] = value
        launches, transferred = device.launches, device.transferred
        recorded.run()
        assert (device.launches - launches, device.transferred) == (2, transferred)
        assert (x.numpy() == value + 3).all()


def test_in_separate_banks_each_unit_keeps_its_own_images():
    device, image = emulated(APART), np.arange(3, dtype=np.int8).repeat(32).reshape(3, 4, 4, 2)
    x = device.upload(image, "image")
    with device.record() as recorded:
        y = device.convolve(x, np.ones((3, 3, 2, 5)), on_device=True)
        y = device.pool(y, "sum", out=device.empty((3, 1, 1, 5), "image"))
    recorded.run()
    assert (device.launches, y.numpy()[:, 0, 0, 0].tolist()) == (3, [0, 72, 127])


@pytest.mark.parametrize("name", ["shared", "separate banks"])
@pytest.mark.parametrize("batch", [1, 2])
def test_check_times_the_cut_that_the_driver_makes(name, batch):
    spec, shape = DESIGNS[name], {"height": 24, "width": 8, "filter_height": 3, "filter_width": 3}
    [layer] = work_for(spec, workload=[{**shape, "channels": 8, "filters": 16, "batch": batch}])
    with gemmgen.accelerator(spec) as device:
        x = device.upload(np.ones((batch, 24, 8, 8)), "image")
        device.convolve(x, np.ones((3, 3, 8, 16)), on_device=True)
        assert device.launches == (3 if name == "shared" else batch)
        assert predict(spec, layer).cycles == pytest.approx(device.cycles, rel=0.05)
    many = Sizes(*(np.array([size]) for size in astuple(Sizes.of(spec))[:-1]), xp=np)
    assert bounds(spec, layer, sizes=many).cycles == pytest.approx([device.cycles], rel=0.1)


def test_a_program_that_reuses_its_memory_runs_again_after_a_time_out():
    with gemmgen.accelerator(BYTES) as device:
        x, memory = device.upload(np.ones((1, 4, 4, 8)), "image"), device.empty(512, "image")
        with device.record() as recorded:
            for start, scale in ((0, 1), (128, 1), (256, 1), (0, (2, 1))):
                size = 128 * np.prod(scale)
                x = device.upsample(x, scale, out=memory[start : start + size].reshape(1, -1, 4, 8))
        with pytest.raises(TimeoutError):
            recorded.run(timeout=0)
        with device.record() as later:
            device.pool(x, "max", on_device=True)
        with pytest.raises(RuntimeError, match="was to write this array failed"):
            later.run()
        recorded.run()
        assert (x.numpy() == 1).all()


def test_a_fault_names_the_call_and_not_the_record(monkeypatch):
    device = emulated(BYTES)
    x = device.upload(np.ones((1, 2, 2, 40)), "image")
    with device.record() as recorded:
        device.pool(device.pool(x, "max", 1, on_device=True), "sum", on_device=True)
    monkeypatch.setattr(
        "gemmgen_runtime.emulator.is_bad_image", lambda _, call: call["filter_size"] & 2
    )
    with pytest.raises(RuntimeError, match=r"call 1 of the program: .* the windows"):
        recorded.run()
