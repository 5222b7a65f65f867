"""Published models through `run`, beside onnxruntime, with one layer of each shape in the RTL.

It downloads about 220 MB from the Hugging Face hub, and needs the `bench` extra.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hub_models
import numpy as np

import gemmgen
from gemmgen.inputs import read_model

TOKENS = 128
MINILM_DIMS = {"batch_size": 1, "sequence_length": TOKENS}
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

    def upload(self, values: Any, role: str) -> Any:
        """Operands stay on the host, where both can read them."""
        return values

    def matmul(self, a: Any, b: Any, on_device: bool, **options: Any) -> Any:
        c = self._reference.matmul(a, b, on_device=True, **options)
        if (a.shape, b.shape) not in self.mismatches:
            a, b = (x.numpy() if hasattr(x, "numpy") else x for x in (a, b))
            simulated = self._rtl.matmul(a, b, timeout=None, **options)
            self.mismatches[a.shape, b.shape] = int((simulated != c.numpy()).sum())
        return c


def design_for(model: Path, dims: dict[str, int] | None) -> gemmgen.Spec:
    keys = read_model(model, dims).keys({})
    return gemmgen.Spec(**keys, **SIZES[keys["dtype"]])


def _run(name: str, model: Path, dims: Any, inputs: dict[str, Any]) -> tuple[Any, list[Any]]:
    spec = design_for(model, dims)
    with gemmgen.accelerator(spec) as reference, gemmgen.accelerator(spec, "rtl") as rtl:
        both = Mirrored(reference, rtl)
        run = gemmgen.run(spec, model, inputs, accelerator=both)
    wrong = sum(both.mismatches.values())
    return run, [
        {"name": f"{name}: on the kernel", "ours": 100 * run.offloaded, "unit": "% of MACs"},
        {"name": f"{name}: shapes in the RTL", "ours": len(both.mismatches), "unit": "layers"},
        {"name": f"{name}: wrong in the RTL", "ours": wrong, "limit": 0, "unit": "elements"},
    ]


def minilm(form: str, limit: float) -> list[dict[str, Any]]:
    name, inputs = f"MiniLM, {form}", hub_models.minilm_inputs(TOKENS)
    run, rows = _run(name, hub_models.minilm(form), MINILM_DIMS, inputs)
    cosine = f"{run.errors['last_hidden_state'].cosine:.6f}"
    return [{"name": f"{name}: cosine", "ours": cosine, "limit": limit, "unit": ""}, *rows]


def resnet() -> list[dict[str, Any]]:
    from gemmgen_runtime.models.cpu import run_alone

    model, inputs = hub_models.resnet50(), {"image": hub_models.images()[0]}
    run, rows = _run("ResNet-50", model, None, inputs)
    ours, theirs = (int(np.argmax(x)) for x in (run.outputs["logits"], run_alone(model, inputs)[1]))
    return [{"name": "ResNet-50: top class", "ours": ours, "peer": theirs, "unit": ""}, *rows]


def measure() -> Iterator[dict[str, Any]]:
    for form, limit in (("float", 0.9999), ("quantised", 0.999), ("four-bit", 0.999)):
        yield from minilm(form, limit)
    yield from resnet()
