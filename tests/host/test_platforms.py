"""What is particular to each runtime: PYNQ's clock, XRT's contexts, and runtimes of one's own."""

import gc
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support.runtimes import Board, HlsRegisters, fake_pynq, fake_pyxrt, load_driver

import gemmgen
from gemmgen.sim.device.numpy_session import NumpySession

SPEC = gemmgen.Spec(dtype="int8", pes=2, lanes=4, tile_n=16, tile_m=16, clock_mhz=200)
X, W = np.arange(-10, 10).reshape(4, 5), np.arange(-50, 50).reshape(5, 20)


def test_a_runtime_of_ones_own_needs_only_allocate_and_start():
    driver, session = load_driver(SPEC), NumpySession(SPEC)

    class Own(driver.Runtime):
        def allocate(self, unit, pointer, size):
            at = session.memory.allocate(size)
            return SimpleNamespace(
                address=at,
                write=lambda data: session.memory.write(at, data),
                read=lambda offset, size: session.memory.read(at + offset, size),
                free=lambda: session.memory.free(at),
            )

        def start(self, job):
            pointers = {name: s.buffer.address + s.offset for name, s in job.pointers.items()}
            session.run({0: {**job.scalars, **pointers}})
            return SimpleNamespace(wait=lambda timeout: {"total": 7})

    device = driver.Accelerator(Own())
    np.testing.assert_array_equal(device.matmul(X, device.upload(W, "b")[:, 16:]), X @ W[:, 16:])
    assert (device.counters, device.cycles) == ({"total": 7}, 7)
    with pytest.raises(TypeError, match="must be a Runtime"):
        driver.Accelerator(SimpleNamespace(run=None))


def pynq_board(monkeypatch, **more):
    board = Board(lambda call: SimpleNamespace(c=np.uint8(1), failure=None))
    registers = HlsRegisters(board)
    pynq = fake_pynq(board, registers)
    vars(pynq).update(more)
    monkeypatch.setitem(sys.modules, "pynq", pynq)
    return board, registers


def test_pynq_syncs_only_the_bytes_in_use(monkeypatch):
    board, _ = pynq_board(monkeypatch)
    device = load_driver(SPEC).Accelerator.pynq("gemm.bit")
    large = device.upload(np.arange(64 * 16).reshape(64, 16), "c")
    board.synced = 0
    assert large[3].numpy().tolist() == list(range(48, 64))
    assert board.synced == 16 * 4


def test_pynq_3_1_syncs_only_the_bytes_in_use_too(monkeypatch):
    """There a part's sync is the whole buffer's, and only pyxrt's `bo` takes a range."""
    board, _ = pynq_board(monkeypatch)
    pynq, pyxrt = sys.modules["pynq"], fake_pyxrt(board)
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    allocate_as_3_0 = pynq.allocate

    def allocate(*arguments, **keys):
        whole = allocate_as_3_0(*arguments, **keys)

        def sync(way, size=whole.size, offset=0):
            part = whole[offset:][:size]
            part.sync_to_device() if way.name.endswith("TO_DEVICE") else part.sync_from_device()

        class Buffer(np.ndarray):
            bo, device_address = SimpleNamespace(sync=sync), whole.device_address
            sync_to_device, sync_from_device = whole.sync_to_device, whole.sync_from_device
            freebuffer = whole.freebuffer

        return whole.view(Buffer)

    pynq.allocate = allocate
    buffer = load_driver(SPEC).Accelerator.pynq("gemm.bit").runtime.allocate(0, "c", 4096)
    memory, board.synced = board.memory[buffer.address], 0
    memory[:] = 7
    buffer.write(np.ones(64, np.uint8), 128)
    assert memory[127:193].tolist() == [7, *[1] * 64, 7]
    assert buffer.read(190, 4).tolist() == [1, 1, 7, 7]
    assert board.synced == 64 + 4


def test_the_clock_is_held_to_the_rate_that_vivado_timed(monkeypatch):
    pynq_board(monkeypatch, Clocks=SimpleNamespace(fclk0_mhz=199.998))
    overlay = sys.modules["pynq"].Overlay("gemm.bit")
    overlay.ip_dict["ps"] = {"parameters": {"PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ": "187.5"}}
    with pytest.warns(UserWarning, match=r"it is now 187\.5"):
        assert load_driver(SPEC).Accelerator.pynq(overlay).runtime.clock_mhz == 187.5


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="XRT's cards need Linux")
@pytest.mark.parametrize("is_freed", [True, False])
def test_a_fork_shares_no_page_that_a_card_has_pinned(monkeypatch, is_freed):
    def is_shared():
        if (child := os.fork()) == 0:
            os._exit(int(pages[-1]))
        return os.waitpid(child, 0)[1] != 0

    monkeypatch.setitem(sys.modules, "pyxrt", fake_pyxrt(Board()))
    buffer = load_driver(SPEC).Accelerator.xrt("x").runtime.allocate(0, "a", 5000)
    pages = buffer.bo.host
    pages[:] = 7
    assert not is_shared()
    if is_freed:
        buffer.free()
    else:
        del buffer
    assert is_shared()


def test_xrt_waits_in_slices_so_that_other_threads_run(monkeypatch):
    pyxrt, waits = fake_pyxrt(Board()), []

    def wait(milliseconds):
        waits.append(milliseconds)
        return pyxrt.ert_cmd_state[f"ERT_CMD_STATE_{'TIMEOUT' if len(waits) < 4 else 'COMPLETED'}"]

    pyxrt.kernel.__call__ = lambda *values: SimpleNamespace(wait=wait)
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    load_driver(SPEC).Accelerator.xrt("x").matmul(X, W, timeout=None)
    assert waits == [10] * 4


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
    device = gemmgen.accelerator(spec)
    assert device.upload([-6, 0.6, 1.5], "a").numpy().tolist() == [-6, 0.5, 1.5]
    for value in (8.0, np.nan):
        with pytest.raises(ValueError, match=rf"a\[0\] is {value}, but that is beyond the range"):
            device.upload([value], "a")
