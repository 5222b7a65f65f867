"""Each rule at its boundary, with its words and its fixes."""

import subprocess
import sys
from itertools import product

import pytest
from support.fixes import assert_fixes_mend

import gemmgen
from gemmgen import Spec, check
from gemmgen.commands.check import require
from gemmgen.design import datapath

WIDE = Spec(pes=128, lanes=8, tile_n=512, tile_m=512, a_width=2)
SMALL = Spec(dtype="int8", pes=8, lanes=4, tile_n=64, tile_m=64)
CUBE = (512, 512, 512)


def broken(result):
    return {rule.name: rule.severity for rule in result.rules if not rule.ok}


def test_a_broken_feed_says_what_it_means_and_offers_the_nearest_designs():
    assert broken(check(WIDE, size=CUBE)) == {}
    result = check(WIDE.replace(a_width=1), size=CUBE)
    assert broken(result) == {"feed": "error"}
    assert result.rule("feed").message == (
        "feeding a column of A takes 512 cycles (tile_n / a_width = 512 / 1), but computing a step "
        "takes only 256 (inner_n * inner_m = 4 * 64), so the array waits for A and runs 2x slower; "
        "allow_stall would accept that"
    )
    assert result.rule("feed").fixes == (
        {"a_width": 2},
        {"tile_n": 256, "tile_m": 1024},
        {"pes": 64},
        {"lanes": 4},
    )
    assert " or --tile-n 256 --tile-m 1024  shift tile area from N to M" in str(result)
    assert str(result).endswith("The design is refused by feed.")


def test_feed_is_exactly_the_inequality_without_tile_n():
    for pes, inner_n, inner_m, width in product((4, 6, 12), (1, 3), (1, 2, 3, 6, 12), (1, 2)):
        spec = Spec(pes=pes, inner_n=inner_n, lanes=2, inner_m=inner_m, a_width=width)
        assert check(spec).rule("feed").ok == (spec.tile_m * width >= pes * 2)


def test_allow_stall_makes_feed_a_warning():
    assert broken(require(WIDE.replace(a_width=1, allow_stall=True))) == {"feed": "warning"}


def test_explain_uses_the_designs_numbers():
    explanation = check(WIDE.replace(a_width=1), explain=True).to_dict()["explanation"]
    assert "here 256 < 512" in explanation
    assert "here 512 * 1 < 128 * 8" in explanation
    assert "here 512 * 2 >= 128 * 8" in str(check(WIDE, explain=True))


@pytest.mark.parametrize(
    ("keys", "name", "words"),
    [
        ({"tile_n": 60}, "tiling", "tile_n is 60, but it must be a multiple of pes = 8"),
        ({"tile_n": 64, "inner_n": 5}, "tiling", "must be a multiple of inner_n = 5"),
        ({"lanes": 3, "tile_m": 192}, "tiling", "lanes is 3, but it must be a power of two"),
        ({"k_width": 3}, "tiling", "k_width is 3"),
        ({"a_width": 16}, "tiling", "a_width is 16, but it must divide pes = 8"),
        ({"drain_rows": 9}, "tiling", "a PE holds only inner_n = 8 rows"),
        ({"drain_width": 6}, "tiling", "multiple of lanes = 4"),
        ({"a_width": 8, "k_width": 16}, "bus", "8 * 16 = 128 elements of A a cycle"),
        ({"b_dtype": "int32", "k_width": 32}, "bus", "holds 16 of B"),
        ({"bus_bytes": 128}, "bus", "tile_m is 64, but tiles of B must start on bus words"),
        ({"bus_bytes": 64, "tile_n": 32, "layouts": "TN"}, "bus", "tiles of transposed A"),
        ({"dtype": "int64", "bus_bytes": 4}, "bus", "less than one int64"),
        ({"device": "kv260", "banks": [0, 1, 1]}, "bus", "the last bank of kv260 is 0"),
        ({"b_dtype": "float16"}, "formats", "both be integers or both be floats"),
        ({"dtype": "int16", "acc_dtype": "int8"}, "formats", "16 bits or more"),
        ({"dtype": "bf16", "acc_dtype": "fp16"}, "formats", "hold bfloat16 exactly"),
        ({"dtype": "e5m2", "acc_dtype": "e5m2"}, "formats", "in 16 bits or more"),
        ({"acc_dtype": "uint8", "reduce_op": "min"}, "formats", "compare wrapped numbers"),
        ({"dtype": "int64", "b_dtype": "uint64", "map_op": "max"}, "formats", "every value"),
        ({"dtype": "float32", "reduce_op": "xor"}, "formats", "works on bits"),
        ({"out_dtype": "int4"}, "formats", "an integer of 8 bits or more"),
        ({"out_dtype": "float32"}, "formats", "an integer of 8 bits or more"),
        ({"dtype": "float32", "epilogue": "requantize"}, "formats", "for integer sums"),
        ({"dtype": "float16", "epilogue": "dequantize"}, "formats", "for integer sums"),
        ({"epilogue": "requantize,dequantize"}, "formats", "the other an integer"),
        ({"epilogue": "accumulate,dequantize"}, "formats", "cannot join an integer sum"),
        ({"epilogue": "dequantize", "out_dtype": "int8"}, "formats", "dequantize gives a float"),
        ({"epilogue": "dequantize", "map_op": "add"}, "formats", "only multiply/add offers"),
        ({"reduce_op": "max", "epilogue": "bias,relu"}, "formats", "only multiply/add offers"),
        ({"device": "pynq-z2", "dtype": "int32", "pes": 64}, "fit", "DSP (of 220)"),
    ],
)
def test_an_error_gives_its_numbers_and_fixes(keys, name, words):
    spec = SMALL.replace(**keys)
    rule = check(spec).rule(name)
    assert rule.severity == "error"
    assert words in rule.message
    assert all(check(spec.replace(**fix)).ok for fix in rule.fixes) and rule.fixes


def test_a_narrower_bus_is_among_the_fixes():
    assert {"bus_bytes": 64} in check(SMALL.replace(bus_bytes=128)).rule("bus").fixes


def test_all_errors_come_at_once_and_each_fix_mends_them_all():
    spec = Spec(
        dtype="float32",
        k_width=32,
        pes=96,
        lanes=8,
        tile_n=500,
        tile_m=22,
        a_width=1,
        device="kv260",
    )
    with pytest.raises(gemmgen.DesignError) as refusal:
        require(spec, [gemmgen.Problem(*CUBE, "TT")])
    errors = refusal.value.result.errors
    assert [rule.name for rule in errors] == ["formats", "layout", "tiling", "bus", "feed", "fit"]
    assert refusal.value.to_dict()["predicted"] is None
    for rule in errors:
        assert str(rule) in str(refusal.value)
        assert check(spec.replace(**rule.fixes[0]), size=CUBE, layout="TT").ok


def test_a_layout_must_be_built_in():
    assert check(SMALL, size=CUBE, layout="NT").rule("layout").fixes == ({"layouts": ["NN", "NT"]},)
    assert check(SMALL.replace(layouts="TN"), size=CUBE).ok


def test_hazard_holds_from_the_longer_of_the_two_latencies():
    spec = Spec(pes=1, lanes=1, inner_n=1, inner_m=64)
    least = max(datapath.hazard_cycles(spec), datapath.hls_hazard_cycles(spec))
    assert check(spec.replace(inner_m=least)).rule("hazard").ok
    assert broken(check(spec.replace(inner_m=least - 1))) == {"hazard": "warning"}
    assert_fixes_mend(spec.replace(inner_m=2), "hazard")


def test_edge_warns_of_a_narrow_last_tile():
    spec = Spec(dtype="int32", pes=32, lanes=8, tile_n=256, tile_m=256)
    assert check(spec, size=(512, 64, 256 + 249)).rule("edge").ok
    rule = check(spec, size=(512, 64, 256 + 32)).rule("edge")
    assert rule.severity == "warning"
    assert "32 columns, where a step computes for 32 cycles but A takes 256" in rule.message
    assert f"costs {2 * 64 * (256 - 32):,} cycles" in rule.message
    assert rule.fixes[0] == {"a_width": 8}


def test_bandwidth_sees_shared_memory_and_the_devices_banks():
    spec = Spec(pes=32, lanes=16, tile_n=32, tile_m=32)
    assert check(spec).rule("bandwidth").ok
    assert "the shared memory (A, B, C)" in check(spec, memory="ddr").rule("bandwidth").message
    assert_fixes_mend(
        spec.replace(tile_n=64, tile_m=48), "bandwidth", memory="ddr", size=(192, 4096, 192)
    )
    crowded = spec.replace(dtype="int32", tile_n=64, device="u250", banks=[3, 3, 3])
    rule = check(crowded, size=CUBE).rule("bandwidth")
    assert rule.severity == "warning" and "DDR bank 3 (A, B, C)" in rule.message
    assert [0, 1, 2] in [fix.get("banks") for fix in rule.fixes]


def test_drain_warns_of_short_queues_and_of_a_short_k():
    spec = Spec(dtype="int32", pes=32, lanes=8, tile_n=256, tile_m=256)
    assert broken(check(spec, size=CUBE)) == {}
    lean = check(spec.replace(drain_rows=1), size=CUBE).rule("drain")
    assert lean.severity == "warning" and lean.fixes[0] == {"drain_rows": 8}
    assert check(spec, size=(512, 32, 512)).rule("drain").severity != "warning"
    short = check(spec, size=(512, 16, 512)).rule("drain")
    assert "leaves in 8,192 cycles" in short.message and "computed in 4,096" in short.message
    assert short.fixes == ({"drain_width": 16},)


@pytest.mark.parametrize(
    ("a", "b", "safe"),
    [("int8", "int8", 131071), ("uint8", "int8", 65793), ("uint8", "uint8", 66051)],
)
def test_overflow_gives_the_largest_safe_k(a, b, safe):
    spec = SMALL.replace(dtype=a, b_dtype=b)
    assert check(spec, size=(64, safe, 64)).rule("overflow").ok
    rule = check(spec, size=(64, safe + 1, 64)).rule("overflow")
    assert rule.severity == "warning" and f"K = {safe:,}" in rule.message
    assert_fixes_mend(spec, "overflow", size=(64, safe + 1, 64))


def test_overflow_is_only_a_note_for_int32():
    rule = check(SMALL.replace(dtype="int32"), size=CUBE).rule("overflow")
    assert (rule.ok, rule.severity) == (True, "note")


def test_the_nearest_design_that_fits_is_near():
    spec = WIDE.replace(device="zcu102")
    assert broken(check(spec.replace(allow_overfit=True)))["fit"] == "warning"
    nearest = spec.replace(**check(spec).rule("fit").fixes[0])
    assert check(nearest).ok
    assert not check(nearest.replace(pes=2 * nearest.pes, inner_n=nearest.inner_n)).ok


def test_fit_warns_of_a_design_that_spans_dies():
    spec = WIDE.replace(device="u250", pes=64)
    assert "of its 4 dies" in check(spec).rule("fit").message
    assert_fixes_mend(spec, "fit")


def test_fit_says_when_only_the_hls_output_is_too_large(tmp_path):
    result = check(WIDE)
    dsp = (result.resources.dsp + result.hls_resources.dsp) // 2
    device = tmp_path / "d.yaml"
    device.write_text(
        f"{{part: xcu1, lut: 9000000, dsp: {dsp}, bram: 9000, uram: 900, bank_gbps: 99}}"
    )
    rule = check(WIDE.replace(device=device)).rule("fit")
    assert rule.severity == "warning" and "the HLS C++" in rule.message


def test_memory_options():
    assert check(SMALL, size=CUBE, memory="hostile").predicted is None
    with pytest.raises(gemmgen.InputError, match="the spec has no device"):
        check(SMALL, memory="device")
    with pytest.raises(gemmgen.InputError, match="must be one of ideal, ddr"):
        check(SMALL, memory="hbm")


def test_check_imports_nothing_heavy():
    script = (
        "import sys, gemmgen; "
        "gemmgen.check(dict(pes=8, lanes=4, tile_n=8, tile_m=8, device='u250'), size=(9, 9, 9)); "
        "sys.exit(bool({'numpy', 'matplotlib', 'cocotb'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_plain_check_loads_no_feature_that_it_does_not_use():
    unused = ("timing.timeline", "inputs.config", "rules.stream_block", "resources.stream_block")
    script = (
        "import sys, gemmgen; "
        "gemmgen.check(dict(pes=8, lanes=4, tile_n=64, tile_m=64), size=(512, 512, 512)); "
        f"sys.exit(any('gemmgen.' + name in sys.modules for name in {unused}))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
