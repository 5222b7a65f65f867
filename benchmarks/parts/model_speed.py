"""CPU time and peak memory of reading and running all-MiniLM-L6-v2 on 128 tokens.

It downloads the model from the Hugging Face hub, and needs the `bench` extra.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hub_models
import numpy as np
from measured import command_cost, cpu_seconds
from parts.models import LEAST_COSINE, MINILM_DIMS, TOKENS, design_for
from results import Row, on_this_machine, require

import gemmgen

conditions = on_this_machine

BACKENDS = ("numpy", "hls")


def warm_seconds(spec: gemmgen.Spec, model: Path, inputs: dict[str, np.ndarray]) -> float:
    """A later run on one accelerator, which neither loads the model nor compares."""
    with gemmgen.accelerator(spec) as device:
        runs = [gemmgen.run(spec, model, inputs, accelerator=device)]
        seconds = cpu_seconds(
            lambda: runs.append(gemmgen.run(spec, model, inputs, accelerator=device, compare=False))
        )
    first, later = (run.outputs for run in runs)
    require(all(np.array_equal(first[name], later[name]) for name in first), "a later run differs")
    return seconds


def measure_form(form: str, folder: Path) -> Row:
    model, inputs = hub_models.minilm(form), hub_models.minilm_inputs(TOKENS)
    spec, spec_file = design_for(model, MINILM_DIMS), folder / "spec.json"
    spec_file.write_text(json.dumps(spec.given))
    for name, values in inputs.items():
        np.save(folder / name, values)
    dims = [f"--dim={name}={size}" for name, size in MINILM_DIMS.items()]
    files = [f"--input={name}={folder / name}.npy" for name in inputs]
    checked = command_cost("check", spec_file, "--workload", model, *dims)
    row, peaks = {"MiniLM": form, "`check`": checked.seconds}, []
    for backend in BACKENDS:
        gemmgen.accelerator(spec, backend).close()  # so that no compiler is measured
        cost = command_cost("run", spec_file, model, *files, "--backend", backend, "--json")
        cosine = json.loads(cost.output)["errors"]["last_hidden_state"]["cosine"]
        require(cosine >= LEAST_COSINE[form], f"{form} on {backend}: the cosine is {cosine}")
        row[f"`run`, `{backend}`"] = cost.seconds
        peaks.append(cost.megabytes)
    return row | {"warm, `numpy`": warm_seconds(spec, model, inputs), "MB": max(peaks)}


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for form in LEAST_COSINE:
            yield measure_form(form, Path(folder))
