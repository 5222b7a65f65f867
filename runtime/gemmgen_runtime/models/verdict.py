"""How far a run's outputs are from onnxruntime's, and whether rounding explains that."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto

from gemmgen_runtime.machine import Machine

from .feeds import declared_type
from .graph import RANDOM, Graph, all_nodes, reads

#: The relative error that always passes, by the coarsest numbers on the way to an output.
_ROUNDING = {"float64": 1e-9, "float32": 1e-4, "float16": 0.005, "bfloat16": 0.03}
_ROUNDING |= {"quantized": 0.03, "blocks": 0.05}
#: The same where the runner quantises floats on request: to eight bits or more, and to fewer.
_QUANTIZING = 0.2, 0.35
#: An error may also be this many times the spread among runs on the CPU alone, up to a limit.
_SPREADS, _WIDEST = 3, 0.5
#: The relative error of one product of `_USUAL_TERMS` terms, by its coarsest numbers.
_ONE_PRODUCT = {"float64": 2**-50, "float32": 2**-21, "float16": 2**-11, "bfloat16": 2**-8}
_ONE_PRODUCT |= {"blocks": 2**-7}
_USUAL_TERMS = 256
#: Of this many quantised values, one may round to the other neighbour.
_VALUES_PER_TIE = 1000

_QUANTIZES = re.compile(r"Q[A-Z].*|.*Quantize[A-Z].*")
_CASTS = {TensorProto.DOUBLE: ["float64"], TensorProto.FLOAT: ["float32"]}
_CASTS |= {TensorProto.FLOAT16: ["float16"], TensorProto.BFLOAT16: ["bfloat16"]}


@dataclass(frozen=True)
class Difference:
    """Of one output from the reference. Equal NaNs and infinities count as equal."""

    max_error: float
    #: The largest magnitude in the reference.
    largest: float
    cosine: float
    #: The difference's norm over the reference's, less its mean if it is quantised. For indices and
    #: exact sums, it is the share of them that differ.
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
        else:  # a zero point would hide the errors of quantised values
            signal = np.linalg.norm(y - y.mean()) if _is_quantized(theirs) and y.size else 0
            relative = float(np.linalg.norm(x - y)) / float(signal or norms[1] or 1)
        return cls(error, largest, float(cosine), float(relative))


class Judge:
    """Knows what a model's own types and nodes let its outputs differ by."""

    def __init__(self, graph: Graph) -> None:
        given = {name: value.dtype.name for name, value in graph.constants.items()}
        given |= {info.name: str(declared_type(info)) for info in graph.inputs}
        kinds = {name: frozenset([kind]) for name, kind in given.items()}
        for node in graph.nodes:
            own = (kind for one in all_nodes([node]) for kind in _kinds_of(one, graph))
            found = frozenset(own).union(*(kinds[name] for name in reads([node])))
            kinds |= dict.fromkeys(node.output, found)
        #: The types on the way to each output, with "quantized" and "random" where those apply.
        self._kinds = {name: kinds[name] for name in graph.outputs}
        self.is_random = any("random" in found for found in kinds.values())

    def with_tolerances(
        self,
        errors: Mapping[str, Difference],
        expected: Mapping[str, Any],
        design: Machine | None,
        quantizes: bool,
        reruns: Sequence[Callable[[], Mapping[str, Any]]],
    ) -> dict[str, Difference]:
        """`design` is None if the kernel did nothing. Each of `reruns` rounds in its own way."""
        judged = {}
        for name, error in errors.items():
            kinds = self._kinds[name] | {str(getattr(expected[name], "dtype", "float32"))}
            tolerance = _allowance(kinds, design, quantizes)
            for rerun in reruns:
                if error.relative <= tolerance:
                    break
                spread = Difference.between(rerun().get(name), expected[name])
                tolerance = max(
                    tolerance, min(_SPREADS * spread.relative, _WIDEST) if spread else 0
                )
            if error.max_error <= 1 and _is_quantized(expected[name]) and "quantized" in kinds:
                tolerance = max(tolerance, error.relative)
            judged[name] = replace(error, tolerance=tolerance)
        return judged


def rounded_otherwise(value: Any, design: Machine, rng: np.random.Generator) -> Any:
    """A product's output as the design's floats, or another order of summing, might leave it."""
    if _is_quantized(value) and value.size:
        moved, limits = value.flatten(), np.iinfo(value.dtype)
        ties = rng.integers(value.size, size=1 + value.size // _VALUES_PER_TIE)
        ties = ties[(limits.min < moved[ties]) & (moved[ties] < limits.max)]
        moved[ties] = moved[ties] + rng.choice([-1, 1], ties.size)
        return moved.reshape(value.shape)
    if value.dtype.name not in _ONE_PRODUCT:
        return value
    error = max(_ONE_PRODUCT.get(kind, 0) for kind in (value.dtype.name, *_design_kinds(design)))
    # A sum's error follows the size of its terms, so a small sum has as much as a typical one.
    wide = value.astype(np.float64)
    typical = np.abs(wide).mean(where=np.isfinite(wide)) if np.isfinite(wide).any() else 0
    noise = error * (np.abs(wide) + typical) / 2 * rng.standard_normal(value.shape)
    return np.where(np.isfinite(wide) & (wide != 0), wide + noise, wide).astype(value.dtype)


def as_other_terms(a: Any, design: Machine, k: int, rng: np.random.Generator) -> Any:
    """A product's A, with the error that each of its `k` terms takes from the design's rounding.

    Where the terms cancel, that error is far more than the size of their sum would suggest.
    """
    if a.dtype.name not in _ONE_PRODUCT:
        return a
    operands = set(_design_kinds(design)[:2]) - {a.dtype.name}
    summing = _ONE_PRODUCT.get(design.acc.name, 0) * math.sqrt(k / _USUAL_TERMS)
    error = max(summing, *(_ONE_PRODUCT.get(kind, 0) for kind in operands), 0) / 2
    return (a * (1 + error * rng.standard_normal(a.shape))).astype(a.dtype)


def _allowance(kinds: frozenset[str], design: Machine | None, quantizes: bool) -> float:
    if "random" in kinds:
        return math.inf
    if not any("float" in kind or kind == "quantized" for kind in kinds):
        return 0
    if design and quantizes:
        return _QUANTIZING[min(design.a.bits, design.b.bits, design.out.bits) < 8]
    return max(_ROUNDING.get(kind, 0) for kind in (*kinds, *_design_kinds(design)))


def _design_kinds(design: Machine | None) -> list[str]:
    formats = (design.a, design.b, design.acc, design.out) if design else ()
    return ["blocks" if fmt.block else fmt.name for fmt in formats]


def _joined(value: Any) -> Any:
    is_sequence = isinstance(value, list) and value and isinstance(value[0], np.ndarray)
    return np.concatenate([item.ravel() for item in value]) if is_sequence else value


def _is_quantized(output: Any) -> bool:
    return "int" in str(getattr(output, "dtype", "")) and output.itemsize < 4


def _kinds_of(node: NodeProto, graph: Graph) -> list[str]:
    """How a node adds to an output's error, besides the types that it reads."""
    options = {entry.name: entry.i for entry in node.attribute}
    trains = node.op_type == "Dropout" and "".join(node.input[2:])
    if node.op_type.startswith(RANDOM) or (trains and np.any(graph.constants.get(trains, True))):
        return ["random"]
    if _QUANTIZES.fullmatch(str(node.op_type)):
        return ["quantized"]
    if options.get("accuracy_level", 0) > 1:
        return ["blocks"]
    return _CASTS.get(options.get("to", 0), [])
