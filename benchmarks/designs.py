"""The best U250 designs that explore finds: projections at an assumed 300 MHz, never built.

Speeds are the model's, for 8192^3 under the U250's memory, within explore's default budget. The
limit is the design's own peak. The peers' figures are those that they publish: AutoSA's
on a U250 at 300 MHz with floorplanning, and gemm_hls's on a VCU1525.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gemmgen

WORKLOADS = Path(__file__).parents[1] / "examples" / "workloads"

PUBLISHED = {
    "float32": "938.7 (AutoSA, 8,320 DSP); 301 (gemm_hls)",
    "int16": None,
    "int8": "7,300 (AutoSA, 6,144 DSP)",
}


def _projections() -> Iterator[dict[str, Any]]:
    for dtype, peer in PUBLISHED.items():
        best = gemmgen.explore(device="u250", dtype=dtype, size=(8192, 8192, 8192)).best
        spec, used = best.spec, best.resources
        yield {
            "name": f"{dtype}, {spec.pes} x {spec.lanes} x {spec.k_width}, tile {spec.tile_n} x "
            f"{spec.tile_m}, {used.dsp:,} DSP, {used.lut / 1000:,.0f}k LUT",
            "ours": best.gops,
            "limit": 2 * spec.multipliers * spec.clock_mhz / 1000,
            "peer": peer,
            "unit": "GOp/s, projected",
        }


def _times() -> Iterator[dict[str, Any]]:
    command = [sys.executable, "-m", "gemmgen", "explore", "--device", "u250", "--dtype", "int8"]
    for workload in sorted(WORKLOADS.iterdir()):
        start = time.perf_counter()
        subprocess.run([*command, "--workload", str(workload)], check=True, capture_output=True)
        yield {
            "name": f"explore, int8, {workload.stem}",
            "ours": time.perf_counter() - start,
            "limit": 10,
            "peer": None,
            "unit": "s",
        }


def measure() -> list[dict[str, Any]]:
    return [*_projections(), *_times()]
