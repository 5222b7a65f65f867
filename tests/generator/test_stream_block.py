"""The commands on a stream block, up to where a simulator would run."""

import subprocess

import numpy as np
import pytest
from support.example_specs import EXAMPLES

import gemmgen
from gemmgen import DesignError, InputError, Spec

KEYS = {"ports": "stream", "weights": (64, 48), "dtype": "int8", "pes": 4, "lanes": 8}
BLOCK = Spec(**KEYS)


@pytest.mark.parametrize("typed", ["64,48", "64x48", "[64, 48]", "64 48", [64, "48"]])
def test_spellings_of_weights(typed):
    assert Spec(**KEYS | {"weights": typed}) == BLOCK


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"weights": None}, "weights is not given"),
        ({"weights": [64]}, r"as \[K, M\]"),
        ({"weights": [64, 0]}, "K and M must be whole numbers from 1 to"),
        ({"ports": "memory"}, "only a stream block holds B"),
        ({"lanes": None}, "needs pes and lanes"),
    ],
)
def test_malformed_specs(keys, cause):
    with pytest.raises(InputError, match=cause):
        Spec(**KEYS | keys)


def test_the_tile_spans_the_columns(tmp_path):
    narrow = Spec(**KEYS, tile_m=16)
    assert (narrow.tile_m, narrow) == (48, BLOCK)
    assert "not the 16 given" in gemmgen.check(narrow).rule("tiling").message
    assert BLOCK.replace(pes=8, lanes=16).tile_n == 16
    assert Spec(**BLOCK.to_dict()) == gemmgen.init(tmp_path / "spec.yaml", **KEYS).spec
    assert gemmgen.load(tmp_path / "spec.yaml") == BLOCK


def test_check_gives_the_rate_and_the_latency():
    checked = gemmgen.check(BLOCK, size=(4000, 64, 48))
    assert checked.to_dict()["rows_per_second"] == 300e6 / (64 * 48 / 32)
    assert 64 * 6 < checked.latency_cycles <= 64 * 6 + 64
    assert gemmgen.check(BLOCK.replace(weights=(512, 512))).latency_cycles <= 512 * 64 + 64
    assert checked.predicted.utilization > 0.99 and "3,125,000 rows a second" in repr(checked)


def test_a_slow_blocks_cycles_are_written_out():
    text = repr(gemmgen.check(BLOCK.replace(weights=(1024, 512))))
    assert "(16,384 cycles each" in text and "a row every 16,384 cycles" in text


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"units": 2}, "ports"),
        ({"programs": True}, "ports"),
        ({"b_ports": 2, "layouts": ["NT"]}, "ports"),
        ({"epilogue": ["accumulate"]}, "ports"),
        ({"dtype": "mxfp4"}, "ports"),
        ({"k_width": 8, "bus_bytes": 4}, "bus"),
        ({"pes": 16, "a_width": 1}, "feed"),
        ({"weights": (4, 48)}, "streams"),
        ({"weights": (64, 8), "inner_n": 1, "pes": 1}, "hazard"),
        ({"pes": 64, "device": "ecp5-85f", "weights": (8, 512)}, "fit"),
    ],
)
def test_each_rule_has_ways_out_that_work(keys, rule):
    spec = Spec(**KEYS | keys)
    broken = gemmgen.check(spec).rule(rule)
    assert not broken.ok and broken.fixes
    for fix in broken.fixes:
        checked = gemmgen.check(spec.replace(**fix))
        assert checked.ok and checked.rule(rule).ok


def test_weights_that_the_chip_cannot_hold(tmp_path):
    spec = BLOCK.replace(weights=(2048, 2048), device="ecp5-85f")
    with pytest.raises(DesignError, match="2,048 x 2,048 of int8 take 4 MiB"):
        gemmgen.generate(spec, tmp_path / "build")


def test_bad_weights_are_refused_and_nothing_is_written(tmp_path):
    folder, b = tmp_path / "build", np.ones((64, 48), np.int8)
    biased = BLOCK.replace(epilogue=["bias", "relu"])
    for cause, call in {
        "b is 48 x 64.*looks transposed": lambda: gemmgen.generate(BLOCK, folder, b=b.T),
        "b is 64 x 47": lambda: gemmgen.simulate(BLOCK, b.T, b[:, 1:]),
        "B of the work is 64 x 64": lambda: gemmgen.check(BLOCK, size=(1, 64, 64)),
        "300": lambda: gemmgen.generate(BLOCK, folder, b=np.full((64, 48), 300)),
        "b is not": lambda: gemmgen.generate(biased, folder, bias=1),
        "does not fit int32": lambda: gemmgen.generate(biased, folder, b=b, bias=2**31 - 1),
        "relu is off": lambda: gemmgen.simulate(biased, b.T, b, relu=False),
        "only a stream block": lambda: gemmgen.generate(EXAMPLES / "small.yaml", folder, b=b),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()
    assert not folder.exists()


@pytest.mark.parametrize(
    ("b", "says"), [(None, "simulate --rtl"), (np.ones((64, 48), np.int8), "v++ -c")]
)
def test_only_a_block_that_never_polls_is_offered_co_simulation(b, says, tmp_path):
    gemmgen.generate(BLOCK.replace(target="hls"), tmp_path, b=b)
    command = ["make", "--dry-run", "-C", tmp_path / "hls", "cosim"]
    assert says in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ("cosim_design" in (tmp_path / "hls/run_hls.tcl").read_text()) == (b is not None)


def test_what_needs_a_memory_kernel_is_refused(tmp_path):
    for call in (
        lambda: gemmgen.accelerator(BLOCK),
        lambda: gemmgen.run(BLOCK, tmp_path / "model.onnx", {}),
        lambda: gemmgen.soc(BLOCK),
    ):
        with pytest.raises(InputError, match=r"ports is stream, but .* needs a kernel"):
            call()


def test_explore_finds_the_smallest_block_for_a_rate(tmp_path):
    keys = {"ports": "stream", "weights": (64, 48), "dtype": "int8"}
    found = gemmgen.explore(rate="3M", output=tmp_path / "layer.yaml", **keys)
    best = gemmgen.load(tmp_path / "layer.yaml")
    assert best == found.best.spec and best.multipliers == 32  # 30.7 would do
    assert all(pace.rows_per_second >= 3e6 for pace in gemmgen.check(best).paces.values())
    assert "a row every 0.3 cycles" in gemmgen.explore(rate=1e9, **keys).error
    with pytest.raises(InputError, match="rows a second"):
        gemmgen.explore(rate="fast", **keys)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"lanes": 3}, "power of two"),
        ({"k_width": 8, "bus_bytes": 4}, "a word is 4 bytes"),
        ({"units": 2}, "units is 2"),
        ({"dtype": "ap_fixed<32,16>"}, "try --allow-wrap"),
    ],
)
def test_explore_names_the_key_that_is_in_the_way(keys, cause):
    keys = {"ports": "stream", "weights": (64, 48), "dtype": "int8", "pes": 4} | keys
    assert cause in gemmgen.explore(rate="3M", **keys).error


def test_explore_keeps_a_pinned_inner_m():
    found = gemmgen.explore(rate="3M", ports="stream", weights=(64, 48), dtype="int8", inner_m=6)
    assert {design.spec.inner_m for design in found.designs} == {6}


def test_the_report_needs_no_work():
    assert "3,125,000" in gemmgen.report(BLOCK).html
