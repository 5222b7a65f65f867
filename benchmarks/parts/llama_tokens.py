"""Whole tokens in stock llama.cpp: the host's time as measured, and the board's as predicted."""

import os
import resource
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import gguf
import llama_cpp
import numpy as np
from results import Row, array_of, on_this_machine, require

import gemmgen
from gemmgen.design import card_costs

LLAMA_7B = llama_cpp.Shape(32, 4096, 11008, 32, 32, 32000)
#: Qwen2.5 1.5B, the next usual size, needs a little more than a KV260's contiguous memory.
LLAMA_1B = llama_cpp.Shape(16, 2048, 8192, 32, 8, 128256)
#: About 128 tokens come before those that are timed.
PROMPT, TOKENS = " 1" * 64, 17
MAKEFILE = """include Makefile
traced.so: {source} $(BACKEND) $(RUNTIME)
\t$(LINK) -std=c++17 -fPIC -I.
"""


class Step(NamedTuple):
    kind: str
    value: int
    n: int
    k: int
    m: int


def conditions() -> str:
    return f"{on_this_machine()}, with llama.cpp {llama_cpp.build()}"


def hollow_model(path: Path, shape: llama_cpp.Shape) -> Path:
    """A Q4_0 file whose matrices are zeros, and take no room on the disk."""
    writer, tensors = llama_cpp.start_llama(path, shape)
    norms = [name for name, size in tensors.items() if len(size) == 1]
    for name in norms:
        writer.add_tensor_info(name, tensors[name], np.dtype(np.float32), 4 * shape.hidden)
    total = 0
    for name, size in tensors.items():
        if name not in norms:
            kind = gguf.GGMLQuantizationType["Q6_K" if name == "output.weight" else "Q4_0"]
            rows, row_bytes = gguf.quant_shape_to_byte_shape(size, kind)
            writer.add_tensor_info(name, size, np.dtype(np.float32), rows * row_bytes, kind)
            total += rows * row_bytes
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _ in norms:
        writer.write_tensor_data(np.ones(shape.hidden, np.float32))
    writer.close()
    os.truncate(path, path.stat().st_size + total)
    return path


def design(model: Path, device: str) -> tuple[Any, Path]:
    """What explore finds for one token of the model, and its backend on a free kernel."""
    keys = {"device": device, "clock_mhz": 300, "programs": True}
    with warnings.catch_warnings(action="ignore"):  # that attention is left to the CPU
        found = gemmgen.explore(workload=model, dims={"tokens": 1}, top=1, **keys)
    require(found.ok, found)
    folder = llama_cpp.backend_folder(found.best.spec, model.with_name(device))
    source = Path(__file__).parents[1] / "traced_platform.cpp"
    (folder / "traced.mk").write_text(MAKEFILE.format(source=source))
    llama_cpp.make(folder, "-f", "traced.mk", "traced.so")
    return found.best.spec, folder / "traced.so"


def trace(model: Path, backend: Path) -> list[Step]:
    path = backend.with_name("trace")
    command = (*llama_cpp.complete(model, PROMPT, TOKENS), *llama_cpp.ON_KERNEL)
    log = llama_cpp.succeed(*command, backend=backend, TRACE=str(path)).stderr
    require("on the CPU: none" in log, log)
    lines = map(str.split, path.read_text().splitlines())
    return [Step(kind, *map(int, numbers)) for kind, *numbers in lines]


def tokens_of(steps: list[Step]) -> list[list[Step]]:
    """The steps of each token after the first. A token ends with the wait for the output layer."""
    head = [step for step in steps if step.kind == "call"][-1]
    ends = [at for at in range(1, len(steps)) if steps[at].kind == "wait" and steps[at - 1] == head]
    require(len(ends) == TOKENS, f"{len(ends)} tokens")
    return [steps[start : end + 1] for start, end in pairwise(ends)]


@cache
def kernel_seconds(spec: Any, size: tuple[int, int, int]) -> float:
    return float(gemmgen.check(spec, size=size).predicted_on_device.seconds)


def board_seconds(spec: Any, token: list[Step]) -> dict[str, float]:
    """Nothing overlaps. Several calls are a program, whose table goes up and whose report down."""
    seconds = dict.fromkeys(("kernel", "launches", "transfers"), 0.0)
    calls: dict[int, list[Step]] = {}
    for step in token[1:]:
        if step.kind == "transfer":
            moving = step.value / card_costs.LINK_BYTES_PER_SECOND
            seconds["transfers"] += card_costs.TRANSFER_SECONDS + moving
        elif step.kind == "call":
            calls.setdefault(step.value, []).append(step)
        elif step.kind == "wait":
            for call in calls[0]:
                seconds["kernel"] += kernel_seconds(spec, (call.n, call.k, call.m * spec.units))
            further = (len(calls) - 1) * card_costs.QUEUED_LAUNCH_SECONDS
            seconds["launches"] += card_costs.LAUNCH_SECONDS + further
            programs = sum(len(of_unit) > 1 for of_unit in calls.values())
            seconds["transfers"] += 2 * programs * card_costs.TRANSFER_SECONDS
            calls = {}
    return seconds


def seconds_alone(model: Path) -> float:
    """The CPU time that each further token adds to a run with no backend of ours."""

    def cpu_seconds(tokens: int) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        llama_cpp.succeed(*llama_cpp.complete(model, "1", tokens))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return (cpu_seconds(2 * TOKENS) - cpu_seconds(2)) / (2 * TOKENS - 2)


def row(name: str, model: Path, spec: Any, backend: Path, compare: bool = False) -> Row:
    steps = trace(model, backend)
    signs = {"allocate": 1, "free": -1}
    held = max(accumulate(signs.get(step.kind, 0) * step.value for step in steps))
    if spec.board.processor:
        require(held <= spec.board.contiguous_megabytes << 20, f"{name} needs {held} bytes")
    tokens = tokens_of(steps)
    seconds = board_seconds(spec, tokens[-1])
    seconds["host"] = median(token[-1].value - token[0].value for token in tokens) / 1e9
    found: Row = {
        "model": name,
        "design": f"{spec.device}, {spec.units} × {array_of(spec)}",
        "MiB held": held >> 20,
        **{f"{part}, ms": 1e3 * value for part, value in seconds.items()},
        "tokens/s": 1 / sum(seconds.values()),
    }
    if compare:
        found["host ÷ llama.cpp alone"] = seconds["host"] / seconds_alone(model)
    return found


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        large = hollow_model(Path(folder) / "7b.gguf", LLAMA_7B)
        on_card = design(large, "u55c")
        yield row("Llama 2 7B, Q4_0", large, *on_card)
        for name, mix in (("SmolLM2-135M", "Q4_0"), ("GPT-2", "Q4_K_M")):
            yield row(f"{name}, {mix}", llama_cpp.published(name, mix), *on_card, compare=True)
        small = hollow_model(Path(folder) / "1b.gguf", LLAMA_1B)
        yield row("Llama 3.2 1B, Q4_0", small, *design(small, "kv260"))
