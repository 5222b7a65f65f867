"""The CPU time of explore, from starting Python to its exit."""

import sys
import tempfile
from pathlib import Path
from random import Random
from typing import Any

from measured import measure_process

WORKLOADS = Path(__file__).parents[1] / "examples" / "workloads"


def _row(name: str, limit: int, *arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "gemmgen", "explore", "--quiet", *map(str, arguments)]
    seconds = round(measure_process(command).seconds, 1)
    return {"name": f"explore, {name}", "ours": seconds, "limit": limit, "unit": "s"}


def _write_shapes(path: Path) -> Path:
    rng = Random(0)
    shapes = [
        (n, rng.randint(1, 4096), rng.randint(1, 4096)) for n in rng.sample(range(1, 4097), 1000)
    ]
    path.write_text("".join(f"- {{n: {n}, k: {k}, m: {m}}}\n" for n, k, m in shapes))
    return path


def measure() -> list[dict[str, Any]]:
    int8 = ("--device", "u250", "--dtype", "int8", "--workload")
    rows = [_row(f"int8, {path.stem}", 10, *int8, path) for path in sorted(WORKLOADS.iterdir())]
    rows.append(_row("float32, 8192^3", 10, "--device", "u250", "--size", 8192, 8192, 8192))
    with tempfile.TemporaryDirectory() as folder:
        rows.append(_row("int8, 1,000 shapes", 30, *int8, _write_shapes(Path(folder, "work.yaml"))))
    return rows
