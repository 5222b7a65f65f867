"""The bench around the RTL: its cache, its checkers, waves and reports."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.outputs import edit, run_rtl, slow

from gemmgen import InputError, Spec, ToolError
from gemmgen.base import cache
from gemmgen.design.problem import Problem
from gemmgen.emit import rtl
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.rtl import bench_build, open_session, run_cocotb
from gemmgen.sim.session import run_images

SPEC = Spec(dtype="int16", acc_dtype="int32", pes=4, tile_n=8, lanes=2, tile_m=8, a_width=2)
CASES = [random_case(SPEC, Problem(*size), 1) for size in [(21, 9, 17), (3, 2, 1), (2, 0, 2)]]


def run(cases=CASES, **options):
    return run_rtl(cases[0].spec, [case.call for case in cases], optimize=False, **options)


def verify(cases=CASES, **options):
    outcomes = run(cases, **options)
    for case, outcome in zip(cases, outcomes, strict=True):
        case.verify(outcome)
    return outcomes


def test_size_memory_and_seed_need_no_rebuild_and_a_seed_repeats():
    ideal, reports = verify(), []
    hostile = verify(memory="hostile", seed=4, progress=lambda *report: reports.append(report))
    assert {stage for stage, _, _ in reports} == {"simulating the RTL"}
    total = sum(outcome.counters["compute"] for outcome in ideal)
    assert reports[0][1:] == (0, total)
    assert reports[-1][1:] == (total, total)
    assert verify(memory="hostile", seed=4)[0].counters == hostile[0].counters != ideal[0].counters


@pytest.mark.slow
def test_a_damaged_simulator_is_rebuilt():
    # A design of its own, because other tests may be running theirs.
    patch = edit("gemm.sv", "endmodule", "endmodule  // to be damaged")
    simulator = bench_build.build(SPEC, patch=patch, optimize=False)
    simulator.write_bytes(simulator.read_bytes()[:1000])
    verify(patch=patch)


def test_the_traces_hold_the_operands_and_the_sums():
    case = CASES[1]
    streams = verify([case], trace=True)[0].streams
    a, b = (case.call.buffers[name].data.view("<u2") for name in "ab")
    lda, ldb = (case.call.arguments[name] for name in ("lda", "ldb"))
    columns = [[[a[k], a[lda + k]], [a[2 * lda + k], 0]] for k in range(2)]
    assert streams["a"].tolist() == np.reshape(columns, (4, 2)).tolist()
    assert streams["b"].tolist() == [[b[0], 0], [b[ldb], 0]]
    assert streams["drain"].tolist() == [[int(total) % 2**32, 0] for total in case.expected.ravel()]


@pytest.mark.slow
def test_waves_are_written_whole_under_any_path(tmp_path, monkeypatch):
    folder = tmp_path / "mes ondes; é"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    [outcome] = verify(CASES[1:2], waves=folder / "run 1.vcd")
    assert [path.name for path in folder.iterdir()] == ["run 1.vcd"]
    header, _, changes = (folder / "run 1.vcd").read_text().partition("$enddefinitions")
    assert all(name in header for name in ("m_axi_gmem0_ARADDR", "u_pe", "a_valid"))
    clock = re.search(r"\$var wire 1 (\S+) ap_clk", header)[1]
    assert changes.splitlines().count(f"1{clock}") > outcome.counters["total"]


@pytest.mark.slow
def test_waves_as_fst(tmp_path):
    try:
        verify(CASES[1:2], waves=tmp_path / "run.fst")
    except ToolError as error:
        assert "or name a .vcd file" in str(error)
        pytest.skip("no lz4 or zlib headers")
    assert (tmp_path / "run.fst").read_bytes()[:9] == (329).to_bytes(9)  # the header block


@pytest.mark.parametrize("name", ["waves.txt", "file/waves.vcd"])
def test_waves_that_cannot_be_written_are_refused_before_the_build(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=name):
        run(waves=tmp_path / name, progress=pytest.fail)


def test_ctrl_c_keeps_the_old_waves(tmp_path):
    def interrupt(stage, done, total):
        if stage == "simulating the RTL":
            raise KeyboardInterrupt

    (tmp_path / "run.vcd").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        run(waves=tmp_path / "run.vcd", progress=interrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_hang_names_its_streams_and_the_next_call_runs():
    patch = edit(
        "array/gg_core.sv", "(row_drained),\n    .row_queued_o", "('0),\n    .row_queued_o"
    )
    hung, *others = run(patch=patch)
    assert hung.failure.startswith("hang: nothing has moved")
    assert re.search(r"starved streams .*: .*sums\n  blocked streams .*: .*\bstep\b", hung.failure)
    assert re.search(r"exhausted credits: .*u_sequencer\.u_queue_rows", hung.failure)
    for case, outcome in zip(CASES[1:], others, strict=True):
        case.verify(outcome)


@pytest.mark.parametrize(
    ("name", "old", "new", "report"),
    [
        (
            "common/gg_skid.sv",
            "if (present) out_data_o",
            "out_data_o",
            r"\w: a word was lost: its data",
        ),
        slow(
            "memory/gg_burst_reader.sv",
            "(freed_q)",
            "(r_valid_i || freed_q)",
            "more credits come back",
        ),
        slow("memory/gg_tile_walker.sv", "items_left[1:0] == 1;", "'0;", "hang: .* still busy"),
        slow(
            "control/gg_control.sv",
            "isr_q != 0;",
            "isr_q != 0 && $past(isr_q) != 0;",
            "bench counted",
        ),
        slow(
            "control/gg_memory_shell.sv",
            "(stored && !window_is_reading)",
            "(w_valid_o && w_ready_i && w_last_o)",
            "done was raised while",
        ),
    ],
    ids=["handshake", "credits", "endless", "counter", "early-done"],
)
def test_each_checker_can_fail(name, old, new, report):
    # Long enough to fill every queue; with stride 0 an endless batch stays within its buffers.
    case = random_case(SPEC, Problem(8, 600, 1), 1)
    [outcome] = run([case], memory="hostile", patch=edit(name, old, new))
    assert re.search(report, outcome.failure)


def test_every_stream_between_the_cores_parts_is_watched():
    streams = set(re.findall(r"\((\w+)_ready\)", rtl.files(SPEC)["array/gg_core.sv"]))
    binds = bench_build._read("gg_bench_binds.sv")["gg_bench_binds.sv"]
    assert streams == set(re.findall(r"bind gg_core gg_handshake_checker .* watch_(\w+)", binds))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [SPEC, SPEC.replace(dtype="int4", pes=3, tile_n=6, a_width=1, k_width=4, drain_width=8)],
    ids=["plain", "wide"],
)
def test_a_chain_of_separate_pe_models_is_the_same_cycle_for_cycle(monkeypatch, spec):
    cases = [random_case(spec, case.problem, 1) for case in CASES]
    whole = verify(cases, memory="hostile")
    monkeypatch.setattr(bench_build, "_is_large", lambda spec: True)
    for one, other in zip(whole, verify(cases, memory="hostile"), strict=True):
        assert one.counters == other.counters
    calls = {unit: case.call for unit, case in enumerate(cases)}
    with open_session(spec.replace(units=len(calls)), optimize=False) as session:
        [together] = run_images(session, [calls])
    for unit, case in enumerate(cases):
        case.verify(together[unit])


@pytest.mark.parametrize("link", ["b", slow("a"), slow("control"), slow("drain")])
def test_a_cut_link_is_reported_where_the_pes_are_separate_models(monkeypatch, link):
    monkeypatch.setattr(bench_build, "_is_large", lambda spec: True)
    patch = edit("array/gg_array.sv", f"= g_pe[p-1].{link};", f"= p == 2 ? '0 : g_pe[p-1].{link};")
    [outcome] = run(CASES[:1], patch=patch)
    assert "elements of C differ from numpy" in CASES[0].judge(outcome).message


def test_run_cocotb_tells_failed_tests_from_passed_ones():
    results = run_cocotb(SPEC, Path(__file__).with_name("failing_cocotb.py"), payload=2)
    assert results["passes"] is None
    assert "not three" in results["fails"]


@pytest.mark.slow
def test_a_cold_build_works_under_a_path_with_spaces_and_accents(tmp_path, monkeypatch):
    folder = tmp_path / "ca ché, 100%"
    folder.mkdir()
    for shared in ("tools", "ccache"):
        if (cache.root() / shared).exists():
            (folder / shared).symlink_to(cache.root() / shared)
    monkeypatch.setenv("GEMMGEN_CACHE", str(folder))
    verify()
