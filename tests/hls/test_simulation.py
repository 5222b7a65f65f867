"""The C++ simulator: what it counts, and that each of its checks can fail."""

from dataclasses import replace

import numpy as np
import pytest
from support.outputs import edit, run_hls, slow

from gemmgen import Spec
from gemmgen.base.errors import InputError, ToolError
from gemmgen.design.datapath import hls_hazard_cycles
from gemmgen.design.keys import EPILOGUES, LAYOUTS
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.call import Buffer
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.hls import open_session
from gemmgen.sim.session import run_images

SPEC = Spec(pes=4, lanes=2, tile_n=40, tile_m=8, drain_rows=1)
RAGGED = random_case(SPEC, Problem(45, 70, 11), seed=1)
ONE_SUM = random_case(SPEC, Problem(1, 9, 1), seed=2)


def run(*cases, spec=SPEC, mode="bounded", **options):
    return run_hls(spec, [case.call for case in cases], mode=mode, optimize=False, **options)


def test_bubbles_come_only_within_steps_shorter_than_the_hazard():
    full_tiles = random_case(SPEC, Problem(80, 3, 16, batch=2))
    shrunk = random_case(SPEC, Problem(57, 3, 8))  # the edge tile has 5 of 10 rows of PEs
    assert [outcome.counters for outcome in run(full_tiles, shrunk, ONE_SUM, mode="fast")] == [
        {"compute": 8 * 3 * 40, "hazard": 0},
        {"compute": 3 * (40 + 20), "hazard": 0},
        {"compute": 9, "hazard": 8 * (hls_hazard_cycles(SPEC) - 1)},
    ]


def test_a_large_call_is_exact_and_reports_progress():
    case, reports = random_case(SPEC, Problem(130, 520, 130)), []
    case.verify(run(case, mode="fast", progress=lambda *report: reports.append(report))[0])
    done = [count for stage, count, total in reports if total == 33 * 65 * 520]
    assert done == sorted(done) and 0 == done[0] < done[1] < done[-1] == 33 * 65 * 520


def test_a_shallow_stream_deadlocks_only_when_bounded_and_is_named():
    shallow = edit("kernel/config.h", "kColumnsDepth = 80", "kColumnsDepth = 20")
    RAGGED.verify(run(RAGGED, mode="fast", patch=shallow)[0])
    stuck, after = run(RAGGED, ONE_SUM, patch=shallow)
    assert stuck.failure.startswith("deadlock")
    assert "stream a_columns[1] is full at 20 words: split_a waits for feed_a" in stuck.failure
    assert "stream a_columns[0] is empty: feed_a waits for split_a" in stuck.failure
    ONE_SUM.verify(after)


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        (
            "sequencer.h",
            "Counter<1, kHazardCycles>",
            "Counter<1, kHazardCycles - 1>",
            "read 15 cycles after it was updated, but the declared dependence distance is 16",
        ),
        (
            "epilogue.h",
            "pop<DrainWord>(drain);  //",
            "//",
            "stream drain_chain[0] from merge_first is left with 1 unread",
        ),
        ("writer.h", "left > 0; --left", "left > 1; --left", "a burst unfinished on `c`"),
        (
            "plan.h",
            "block.lines = along_k ? lines : job.k",
            "block.lines = along_k ? lines : job.k + 1",
            "`b` has a read out of bounds",
        ),
        slow("pe.h", "distance=kHazardCycles", "distance=17", "declared dependence distance is 17"),
        slow("sequencer.h", "      age.advance();", "", "b_chain[0] does not end"),
        slow("writer.h", "if (word.first())", "if (!word.first())", "written with no request"),
        slow("sequencer.h", "word.last_k = k.last()", "word.last_k = false", "drain_chain[0] is"),
    ],
)
@pytest.mark.parametrize("mode", ["fast", "bounded"])
def test_a_planted_fault_is_reported(mode, path, old, new, message):
    [outcome] = run(ONE_SUM, mode=mode, patch=edit(f"kernel/{path}", old, new))
    assert message in outcome.failure


def test_too_many_requests_in_flight_are_reported():
    greedy = edit("kernel/bursts.h", "Reader::kOutstanding>", "Reader::kOutstanding + 1>")
    assert "`a` has more than 32 read requests outstanding" in run(RAGGED, patch=greedy)[0].failure


@pytest.mark.parametrize("mode", ["fast", "bounded"])
def test_a_writer_that_would_hang_the_adapter_is_reported(mode):
    tall = random_case(SPEC, Problem(300, 1, 1))
    tall.verify(run(tall, mode=mode)[0])
    lazy = edit("kernel/config.h", "kOpenWrites = 32", "kOpenWrites = 33")
    assert "more than 32 write responses uncollected" in run(tall, mode=mode, patch=lazy)[0].failure


def test_a_session_takes_calls_that_read_the_results_of_earlier_ones():
    x = np.random.default_rng(0).integers(-2, 3, (16, 16)).astype(np.float32)
    sizes = dict(n=16, k=16, m=16, lda=16, ldb=16, ldc=16, batch=1)
    with open_session(SPEC, optimize=False) as session:
        a = session.memory.allocate(x.nbytes)
        session.memory.write(a, x.view(np.uint8))
        square = session.memory.allocate(x.nbytes)
        assert session.run({0: dict(sizes, a=a, b=a, c=square)})[0].failure is None
        stray = session.run({0: dict(sizes, a=a + 64, b=a, c=session.memory.allocate(1024))})[0]
        assert "`a` has a read out of bounds" in stray.failure
        # The memory grows after the process has started, and two units share the rows.
        cube = session.memory.allocate(1 << 20)
        halves = {u: dict(sizes, n=8, a=square + 512 * u, b=a, c=cube + 512 * u) for u in (0, 1)}
        endings = session.run(halves)
        assert [(e.failure, e.counters["compute"]) for e in endings.values()] == [(None, 256)] * 2
        found = session.memory.read(cube, x.nbytes).view(np.float32).reshape(16, 16)
    np.testing.assert_array_equal(found, x @ x @ x)


def test_a_session_takes_a_call_after_ctrl_c_in_another():
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    long = random_case(SPEC, Problem(130, 520, 130))
    with open_session(SPEC, optimize=False) as session:
        with pytest.raises(KeyboardInterrupt):
            run_images(session, [{0: long.call}], progress=interrupt)
        ONE_SUM.verify(run_images(session, [{0: ONE_SUM.call}])[0][0])


def test_words_too_wide_for_one_stream_are_cut_over_several():
    keys = dict(dtype="int32", acc_dtype="int64", out_dtype="int8", epilogue="bias", bus_bytes=128)
    spec = Spec(pes=2, lanes=128, tile_n=2, tile_m=256, k_width=2, b_ports=8, **keys)
    case = random_case(spec, Problem(3, 5, 300))
    [outcome] = run(case, spec=spec, trace=True)
    case.verify(outcome)
    assert outcome.streams["drain"].shape == (3 * 3, 128)


def test_skewed_cascades_are_exact_in_segments_of_uneven_size():
    spec = Spec(dtype="int8", pes=17, lanes=2, tile_n=34, tile_m=8, k_width=4, drain_rows=1)
    # The tiles end inside each segment, and a row of one word is shorter than the skew.
    sizes = [(40, 9, 9), (24, 1, 1), (31, 22, 2), (13, 0, 3)]
    cases = [random_case(spec, Problem(*size), edges=True) for size in sizes]
    outcomes = run(*cases, spec=spec)
    for case, outcome in zip(cases, outcomes, strict=True):
        case.verify(outcome)
    assert [outcomes[1].counters[name] for name in ("compute", "hazard")] == [2, 0]


def test_an_access_past_a_short_buffer_fails_that_call_alone():
    a = RAGGED.call.buffers["a"]
    buffers = {**RAGGED.call.buffers, "a": Buffer(a.address, a.data[: -SPEC.bus_bytes])}
    short = replace(RAGGED, call=replace(RAGGED.call, buffers=buffers))
    failed, after = run(short, RAGGED)
    assert failed.failure.startswith("read_a: `a` has a read out of bounds")
    RAGGED.verify(after)


def test_a_refused_call_may_not_even_read():
    arguments = {**RAGGED.call.arguments, "ldc": RAGGED.call.arguments["ldc"] + 1}
    misaligned = replace(RAGGED, call=replace(RAGGED.call, arguments=arguments))
    assert run(misaligned)[0].failure is None
    careless = edit("kernel/decode.h", "is_aligned<FormatC>(ldc, stride_c, batch)", "true")
    assert "has a read out of bounds" in run(misaligned, patch=careless)[0].failure


def test_every_part_is_clean_under_the_sanitizers():
    keys = dict(dtype="int8", out_dtype="int8", k_width=2, layouts=LAYOUTS, epilogue=EPILOGUES)
    spec = SPEC.replace(**keys, drain_width=4)
    sizes = [(45, 37, 11), (1, 1, 1), (3, 0, 9), (0, 4, 4)]
    problems = [Problem(*size, layout, batch=2) for layout in LAYOUTS for size in sizes]
    cases = [random_case(spec, problem, edges=True, scatter=True) for problem in problems]
    for mode in ("fast", "bounded"):
        for case, outcome in zip(
            cases, run(*cases, spec=spec, mode=mode, sanitize=True), strict=True
        ):
            case.verify(outcome)


def test_a_sanitizer_report_fails_that_call_alone():
    small_ram = edit("kernel/pe.h", "sums[larger(kStepCycles, 2)]", "sums[kStepCycles - 1]")
    before, crashed, after = run(ONE_SUM, RAGGED, ONE_SUM, sanitize=True, patch=small_ram)
    assert "pe.h" in crashed.failure and "index 39 out of bounds" in crashed.failure
    ONE_SUM.verify(before)
    ONE_SUM.verify(after)


def test_a_simulator_that_is_killed_or_out_of_memory_is_no_fault_of_the_kernel():
    faults = "if (n == 1) raise(SIGKILL); if (n > 1) new char[size_t(n) << 56]; Job job = "
    patch = edit("kernel/decode.h", "Job job = ", faults)

    def with_signals(files):
        return patch({**files, "sim/runtime.h": "#include <csignal>\n" + files["sim/runtime.h"]})

    for case, cause in ((ONE_SUM, "was killed"), (RAGGED, "ran out of memory")):
        with pytest.raises(ToolError, match=cause):
            run(case, patch=with_signals)


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match="mode is 'quick', but it must be one of fast, bounded"):
        run(ONE_SUM, mode="quick")
