"""Wall time of the commands that need no tool, from starting Python to its exit."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SPEC = Path(__file__).parents[1] / "examples" / "wide_feed.yaml"

#: An installed gemmgen is compiled to bytecode, so a checkout gets its bytecode cache too.
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}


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
    return [
        {"name": name, "ours": round(ours, 2), "limit": 0.5, "peer": None, "unit": "s"}
        for name, ours in seconds.items()
    ]
