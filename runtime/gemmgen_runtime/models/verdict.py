"""How far a run's outputs are from onnxruntime's, and whether rounding explains that."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto

from gemmgen_runtime.machine import Machine

from .graph import Graph, all_nodes, reads

#: The relative error that rounding may cause in a whole model, by its coarsest numbers.
_ROUNDING = {"float32": 1e-3, "float16": 0.02, "bfloat16": 0.1, "quantized": 0.1}
#: The same where the runner quantises floats on request: to eight bits or more, and to fewer.
_QUANTIZING = 0.2, 0.35
#: An error may also be this many times the spread among runs on the CPU alone, up to a limit.
_SPREADS, _WIDEST = 3, 0.5
#: The relative error of a float32 sum of some hundred terms.
_REORDERING = 2**-21

_QUANTIZES = re.compile(r"Q[A-Z].*|.*Quantize[A-Z].*")
RANDOM = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Difference:
    """Of one output from the reference. Equal NaNs and infinities count as equal."""

    max_error: float
    #: The largest magnitude in the reference.
    largest: float
    cosine: float
    #: The difference's norm over the reference's. For indices and exact sums, it is the share of
    #: them that differ.
    relative: float = 0.0
    #: The largest `relative` that counts as right.
    tolerance: float = math.inf

    @property
    def ok(self) -> bool:
        return self.relative <= self.tolerance

    @classmethod
    def between(cls, ours: Any, theirs: Any) -> Difference | None:
        """None for what is neither an array of numbers nor a list of those."""
        ours, theirs = _joined(ours), _joined(theirs)
        if not all(hasattr(x, "dtype") and x.dtype.kind in "biufV" for x in (ours, theirs)):
            return None
        if ours.shape != theirs.shape:
            return cls(math.inf, 0.0, 0.0, math.inf)
        x, y = ours.astype(np.float64).ravel(), theirs.astype(np.float64).ravel()
        special = ~np.isfinite(y) & ((x == y) | (np.isnan(x) & np.isnan(y)))
        x, y = x[~special], y[~special]
        largest = float(np.abs(y).max(initial=0, where=np.isfinite(y)))
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            return cls(math.inf, largest, 0.0, math.inf)
        error = float(np.abs(x - y).max(initial=0))
        x, y = x / (largest or 1), y / (largest or 1)
        norms = float(np.linalg.norm(x)), float(np.linalg.norm(y))
        cosine = x @ y / math.prod(norms) if all(norms) else error == 0
        if theirs.dtype.kind == "b" or (theirs.dtype.kind in "iu" and theirs.itemsize >= 4):
            relative = np.count_nonzero(ours != theirs) / max(ours.size, 1)
        else:
            relative = float(np.linalg.norm(x - y)) / (norms[1] or 1)
        return cls(error, largest, float(cosine), float(relative))


class Judge:
    """Knows what a model's own types and nodes let its outputs differ by."""

    def __init__(self, graph: Graph) -> None:
        self._types = {value.dtype.name for value in graph.constants.values()}
        self._types |= {kind for node in all_nodes(graph.nodes) for kind in _rounds_to(node)}
        self._random: set[str] = set()
        for node in graph.nodes:
            draws = any(one.op_type.startswith(RANDOM) for one in all_nodes([node]))
            if draws or (self._random and self._random.intersection(reads([node]))):
                self._random.update(node.output)

    def allowance(self, design: Machine | None, quantizes: bool, arrays: Iterable[Any]) -> float:
        """`design` is None if the kernel did nothing. `arrays` are the inputs and outputs."""
        types = {"float32", *self._types, *(str(getattr(x, "dtype", "")) for x in arrays)}
        if design and quantizes:
            return _QUANTIZING[min(design.a.bits, design.b.bits, design.out.bits) < 8]
        for fmt in (design.a, design.b, design.acc, design.out) if design else ():
            types.add("quantized" if fmt.block else fmt.name)
        return max(_ROUNDING.get(name, 0) for name in types)

    def with_tolerances(
        self,
        errors: Mapping[str, Difference],
        expected: Mapping[str, Any],
        allowance: float,
        rerun: Callable[[], list[Mapping[str, Any]]],
    ) -> dict[str, Difference]:
        """`rerun` gives the outputs of runs on the CPU that round otherwise."""
        judged = {}
        for name, error in errors.items():
            tolerance = math.inf if name in self._random else allowance
            if error.relative > tolerance:
                others = (Difference.between(one[name], expected[name]) for one in rerun())
                spread = max((one.relative for one in others if one), default=0)
                tolerance = max(tolerance, min(_SPREADS * spread, _WIDEST))
            is_one_step = error.max_error <= 1 and _is_quantized(expected[name])
            if is_one_step and "quantized" in self._types:
                tolerance = max(tolerance, error.relative)
            judged[name] = replace(error, tolerance=tolerance)
        return judged


def rounded_otherwise(value: Any, rng: np.random.Generator) -> Any:
    """A product's output as another order of summing in float32 might leave it."""
    if getattr(value, "dtype", None) != np.float32:
        return value
    return np.asarray(value * (1 + _REORDERING * rng.standard_normal(value.shape)), np.float32)


def _joined(value: Any) -> Any:
    is_sequence = isinstance(value, list) and value and isinstance(value[0], np.ndarray)
    return np.concatenate([item.ravel() for item in value]) if is_sequence else value


def _is_quantized(output: Any) -> bool:
    return "int" in str(getattr(output, "dtype", "")) and output.itemsize < 4


def _rounds_to(node: NodeProto) -> Collection[str]:
    options = {entry.name: entry.i for entry in node.attribute}
    if _QUANTIZES.fullmatch(str(node.op_type)) or options.get("accuracy_level", 0) > 1:
        return ["quantized"]
    casts = {TensorProto.FLOAT16: ["float16"], TensorProto.BFLOAT16: ["bfloat16"]}
    return casts.get(options.get("to", 0), [])
