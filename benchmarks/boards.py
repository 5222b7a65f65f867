"""Whole boards, with the designs that explore finds: the products alone, at an assumed 300 MHz.

Times are the cycle model's, under the device's memory. No design here has been placed or routed.
For some, one layer also runs in the RTL, to show that the model holds for that design. The peers'
figures are those that they publish, measured on boards.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import gemmgen
from gemmgen import Problem
from gemmgen.inputs import resolve_work
from gemmgen.timing import predict

WORKLOADS = Path(__file__).parents[1] / "examples" / "workloads"
CLOCK_MHZ = 300
CUBE = (Problem(8192, 8192, 8192),)
INT4 = {"dtype": "int8", "b_dtype": "int4"}
BLOCKS = {"dtype": "q8_0", "b_dtype": "q4_0"}

#: How far the prediction of a layer may be from the RTL, in percent.
CONFIRMED = 5
#: The layer of Llama that runs in the RTL, and the K to which a tile of the cube is cut for that.
LLAMA_LAYER = "attention-out"
CUBE_SLICE_K = 256

#: For the U250: the least GOp/s, and what others have measured.
U250 = {
    "float32": (1800, "938.7 (AutoSA, 8,320 DSPs)"),
    "bfloat16": (2400, None),
    "int16": (None, None),
    "int8": (None, "7,300 (AutoSA, 6,144 DSPs); 16,400 (AMD's DPU, on ResNet-50)"),
}

Row = dict[str, Any]


def _workload(name: str) -> tuple[Problem, ...]:
    return tuple(resolve_work(workload=WORKLOADS / name))


def _llama(tokens: int) -> tuple[Problem, ...]:
    return tuple(replace(layer, n=tokens) for layer in _workload("llama_7b_decode.yaml"))


@cache
def _best(device: str, work: tuple[Problem, ...], **keys: Any) -> Any:
    found = gemmgen.explore(device=device, workload=work, clock_mhz=CLOCK_MHZ, **keys)
    if not found.ok or not gemmgen.check(found.best.spec, workload=work).ok:
        raise SystemExit(f"explore found no design that check accepts:\n{found}")
    return found.best


def _row(what: str, design: Any, ours: float, unit: str, limit: Any, peer: Any = None) -> Row:
    spec, used = design.spec, design.resources
    name = (
        f"{what}: {spec.units} of {spec.pes} x {spec.lanes} x {spec.k_width}, tile {spec.tile_n} x "
        f"{spec.tile_m}, b_ports {spec.b_ports}, {used.dsp:,} DSP, {used.lut / 1000:,.0f}k LUT"
    )
    return {"name": name, "ours": ours, "limit": limit, "peer": peer, "unit": unit}


def _confirm(design: Any, layer: Problem) -> Row:
    size = (layer.n, layer.k, layer.m)
    run = gemmgen.simulate(design.spec, size=size, backend="rtl", memory="device")
    if not run.ok:
        raise SystemExit(f"{design.spec!r} is wrong:\n{run}")
    name = f"its {' x '.join(map(str, size))} in the RTL: {run.cycles:,} cycles"
    off = 100 * abs(run.predicted_cycles / run.cycles - 1)
    return {"name": name, "ours": off, "limit": CONFIRMED, "unit": "% from the prediction"}


def _tokens_per_second(device: str, tokens: int, formats: dict[str, str]) -> float:
    return float(tokens / _best(device, _llama(tokens), **formats).predicted.seconds)


def _decoding() -> Iterator[Row]:
    def share(factor: float, device: str) -> float:
        return factor * _tokens_per_second(device, 1, INT4)

    for device, tokens, formats, least, peer in (
        ("u55c", 1, INT4, 85, "about 55 (FlightLLM, on a U280)"),
        ("kv260", 1, INT4, 4.6, "about 5 (llama-fpga)"),
        ("u55c", 8, INT4, share(5, "u55c"), None),
        ("u55c", 1, BLOCKS, share(0.85, "u55c"), None),
        ("kv260", 1, BLOCKS, share(0.85, "kv260"), None),
    ):
        work = _llama(tokens)
        design, rate = _best(device, work, **formats), _tokens_per_second(device, tokens, formats)
        what = f"Llama 7B, {device}, {' x '.join(formats.values())}, batch {tokens}"
        yield _row(what, design, rate, "tokens/s", least, peer)
        if formats is INT4:
            yield _confirm(design, next(layer for layer in work if layer.name == LLAMA_LAYER))


def _large_products() -> Iterator[Row]:
    design = _best("u250", CUBE, dtype="float64")
    what = f"8192^3, u250, float64 at {design.gops:,.0f} GOp/s"
    yield _row(what, design, 100 * design.predicted.utilization, "% busy", 97)
    spec = design.spec
    yield _confirm(design, Problem(spec.tile_n, CUBE_SLICE_K, spec.units * spec.tile_m))
    for dtype, (least, peer) in U250.items():
        design = _best("u250", CUBE, dtype=dtype)
        yield _row(f"8192^3, u250, {dtype}", design, design.gops, "GOp/s", least, peer)


def _resnet() -> Row:
    work = _workload("resnet50.yaml")
    design = _best("kv260", work, dtype="int8")
    # Each layer is predicted alone, so that none is left rough.
    seconds = sum(one.count * predict(design.spec, one, "device").seconds for one in work)
    peer = "11.3 (AMD's DPU, the whole network)"
    return _row("ResNet-50, kv260, int8", design, 1000 * seconds, "ms", 11, peer)


def measure() -> list[Row]:
    return [*_decoding(), *_large_products(), _resnet()]
