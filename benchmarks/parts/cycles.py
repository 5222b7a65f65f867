"""Cycles of the simulated RTL on the cases of cases.yaml."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path

import yaml
from results import Row, array_of, require, times

import gemmgen

CASES = yaml.safe_load((Path(__file__).parents[1] / "cases.yaml").read_text())


def gemm_hls_cycles(spec: gemmgen.Spec, n: int, k: int, m: int) -> int:
    """The loop counts of spcl/gemm_hls for the same array and tile, if memory cost nothing."""
    tiles = ceil(n / spec.tile_n) * ceil(m / spec.tile_m)
    return spec.tile_n + tiles * (k * spec.inner_n + spec.tile_n) * spec.inner_m


def measure() -> Iterator[Row]:
    for name, case in CASES.items():
        spec, size, batch = gemmgen.Spec(**case["spec"]), case["size"], case.get("batch", 1)
        for memory in ("ideal", "ddr") if case.get("ddr") else ("ideal",):
            run = gemmgen.simulate(spec, size=size, batch=batch, backend="rtl", memory=memory)
            require(run.ok, f"{name}:\n{run}")
            row = {
                "case": name if memory == "ideal" else f"{name}, `{memory}`",
                "array": f"{spec.dtype} {array_of(spec)}",
                "N×K×M": times(size) if batch == 1 else f"{batch} of {times(size)}",
                "cycles": run.cycles,
                "busy": f"{run.utilization:.1%}",
            }
            if case.get("gemm_hls") and memory == "ideal":
                row["gemm_hls"] = gemm_hls_cycles(spec, *size)
            yield row
