"""The driver of designs with several units, several weight ports or a block format."""

import numpy as np
import pytest
from support.emulated import assert_same, connect, numbers

from gemmgen_runtime.blocks import Blocks

SMALL = dict(
    dtype="int8",
    pes=2,
    lanes=4,
    tile_n=8,
    tile_m=16,
    bus_bytes=8,
    layouts=["NN", "NT", "TN"],
    epilogue=["accumulate", "bias"],
)
DESIGNS = {
    "a bank each": dict(SMALL, units=3),
    "one memory": dict(SMALL, units=2, device="kv260", bus_bytes=8),
    "four ports": dict(SMALL, b_dtype="int4", b_ports=4, k_width=4),
    "both": dict(SMALL, b_dtype="int4", b_ports=2, units=3, k_width=2),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_any_size_from_the_host_or_the_device(design):
    rng, device = np.random.default_rng(0), connect(DESIGNS[design])

    def somewhere(values, role):
        return device.upload(values, role) if rng.random() < 0.5 else values

    for seed in range(150):
        batch, n, k, m = (int(rng.choice([0, 1, 1, 2, 5, 9, 17, 33, 70])) for _ in range(4))
        stacks = [(min(batch, 7),) if rng.random() < 0.3 else () for _ in range(3)]
        a, b = numbers(*stacks[0], n, k, seed=seed), numbers(*stacks[1], k, m, seed=seed + 1)
        expected = a @ b
        bias, old = numbers(*expected.shape[:-2][: len(stacks[2])], 1, m), numbers(*expected.shape)
        options = {"bias": somewhere(bias, "bias"), "on_device": rng.random() < 0.5}
        if rng.random() < 0.3:
            options["c"], expected = somewhere(old, "c"), expected + old
        if rng.random() < 0.3:
            options["out"] = device.empty(expected.shape)
        c = device.matmul(somewhere(a, "a"), somewhere(b, "b"), **options)
        assert_same(np.asarray(c), expected + bias)


@pytest.mark.parametrize("design", DESIGNS)
def test_weights_go_to_the_device_once_in_all(design):
    device, w = connect(DESIGNS[design]), numbers(32, 96)
    spec = device.design
    weights = device.upload(w, "b")
    assert device.transferred["to_device"] == w.size * spec.b.bits // 8
    np.testing.assert_array_equal(weights.numpy(), w)
    for n in (1, 50):
        before = device.transferred["to_device"]
        np.testing.assert_array_equal(device.matmul(numbers(n, 32), weights), numbers(n, 32) @ w)
        copies = len({banks["a"] for banks in spec.banks})
        assert device.transferred["to_device"] - before == copies * n * 32
    assert device.runtime.units == set(range(spec.units))


@pytest.mark.parametrize("design", ["a bank each", "both"])
def test_narrow_weights_are_copied_so_that_the_units_can_share_the_rows(design):
    device, x, w = connect(DESIGNS[design]), numbers(60, 8), numbers(8, 4)
    weights = device.upload(w, "b")
    before = device.transferred["to_device"]
    np.testing.assert_array_equal(device.matmul(x, weights), x @ w)
    assert device.transferred["to_device"] - before == x.size
    assert device.runtime.units == {0, 1, 2}


@pytest.mark.parametrize("design", DESIGNS)
def test_slices_of_shared_and_packed_weights(design):
    device, w = connect(DESIGNS[design]), numbers(3, 20, 80)
    weights = device.upload(w, "b")
    for part in np.s_[1, 1:, (0, slice(9)), (..., slice(16, 48)), (2, slice(None), slice(32, 70))]:
        x = numbers(5, w[part].shape[-2])
        np.testing.assert_array_equal(device.matmul(x, weights[part]), x @ w[part])


def test_a_fault_in_one_unit_is_reported_and_the_next_call_is_right():
    device, x, w = connect(DESIGNS["a bank each"]), numbers(3, 8), numbers(8, 96)
    out, device.runtime.faults = device.empty((3, 96)), {1: 4}
    with pytest.raises(RuntimeError, match=r"^unit 1: gemm reports: a read got an error"):
        device.matmul(x, w, out=out)
    with pytest.raises(RuntimeError, match="the call that was to write this array failed"):
        out.numpy()
    device.runtime.faults = {}
    np.testing.assert_array_equal(device.matmul(x, w, out=out).numpy(), x @ w)


def block_design(a, b, **keys):
    if "fp" in a:
        pytest.importorskip("ml_dtypes", "0.5")  # for the emulator's arithmetic
    return dict(dtype=a, b_dtype=b, pes=2, lanes=2, tile_n=8, tile_m=16, **keys)


def assert_is_product(c, a, b):
    a, b = a.dequantize(), b.dequantize()
    assert np.all(np.abs(c - a @ b) <= 2.0**-20 * (np.abs(a) @ np.abs(b)))


@pytest.mark.parametrize("units", [1, 2])
@pytest.mark.parametrize(
    ("a", "b"), [("q8_0", "q4_0"), ("mxfp8", "mxfp4"), ("nvfp4", "nvfp4"), ("nbits8", "nbits4")]
)
def test_floats_are_quantised_along_k(a, b, units):
    device, rng = connect(block_design(a, b, units=units)), np.random.default_rng(0)
    x, w = rng.standard_normal((2, 11, 70)), rng.standard_normal((70, 37)) / 50
    x_blocks, w_blocks = Blocks.quantize(x, a), Blocks.quantize(w, b, -2)
    weights = device.upload(w, "b")
    np.testing.assert_array_equal(weights.numpy(), w_blocks.dequantize())
    for operands in ((x, w), (x_blocks, w_blocks), (device.upload(x, "a"), weights)):
        assert_is_product(device.matmul(*operands), x_blocks, w_blocks)
    np.testing.assert_array_equal(device.matmul(x, weights[:, 32:]), device.matmul(x, w)[..., 32:])


def test_a_gguf_tensor_is_taken_by_its_own_type(tmp_path):
    gguf = pytest.importorskip("gguf")
    device, rng = connect(block_design("q8_0", "q4_0")), np.random.default_rng(0)
    kinds = gguf.GGMLQuantizationType
    stored = gguf.quantize(rng.standard_normal((20, 256), np.float32), kinds.Q4_0)
    writer = gguf.GGUFWriter(tmp_path / "w.gguf", "llama")
    for kind in (kinds.Q4_0, kinds.Q4_K, kinds.IQ4_NL):  # all three have 4.5 bits a weight
        writer.add_tensor(kind.name, stored, raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    plain, k_quant, other = gguf.GGUFReader(tmp_path / "w.gguf").tensors
    k_quant = k_quant._replace(data=np.zeros_like(stored))  # so that its scales are finite
    weights = device.upload(device.Blocks.from_gguf(plain).T, "b")
    np.testing.assert_array_equal(weights.numpy(), gguf.dequantize(stored, kinds.Q4_0).T)
    with pytest.raises(ValueError, match=r"must run along K, in its columns; pass its \.T"):
        device.upload(Blocks.from_gguf(plain), "b")
    with pytest.raises(ValueError, match="b is in q4_k, but the kernel takes q4_0"):
        device.upload(Blocks.from_gguf(k_quant).T, "b")
    with pytest.raises(ValueError, match="tensor IQ4_NL is in iq4_nl"):
        Blocks.from_gguf(other)
    with pytest.raises(ValueError, match="bytes do not say their type"):
        Blocks.from_gguf(plain.data)
    with pytest.raises(ValueError, match="damaged or not q4_0"):
        Blocks.from_gguf(rng.integers(0, 256, (64, 144), np.uint8), "q4_0")


@pytest.mark.parametrize("units", [1, 2])
@pytest.mark.parametrize(("a", "b"), [("q8_0", "q4_0"), ("nbits8", "nbits4"), ("nvfp4", "nvfp4")])
def test_a_view_of_blocks_keeps_their_values_or_is_refused(a, b, units):
    device, rng = connect(block_design(a, b, units=units)), np.random.default_rng(0)
    weights = device.upload(rng.standard_normal((2, 128, 40)), "b")
    x = device.upload(rng.standard_normal((5, 128)), "a")
    heads = x.reshape(5, 4, 32).transpose(1, 0, 2)
    for left, right in (
        (x[:, 32:75], weights[1, 64:107]),
        (x[::2], weights[:, :, 3::5]),
        (x[2, :50], weights[0, :50, 7]),
        (heads, weights[0].reshape(4, 32, 40)),
        (heads[:, None], weights[:, 96:]),
    ):
        first, second = left.numpy(), right.numpy()
        error = np.abs(device.matmul(left, right) - first @ second)
        assert np.all(error <= 2.0**-20 * (np.abs(first) @ np.abs(second)))
    for left, right in ((x[:, :64], weights[0, 8:72]), (x[:, :40], weights[0].T)):
        with pytest.raises(ValueError, match="b is a view that cuts across the blocks"):
            device.matmul(left, right)
