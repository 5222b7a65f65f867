"""CPU time and peak memory of a process that loads a 60 MB CSV matrix."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measured import measure_process

BYTES = 60_000_000
LOAD = "import sys; from gemmgen.inputs import load_matrix; load_matrix(sys.argv[1])"


def _files() -> dict[str, tuple[str, str]]:
    """Each kind's heading, and 100 rows of 1,000 values to repeat under it."""
    rng = np.random.default_rng(0)

    def rows(values: Any, mark: str, label: str = "") -> str:
        return "".join(label + mark.join(map(str, row)) + "\n" for row in values.tolist())

    floats = rng.normal(size=(100, 1000)).round(5)
    heading = "".join(f",x{column}" for column in range(1000)) + "\n"
    return {
        "int8": ("", rows(rng.integers(-128, 128, floats.shape), ",")),
        "single digits": ("", rows(rng.integers(2, 10, floats.shape), ",")),
        "floats, heading and index": (heading, rows(floats, ",", "7,")),
        "decimal commas": ("", rows(floats, ";").replace(".", ",")),
    }


def measure() -> list[dict[str, Any]]:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "matrix.csv")
        for kind, (heading, rows) in _files().items():
            path.write_text(heading + rows * (BYTES // len(rows)))
            cost = measure_process([sys.executable, "-Wignore", "-c", LOAD, str(path)])
            results.append({"name": kind, "ours": cost.seconds, "limit": 10, "unit": "s"})
            results.append({"name": kind, "ours": cost.megabytes, "limit": 1000, "unit": "MB"})
    return results
