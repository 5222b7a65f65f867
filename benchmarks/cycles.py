"""Cycles of the simulated RTL on the cases of cases.yaml, and on a 12,288-multiplier design."""

from pathlib import Path
from typing import Any

import yaml

import gemmgen

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())

#: As many int8 multipliers as AutoSA's design for the U250 has.
GIANT = Path(__file__).parents[1] / "examples" / "u250_int8.yaml"
GIANT_SIZE = (768, 8192, 768)


def _simulate(spec: gemmgen.Spec, **work: Any) -> Any:
    run = gemmgen.simulate(spec, backend="rtl", **work)
    if not run.ok:
        raise SystemExit(f"{spec!r} is wrong:\n{run}")
    return run


def measure() -> list[dict[str, Any]]:
    rows = []
    for name, case in CASES.items():
        spec = gemmgen.Spec(**case["spec"])
        work = {"size": case["size"], "batch": case.get("batch", 1)}
        run = _simulate(spec, **work)
        rows.append(
            {
                "name": f"{name} (predicted {run.predicted_cycles:,}, floor {case['limit']:,})",
                "ours": run.cycles,
                "limit": case["max_cycles"],
                "peer": case.get("gemm_hls"),
                "unit": "cycles",
            }
        )
        if least := case.get("min_ddr_utilization"):
            run = _simulate(spec, memory="ddr", **work)
            rows.append(_utilization(f"{name} under ddr", run, least))
    giant = _simulate(gemmgen.load(GIANT), size=GIANT_SIZE)
    return [*rows, _utilization("12,288 int8 multipliers", giant, 0.95)]


def _utilization(name: str, run: Any, least: float) -> dict[str, Any]:
    ours = round(100 * run.utilization, 2)
    name = f"{name} ({run.cycles:,} cycles)"
    return {"name": name, "ours": ours, "limit": 100 * least, "peer": None, "unit": "% busy"}
