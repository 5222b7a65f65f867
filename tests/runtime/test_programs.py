"""Recorded programs, and slices that are written from the host."""

import gc

import numpy as np
import pytest
from support.emulated import assert_same, connect

from gemmgen_runtime.driver.queue import launches_of
from gemmgen_runtime.platforms.base import Job, Span

SHAPE = dict(pes=2, lanes=2, tile_n=8, tile_m=16, bus_bytes=8)
WIDE = dict(SHAPE, dtype="int32", layouts=["NN", "NT"], epilogue=["accumulate", "bias", "relu"])
NARROW = dict(SHAPE, dtype="int8", epilogue=["scale", "accumulate", "bias"])
BLOCKS = dict(SHAPE, dtype="q8_0", b_dtype="q4_0", bus_bytes=32)
RNG = np.random.default_rng(0)


def numbers(*shape):
    return RNG.integers(-8, 8, shape, np.int32)


@pytest.mark.parametrize("keys", [{}, {"units": 2, "device": "kv260"}, {"b_ports": 2}])
def test_a_program_replays_its_calls_on_new_values(keys):
    device, w1, w2, bias = connect(WIDE, **keys), numbers(6, 20), numbers(20, 5), numbers(20)
    x, second = device.empty((3, 6), "a"), device.upload(w2, "b")
    with device.record() as program:
        hidden = device.matmul(x, device.upload(w1, "b"), bias=bias, relu=True, on_device=True)
        y = device.start(hidden, second, on_device=True).wait()
    del hidden
    gc.collect()
    assert (device.launches, len(program)) == (0, 2)
    with pytest.raises(RuntimeError, match="its program has not run yet"):
        y.numpy()
    for row in range(3):
        x[...] = batch = numbers(3, 6)
        second[row] = w2[row] = numbers(5)
        device.matmul(numbers(3, 20), numbers(20, 20))  # would take any buffer that was let go
        before = device.transferred, device.launches, device.allocated
        program.run()
        assert (device.transferred, device.allocated) == (before[0], before[2])
        assert device.launches - before[1] == 2 * device.design.units
        assert_same(y.numpy(), np.maximum(batch @ w1 + bias, 0) @ w2)


def test_an_input_that_needs_a_copy_gets_a_new_one_when_it_changes():
    device, w = connect(WIDE, units=2), numbers(4, 32)
    x = device.upload(numbers(4, 4), "a")
    with device.record() as program:
        y = device.matmul(x.T, device.upload(w, "b"), on_device=True)
    for _ in range(2):
        x[...] = values = numbers(4, 4)
        program.run()
        assert_same(y.numpy(), values.T @ w)


def test_a_bias_from_the_host_keeps_the_values_that_it_was_recorded_with():
    device, w, bias = connect(WIDE), numbers(4, 4), np.ones(4, np.int32)
    x = device.upload(w, "a")
    with device.record() as program:
        y = device.matmul(x.T, device.upload(w, "b"), bias=bias, on_device=True)
    bias += 1
    x[...] = w
    program.run()
    assert_same(y.numpy(), w.T @ w + 1)


def test_a_new_tensor_scale_reaches_the_program():
    pytest.importorskip("ml_dtypes", "0.5")
    device = connect(BLOCKS, dtype="nvfp4", b_dtype="nvfp4")
    x, w = device.upload(np.ones((1, 16)), "a"), device.upload(np.ones((16, 1)), "b")
    with device.record() as program:
        y = device.matmul(x, w, on_device=True)
    for value in (2.0**20, 2.0**-9):
        x[...] = value
        program.run()
        assert y.numpy() == 16 * value


@pytest.mark.parametrize(
    ("keys", "call", "reason"),
    [
        (WIDE, lambda d, x, w, y: d.matmul(x, w), "its result would be fetched"),
        (WIDE, lambda d, x, w, y: d.matmul(x, w, out=np.zeros((32, 32))), "would be fetched"),
        (WIDE, lambda d, x, w, y: d.matmul(numbers(32, 32), w, out=y), "a is on the host"),
        (WIDE, lambda d, x, w, y: d.matmul(x, w, c=y, on_device=True), "give it as out too"),
        (WIDE, lambda d, x, w, y: d.matmul(x, w, out=y.T), "cannot write out as it lies"),
        (WIDE, lambda d, x, w, y: d.matmul(y.T, w, on_device=True), "a is an earlier result"),
        (WIDE, lambda d, x, w, y: y.numpy(), "is being read"),
        (WIDE, lambda d, x, w, y: x.__setitem__(0, 1), "is being written"),
        (dict(WIDE, banks=[0, 1, 2]), lambda d, x, w, y: d.matmul(y, w, on_device=True), "banks"),
        (BLOCKS, lambda d, x, w, y: d.matmul(y, w, on_device=True), "a must be converted"),
        (NARROW, lambda d, x, w, y: d.matmul(x, w, alpha=9999, out=y), "whether its sums fit"),
    ],
)
def test_a_call_that_needs_the_host_is_refused_with_the_reason(keys, call, reason):
    device = connect(keys)
    x, w = device.upload(np.eye(32), "a"), device.upload(np.eye(32), "b")
    with device.record() as program:
        y = device.matmul(x, w, on_device=True)
        with pytest.raises(ValueError, match=f"needs the host: .*{reason}"):
            call(device, x, w, y)
    program.run()
    assert (y.numpy() == np.eye(32)).all() and len(program) == 1


def test_only_a_whole_recording_runs():
    device = connect(WIDE)
    with pytest.raises(KeyError), device.record() as broken:
        with pytest.raises(ValueError, match="not inside another"), device.record():
            pass
        raise KeyError
    with pytest.raises(ValueError, match="has ended well"):
        broken.run()
    assert device.matmul([2], [3]) == 6


def test_a_fault_ends_the_program_and_the_next_run_is_right():
    device, w = connect(WIDE), numbers(4, 4)
    x, weights = device.upload(w, "a"), device.upload(w, "b")
    with device.record() as program:
        y = device.matmul(device.matmul(x, weights, on_device=True), weights, on_device=True)
    program.run()
    device.runtime.faults = {0: 4}
    with pytest.raises(RuntimeError, match="call 0 of the program: gemm reports: a read"):
        program.run()
    with pytest.raises(RuntimeError, match="call 0 of the program"):
        y.numpy()
    device.runtime.faults = {}
    program.run()
    assert_same(y.numpy(), w @ w @ w)


def test_a_program_that_timed_out_leaves_no_half_of_a_result():
    device, w = connect(WIDE), numbers(4, 4)
    x, weights = device.upload(w, "a"), device.upload(w, "b")
    with device.record() as program:
        y = device.matmul(x, weights, on_device=True)
        device.matmul(x, weights, c=y, out=y)
    with pytest.raises(ValueError, match="timeout is -1"):
        program.run(timeout=-1)
    with pytest.raises(TimeoutError):
        program.run(timeout=0)
    device.matmul(w, w)  # lets the first call end
    with pytest.raises(RuntimeError, match="call 0 of the program: gemm did not finish"):
        y.numpy()
    program.run()
    assert_same(y.numpy(), 2 * w @ w)


def test_units_wait_just_where_one_touches_the_bytes_of_another():
    design, buffer = connect(WIDE, units=2, device="kv260", programs=True).design, object()
    calls, expected, touched = [], [], set()
    for unit, writes, start, size in RNG.integers(0, (2, 2, 60, 6), (1000, 4)).tolist():
        calls.append([Job(unit, {}, {"ac"[writes]: Span(buffer, start, size)})])
        own = range(start, start + size)
        waits = any((1 - unit, wrote, at) in touched for wrote in (1, writes ^ 1) for at in own)
        touched = (set() if waits else touched) | {(unit, writes, at) for at in own}
        expected.append(waits)
    assert [row.waits for row in launches_of(design, calls)[0]] == expected


def test_replays_do_not_let_a_sum_wrap():
    device = connect(NARROW)
    x, w = device.upload([[-128] * 4], "a"), device.upload([[-128]] * 4, "b")
    total, bias = device.upload([[0]], "c"), device.upload([0], "bias")
    with device.record() as adding:
        device.matmul(x, w, alpha=1 << 13, c=total, out=total)
    with device.record() as biased:
        y = device.matmul(x, w, bias=bias, on_device=True)
    for _ in range(3):
        adding.run()
    bias[0] = 2**31 - 1
    for program in (adding, biased):
        with pytest.raises(ValueError, match="do not fit int32"):
            program.run()
    assert total.numpy() == 3 << 29
    bias[0] = 1
    biased.run()
    assert y.numpy() == 65537


@pytest.mark.parametrize("role", ["a", "b", "c"])
@pytest.mark.parametrize(
    "keys",
    [
        WIDE,
        dict(WIDE, layouts=["TT"], units=3),
        dict(NARROW, dtype="int4", b_ports=2, k_width=2, units=2),
    ],
)
def test_any_slice_can_be_written(keys, role):
    expected = numbers(3, 19, 37)
    array = connect(keys).upload(expected, role)
    for index in np.s_[1, (0, 3, 5), (..., slice(3, 30, 4)), (slice(1, 3), slice(2, 9)), ..., 2:2]:
        array[index] = expected[index] = numbers(*expected[index].shape[-1:])
        np.testing.assert_array_equal(array.numpy(), expected)
    array.swapaxes(1, 2)[2] = expected.swapaxes(1, 2)[2] = numbers(37, 19)
    with pytest.raises(ValueError, match="holds whole numbers"):
        array[0] = 0.5
    with pytest.raises(ValueError, match=r"cannot write shape \(2,\) into \(19, 37\)"):
        array[0] = [1, 2]
    np.testing.assert_array_equal(array.numpy(), expected)


def test_whole_rows_are_written_without_a_read_and_after_the_call_that_uses_them():
    device, values, w = connect(WIDE), numbers(50, 5), numbers(5, 3)
    x = device.upload(values, "a")
    call, before = device.start(x, w, on_device=True), device.transferred
    x[7:9] = 0
    assert device.transferred == dict(before, to_device=before["to_device"] + 2 * 6 * 4)
    assert_same(call.wait().numpy(), values @ w)


@pytest.mark.parametrize("k_width", [8, 32])
def test_writing_into_blocks_leaves_the_other_blocks_alone(k_width):
    device = connect(BLOCKS, k_width=k_width)
    weights = device.upload(RNG.standard_normal((70, 9)), "b")
    expected, new = weights.numpy(), RNG.standard_normal((20, 2))
    weights[40:60, 3:5] = expected[40:60, 3:5] = new
    expected[32:64, 3:5] = device.Blocks.quantize(expected[32:64, 3:5], "q4_0", -2).dequantize()
    assert_same(weights.numpy(), expected)


@pytest.mark.parametrize("shape", [(12, 32), (6, 64), (2, 1, 3, 64), (1, 3, 128)])
def test_blocks_can_be_written_into_a_reshaped_array(shape):
    device = connect(BLOCKS)
    x = device.upload(np.zeros((2, 3, 64)), "a")
    blocks = device.Blocks.quantize(RNG.standard_normal(shape), "q8_0")
    x.reshape(shape)[...] = blocks
    assert_same(x.numpy(), blocks.dequantize().reshape(x.shape))


def test_an_empty_array_of_blocks_can_be_filled_row_by_row(monkeypatch):
    monkeypatch.setattr("gemmgen_runtime.emulator._FILLER", 0x7F)  # which makes scales NaN
    device = connect(BLOCKS)
    cache = device.empty((64, 4), "b")
    for row, value in enumerate([-8.0, 2.0, 3.0]):
        cache[row] = value
    assert device.matmul([127, 1, 1], cache[:3]).tolist() == [-1011] * 4


def test_blocks_that_are_refused_leave_the_array_as_it_was():
    device = connect(BLOCKS, dtype="nbits8", b_dtype="nbits4", k_width=32)
    weights = device.upload(RNG.standard_normal((32, 4)), "b")
    before = weights.numpy()
    short = device.Blocks.from_matmul_nbits(np.zeros((4, 2, 8), np.uint8), np.ones(8), k=32)
    with pytest.raises(ValueError, match="a k_width that divides 16"):
        weights[...] = short
    assert_same(weights.numpy(), before)
