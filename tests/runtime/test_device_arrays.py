"""Device arrays, started calls and device memory."""

import gc
import json

import numpy as np
import pytest
from support.emulated import assert_same, connect, numbers

BLAS = dict(
    dtype="int32",
    pes=2,
    lanes=2,
    tile_n=8,
    tile_m=8,
    bus_bytes=16,
    layouts=["NN", "NT", "TN"],
    epilogue=["scale", "accumulate", "bias", "relu"],
)
INT8 = dict(dtype="int8", pes=4, lanes=4, tile_n=16, tile_m=16, epilogue=["bias"])


@pytest.fixture
def device():
    with connect(BLAS) as device:
        yield device


def moved_by(device, action):
    before = device.transferred
    action()
    return [device.transferred[way] - before[way] for way in ("to_device", "from_device")]


def test_two_layers_move_only_the_input_and_the_output(device):
    x, w1, w2, bias = numbers(5, 8), numbers(8, 12), numbers(12, 4), numbers(12)
    first, second = device.upload(w1, "b"), device.upload(w2, "b")
    on_device = device.upload(bias, "bias")
    assert device.transferred == {"to_device": w1.nbytes + w2.nbytes + 48, "from_device": 0}

    def infer():
        hidden = device.matmul(x, first, bias=on_device, relu=True, on_device=True)
        y = device.matmul(hidden, second)
        assert_same(y, np.maximum(x @ w1 + bias, 0) @ w2)

    assert moved_by(device, infer) == [x.nbytes, 5 * 4 * 4]


def test_an_upload_is_a_snapshot(device):
    w = numbers(7, 5)
    weights, kept = device.upload(w, "b"), w.copy()
    w[:] = 0
    assert_same(weights.numpy(), kept)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1],
        lambda x: x[:, 2:5, 4:11],
        lambda x: x[-1, ::2],
        lambda x: x[0, 3],
        lambda x: x[0, :, 8],
        lambda x: x[..., 4:].swapaxes(1, 2),
        lambda x: x[0].reshape(6, 3, 4).transpose(1, 0, 2),
        lambda x: x.reshape(-1, 12)[None, 5:],
        lambda x: x[:, 4:4],
    ],
)
def test_a_view_is_an_operand_in_place(device, view):
    x = numbers(3, 6, 12)
    part, expected = view(device.upload(x, "a")), view(x)
    w = numbers(expected.shape[-1], 4)
    weights = device.upload(w, "b")
    assert_same(part.numpy(), expected)
    results = []
    assert moved_by(device, lambda: results.append(device.matmul(part, weights)))[0] == 0
    assert_same(results[0], expected @ w)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((2, 1, 3, 4), (3, 4, 5)),
        ((3, 0), (0, 2)),
    ],
)
def test_vectors_and_stacks_on_the_device_follow_numpy(device, a_shape, b_shape):
    a, b = numbers(*a_shape), numbers(*b_shape, seed=1)
    c = device.matmul(device.upload(a, "a"), device.upload(b, "b"), on_device=True)
    assert_same(c.numpy(), a @ b)


def test_a_layout_that_is_not_built_in_is_copied_once(device):
    a, b = numbers(8, 4), numbers(12, 8)
    a_t, b_t = device.upload(a, "a").T, device.upload(b, "b").T
    np.testing.assert_array_equal(device.matmul(a_t, b_t), a.T @ b.T)
    assert moved_by(device, lambda: device.matmul(a_t, b_t, on_device=True)) == [0, 0]


def test_out_takes_a_slice_and_leaves_the_rest(device):
    a, b, expected = numbers(3, 5), numbers(5, 6), numbers(5, 12)
    out = device.upload(expected, "c")
    part = out[1:4, 4:10]
    assert device.matmul(a, b, out=part) is part
    expected[1:4, 4:10] = a @ b
    np.testing.assert_array_equal(out.numpy(), expected)
    device.matmul(out[:, :4], numbers(4, 4), out=out[:, 8:])
    expected[:, 8:] = expected[:, :4] @ numbers(4, 4)
    np.testing.assert_array_equal(out.numpy(), expected)


def test_out_may_be_transposed_or_on_the_host(device):
    a, b = numbers(3, 5), numbers(5, 6)
    out, host = device.empty((6, 3)), np.zeros((3, 6), np.int64)
    device.matmul(a, b, out=out.T)
    np.testing.assert_array_equal(out.numpy(), (a @ b).T)
    assert device.matmul(a, b, out=host) is host
    np.testing.assert_array_equal(host, a @ b)


def test_c_is_uploaded_only_when_it_is_read(device):
    a, b, old = numbers(4, 4), numbers(4, 4, seed=1), numbers(4, 4, seed=2)
    x, w, c = device.upload(a, "a"), device.upload(b, "b"), device.upload(old, "c")
    assert moved_by(device, lambda: device.matmul(x, w, c=old, beta=0)) == [0, 64]
    assert moved_by(device, lambda: device.matmul(x, w, c=old)) == [64, 64]
    np.testing.assert_array_equal(device.matmul(x, w, c=c, beta=2), a @ b + 2 * old)
    assert moved_by(device, lambda: device.matmul(x, w, c=c, out=c)) == [0, 0]
    np.testing.assert_array_equal(c.numpy(), a @ b + old)


def test_a_copy_does_not_outlive_a_change_to_its_array():
    with connect(BLAS, banks=[0, 1, 2]) as device:
        w, hidden = numbers(4, 4), device.empty((4, 4))
        for seed in range(2):
            device.matmul(numbers(4, 4, seed=seed), w, out=hidden)
            np.testing.assert_array_equal(
                device.matmul(hidden, w), numbers(4, 4, seed=seed) @ w @ w
            )


def test_started_calls_keep_their_buffers_and_end_in_any_order(device):
    w, inputs = numbers(6, 6), [numbers(4, 6, seed=seed) for seed in range(5)]
    weights = device.upload(w, "b")
    calls = [device.start(x, weights) for x in inputs]
    del weights
    for x, call in reversed(list(zip(inputs, calls))):
        np.testing.assert_array_equal(call.wait(), x @ w)


def test_a_call_that_timed_out_can_be_awaited_again(device):
    a = numbers(9, 9)
    call = device.start(a, a, timeout=1e-9)
    with pytest.raises(TimeoutError):
        call.wait()
    np.testing.assert_array_equal(device.matmul(a, -a), a @ -a)
    np.testing.assert_array_equal(call.wait(), a @ a)


def test_memory_is_freed_and_pooled(device):
    weights = device.upload(numbers(64, 64), "b")
    view = weights[:8]
    del weights
    assert device.allocated == 64 * 64 * 4
    del view
    assert device.allocated == 0
    x = device.upload(numbers(8, 8), "a")
    device.matmul(x, x, out=device.empty((8, 8)))
    del x
    assert device.allocated == 0
    gc.disable()  # a cycle of references would keep buffers for longer than this
    try:
        for _ in range(20):
            device.matmul(numbers(8, 8), numbers(8, 8), on_device=True)
        assert device.allocated <= 4 * 8 * 8 * 4
        for size in range(1, 200):
            device.matmul(numbers(size, 4), numbers(4, 4))
        assert device.allocated < 40 * 200 * 16
    finally:
        gc.enable()


def test_an_array_that_does_not_fit_its_bank_is_refused(tmp_path):
    board = {"part": "xcu1", "lut": 10**6, "dsp": 999, "bram": 999, "bank_gbps": 9, "bank_count": 3}
    path = tmp_path / "board.yaml"
    path.write_text(json.dumps({**board, "bank_megabytes": 1}))
    with connect(BLAS, device=str(path)) as device:
        with pytest.raises(
            ValueError, match="4,000,000,000,000 bytes, which do not fit DDR bank 1"
        ):
            device.upload(np.broadcast_to(1, (10**6, 10**6)), "b")
        device.matmul(numbers(1, 400), numbers(400, 400))  # leaves a buffer in the pool
        first = device.upload(numbers(400, 400), "b")
        with pytest.raises(ValueError, match="408,576 of 1,048,576 are free"):
            device.upload(numbers(400, 400), "b")
        del first
        device.upload(numbers(512, 512), "b")
        x, w = numbers(400, 400), numbers(400, 4)
        calls = [device.start(x, w), device.start(-x, w)]  # A's bank holds only one of them
        np.testing.assert_array_equal([call.wait() for call in calls], [x @ w, -x @ w])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda d, x: d.matmul(x[:, 1:5], numbers(4, 4)), "do not start on bus words of 16"),
        (lambda d, x: d.matmul(x, numbers(8, 8), out=x), "out overlaps a"),
        (lambda d, x: d.matmul(x, numbers(8, 4), out=d.empty((8, 8))), r"out has shape \(8, 8\)"),
        (lambda d, x: d.matmul(x, numbers(8, 4), out=d.empty((8, 8))[:, 1:5]), "out is a slice"),
        (lambda d, x: d.matmul(x, x, out=np.zeros((8, 8), np.int8)), "holds int32"),
        (lambda d, x: d.matmul(x, x, relu="perhaps"), "must be True or False"),
        (lambda d, x: d.matmul(x, x, bias=[1, 2]), "each of the 8 columns"),
        (lambda d, x: d.matmul(numbers(8, 8, 8), x, bias=numbers(8, 1)), "each of the 8 columns"),
        (lambda d, x: d.upload([[1]], "weights"), "one of a, b, c, bias"),
        (lambda d, x: d.upload([[0.5]], "b"), "is 0.5, but int32 holds whole"),
        (lambda d, x: x[:, :4].reshape(32), "rows lie apart"),
        (lambda d, x: connect(BLAS).matmul(x, x), "another accelerator"),
        (lambda d, x: (d.close(), x.numpy()), "has been closed"),
    ],
)
def test_misuse_is_named(device, misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse(device, device.upload(numbers(8, 8), "a"))


def test_a_result_of_another_type_is_no_operand():
    with connect(INT8) as device:
        sums = device.matmul([[1]], [[1]], on_device=True)
        with pytest.raises(ValueError, match="a is int32 on the device, but the kernel takes int8"):
            device.matmul(sums, [[1]])


@pytest.mark.parametrize(("relu", "expected"), [("false", -1), ("True", 0), (0, -1), (np.True_, 0)])
def test_a_switch_may_be_text(device, relu, expected):
    assert device.matmul([1], [-1], relu=relu) == expected


def test_a_list_keeps_all_64_bits():
    spec = dict(dtype="uint64", pes=2, lanes=2, tile_n=8, tile_m=8)
    with connect(spec) as device:
        assert device.matmul([2**64 - 3, 1], [1, 1]) == 2**64 - 2


def test_dequantize_takes_scales_for_rows_columns_and_items():
    a, b = numbers(2, 3, 5), numbers(5, 3)
    rows, columns = 2.0 ** numbers(2, 3, 1), 2.0 ** numbers(3)
    device = connect(INT8, epilogue=["dequantize"])
    for scales in ({"row_scale": rows, "column_scale": columns}, {"row_scale": rows[0]}):
        expected = a @ b * scales["row_scale"] * scales.get("column_scale", 1)
        np.testing.assert_array_equal(device.matmul(a, b, **scales), expected)
        uploaded = {name: device.upload(values, name) for name, values in scales.items()}
        np.testing.assert_array_equal(device.matmul(a, b, **uploaded), expected)


@pytest.mark.parametrize("low", [-8, -128])
def test_a_zero_point_on_the_weights(low):
    rng = np.random.default_rng(0)
    a, b, zero = rng.integers(-128, 128, (5, 9)), rng.integers(low, -low, (9, 4)), [3, 0, -90, 7]
    with connect(INT8) as device:
        np.testing.assert_array_equal(device.matmul(a, b, b_zero=zero, bias=5), a @ (b - zero) + 5)
        assert device.matmul(a[0], b[:, 2], b_zero=-90) == a[0] @ (b[:, 2] + 90)
        with pytest.raises(ValueError, match="must be on the host"):
            device.matmul(a, device.upload(b, "b"), b_zero=zero)
