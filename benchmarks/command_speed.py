"""Wall time of the commands that need no tool, from starting Python to its exit."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from typing import Any

SPEC = Path(__file__).parents[1] / "examples" / "wide_feed.yaml"
LAYERS = SPEC.with_name("int8_layers.yaml")
ON_DEVICE = SPEC.with_name("u250_int8.yaml")

#: An installed gemmgen is compiled to bytecode, so a checkout gets its bytecode cache too.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}


def _write_shapes(path: Path, longest: int) -> Path:
    """A workload of 1,000 distinct shapes."""
    rng = Random(longest)
    rows = [
        f"- {{n: {n}, k: {rng.randint(1, longest)}, m: {rng.randint(1, longest)}}}\n"
        for n in rng.sample(range(1, longest + 1), 1000)
    ]
    path.write_text("".join(rows))
    return path


def _best_of_five(*arguments: object) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        command = [sys.executable, "-m", "gemmgen", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT)
        times.append(time.perf_counter() - start)
    return min(times)


def measure() -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        seconds = {
            "check, 512^3": _best_of_five("check", SPEC, "--size", *[512] * 3),
            "check, 65536^3": _best_of_five("check", SPEC, "--size", *[65536] * 3),
            "generate": _best_of_five("generate", SPEC, "-o", folder),
        }
        shapes = ("check", LAYERS, "--workload", _write_shapes(Path(folder, "work.yaml"), 4096))
        workloads = {
            "check, 1,000 shapes": _best_of_five(*shapes),
            "the same under ddr": _best_of_five(*shapes, "--memory", "ddr"),
            "the same under ddr and on a U250": _best_of_five(
                "check", ON_DEVICE, *shapes[2:], "--memory", "ddr"
            ),
        }
    return [
        {"name": name, "ours": round(ours, 2), "limit": limit, "peer": None, "unit": "s"}
        for group, limit in ((seconds, 0.5), (workloads, 3))
        for name, ours in group.items()
    ]
