"""CPU time and peak memory of reading and running all-MiniLM-L6-v2 on 128 tokens.

It downloads the model from the Hugging Face hub, and needs the `bench` extra.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hub_models
import numpy as np
from measured import measure_process
from model_runs import MINILM_DIMS, TOKENS, design_for

import gemmgen

LIMITS = {"numpy": 1, "hls": 15}
#: The first inference also loads the model, uploads it and runs onnxruntime alone to compare.
#: The process reads its own peak memory, since a child's usage starts from its parent's.
INFER = """if True:
    import json, sys, time, numpy, gemmgen, gemmgen_runtime.models, resource
    def seconds():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime
    keys, model, inputs, backend = sys.argv[1:]
    spec, inputs = json.loads(keys), dict(numpy.load(inputs))
    marks = [seconds()]
    with gemmgen.accelerator(spec, backend) as device:
        gemmgen.run(spec, model, inputs, accelerator=device)
        if backend == "numpy":
            marks.append(seconds())
            gemmgen.run(spec, model, inputs, accelerator=device, compare=False)
    peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
    print(round(int(peak) * 1024 / 1e6), *numpy.diff([*marks, seconds()]))
"""


def measure() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.npz")
        np.savez(inputs, **hub_models.minilm_inputs(TOKENS))
        for form in ("float", "quantised", "four-bit"):
            yield from _measure(form, inputs)


def _measure(form: str, inputs: Path) -> Iterator[dict[str, Any]]:
    model = hub_models.minilm(form)
    spec = design_for(model, MINILM_DIMS)
    timer = "import time, onnx, onnxruntime; start = time.process_time()"
    read = f"from gemmgen.inputs import read_model; read_model({str(model)!r}, {MINILM_DIMS})"
    cost = measure_process(
        [sys.executable, "-c", f"{timer}; {read}; print(time.process_time() - start)"]
    )
    for name, seconds in (
        ("read", float(cost.output)),
        ("read, from Python's start", cost.seconds),
    ):
        yield {"name": f"{form}: {name}", "ours": seconds, "limit": 2, "unit": "s"}
    room = round(3 * model.stat().st_size / 1e6 + 300)
    for backend, limit in LIMITS.items():
        gemmgen.accelerator(spec, backend).close()  # so that no compiler is measured
        arguments = json.dumps(spec.given), str(model), str(inputs), backend
        cost = measure_process([sys.executable, "-c", INFER, *arguments])
        name, (megabytes, *times) = f"{form}, {backend}", map(float, cost.output.split())
        for which, seconds in zip(("first", "next"), times, strict=False):
            yield {"name": f"{name}: {which} run", "ours": seconds, "limit": limit, "unit": "s"}
        yield {"name": f"{name}: memory", "ours": megabytes, "limit": room, "unit": "MB"}
