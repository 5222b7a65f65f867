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
INFER = """if True:
    import json, sys, time, numpy, gemmgen, gemmgen.runner, resource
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
    print(*numpy.diff([*marks, seconds()]))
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
    read = f"from gemmgen.inputs import read_model; read_model({str(model)!r}, {MINILM_DIMS})"
    seconds = measure_process([sys.executable, "-c", read]).seconds
    yield {"name": f"{form}: read as a workload", "ours": seconds, "limit": 2, "unit": "s"}
    room = round(3 * model.stat().st_size / 1e6 + 300)
    for backend, limit in LIMITS.items():
        gemmgen.accelerator(spec, backend).close()  # so that no compiler is measured
        arguments = json.dumps(spec.given), str(model), str(inputs), backend
        cost = measure_process([sys.executable, "-c", INFER, *arguments])
        name = f"{form}, {backend}"
        for which, seconds in zip(("first", "next"), map(float, cost.output.split()), strict=False):
            yield {"name": f"{name}: {which} run", "ours": seconds, "limit": limit, "unit": "s"}
        yield {"name": f"{name}: memory", "ours": cost.megabytes, "limit": room, "unit": "MB"}
