"""Which of the runner's ways to move a layer to the kernel are worth offering.

The runner sees one layer at a time. The design that would take it may break a rule, lose other
layers to the CPU, or slow them down by more than the layer gains.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from gemmgen.base.errors import InputError
from gemmgen.design.spec import Spec
from gemmgen.inputs.model import Model, ModelProduct
from gemmgen.inputs.onnx_model import find_products
from gemmgen.rules import judge
from gemmgen.rules.result import as_flags
from gemmgen.timing import predict_work
from gemmgen_runtime.models import Inference, LayerResult, Runner
from gemmgen_runtime.models.graph import load_graph

#: The CPU's speed on the board is unknown. It is taken for this share of the array's peak, which is
#: generous, so that a hint is left out where it is in doubt.
_CPU_SPEED = 0.25
#: Layers that take this many times their cycles still count as no slower.
_NO_SLOWER = 1.02
#: A layer can be refused for one reason after another, up to this many.
_REASONS = 4

Fix = dict[str, Any]

#: For each runner, the layers' rough sizes in its last run and the fixes that were found for them.
_last_judged: WeakKeyDictionary[Runner, tuple[object, dict[str, Fix]]] = WeakKeyDictionary()


def with_hints(
    inference: Inference, runner: Runner, feeds: Mapping[str, Any], spec: Spec, quantize: bool
) -> Inference:
    """A layer keeps a `fix` only if the whole model gains, and its reason then names it."""
    if not any(layer.fix for layer in inference.layers):
        return inference
    # Judging takes longer than an inference, so a growing context is judged only as it doubles.
    placed = [
        (layer.reason, [size.bit_length() for size in (layer.batch, *(layer.shape or ()))])
        for layer in inference.layers
    ]
    if runner not in _last_judged or _last_judged[runner][0] != placed:
        graph = load_graph(runner.graph.source, weights=False, given=feeds)
        model = replace(find_products(graph, feeds)[0], planner=None)
        _last_judged[runner] = placed, _gainful_fixes(inference.layers, model, spec, quantize)
    fixes = _last_judged[runner][1]

    def hinted(layer: LayerResult) -> LayerResult:
        if not (layer.fix and (fix := fixes.get(layer.name))):
            return replace(layer, fix={})
        return replace(
            layer, fix=dict(fix), reason=f"{layer.reason}; {as_flags(fix)} would move it"
        )

    return replace(inference, layers=tuple(map(hinted, inference.layers)))


def _gainful_fixes(
    layers: Sequence[LayerResult], model: Model, spec: Spec, quantize: bool
) -> dict[str, Fix]:
    """By the layers' names."""
    products = {product.problem.name: product for product in model.products}
    on_kernel = {layer.name for layer in layers if layer.where == "kernel" and layer.shape}
    if not on_kernel <= products.keys():  # their shapes depend on the data, so they cannot be timed
        return {}
    before = Model("", tuple(one for one in model.products if one.problem.name in on_kernel))
    memory = "device" if spec.board else "ideal"

    @cache
    def gains(changed: Spec) -> bool:
        after = model.on_kernel(changed, quantize)
        passes = judge(changed, after.problems(changed.layouts), memory, quick=True).ok
        return passes and _is_faster(spec, before, changed, after, memory)

    candidates = {
        layer.name: _whole_fix(spec, layer.fix, products[layer.name], quantize)
        for layer in layers
        if layer.fix and layer.name in products
    }
    return {name: fix for name, fix in candidates.items() if fix and gains(spec.replace(**fix))}


def _whole_fix(spec: Spec, first: Mapping[str, Any], product: ModelProduct, quantize: bool) -> Fix:
    """All that must change for the design to take the product. Empty if there is no such change."""
    fix = dict(first)
    for _ in range(_REASONS):
        try:
            changed = spec.replace(**fix)
        except InputError:
            break
        refusal = product.refusal(changed, quantize)
        if refusal is None:
            return fix
        if not refusal.fix:
            break
        fix |= refusal.fix
    return {}


def _is_faster(spec: Spec, before: Model, changed: Spec, after: Model, memory: str) -> bool:
    """`before` and `after` are the parts of the model that each design takes."""

    def cycles(design: Spec, part: Model) -> int:
        work = part.problems(design.layouts)
        return predict_work(design, work, memory).cycles if work else 0

    old = cycles(spec, before)
    loses_none = set(before.products) <= set(after.products)
    if loses_none and cycles(changed, before) <= _NO_SLOWER * old:
        return True
    saved = (after.macs - before.macs) / (_CPU_SPEED * spec.all_multipliers)
    return saved > 0 and cycles(changed, after) < old + saved
