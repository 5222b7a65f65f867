"""`explore`: what it finds, what it is allowed, and what it refuses."""

from itertools import product
from pathlib import Path

import pytest

import gemmgen
from gemmgen import Problem, Spec, check, explore
from gemmgen.design.devices import load_device
from gemmgen.resources import estimate
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import load, routable
from gemmgen.rules.repair import first_error
from gemmgen.rules.table import REFUSING
from gemmgen.search import coarse
from gemmgen.search.result import MEASURES
from gemmgen.timing import predict
from gemmgen.timing.bounds import bounds

WORKLOADS = Path(__file__).parents[3] / "examples" / "workloads"
SMALL = {"device": "pynq-z2", "dtype": "int16", "size": (100, 90, 70)}


def brute_force(pins, ranges, size, share):
    """Every design that the rules accept within the budget, and its cycles by the bounds."""
    room = load_device(pins["device"]).chip.scaled(share)
    for values in product(*ranges.values()):
        spec = Spec(**pins, **dict(zip(ranges, values, strict=True)))
        if not first_error(Subject(spec), REFUSING) and load(estimate(spec), room) <= 1:
            yield spec, bounds(spec, Problem(*size), "device").cycles


@pytest.mark.parametrize("whole", [True, False], ids=["searched whole", "surveyed and climbed"])
def test_it_finds_the_optimum_of_brute_force(whole, monkeypatch):
    pins = {"device": "pynq-z2", "dtype": "int16", "tile_n": 24, "tile_m": 16, "k_width": 1}
    pins |= {"target": "rtl"}
    pins |= {"units": 1, "b_ports": 1, "bus_bytes": 8, "drain_width": 16, "drain_rows": 1}
    ranges = {"pes": range(1, 25), "lanes": (1, 2, 4, 8, 16), "a_width": (1, 2, 4)}
    ranges["a_burst"] = (1, 2, 4, 8, 16)
    if whole:
        ranges["a_burst"], pins["a_burst"] = [4], 4
    else:
        monkeypatch.setattr(coarse, "WHOLE_SPACE", 0)
    size = (100, 90, 70)
    unpinned = {key: value for key, value in pins.items() if key not in ranges}
    bounded = dict(brute_force(unpinned, ranges, size, 0.4))
    assert len(set(bounded.values())) > 10
    near = [spec for spec, cycles in bounded.items() if cycles < 1.2 * min(bounded.values())]
    cycles = [predict(spec, Problem(*size), "device").cycles for spec in near]
    assert explore(**pins, size=size, budget="40%").best.cycles == min(cycles)


@pytest.fixture(scope="module")
def training():
    return explore(device="u250", dtype="int8", workload=WORKLOADS / "training.yaml", budget="die")


def test_every_design_passes_check_within_the_budget_and_is_ranked(training):
    assert len(training.designs) == 8
    assert [d.cycles for d in training.designs] == sorted(d.cycles for d in training.designs)
    for design in training.to_dict()["designs"] + training.to_dict()["pareto"]:
        result = check(design["spec"], workload=WORKLOADS / "training.yaml", memory="device")
        assert result.ok
        assert design["spec"]["layouts"] == ["NN", "NT", "TN"]
        assert design["cycles"] == result.predicted.cycles
        assert design["resources"] == result.resources.to_dict()
        assert load(result.resources, routable(load_device("u250").each_die[0])) <= 1


def test_no_listed_design_beats_one_of_the_pareto_front(training):
    assert len(training.pareto) >= 3
    for design in training.pareto:
        faster = [d for d in training.designs + training.pareto if d.cycles < design.cycles]
        assert any(all(cost(design) < cost(d) for d in faster) for cost in MEASURES.values())
    assert "Pareto front" in str(training) and "LUT" in training.for_page()["plots"]


@pytest.mark.parametrize(
    "pins",
    [
        {"pes": 6},
        {"tile_n": 36, "lanes": 2},
        {"inner_n": 3, "inner_m": 12},
        {"pes": 9, "tile_n": 27, "tile_m": 20, "inner_m": 10, "drain_rows": 2},
        {"a_width": 1, "k_width": 2, "a_burst": 3, "drain_width": 12, "clock_mhz": 50},
    ],
    ids=str,
)
def test_pins_hold(pins):
    designs = explore(**SMALL, **pins, top=3).designs
    assert designs
    for design in designs:
        assert design.spec.to_dict().items() >= pins.items()
        assert check(design.spec).ok


def test_under_the_hls_target_the_warnings_are_about_hls():
    result = explore(**SMALL | {"dtype": "float32"}, target="hls", budget="100%", k_width=1)
    (fit,) = [rule for rule in result.warnings if rule.name == "fit"]
    assert fit.message.startswith("on pynq-z2 the HLS C++")
    assert "the RTL is" not in fit.message


def test_a_layout_that_is_built_in_is_fast_too():
    keys = {"device": "u250", "dtype": "float64", "budget": "die", "size": (8192, 8192, 8192)}
    best = explore(**keys, layouts="NN,NT,TN,TT", lanes=32, k_width=1).best
    for layout in best.spec.layouts:
        cycles = check(best.spec, keys["size"], layout).predicted_on_device.cycles
        assert cycles <= 1.02 * best.cycles


@pytest.mark.slow
def test_units_fill_the_dies_of_a_card_unless_one_is_pinned():
    keys = {"device": "u250", "dtype": "float64", "size": (8192, 8192, 8192), "k_width": 1}
    die = routable(load_device("u250").die)
    result = explore(**keys, lanes=8)
    assert [result.best.spec.unit_dies.count(die) for die in range(4)] == [2, 1, 2, 2]
    assert result.best.predicted.utilization >= 0.97
    for design in result.designs + result.pareto:
        assert check(design.spec).rule("fit").ok
    assert result.best.resources == check(result.best.spec).resources
    assert load(explore(**keys, lanes=8, units=1, target="rtl").best.resources, die) > 3


@pytest.mark.slow
def test_a_small_die_is_used_where_luts_are_the_limit():
    keys = {"device": "u250", "size": (8192, 8192, 8192), "target": "hls", "top": 1}
    assert explore(**keys).best.cycles <= 1.02 * explore(**keys, units=7).best.cycles


@pytest.mark.slow
def test_units_are_judged_by_the_longest_chain_that_fits_and_not_by_a_round_one():
    """A die has the DSPs for two chains of 18 PEs, or for three of 12."""
    keys = {"device": "u250", "dtype": "int8", "size": (8192, 8192, 8192), "top": 1}
    keys |= {"lanes": 8, "k_width": 16, "b_ports": 1, "bus_bytes": 64, "target": "rtl"}
    best = explore(**keys).best.spec
    assert (best.units, best.pes) == (7, 18)


@pytest.mark.parametrize(("device", "tokens"), [("u55c", 85), ("kv260", 4.6)])
def test_decoding_reads_its_weights_through_many_ports(device, tokens):
    work = WORKLOADS / "llama_7b_decode.yaml"
    keys = {"dtype": "int8", "b_dtype": "int4", "clock_mhz": 300}
    best = explore(device=device, workload=work, **keys).best
    assert 1 / best.predicted.seconds >= tokens
    # A Zynq's Linux cannot allocate the 3 GiB of weights.
    assert check(best.spec, workload=work).rule("capacity").ok == (device == "u55c")


def test_large_matrices_get_ranges_of_banks():
    keys = {"device": "u50", "size": (16384, 16384, 16384), "units": 1, "b_ports": 1, "top": 1}
    keys |= {"pes": 8, "lanes": 8, "k_width": 1, "tile_n": 128, "tile_m": 128}
    keys |= {"a_width": 1, "a_burst": 4, "drain_rows": 16}
    assert explore(**keys).best.spec.banks == ("0:3", "4:7", "8:11")
    assert "capacity" in explore(**keys, banks="0,1,2").error


@pytest.mark.slow
def test_it_says_when_its_winner_rounds_differently():
    keys = SMALL | {"dtype": "bfloat16", "size": (256, 256, 256), "lanes": 2}
    fused = explore(**keys)
    assert fused.best.spec.k_width > 1
    assert "rounds differently from k_width 1" in fused.to_dict()["notes"][0]
    assert "rounds differently" in " ".join(str(fused).split())
    assert "rounds" not in " ".join(explore(**keys, k_width=1).notes)


def test_the_hls_target_counts_hls_resources():
    best = explore(**SMALL | {"dtype": "float32"}, target="hls", budget=0.5).best
    assert best.resources == check(best.spec).hls_resources
    assert best.resources.dsp <= 110


def test_the_best_is_written_as_a_spec_but_over_nothing(tmp_path):
    path = tmp_path / "best.yaml"
    best = explore(**SMALL, lanes=4, output=path).best
    assert gemmgen.load(path) == best.spec
    with pytest.raises(gemmgen.InputError, match="already exists"):
        explore(**SMALL, lanes=2, output=path)
    assert gemmgen.load(path) == best.spec


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"budget": "0.1%"}, "No design fits 0.1% of pynq-z2"),
        ({"pes": 1024, "lanes": 32}, "DSP (of 220)"),
        ({"lanes": 3}, "lanes is 3, but it must be a power of two"),
        ({"pes": 16, "lanes": 4, "tile_m": 16, "a_width": 1}, "feeding a column of A"),
        ({"b_dtype": "float32"}, "both be integers"),
    ],
)
def test_finding_nothing_says_why(keys, cause, tmp_path):
    result = explore(**SMALL | keys, output=tmp_path / "best.yaml")
    assert (result.to_dict()["ok"], result.to_dict()["designs"]) == (False, [])
    assert cause in " ".join(str(result).split())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"device": None}, "needs a device"),
        ({"size": None}, "needs work"),
        ({"size": (0, 8, 8)}, "needs work"),
        ({"budget": "50"}, "did you mean 50%"),
        ({"budget": "lots"}, "must be a share of the device"),
        ({"memory": "hostile"}, "no prediction"),
        ({"layout": "TT", "layouts": "NN"}, "the work needs TT"),
        ({"verify": -1}, "verify is -1"),
        ({"jobs": 2, "scheduler": "x"}, "keep one"),
        ({"pe": 4}, "unknown key"),
    ],
)
def test_bad_input(keys, cause):
    with pytest.raises(gemmgen.InputError, match=cause):
        explore(**SMALL | keys)


def test_a_long_workload_is_searched_by_stand_ins_and_ranked_whole():
    work = [(16 + 3 * i, 200 - i, 24 + i) for i in range(60)]
    best = explore(device="pynq-z2", dtype="int16", workload=work, lanes=4, k_width=1, top=1).best
    assert best.cycles == check(best.spec, workload=work, memory="device").predicted.cycles
    by_hand = Spec(device="pynq-z2", dtype="int16", pes=16, lanes=4, tile_n=64, tile_m=64)
    assert best.cycles < check(by_hand, workload=work, memory="device").predicted.cycles


@pytest.mark.parametrize(("name", "gmacs"), [("bert_base", 11.17), ("resnet50", 4.09)])
def test_the_example_workloads_have_their_networks_published_size(name, gmacs):
    spec = Spec(pes=8, lanes=8, tile_n=64, tile_m=64, layouts="NN,NT")
    macs = check(spec, workload=WORKLOADS / f"{name}.yaml").predicted.macs
    assert macs / 1e9 == pytest.approx(gmacs, abs=0.01)


def test_by_default_the_winner_suits_both_outputs_and_says_what_the_rtl_alone_gains(tmp_path):
    keys = {"device": "pynq-z2", "size": (256, 256, 256), "units": 1, "b_ports": 1, "top": 1}
    keys |= {"lanes": 1, "k_width": 1, "tile_m": 64, "a_width": 1, "a_burst": 4, "inner_n": 2}
    both, rtl = explore(**keys), explore(**keys, target="rtl", output=tmp_path / "rtl.yaml")
    checked = check(both.best.spec, keys["size"], memory="device")
    assert checked.rule("fit").ok and not check(rtl.best.spec, target="both").rule("fit").ok
    assert 0.01 < both.rtl_gain <= both.best.cycles / rtl.best.cycles - 1
    assert f"--target rtl would be at least {both.rtl_gain:.0%} faster" in both.notes[-1]
    assert both.to_dict()["designs"][0]["predicted_hls"]["cycles"] == checked.predicted_hls.cycles
    assert not rtl.notes and gemmgen.load(tmp_path / "rtl.yaml").target == "rtl"


def test_the_hls_target_promises_no_fewer_cycles_than_the_sequencer_needs():
    keys = {"device": "pynq-z2", "size": (2, 25_000, 2), "k_width": 1, "units": 1, "b_ports": 1}
    best = explore(**keys, target="hls", top=1).best
    assert best.cycles >= 16 * 24_999
    assert best.cycles == check(best.spec, keys["size"]).predicted_on_device.cycles


def test_tiny_work_on_a_card_gets_one_unit_since_each_must_be_launched():
    result = explore(device="u250", dtype="int8", size=(64, 64, 64), target="rtl", top=1)
    assert result.best.spec.units == 1
    assert result.to_dict()["designs"][0]["card"]["launches"] == 1
