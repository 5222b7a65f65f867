"""The generated Python driver, on stand-ins for PYNQ and XRT with the C++ kernel behind them."""

import sys

import ml_dtypes
import numpy as np
import pytest
from support.example_specs import FLOAT_LAYERS, INT8_LAYERS
from support.outputs import run_hls
from support.runtimes import Board, HlsRegisters, fake_pynq, fake_pyxrt, load_driver

import gemmgen
from gemmgen.sim.cases.call import Ending

WIDE_SUMS = gemmgen.Spec(
    dtype="int4",
    b_dtype="uint4",
    acc_dtype="int64",
    pes=2,
    lanes=2,
    tile_n=16,
    tile_m=16,
    layouts=["TT"],
    epilogue=["scale", "accumulate"],
)


def idle_kernel(call):
    return Ending(c=call.buffers["c"].data)


@pytest.fixture(params=["pynq", "xrt"])
def connect(request, monkeypatch):
    def connect(spec, kernel=None):
        board = Board(kernel or (lambda call: run_hls(spec, [call])[0]))
        monkeypatch.setitem(sys.modules, "pynq", fake_pynq(board, HlsRegisters(board)))
        monkeypatch.setitem(sys.modules, "pyxrt", fake_pyxrt(board))
        return getattr(load_driver(spec).Accelerator, request.param)("kernel file"), board

    return connect


def whole_numbers(shape, seed=0, low=-8, high=8):
    return np.random.default_rng(seed).integers(low, high, shape)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((19, 7), (7, 21)),
        ((3, 5, 7), (7, 2)),
        ((2, 1, 3, 4), (3, 4, 5)),
        ((4,), (2, 4, 3)),
        ((3, 4), (4,)),
        ((4,), (4,)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ],
)
def test_shapes_are_those_of_numpy(connect, a_shape, b_shape):
    accelerator, _ = connect(FLOAT_LAYERS)
    a, b = whole_numbers(a_shape), whole_numbers(b_shape, 1)
    c = accelerator.matmul(a, b, alpha=-0.5)
    np.testing.assert_array_equal(c, (-0.5 * (a @ b)).astype(np.float32), strict=True)
    assert accelerator.counters == {}


def test_the_layout_follows_host_memory_and_a_shared_matrix_is_sent_once(connect):
    accelerator, board = connect(FLOAT_LAYERS)
    x, w = whole_numbers((2, 5, 5)), whole_numbers((5, 5), 1)
    for a, b, flags in ((x, w, 0), (x.swapaxes(1, 2), w, 1), (x, w.T, 2)):
        np.testing.assert_array_equal(accelerator.matmul(a, b), a @ b)
        assert (board.calls[-1]["flags"], board.calls[-1]["stride_b"]) == (flags, 0)


def test_a_result_outlives_the_next_call_and_buffers_grow(connect):
    accelerator, _ = connect(FLOAT_LAYERS)
    operands = [whole_numbers((size, size), size) for size in (16, 40, 3)]
    results = [accelerator.matmul(a, a) for a in operands]
    for a, c in zip(operands, results, strict=True):
        np.testing.assert_array_equal(c, a @ a)


def test_a_quantised_layer(connect):
    a, b = whole_numbers((9, 30), 0, -128, 128), whole_numbers((30, 21), 1, -128, 128)
    layer = gemmgen.requantization(b, a_scale=1, b_scale=1, c_scale=400, a_zero=3, c_zero=-20)
    options = {**layer.options(), "relu": True}
    expected = gemmgen.simulate(INT8_LAYERS, a, b, backend="numpy", **options).c
    c = connect(INT8_LAYERS)[0].matmul(a, b, **options)
    np.testing.assert_array_equal(c, expected, strict=True)


def test_packed_operands_and_64_bit_scalars(connect):
    accelerator, _ = connect(WIDE_SUMS, lambda call: run_hls(WIDE_SUMS, [call], optimize=False)[0])
    a, b, old = whole_numbers((5, 7)), whole_numbers((7, 3), 1, 0, 16), whole_numbers((5, 3), 2)
    c = accelerator.matmul(a, b, alpha=-(3 << 32), beta=1 << 31, c=old)
    np.testing.assert_array_equal(c, -(3 << 32) * (a @ b) + (1 << 31) * old)


def test_narrow_floats_are_rounded_and_sent_as_bit_patterns(connect):
    spec = FLOAT_LAYERS.replace(dtype="float8_e5m2", acc_dtype="bfloat16")
    accelerator, board = connect(spec, idle_kernel)
    c = accelerator.matmul([[1.01, -np.inf]], [[1], [1]], alpha=-2)
    assert c.dtype == ml_dtypes.bfloat16
    assert board.calls[0]["alpha"] == 0xC000
    assert board.memory[board.calls[0]["a"]][:2].tolist() == [0x3C, 0xFC]


@pytest.mark.parametrize(
    ("spec", "a", "options", "message"),
    [
        (WIDE_SUMS, [[8]], {}, "is 8, but int4 holds -8 to 7"),
        (INT8_LAYERS, [[200]], {}, "is 200, but int8 holds"),
        (INT8_LAYERS, [[0.5]], {}, "is 0.5, but int8 holds whole"),
        (FLOAT_LAYERS, [[1e60]], {}, r"is 1e\+60, but that is beyond"),
        (INT8_LAYERS, [[1j]], {}, "needs real numbers"),
        (FLOAT_LAYERS, [[1, 2]], {}, r"cannot multiply shapes \(1, 2\) and \(1, 1\)"),
        (FLOAT_LAYERS, [[1]], {"layout": "TT"}, "the kernel has NN, NT, TN"),
        (FLOAT_LAYERS, [[1]], {"relu": True}, "has no relu step"),
        (WIDE_SUMS, [[1]], {"beta": 2}, "needs the old C"),
        (INT8_LAYERS, [[1]], {"multiplier": 5}, "multiplier and shift go together"),
        (
            INT8_LAYERS,
            [[1]],
            {"multiplier": 5, "shift": 64},
            "shift is 64, but it must be from 0 to 63",
        ),
    ],
)
def test_bad_input_never_reaches_the_kernel(connect, spec, a, options, message):
    accelerator, board = connect(spec, idle_kernel)
    with pytest.raises(ValueError, match=message):
        accelerator.matmul(a, [[1]], **options)
    assert board.calls == []


def test_pynq_times_out_and_leaves_a_busy_kernel_its_buffers(monkeypatch):
    board = Board()
    registers = HlsRegisters(board)
    registers.hangs = True
    monkeypatch.setitem(sys.modules, "pynq", fake_pynq(board, registers))
    accelerator = load_driver(FLOAT_LAYERS).Accelerator.pynq("gemm.bit")
    with pytest.raises(TimeoutError, match="gemm did not finish"):
        accelerator.matmul([[1]], [[1]], timeout=0)
    held = set(board.memory)
    with pytest.raises(RuntimeError, match="still busy"):
        accelerator.matmul(np.ones((99, 99)), np.ones((99, 99)))
    assert set(board.memory) == held


def test_pynq_names_the_instances_that_it_found(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynq", fake_pynq(Board(), None, instance="mm_3"))
    with pytest.raises(ValueError, match="no gemm_0; give one of mm_3"):
        load_driver(FLOAT_LAYERS).Accelerator.pynq("gemm.bit")


@pytest.mark.parametrize(("state", "error"), [("TIMEOUT", TimeoutError), ("ERROR", RuntimeError)])
def test_xrt_opens_the_chosen_card_and_reports_a_bad_end(monkeypatch, state, error):
    monkeypatch.setitem(sys.modules, "pyxrt", fake_pyxrt(Board(), ends_in=state))
    accelerator = load_driver(FLOAT_LAYERS).Accelerator.xrt("gemm.xclbin", device="0000:3b:00.1")
    assert accelerator.runtime.device.which == "0000:3b:00.1"
    with pytest.raises(error):
        accelerator.matmul([[1]], [[1]], timeout=0)
