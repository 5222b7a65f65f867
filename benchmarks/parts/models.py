"""A published model through `run`, beside onnxruntime, with one layer of each shape in the RTL.

Each form runs on a small design with the types that `explore` takes from it. onnxruntime's
quantiser makes the four-bit one.

It downloads about 120 MB from the Hugging Face hub, and needs the `bench` extra.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hub_models
from results import Row, require

import gemmgen
from gemmgen.commands.explore.model_keys import keys_for
from gemmgen.inputs import read_model

TOKENS = 128
MINILM_DIMS = {"batch_size": 1, "sequence_length": TOKENS}
#: MiniLM's output is wrong if it is further than this from onnxruntime's.
LEAST_COSINE = {"float": 0.9999, "quantised": 0.999, "four-bit": 0.999}
#: By the type of A. The other keys are the model's own, as `explore` takes them.
SIZES = {
    "float32": {"pes": 4, "lanes": 8, "tile_n": 32, "tile_m": 64},
    "uint8": {"pes": 4, "lanes": 8, "k_width": 8, "tile_n": 32, "tile_m": 64},
    "nbits8": {"pes": 2, "lanes": 4, "k_width": 32, "tile_n": 32, "tile_m": 32},
}


class Mirrored:
    """An accelerator on the reference, which repeats the first call of each shape in the RTL."""

    def __init__(self, reference: Any, rtl: Any) -> None:
        self._reference, self._rtl = reference, rtl
        #: Elements of C that differ between the two, by the operands' shapes.
        self.mismatches: dict[object, int] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reference, name)

    def matmul(self, a: Any, b: Any, out: Any, on_device: bool, **options: Any) -> Any:
        c = self._reference.matmul(a, b, out=out, on_device=on_device, **options)
        if (a.shape, b.shape) not in self.mismatches:
            given = {"a": a, "b": b, **options}
            values = {name: _as_stored(name, x) for name, x in given.items()}
            simulated = self._rtl.matmul(**values, timeout=None)
            self.mismatches[a.shape, b.shape] = int((simulated != c.numpy()).sum())
        return c


def _as_stored(name: str, value: Any) -> Any:
    """A device array on the host, with its blocks unchanged."""
    return value.storage.contents(value.view, name) if hasattr(value, "storage") else value


def design_for(model: Path, dims: dict[str, int] | None) -> gemmgen.Spec:
    keys = keys_for(read_model(model, dims), {})
    return gemmgen.Spec(**keys, **SIZES[keys["dtype"]])


def _run(name: str, model: Path, dims: Any, inputs: dict[str, Any]) -> tuple[Any, Row]:
    spec = design_for(model, dims)
    with gemmgen.accelerator(spec) as reference, gemmgen.accelerator(spec, "rtl") as rtl:
        both = Mirrored(reference, rtl)
        run = gemmgen.run(spec, model, inputs, accelerator=both)
    require(run.ok, f"{name}:\n{run}")
    require(both.mismatches, f"{name}: no layer ran in the RTL")
    require(not any(both.mismatches.values()), f"{name}: the RTL differs: {both.mismatches}")
    return run, {
        "model": name,
        "cosine": f"{min(error.cosine for error in run.errors.values()):.6f}",
        "products on the kernel": f"{run.offloaded:.1%}",
        "shapes in the RTL": len(both.mismatches),
    }


def minilm(form: str, least: float) -> Row:
    name, inputs = f"MiniLM, {form}", hub_models.minilm_inputs(TOKENS)
    run, row = _run(name, hub_models.minilm(form), MINILM_DIMS, inputs)
    cosine = run.errors["last_hidden_state"].cosine
    require(cosine >= least, f"{name}: the cosine is {cosine}, below {least}")
    return row


def measure() -> Iterator[Row]:
    for form, least in LEAST_COSINE.items():
        yield minilm(form, least)
