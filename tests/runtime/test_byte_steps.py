"""The options `table` and `residual`, against arithmetic that is written out here."""

import numpy as np
import pytest
from support.emulated import assert_same, connect

KEYS = dict(
    dtype="int8",
    out_dtype="int8",
    pes=2,
    lanes=2,
    tile_n=8,
    tile_m=16,
    bus_bytes=8,
    epilogue=["requantize", "table", "residual", "relu"],
)
SHARED, OWN = {"units": 2, "banks": [0] * 6}, {"units": 2, "banks": [0, 0, 0, 1, 1, 1]}
RNG = np.random.default_rng(0)
TABLE = RNG.permutation(256).astype(np.uint8).view(np.int8)
SCALED = {"multiplier": 1, "shift": 8}
ADD = dict(term_zero=3, term_scale=0.5, residual_zero=-7, residual_scale=0.75, sum_zero=5)


def numbers(*shape):
    return RNG.integers(-128, 128, shape, np.int8)


def as_bytes(reals, zero=0):
    return (np.rint(reals) + zero).clip(-128, 127).astype(np.int8)


def product(a, b):
    return as_bytes(a.astype(int) @ b / 256)


def added(term, residual):
    return as_bytes((term - 3.0) * 0.5 + (residual + 7.0) * 0.75, 5)


@pytest.mark.parametrize("keys", [{}, SHARED, OWN])
@pytest.mark.parametrize("role", [None, "residual", "c"])
@pytest.mark.parametrize("shape", [(3, 20, 37), (20, 37), (37,), (20, 1), (3, 1, 37)])
def test_the_residual_broadcasts_as_in_numpy(keys, role, shape):
    device, a, b, residual = (
        connect(KEYS, **keys),
        numbers(3, 20, 5),
        numbers(5, 37),
        numbers(*shape),
    )
    given = device.upload(residual, role) if role else residual
    table = device.upload(TABLE, "table") if role else TABLE
    got = device.matmul(a, b, table=table, residual=given, relu=True, **SCALED, **ADD)
    assert_same(got, added(TABLE[product(a, b)], residual).clip(5, None))


def test_each_step_runs_alone_and_the_numbers_have_defaults():
    device, a, b, residual = connect(KEYS), numbers(4, 5), numbers(5, 9), numbers(4, 9)
    assert_same(device.matmul(a, b, table=TABLE, **SCALED), TABLE[product(a, b)])
    got = device.matmul(a, b, residual=residual, **SCALED)
    assert_same(got, as_bytes(product(a, b) + residual.astype(int)))


@pytest.mark.parametrize("keys", [{}, SHARED, OWN])
def test_out_may_be_the_residual_but_not_lie_across_it(keys):
    device, a, b, values = connect(KEYS, **keys), numbers(20, 5), numbers(5, 40), numbers(20, 40)
    c = device.upload(values, "c")
    device.matmul(a, b, residual=c, out=c, **SCALED, **ADD)
    assert_same(c.numpy(), added(product(a, b), values))
    with pytest.raises(ValueError, match="out overlaps residual"):
        device.matmul(a[1:], b, residual=c[:-1], out=c[1:], **SCALED)


@pytest.mark.parametrize("keys", [{}, OWN])
@pytest.mark.parametrize("where", ["host", "device", "out"])
def test_an_old_c_does_not_replace_a_residual_that_is_out(keys, where):
    device = connect(KEYS, **keys, epilogue=["accumulate", *KEYS["epilogue"]])
    a, b, values = numbers(20, 5), numbers(5, 40), numbers(20, 40)
    y, old = device.upload(values, "c"), values if where == "out" else numbers(20, 40)
    c = {"host": old, "device": device.upload(old, "c"), "out": y}[where]
    assert device.matmul(a, b, c=c, residual=y, out=y, **SCALED, **ADD) is y
    assert_same(y.numpy(), added(as_bytes((a.astype(int) @ b + old) / 256), values))


@pytest.mark.parametrize("keys", [{}, SHARED, OWN])
def test_a_program_adds_an_earlier_result(keys):
    device, w1, w2 = connect(KEYS, **keys), numbers(8, 40), numbers(8, 40)
    x, weights = device.empty((32, 8), "a"), [device.upload(w, "b") for w in (w1, w2)]
    with device.record() as program:
        skip = device.matmul(x, weights[0], table=TABLE, on_device=True, **SCALED)
        y = device.matmul(x, weights[1], residual=skip, on_device=True, **SCALED, **ADD)
    for _ in range(2):
        x[...] = a = numbers(32, 8)
        program.run()
        assert_same(y.numpy(), added(product(a, w2), TABLE[product(a, w1)]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": TABLE[:255]}, "needs 256 values of int8"),
        ({"table": np.arange(256)}, "table.*128"),
        ({"residual": np.zeros((3, 9), int)}, r"residual has shape \(3, 9\)"),
        ({"residual": 0, "term_scale": 64}, "term_scale is 64, but .* below 64"),
        ({"residual": 0, "residual_scale": float("nan")}, "residual_scale is nan"),
        ({"residual": 0, "sum_zero": 128}, "sum_zero"),
        ({"residual": 0, "term_zero": [1, 2]}, "must be one number"),
        ({"term_scale": 2}, "give residual too"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        connect(KEYS).matmul(numbers(4, 5), numbers(5, 9), **options)
