"""What the key `target` does to the rules and the prediction."""

from random import Random

import pytest

import gemmgen
from gemmgen import Spec, check
from gemmgen.resources import estimate
from gemmgen.sim.cases.draws import draw_spec, draw_trial
from gemmgen.timing import predict

FLOATS = Spec(pes=8, lanes=4, tile_n=32, tile_m=32)
SHORT_STEPS = (8, 5000, 8)


def test_a_cpp_that_exceeds_the_chip_is_refused_only_if_it_is_the_target(tmp_path):
    rtl, hls = (estimate(FLOATS.replace(device="kv260"), output).dsp for output in ("rtl", "hls"))
    assert rtl < hls
    (tmp_path / "chip.yaml").write_text(f"like: kv260\ndsp: {hls - 1}\n")
    spec = FLOATS.replace(device=tmp_path / "chip.yaml")
    assert check(spec).rule("fit").severity == "warning"
    assert "C++" not in check(spec, target="rtl").rule("fit").message
    fit = check(spec, target="hls").rule("fit")
    assert fit.severity == "error"
    assert check(spec.replace(target="hls", **fit.fixes[0])).ok
    with pytest.raises(gemmgen.DesignError, match="fit"):
        gemmgen.generate(spec.replace(target="hls"), tmp_path / "project")


def test_the_cpp_alone_on_a_lattice_chip_is_told_to_take_the_rtl():
    spec = Spec(dtype="int8", pes=2, lanes=2, tile_n=4, tile_m=16, device="ulx3s-85f")
    assert check(spec).rule("fit").ok
    fit = check(spec, target="hls").rule("fit")
    assert fit.severity == "warning" and "Vitis cannot build" in fit.message
    assert list(fit.fixes) == [{"target": "rtl"}]


def test_the_prediction_is_the_targets_and_under_both_the_cpp_stands_beside_the_rtl():
    found = {t: check(FLOATS, SHORT_STEPS, target=t).to_dict() for t in ("rtl", "hls", "both")}
    assert found["both"]["predicted"] == found["rtl"]["predicted"]
    assert found["both"]["predicted_hls"] == found["hls"]["predicted"]
    assert "predicted_hls" not in found["rtl"] and "predicted_hls" not in found["hls"]
    assert found["rtl"]["predicted"]["cycles"] < 16 * 4999 < found["hls"]["predicted"]["cycles"]


@pytest.mark.parametrize("target", ["hls", "both"])
def test_hazard_judges_the_steps_that_the_work_has(target):
    spec = FLOATS.replace(target=target)
    assert check(spec, (64, 5000, 64)).rule("hazard").ok
    hazard = check(spec, SHORT_STEPS).rule("hazard")
    assert "a tile of 8 x 8, whose step is 2 cycles" in hazard.message
    assert "takes 16 in HLS" in hazard.message
    assert hazard.fixes or target == "both"  # there, each would slow the RTL
    for fix in hazard.fixes:
        assert check(spec.replace(**fix), SHORT_STEPS).rule("hazard").ok


def test_the_cpp_has_a_prediction_under_a_shared_memory():
    for seed in range(12):
        rng = Random(seed)
        spec = draw_spec(rng).as_output("hls")
        problem = draw_trial(spec, rng).problem
        assert predict(spec, problem, "ddr").cycles >= 0.95 * predict(spec, problem).cycles


def test_a_card_has_its_launches_and_transfers_beside_the_cycles():
    on_card = check(FLOATS.replace(device="u250"), (512, 512, 512))
    assert on_card.to_dict()["card"]["transferred"] == 3 << 20
    assert "for 1 launch" in str(on_card)
    assert "card" not in check(FLOATS.replace(device="kv260"), (512, 512, 512)).to_dict()
