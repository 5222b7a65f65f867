"""Measures what docs/performance.md reports, and prints each figure beside its limit and peer.

    python benchmarks/run.py [PART ...]

Without a PART it runs them all. Run it on an otherwise idle machine.
"""

import argparse
import importlib
from typing import Any

PARTS = (
    "cycles",
    "model",
    "hls_speed",
    "rtl_speed",
    "command_speed",
    "numpy_backend",
    "matrix_files",
    "driver",
    "model_runs",
    "model_speed",
    "accuracy",
    "designs",
    "boards",
    "densities",
    "silicon",
    "system",
)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    for part in parts:
        module = importlib.import_module(part)
        print(f"\n## {part}\n\n{module.__doc__.splitlines()[0]}\n", flush=True)
        print("| what | ours | limit | peer | unit |\n|---|--:|--:|--:|---|")
        for row in module.measure():
            cells = (_cell(row.get(key)) for key in ("name", "ours", "limit", "peer", "unit"))
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
