"""`gemmgen.accelerator` on the C++ and on the RTL."""

import numpy as np
import pytest
from support.example_specs import FLOAT_LAYERS, INT8_LAYERS

import gemmgen


def layer(rng, inputs, outputs):
    w = rng.integers(-128, 128, (inputs, outputs), np.int8)
    steps = gemmgen.requantization(w, a_scale=1, b_scale=1, c_scale=300, a_zero=5, c_zero=-9)
    return w, steps.options()


@pytest.mark.parametrize(("backend", "memory"), [("hls", "ideal"), ("rtl", "hostile")])
def test_a_slice_of_one_result_feeds_the_next_call(backend, memory):
    rng, word = np.random.default_rng(0), INT8_LAYERS.bus_bytes
    x = rng.integers(-128, 128, (2, 7, 9), np.int8)
    (w1, first), (w2, second) = layer(rng, 9, word + 11), layer(rng, 11, 5)
    hidden = gemmgen.simulate(INT8_LAYERS, x, w1, backend="numpy", **first).c
    expected = gemmgen.simulate(INT8_LAYERS, hidden[:, 2:, word:], w2, backend="numpy", **second).c
    with gemmgen.accelerator(INT8_LAYERS, backend, memory) as device:
        on_device = device.matmul(x, device.upload(w1, "b"), on_device=True, **first)
        assert device.transferred["from_device"] == 0
        y = device.matmul(on_device[:, 2:, word:], w2, **second)
        np.testing.assert_array_equal(y, expected, strict=True)
        np.testing.assert_array_equal(on_device.numpy(), hidden, strict=True)


def test_cycles_are_the_predicted_ones():
    with gemmgen.accelerator(FLOAT_LAYERS, memory="ddr") as device:
        for _ in range(2):
            device.matmul(np.ones((40, 30)), np.ones((30, 20)), alpha=2)
        predicted = gemmgen.check(FLOAT_LAYERS, (40, 30, 20), memory="ddr").predicted.cycles
        assert (device.counters["total"], device.cycles) == (predicted, 2 * predicted)


def test_the_rtl_counts_the_cycles_of_simulate_and_survives_a_time_out():
    a, b = np.ones((9, 20), np.int8), np.ones((20, 6), np.int8)
    simulated = gemmgen.simulate(INT8_LAYERS, a, b, backend="rtl").runs[0].counters
    with gemmgen.accelerator(INT8_LAYERS, "rtl") as device:
        np.testing.assert_array_equal(device.matmul(a, b), a @ b)
        assert device.counters == simulated
        with pytest.raises(TimeoutError):
            device.matmul(a, 2 * b, timeout=10 / (1e6 * INT8_LAYERS.clock_mhz))
        np.testing.assert_array_equal(device.matmul(a, 3 * b), 3 * a @ b)
        assert device.cycles == 3 * simulated["total"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["hls", "rtl"])
def test_units_share_packed_weights_and_take_the_predicted_time(backend):
    keys = {"dtype": "nvfp4", "k_width": 8, "bus_bytes": 8, "units": 2, "b_ports": 2}
    spec = gemmgen.Spec(pes=1, lanes=2, tile_n=4, tile_m=16, epilogue=["bias"], **keys)
    rng = np.random.default_rng(0)
    x, w, bias = (rng.normal(size=s).astype(np.float32) for s in ((2, 3, 70), (70, 52), (2, 1, 52)))
    with (
        gemmgen.accelerator(spec, backend, "ddr") as device,
        gemmgen.accelerator(spec, "numpy", "ddr") as model,
    ):
        c, predicted = (d.matmul(x, d.upload(w, "b"), bias=bias) for d in (device, model))
        np.testing.assert_array_equal(c, predicted, strict=True)
        assert abs(device.cycles - model.cycles) <= 0.05 * device.cycles + 50
        np.testing.assert_array_equal(
            device.matmul(x[0, 0], w[:, 0]), model.matmul(x[0, 0], w[:, 0])
        )
    simulated = gemmgen.simulate(spec, x, w, bias=bias[:, 0], backend="numpy")
    np.testing.assert_array_equal(c, simulated.c, strict=True)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"backend": "both"}, gemmgen.InputError),
        ({"memory": "device"}, gemmgen.InputError),
        ({"spec": INT8_LAYERS.replace(pes=64, tile_n=64, a_width=1)}, gemmgen.DesignError),
    ],
)
def test_a_bad_request_is_refused(options, error):
    with pytest.raises(error):
        gemmgen.accelerator(**{"spec": INT8_LAYERS, **options})
