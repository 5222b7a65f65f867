"""A user's Vitis report, set beside the estimate."""

import json
from pathlib import Path

import pytest

from gemmgen import InputError, Spec
from gemmgen.base import limits
from gemmgen.commands.synth import synth
from gemmgen.resources import estimate

SPEC = Spec(pes=8, lanes=4, tile_n=64, tile_m=64, device="u250")
REPORT = Path(__file__).with_name("csynth.xml").read_text()
SLOW = "<PipelineII>2</PipelineII>"
GOOD = REPORT.replace(SLOW, "<PipelineII>1</PipelineII>")


@pytest.fixture
def read(tmp_path):
    def run(text, spec=SPEC, encoding="utf-8"):
        path = tmp_path / "csynth.xml"
        path.write_text(text, encoding=encoding)
        return synth(spec, csynth=path)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_report_stands_beside_the_hls_estimate(read, encoding):
    result = read(GOOD, encoding=encoding)
    fields = json.loads(json.dumps(result.to_dict()))
    assert fields["ok"]
    assert fields["resources"] == {"lut": 32000, "ff": 41000, "dsp": 170, "bram": 19.5, "uram": 0}
    assert fields["estimated"] == estimate(SPEC, "hls").to_dict()
    assert fields["fmax_mhz"] == 400
    assert "as Vitis estimates it" in str(result)
    assert "II is 1 in every pipelined loop, 2 in all" in str(result)


@pytest.mark.parametrize("ii", ["2", "1 ~ 2", "<range><min>1</min><max>2</max></range>"])
def test_slow_loop_is_named(read, ii):
    result = read(REPORT.replace(SLOW, f"<PipelineII>{ii}</PipelineII>"))
    assert not result.ok
    assert result.to_dict()["slow_loops"] == [
        {"module": "compute_Pipeline_Steps", "name": "Steps", "ii": 2}
    ]
    assert "II=2: loop Steps in compute_Pipeline_Steps" in str(result)


def test_nested_loop_is_found(read):
    result = read(GOOD.replace("<PipelineII>1", "<PipelineII>3", 1))
    assert [(loop.name, loop.ii) for loop in result.slow_loops] == [("Words", 3)]


@pytest.mark.parametrize(
    ("kind", "flagged"),
    [("yes", True), ("yes(flp)", True), ("function", True), ("no", False), ("dataflow", False)],
)
def test_a_whole_function_above_ii_1_is_named(read, kind, flagged):
    interval = "<PipelineInitiationInterval>3</PipelineInitiationInterval>"
    overall = f"{interval}<PipelineType>{kind}</PipelineType>"
    module = (
        "<Module><Name>map_op</Name><PerformanceEstimates><SummaryOfOverallLatency>"
        f"{overall}</SummaryOfOverallLatency></PerformanceEstimates></Module>"
    )
    result = read(GOOD.replace("<ModuleInformation>", f"<ModuleInformation>{module}"))
    assert result.ok != flagged
    assert ("II=3: function map_op" in str(result)) == flagged


def test_a_missed_clock_fails_and_a_thin_margin_is_noted(read):
    slow = GOOD.replace("2.500", "6.5")
    [problem] = read(slow).problems
    assert problem.startswith("Vitis estimates 153.8 MHz, below the spec's clock_mhz of 300")
    slower_spec = read(slow, SPEC.replace(clock_mhz=150))
    assert slower_spec.ok and "the report aimed at 300 MHz" in str(slower_spec)
    margin = GOOD.replace("<Part>", "<ClockUncertainty>0.90</ClockUncertainty><Part>")
    thin, enough = (read(margin.replace("2.500", period)) for period in ("3.333", "2.433"))
    assert thin.ok and "may be missed after routing" in str(thin)
    assert "routing" not in str(enough)


def test_missing_figures_are_not_taken_for_good_ones(read):
    text = REPORT.replace(SLOW, "<PipelineII>undef</PipelineII>").replace("2.500", "0.000")
    result = read(text)
    assert result.fmax_mhz is None
    assert "gives no II for Steps" in str(result)
    assert "II is 1" not in str(result)


def test_report_of_another_design_is_noted(read):
    text = str(read(GOOD, SPEC.replace(name="other", device="u50")))
    assert "the report is for 'gemm', but the spec's name is 'other'" in text
    assert "the report is for xcu250-figd2104-2L-e, but u50 is" in text


def test_too_large_a_design_fails_unless_allowed(read):
    text = GOOD.replace("<DSP>170", "<DSP>20000")
    assert read(text).problems == ("the design needs 20,000 DSP, but u250 has 12,288",)
    assert read(text, SPEC.replace(allow_overfit=True)).ok
    assert read(text, SPEC.replace(device=None)).ok


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not an XML report"),
        (REPORT[:900], r"not an XML report: .*line \d+"),
        ("== Vitis HLS Report for 'gemm'", "not an XML report"),
        ('<?xml version="1.0" encoding="none"?><profile/>', "not an XML report"),
        ('<!DOCTYPE p [<!ENTITY a "b">]><profile>&a;</profile>', "has a DOCTYPE"),
        ("<component/>", "no AreaEstimates/Resources"),
        (REPORT.replace("32000", "many"), "LUT is 'many'"),
        (REPORT.replace("32000", "inf"), "LUT is 'inf'"),
        (REPORT.replace("<FF>41000</FF>", ""), "FF is missing"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_report_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"csynth\.xml: .*{cause}"):
        read(text)


def test_missing_and_oversized_files_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no such file; Vitis writes it as syn/report"):
        synth(SPEC, csynth=tmp_path / "absent.xml")
    with pytest.raises(InputError, match="not a file"):
        synth(SPEC, csynth=tmp_path)
    monkeypatch.setattr(limits, "CSYNTH_BYTES", 100)
    with pytest.raises(InputError, match="the limit is 100 bytes"):
        read(GOOD)
