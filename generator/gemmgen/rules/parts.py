"""The parts that layers need beyond a product: `convolution`, the window engine and two steps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gemmgen.design.problem import OWN_STEPS, Problem
from gemmgen.design.spec import Spec
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.finding import Subject
from gemmgen.rules.repair import try_replace

PARTS = ("convolution", "window_lanes", *OWN_STEPS)
#: The width of an engine that no search has sized yet.
USUAL_WINDOW_LANES = 16
#: Padding each tap to whole bus words may multiply the array's work by this. Beyond it, im2col on
#: the host serves better.
_MOST_PADDING = 1.25


def has_part(spec: Spec, part: str) -> bool:
    return part in spec.epilogue if part in OWN_STEPS else bool(getattr(spec, part))


def with_parts(spec: Spec, parts: Sequence[str]) -> dict[str, Any]:
    """The keys that add those that the design lacks."""
    added = [part for part in parts if not has_part(spec, part)]
    values = {"convolution": True, "window_lanes": USUAL_WINDOW_LANES}
    keys: dict[str, Any] = {part: values[part] for part in added if part in values}
    steps = [part for part in added if part in OWN_STEPS]
    return keys | ({"epilogue": (*spec.epilogue, *steps)} if steps else {})


def without_parts(spec: Spec, parts: Sequence[str]) -> dict[str, Any]:
    values = {"convolution": False, "window_lanes": 0}
    keys: dict[str, Any] = {part: values[part] for part in parts if part in values}
    kept = tuple(step for step in spec.epilogue if step not in parts)
    return keys | ({"epilogue": kept} if kept != spec.epilogue else {})


def equipped(spec: Spec, parts: Sequence[str] = PARTS) -> Spec:
    """With each of these that its formats allow."""
    for part in parts:
        more = try_replace(spec, with_parts(spec, [part]))
        spec = more if more and formats(Subject(more)).ok else spec
    return spec


def has_one_memory(spec: Spec) -> bool:
    """Whether the units can share an image. In separate banks each takes whole ones."""
    return len({(a, c) for a, _, c, *_ in spec.port_banks}) == 1


def uses_of_parts(work: Sequence[Problem]) -> Counter[str]:
    """The calls that use each part, of work in the form in which a design runs it."""
    uses = Counter[str]()
    for one in (one for one in work if one.batch):
        parts = [step for step in OWN_STEPS if getattr(one, step)]
        if one.windows:
            parts.append("window_lanes" if one.is_for_engine else "convolution")
        uses += Counter(dict.fromkeys(parts, one.count))
    return uses


def pads_too_much(spec: Spec, work: Sequence[Problem]) -> bool:
    """Whether the work's convolutions have too few channels to fill the design's bus words."""
    macs = padding = 0
    for one in work:
        macs += one.count * one.macs
        if one.windows and one.windows.on_array:
            padding += one.count * one.batch * one.n * (one.windows.terms(spec) - one.k) * one.m
    return macs + padding > _MOST_PADDING * macs
