"""What `simulate` makes of its arguments. The numpy backend shows that without a build."""

from dataclasses import replace
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.images import BYTES

import gemmgen
from gemmgen import InputError

SPEC = gemmgen.Spec(dtype="int8", pes=2, lanes=2, tile_n=16, tile_m=16, layouts=["NN", "TN"])
FUSED = SPEC.replace(epilogue=["scale", "accumulate", "bias", "requantize", "relu"])
RNG = np.random.default_rng(0)
A, B = RNG.integers(-128, 128, (5, 7)), RNG.integers(-128, 128, (7, 3))


def simulate(spec=SPEC, *matrices, **options):
    return gemmgen.simulate(spec, *matrices, **{"backend": "numpy", **options})


@pytest.mark.parametrize(
    "a",
    [
        np.asfortranarray(A.astype(np.int8)),
        np.repeat(A, 2, axis=1)[:, ::2],
        A[::-1].copy()[::-1],
        A.astype(">i2"),
        A.astype(np.float32),
        A.tolist(),
        np.stack([A, -A // 2]),
        np.stack([A, A // 2])[:, None],
    ],
)
def test_arrays_in_any_form(a):
    expected = (np.asarray(a) @ B).astype(np.int32)
    np.testing.assert_array_equal(simulate(SPEC, a, B, layout="TN").c, expected, strict=True)


def test_stacks_broadcast_against_each_other():
    a, b = np.stack([A, A // 2])[:, None], np.stack([B, B // 2, B // 3])
    np.testing.assert_array_equal(simulate(SPEC, a, b).c, a @ b)


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("int8", 128, r"a\[0, 1\] is 128, but int8 holds -128 to 127"),
        ("int4", np.int8(8), "int4 holds -8 to 7"),
        ("uint64", -1, "uint64 holds 0 to"),
        ("int64", 2.0**63, "int64 holds"),
        ("int8", 0.5, "int8 holds whole numbers"),
        ("int8", np.nan, "is nan"),
        ("int8", np.inf, "is inf"),
        ("float16", 1e5, "beyond the range of float16"),
        ("float8_e4m3fn", np.inf, "beyond the range"),
        ("float32", 2**24 + 1, "cannot hold that integer"),
        ("float64", 2**53 + 1, "cannot hold that integer"),
        ("float32", 1j, "needs real numbers"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(dtype, value, message):
    a = np.array([[0, value]], type(value))
    with pytest.raises(InputError, match=message):
        simulate(SPEC.replace(dtype=dtype), a, [[1], [1]])


def test_wider_floats_are_rounded_with_a_note():
    run = simulate(SPEC.replace(dtype="bfloat16"), [[0.1, 0.5, np.nan]], np.eye(3))
    assert "rounded 1 of 3 values of a to bfloat16" in run.notes
    assert "note: rounded 1 of 3" in str(run)


@pytest.mark.parametrize(
    ("matrices", "options", "message"),
    [
        ((), {}, "nothing to simulate"),
        ((A,), {}, "a is given alone"),
        ((A, A), {}, "K is 7 in one and 5 in the other"),
        ((3, B), {}, "a is one number, but it must be N x K"),
        (([A, A], [B, B, B]), {}, "stacks must be equally long"),
        (([[1], [1, 2]], B), {}, "a is not an array of numbers"),
        ((A, B), {"size": (5, 7, 4)}, "leave size and batch out"),
        ((A, B), {"workload": [(1, 1, 1)]}, "keep one"),
        ((A, B), {"backend": "vitis"}, "backend is 'vitis', but it must be one of"),
        ((A, B), {"memory": "fast"}, "memory"),
        ((A, B), {"seed": -1}, "seed is -1"),
        ((A, B), {"waves": "x.vcd"}, "waves come from the RTL"),
        ((A, B), {"alpha": 2}, r"no scale step; set epilogue: \[scale\]"),
        ((A, B), {"out": "c.txt"}, "must end in .npy or .csv"),
        ((A, B), {"out": f"{__file__}/c.npy"}, "no folder that you may write to"),
        (([A, A], B), {"out": "c.csv"}, "a CSV file holds one matrix"),
        ((), {"workload": [(1, 1, 1), (2, 2, 2)], "out": "c.npy"}, "out holds one C"),
        ((), {"size": (65536, 65536, 65536)}, "the limit of a simulation is 268,435,456"),
        ((), {"size": (1, 1, 1), "batch": 10**9}, "the limit of a simulation"),
    ],
)
def test_refusals(matrices, options, message):
    with pytest.raises(InputError, match=message):
        simulate(SPEC, *matrices, **options)


def test_a_refused_design_or_layout_writes_nothing(tmp_path):
    for spec, layout in ((SPEC.replace(pes=16, a_width=1), "NN"), (SPEC, "TT")):
        with pytest.raises(gemmgen.DesignError):
            simulate(spec, A, B, layout=layout, out=tmp_path / "c.npy")
    assert list(tmp_path.iterdir()) == []


def test_own_matrices_get_only_the_steps_that_were_asked_for():
    old, bias = np.arange(15).reshape(5, 3), [[1, 2, 3]]
    for options, expected in (
        ({}, A @ B),
        ({"alpha": "-2", "bias": bias}, -2 * A @ B + bias),
        ({"c": old}, A @ B + old),
        ({"c": old, "beta": 3, "relu": True}, np.maximum(A @ B + 3 * old, 0)),
        ({"beta": 0}, A @ B),
        ({"multiplier": 4, "shift": 1, "c_zero": -5}, 2 * A @ B - 5),
    ):
        np.testing.assert_array_equal(simulate(FUSED, A, B, **options).c, expected)


def test_a_table_and_a_residual_come_from_files(tmp_path):
    np.savetxt(tmp_path / "table.csv", np.arange(256) % 7, "%d")
    np.save(tmp_path / "skip.npy", np.array([[10, 20], [-30, 41]]))
    files = {"table": tmp_path / "table.csv", "residual": tmp_path / "skip.npy"}
    a, b = [[1], [-1]], [[3, 9]]
    run = gemmgen.simulate(BYTES, a, b, backend="numpy", residual_scale="0.5", sum_zero=1, **files)
    assert run.c.tolist() == [[3 + 5 + 1, 2 + 10 + 1], [1 - 15 + 1, 22 + 1]]


def test_random_data_gets_every_step_with_the_given_parameters():
    assert simulate(FUSED, size=(9, 9, 9), c_zero=7).c.min() == 7
    assert simulate(FUSED, size=(9, 9, 9), c_zero=7, relu=False).c.min() < 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 2}, "needs the old C"),
        ({"c": np.zeros((3, 5))}, r"the product has shape \(5, 3\)"),
        ({"alpha": 0.5}, "alpha is 0.5, but int32 holds whole numbers"),
        ({"alpha": "0,5"}, "alpha is '0,5', but it must be a number"),
        ({"beta": "9" * 30}, "int32 holds"),
        ({"alpha": [1, 2]}, "must be one number"),
        ({"bias": [1, 2]}, "one for each of the 3 columns"),
        ({"multiplier": 1}, "multiplier and shift go together"),
        ({"multiplier": 1, "shift": [0, 64, 0]}, r"shift\[1\] is 64, but it must be from 0 to 63"),
        ({"c_zero": 1}, "give multiplier and shift too"),
    ],
)
def test_bad_epilogue_options(options, message):
    with pytest.raises(InputError, match=message):
        simulate(FUSED, A, B, **options)


def test_the_seed_decides_the_data():
    first, again, other = (simulate(size=(4, 4, 4), seed=seed).c for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("name", ["c.npy", "ç é.csv"])
@pytest.mark.parametrize("dtype", ["int64", "float32", "bfloat16"])
def test_files_in_and_out_lose_nothing(tmp_path, name, dtype):
    spec = SPEC.replace(dtype=dtype, out_dtype=dtype)
    a = (A * 2**50 + 1 if dtype == "int64" else A / 7).astype(getattr(ml_dtypes, dtype, dtype))
    np.save(tmp_path / "a.npy", a)
    np.savetxt(tmp_path / "b.csv", np.eye(7), delimiter=";", fmt="%d")
    out = tmp_path / name
    simulate(spec, tmp_path / "a.npy", str(tmp_path / "b.csv"), out=out)
    wide = np.int64 if dtype == "int64" else np.float64
    saved = np.load(out) if name == "c.npy" else np.loadtxt(out, wide, delimiter=",")
    np.testing.assert_array_equal(saved, a.astype(wide))


def test_out_does_not_replace_an_operand(tmp_path):
    np.save(tmp_path / "a.npy", A)
    with pytest.raises(InputError, match="also an input"):
        simulate(SPEC, tmp_path / "a.npy", B, out=tmp_path / "a.npy")


def test_a_long_simulation_says_so_before_it_starts():
    class Stop(Exception):
        pass

    def stop(stage, done, total):
        raise Stop(stage)

    with pytest.raises(Stop, match=r"will take about [\d,]+ (hours|days)"):
        gemmgen.simulate(SPEC, size=(4096, 4096, 4096), progress=stop)


def reference(*operands, options=None, **keys):
    spec = gemmgen.Spec(**{"dtype": "int8", "pes": 2, "lanes": 2, "tile_n": 4, "tile_m": 8, **keys})
    return gemmgen.simulate(spec, *operands, backend="numpy", **options or {})


def test_vectors_multiply_as_in_numpy():
    a, b = np.arange(24).reshape(2, 3, 4), np.arange(20).reshape(4, 5)
    for x, y in ((a[0, 0], b), (a, b[:, 0]), (a[0, 0], b[:, 0]), (a[0, :, 0], a)):
        c = reference(x, y).c
        assert c.shape == (x @ y).shape
        np.testing.assert_array_equal(c, x @ y)


def test_a_list_of_large_integers_stays_exact():
    assert reference([[2**64 - 1, 3]], [[1], [0]], dtype="uint64").c.tolist() == [[2**64 - 1]]


@pytest.mark.parametrize(("word", "c"), [("false", -2), ("no", -2), ("True", 0), (np.True_, 0)])
def test_relu_as_a_word(word, c):
    assert reference([[-1]], [[2]], epilogue=["relu"], options={"relu": word}).c.item() == c


@pytest.mark.parametrize("shape", [(5,), (1, 5), (3, 5), (3, 1, 5), (3, 1, 1)])
def test_per_column_values_may_differ_between_batch_items(shape):
    a, b, bias = np.ones((3, 2, 1)), np.ones((1, 5)), np.arange(np.prod(shape)).reshape(shape)
    c = reference(a, b, epilogue=["bias"], options={"bias": bias}).c
    np.testing.assert_array_equal(c, a @ b + (bias[:, None] if shape == (3, 5) else bias))


def test_a_nearly_constant_c_gets_a_note():
    def notes(value):
        a = np.arange(64).reshape(8, 8) % 5 + value
        return " ".join(reference(a, a, dtype="uint8", out_dtype="uint8").notes)

    assert "nearly constant: 100% of its elements are 255" in notes(100)
    assert "constant" not in notes(0)


def test_a_drivers_blocks_serve_as_an_operand():
    spec = gemmgen.Spec(dtype="q8_0", b_dtype="q4_0", pes=2, lanes=2, tile_n=8, tile_m=16)
    a = np.ones((2, 32))
    with gemmgen.accelerator(spec, "numpy") as device:
        b = device.Blocks.quantize(np.full((32, 3), 2.0), "q4_0", axis=-2)
    assert gemmgen.simulate(spec, a, b, backend="numpy").c.tolist() == [[64] * 3] * 2


def test_a_vector_may_lie_either_way_in_a_file_but_not_where_it_could_mean_rows(tmp_path):
    (tmp_path / "bias.csv").write_text("1\n2\n3\n")
    run = simulate(FUSED, A[:3], B, bias=tmp_path / "bias.csv")
    np.testing.assert_array_equal(run.c, A[:3] @ B + [1, 2, 3])
    np.testing.assert_array_equal(simulate(FUSED, A, B, bias=[[1], [2], [3]]).c, A @ B + [1, 2, 3])
    with pytest.raises(InputError, match="one for each of the 3 columns"):
        simulate(FUSED, A[:3], B, bias=[[1], [2], [3]])


def test_nothing_compared_is_not_zero_mismatches():
    fields = simulate(SPEC, A, B).to_dict()
    assert (fields["mismatches"], fields["runs"][0]["mismatches"]) == (None, None)


@pytest.mark.parametrize(
    ("keys", "a", "b", "wrapped"),
    [
        ({"dtype": "int16"}, [[-(2**15)] * 9], [[-(2**15)]] * 9, 0),
        ({"acc_dtype": "int8"}, [[64, 63], [64, 64], [-64, -64], [-65, -64]], [[1], [1]], 2),
        ({"dtype": "int32"}, [[2**30, 2**30, -1], [2**30, 2**30, 0]], [[1], [1], [1]], 1),
        (
            {"dtype": "int64"},
            [[2**62] * 2 + [-1], [2**62] * 2 + [0]],
            [[1, 2**62], [1, -(2**62)], [1, 0]],
            1,
        ),
        ({"dtype": "uint64"}, [[2**63, 2**63 - 1], [2**63, 2**63]], [[1], [1]], 1),
    ],
)
def test_sums_that_wrapped_are_counted(keys, a, b, wrapped):
    run = simulate(SPEC.replace(**keys), a, b)
    assert np.count_nonzero(run.c != np.array(a, object) @ np.array(b, object)) == wrapped
    assert run.to_dict()["wrapped"] == wrapped
    assert ("wrapped around" in run.summary + str(run)) == bool(wrapped)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "q8_0"])
def test_the_largest_error_is_against_the_exact_product_of_what_was_given(dtype):
    a, b, bias = RNG.standard_normal((2, 3, 70)), RNG.standard_normal((70, 4)), [0.5, 1, 2, 4]
    spec = SPEC.replace(dtype=dtype, epilogue=["scale", "bias"])
    run = simulate(spec, a, b, alpha=3, bias=bias)
    exact = np.vectorize(Fraction)
    errors = exact(run.c.astype(float)) - (3 * exact(a) @ exact(b) + exact(bias))
    assert run.max_error == pytest.approx(float(abs(errors).max()), rel=0.01)
    assert "largest error against the exact product" in str(run)
    assert 0 < simulate(spec, size=(5, 64, 5)).to_dict()["max_error"] < 0.01
    assert simulate(SPEC, A, B).max_error is None


def test_a_result_that_overflowed_has_no_largest_error():
    spec = SPEC.replace(dtype="float16", out_dtype="float16")
    run = simulate(spec, [[300.0], [1.0]], [[300.0]])
    assert run.max_error is None and "largest error" not in str(run)
    assert "1 element of C overflowed to infinity or NaN; the rest are within 0 of" in str(run)
    # The other problem's finite error must not stand for the workload.
    first = simulate(spec, [[1.0]], [[1.0]])
    assert first.max_error == 0
    assert replace(first, runs=first.runs + run.runs).max_error is None
