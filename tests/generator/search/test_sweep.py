"""`explore(verify=N)`: measured beside predicted, resumed, and failing one point at a time."""

import sys
from concurrent.futures import Executor, Future

import pytest

import gemmgen
from gemmgen import Problem, Spec, explore
from gemmgen.commands.explore import sweep

#: Designs that differ only in `a_burst`.
TINY = {"device": "pynq-z2", "dtype": "int8", "pes": 2, "tile_n": 4, "lanes": 2, "tile_m": 8}
TINY |= {"k_width": 1, "a_width": 1, "drain_rows": 2, "drain_width": 2, "size": (9, 40, 11)}


@pytest.fixture(autouse=True)
def fresh_results(tmp_path, monkeypatch):
    """Hides earlier runs' results, but shares their builds."""
    for name in ("lookup", "entry"):
        real = getattr(sweep.cache, name)

        def salted(kind, key, *more, real=real, **options):
            return real(kind, [key, tmp_path] if kind == "sweep" else key, *more, **options)

        monkeypatch.setattr(sweep.cache, name, salted)


class Scripted(Executor):
    """Answers each point with the next of `outcomes`, instead of simulating it."""

    def __init__(self, *outcomes):
        self.outcomes, self.points = list(outcomes), []

    def submit(self, function, point):
        self.points.append(point)
        future, outcome = Future(), self.outcomes.pop(0)
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        elif outcome is not None:
            future.set_result(outcome)
        return future


def test_a_failed_point_loses_no_other_and_is_the_only_one_run_again():
    first = explore(**TINY, verify=3, executor=Scripted(700, OSError("worker lost"), 900))
    assert [d.measured.cycles for d in first.designs[:3]] == [700, None, 900]
    assert not first.ok
    assert "Design 2 failed: OSError: worker lost" in str(first)

    executor = Scripted(800)
    second = explore(**TINY, verify=3, executor=executor)
    assert second.ok
    assert [d["measured_cycles"] for d in second.to_dict()["designs"][:3]] == [700, 800, 900]
    assert [Spec(**point["spec"]) for point in executor.points] == [second.designs[1].spec]


def test_an_interrupted_sweep_resumes():
    def interrupt(stage, done, total):
        if done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        explore(**TINY, verify=2, executor=Scripted(700, None), progress=interrupt)
    seen = []
    result = explore(**TINY, verify=2, executor=Scripted(800), progress=lambda *a: seen.append(a))
    assert [d.measured.cycles for d in result.designs[:2]] == [700, 800]
    assert [(done, total) for _, done, total in seen] == [(0, 0), (1, 2), (2, 2)]


def test_other_work_is_not_taken_for_done():
    explore(**TINY, verify=1, executor=Scripted(700))
    again = explore(**TINY, a_burst=1, verify=1, memory="ddr", executor=Scripted(999))
    assert again.best.measured.cycles == 999


def test_local_processes_simulate_and_fail_on_their_own():
    good = explore(**TINY).best.spec
    refused = good.replace(a_width=4)
    work = [Problem(9, 40, 11, count=2)]
    failed, measured = sweep.sweep([refused, good], work, "device", jobs=2)
    assert "a_width is 4, but it must divide pes" in failed.error
    predicted = gemmgen.check(good, workload=work, memory="device").predicted.cycles
    assert measured.cycles == pytest.approx(predicted, rel=0.1)


def test_a_dask_cluster_simulates():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        host="127.0.0.1", n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ) as cluster:
        result = explore(**TINY, verify=1, scheduler=cluster.scheduler_address)
    assert result.ok, str(result)
    assert result.best.measured.cycles == pytest.approx(result.best.cycles, rel=0.1)
    assert f"{result.best.measured.cycles:,}" in str(result.measurements())


def test_without_dask_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(gemmgen.ToolError, match=r'pip install "\.\[dask\]"'):
        explore(**TINY, verify=1, scheduler="tcp://127.0.0.1:0")
