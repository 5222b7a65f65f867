"""What is particular to each runtime: PYNQ's clock, XRT's contexts, and runtimes of one's own."""

import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support.runtimes import Board, HlsRegisters, fake_pynq, fake_pyxrt, load_driver

import gemmgen
from gemmgen.sim.device.numpy_session import NumpySession

SPEC = gemmgen.Spec(dtype="int8", pes=2, lanes=4, tile_n=16, tile_m=16, clock_mhz=200)
X, W = np.arange(-10, 10).reshape(4, 5), np.arange(-50, 50).reshape(5, 20)


class OwnRuntime:
    """The least that a runtime can be: one method, which gets every array's bytes in each call."""

    def __init__(self):
        self.failure = None

    def run(self, arguments, contents, timeout):
        if self.failure:
            raise self.failure
        session, arguments = NumpySession(SPEC), dict(arguments)
        for name, data in contents.items():
            arguments[name] = session.memory.allocate(data.size)
            session.memory.write(arguments[name], data)
        assert session.run({0: arguments})[0].failure is None
        return session.memory.read(arguments["c"], contents["c"].size), {"total": 7}


def test_a_runtime_with_only_run_serves_device_arrays_too():
    device = load_driver(SPEC).Accelerator(OwnRuntime())
    weights = device.upload(W, "b")
    device.runtime.failure = TimeoutError("too slow")
    with pytest.raises(TimeoutError, match="too slow"):
        device.matmul(X, weights)
    device.runtime.failure = None
    np.testing.assert_array_equal(device.matmul(X, weights[:, 16:]), X @ W[:, 16:])
    np.testing.assert_array_equal(device.matmul(X, W), X @ W)
    assert (device.counters, device.cycles) == ({"total": 7}, 14)


def pynq_board(monkeypatch, **more):
    board = Board(lambda call: SimpleNamespace(c=np.uint8(1), failure=None))
    registers = HlsRegisters(board)
    pynq = fake_pynq(board, registers)
    vars(pynq).update(more)
    monkeypatch.setitem(sys.modules, "pynq", pynq)
    return board, registers


def test_a_subclass_that_overrides_run_still_sees_every_call(monkeypatch):
    board, _ = pynq_board(monkeypatch)
    driver, sizes = load_driver(SPEC), []

    class Logging(driver.PynqRuntime):
        def run(self, arguments, contents, timeout):
            sizes.append((arguments["n"], arguments["k"], arguments["m"]))
            return super().run(arguments, contents, timeout)

    c = driver.Accelerator(Logging("gemm.bit", "gemm_0")).matmul(X, W)
    assert sizes == [(4, 5, 20)] and (c == 0x01010101).all()
    assert board.memory == {}


def test_a_kernel_that_may_still_write_keeps_its_buffers_past_the_accelerator(monkeypatch):
    board, registers = pynq_board(monkeypatch)
    device = load_driver(SPEC).Accelerator.pynq("gemm.bit")
    spare, out = device.upload(W, "b"), device.empty((4, 20))
    registers.hangs = True
    with pytest.raises(TimeoutError):
        device.matmul(X, W, out=out, timeout=0)
    device.close()
    del device, spare, out
    gc.collect()
    assert set(board.memory) == {registers.words[at] + (5 << 32) for at in (0x10, 0x1C, 0x28)}


def test_a_call_follows_once_a_hung_kernel_has_been_reset(monkeypatch):
    board, registers = pynq_board(monkeypatch)
    device = load_driver(SPEC).Accelerator.pynq("gemm.bit")
    registers.hangs = True
    lost = device.start(X, W, timeout=0)
    with pytest.raises(TimeoutError):
        lost.wait()
    registers.hangs, registers.words[0] = False, 4
    assert device.matmul(X, W).shape == (4, 20)
    with pytest.raises(RuntimeError, match="was it reset"):
        lost.wait()
    device.close()
    assert board.memory == {}


def test_a_clock_that_stays_too_fast_is_an_error(monkeypatch):
    class Stuck:
        fclk0_mhz = property(lambda self: 300.0, lambda self, rate: None)
        fclk1_mhz = 199.998

    pynq_board(monkeypatch, Clocks=Stuck())
    pynq = load_driver(SPEC).Accelerator.pynq
    with pytest.raises(RuntimeError, match="fclk0_mhz is 300 and cannot be lowered"):
        pynq("gemm.bit")
    assert pynq("gemm.bit", clock=1).runtime.clock_mhz == 199.998


def test_xrt_opens_each_unit_in_a_context_and_slices_are_sub_buffers(monkeypatch):
    pyxrt, opened, parts = fake_pyxrt(Board()), [], []

    class Bo(pyxrt.bo):
        def __init__(self, *arguments):
            if len(arguments) == 4:
                super().__init__(*arguments)
            else:
                parts.append(arguments[1:])

    class Kernel(pyxrt.kernel):
        def __init__(self, context, name):
            opened.append((context, name))

        def __call__(self, *values):
            return SimpleNamespace(wait=lambda _: pyxrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED)

    pyxrt.bo, pyxrt.kernel, pyxrt.xclbin = Bo, Kernel, str.upper
    pyxrt.device = lambda which: SimpleNamespace(register_xclbin=lambda xclbin: f"uuid of {xclbin}")
    pyxrt.hw_context = lambda device, uuid: uuid
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    load_driver(SPEC.replace(units=2)).Accelerator.xrt("x")
    assert opened == [("uuid of X", "gemm:{gemm_1}"), ("uuid of X", "gemm:{gemm_2}")]
    device = load_driver(SPEC).Accelerator.xrt("x")
    device.matmul(device.upload(X, "a")[1:], W)
    assert parts == [(48, 16)]


def test_a_float_with_no_infinity_refuses_what_would_saturate():
    spec = SPEC.replace(dtype="float4_e2m1fn", tile_m=32, tile_n=32)
    device = load_driver(spec).Accelerator(OwnRuntime())
    assert device.upload([-6, 0.6, 1.5], "a").numpy().tolist() == [-6, 0.5, 1.5]
    for value in (8.0, np.nan):
        with pytest.raises(ValueError, match=f"a holds {value}"):
            device.upload([value], "a")
