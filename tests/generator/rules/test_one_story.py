"""What `check` says of an accepted design agrees with itself, and its fixes keep their word."""

import pickle
import random
import re
from collections import Counter

import pytest
from support.passing_designs import passing_keys

import gemmgen.rules
from gemmgen import Spec, check

SPEED_RULES = {"edge": 1, "bandwidth": 1, "drain": 1, "hazard": 1.005, "bus": 1.005}
DGEMM = Spec(
    dtype="float64",
    pes=5,
    tile_n=40,
    lanes=32,
    tile_m=320,
    a_burst=1,
    layouts="NN,NT",
    device="u250",
)


def draw_work(rng, spec):
    def call():
        n, k, m = (rng.choice([1, 32, 128, 384, 1024, rng.randint(1, 700)]) for _ in range(3))
        layout, batch = rng.choice(spec.layouts), rng.choice([1, 1, 1, 6])
        return gemmgen.Problem(n, k, m, layout, batch, count=rng.choice([1, 1, 12]))

    return [call() for _ in range(rng.choice([1, 1, 3]))]


def verified_fixes(seed):
    """Holds one design to the properties, and counts its fixes by rule."""
    rng = random.Random(seed)
    spec = Spec(**passing_keys(rng))
    options = {"workload": draw_work(rng, spec), "memory": rng.choice(["ideal", "ideal", "ddr"])}
    result = check(spec, **options)
    told = result.judged_prediction
    for rule in result.rules:
        if rule.ok:
            shares = re.findall(r"([0-9.]+)%", rule.message)
            assert all(float(share) <= 100 for share in shares), (seed, rule.message)
    if speed := re.search(r"expect (\S+) GOp/s", result.rule("bandwidth").message):
        assert speed[1] == f"{told.gops:,.1f}", seed
    if told.limit == "memory":
        assert speed, seed
    for rule in result.warnings:
        for fix in rule.fixes:
            after = check(spec.replace(**fix), **options)
            assert after.ok and after.rule(rule.name).ok, (seed, rule.name, fix)
            if rule.name in SPEED_RULES:
                cycles = after.judged_prediction.cycles
                assert cycles <= SPEED_RULES[rule.name] * told.cycles, (seed, rule.name, fix)
    return Counter({rule.name: len(rule.fixes) for rule in result.warnings})


def test_a_fix_removes_its_warning_and_is_no_slower():
    fixes = sum(map(verified_fixes, range(16)), Counter())
    assert all(fixes[name] for name in ("edge", "bandwidth", "drain", "hazard", "fit"))


@pytest.mark.slow
def test_many_more_designs():
    assert sum(map(verified_fixes, range(16, 100)), Counter()).total() > 100


def test_with_a_device_its_speed_leads():
    result = check(DGEMM, size=(8192, 8192, 8192), layout="NT")
    ideal, on_device = result.predicted, result.predicted_on_device
    assert (ideal.memory, ideal.limit) == ("ideal", "compute")
    assert (on_device.memory, on_device.limit) == ("device", "memory")
    assert on_device.gops < 0.55 * ideal.gops
    assert f"expect {on_device.gops:,.1f} GOp/s" in result.rule("bandwidth").message
    assert result.rule("bandwidth").fixes[0] == {"a_burst": 4}
    assert f"predicted   {on_device.cycles:,} cycles under device memory" in str(result)
    assert "compute:" not in str(result)
    assert result.to_dict()["predicted_on_device"]["cycles"] == on_device.cycles
    assert "predicted_on_device" not in check(DGEMM.replace(device=None), (8, 8, 8)).to_dict()


def test_the_tails_of_a_workload_are_not_called_one_tiles():
    spec = Spec(dtype="int8", pes=8, lanes=8, tile_n=64, tile_m=64)
    one = check(spec, size=(64, 512, 64)).rule("drain").message
    assert one.startswith("the last tile leaves in 512 cycles")
    many = check(spec, workload=[gemmgen.Problem(64, 512, 64, count=3)]).rule("drain").message
    assert many.startswith("the 3 calls' last tiles leave in 1,536 cycles")


def test_fixes_are_searched_once_and_only_when_read(monkeypatch):
    searched = []
    real = gemmgen.rules.find_fixes

    def recorded(subject, rule, *more):
        searched.append(rule.__name__)
        return real(subject, rule, *more)

    monkeypatch.setattr(gemmgen.rules, "find_fixes", recorded)
    spec = Spec(dtype="int8", pes=2, lanes=2, tile_n=2, tile_m=4)
    assert any(
        "hazard" in note for note in gemmgen.simulate(spec, size=(4, 4, 4), backend="numpy").notes
    )
    result = check(spec)
    assert not searched
    assert len(result.rule("hazard").fixes) == len(result.rule("hazard").reasons) > 0
    assert searched == ["hazard"]


def test_a_result_can_be_pickled_with_its_fixes():
    result = check(DGEMM.replace(pes=2), size=(80, 512, 320), layout="NT")
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_a_warning_that_nothing_removes_still_names_what_helps():
    # Short bursts starve the long products, but the C port holds back the short one in any design.
    array = {"pes": 10, "tile_n": 140, "lanes": 8, "tile_m": 80, "k_width": 16, "a_burst": 1}
    spec = Spec(dtype="int8", **array, a_width=1, device="kv260")
    work = [gemmgen.Problem(128, 384, 384, count=8), gemmgen.Problem(128, 32, 128, batch=12)]
    before = check(spec, workload=work)
    rule = before.rule("bandwidth")
    assert not rule.ok and not rule.fixes
    assert rule.to_dict()["relief"]["changes"] == {"a_burst": 4}
    assert "no fix removes this, but --a-burst 4 helps" in str(rule)
    after = check(spec.replace(a_burst=4), workload=work)
    assert after.ok and after.judged_prediction.cycles < 0.7 * before.judged_prediction.cycles


def test_no_fix_is_another_with_idle_keys_added():
    spec = Spec(dtype="q8_0", pes=4, lanes=4, tile_n=16, tile_m=16, bus_bytes=4)
    assert check(spec).rule("bandwidth").fixes == ({"bus_bytes": 64},)


def test_a_small_loss_is_not_told_as_two_equal_speeds():
    spec = Spec(dtype="q8_0", b_dtype="q4_0", pes=2, lanes=2, tile_n=8, tile_m=16)
    message = check(spec, size=(2, 32, 2)).rule("bandwidth").message
    assert re.search(r"that costs [0-9.]+% of the run, so expect 0.4 GOp/s$", message)


def test_no_safe_k_of_zero_is_offered():
    rule = check(Spec(dtype="int32", pes=4, lanes=4, tile_n=16, tile_m=16)).rule("overflow")
    assert rule.message.startswith("even one worst-case term overflows int32")


def test_a_lattice_chip_need_not_hold_the_hls_kernel():
    spec = Spec(dtype="float16", pes=8, lanes=4, tile_n=32, tile_m=32, device="ecp5-85f")
    assert not check(spec, target="hls").rule("fit").ok
    assert check(spec).rule("fit").ok


def test_a_wait_between_tiles_is_not_put_down_to_a_port_that_keeps_up():
    keys = {"pes": 3, "lanes": 4, "k_width": 8, "a_burst": 4, "tile_n": 18, "tile_m": 32}
    spec = Spec(dtype="int8", device="pynq-z2", layouts="NN", a_width=1, **keys)
    message = check(spec, size=(64, 64, 64)).rule("bandwidth").message
    assert "waits for data between tiles; expect 16.3 GOp/s instead of 16.5" in message
