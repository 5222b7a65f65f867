"""The rules on a network's layers: `layers` and `window`. Plain products are spared them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gemmgen.base.units import plural
from gemmgen.design.keys import WINDOW_LANES
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Finding, Proposal, Rule, Subject
from gemmgen.rules.parts import (
    PARTS,
    has_one_memory,
    has_part,
    pads_too_much,
    uses_of_parts,
    with_parts,
    without_parts,
)
from gemmgen.timing.limits import Bounds

#: What the host does for a layer in place of each part.
_ON_HOST = {
    "convolution": "im2col",
    "window_lanes": "pooling, upsampling or depthwise windows",
    "table": "the activation",
    "residual": "the residual sum",
}
#: Twice the window lanes are worth a note if they save this share of the run.
_WORTH_WIDENING = 0.05


def layer_rules(subject: Subject) -> list[Rule]:
    """Those that have something to say."""
    has_layers = subject.whole is not None and bool(
        _wanted(subject) or any(has_part(subject.spec, part) for part in PARTS)
    )
    has_windows = "window_lanes" in uses_of_parts(subject.work)
    return [rule for rule, applies in ((layers, has_layers), (window, has_windows)) if applies]


def _wanted(subject: Subject) -> Counter[str]:
    """The layers that each part would serve."""
    wanted = uses_of_parts(subject.whole or ())
    if not subject.spec.convolution and pads_too_much(subject.spec, subject.whole or ()):
        del wanted["convolution"]
    return wanted


def layers(subject: Subject) -> Finding:
    spec, wanted = subject.spec, _wanted(subject)
    if images := _too_few_images(spec, subject.work):
        message = (
            f"the {spec.units} units have banks of their own, so they cannot share "
            f"{plural(images, 'image')}, and some stay idle"
        )
        return Finding("warning", message, _sharing(spec, images))
    if lacking := [part for part in PARTS if wanted[part] and not has_part(spec, part)]:
        chores = (f"{_ON_HOST[part]} for {plural(wanted[part], 'layer')}" for part in lacking)
        message = f"the host must do {'; '.join(chores)}. The prediction leaves that out"
        return Finding("note", message, _adding(subject, lacking))
    used = uses_of_parts(subject.work)
    if idle := [part for part in PARTS if has_part(spec, part) and not used[part]]:
        leaner = Proposal(without_parts(spec, idle), "a smaller design for this work")
        return Finding("note", f"the work never uses {' or '.join(idle)}", [leaner])
    uses = (f"{part} serves {plural(used[part], 'layer')}" for part in PARTS if used[part])
    return Finding("info", "; ".join(uses))


def _too_few_images(spec: Spec, work: Sequence[Problem]) -> int:
    """The fewest images in a call, if that leaves some units without any. Else 0."""
    images = [one.images for one in work if one.windows and one.count and one.batch]
    fewest = min(images, default=spec.units)
    return fewest if fewest < spec.units and not has_one_memory(spec) else 0


def _sharing(spec: Spec, images: int) -> list[Proposal]:
    return [
        Proposal({"banks": spec.banks[:3] * spec.units}, "all units on the same banks"),
        Proposal({"units": images}, "a unit for each image"),
    ]


def _adding(subject: Subject, parts: list[str]) -> Iterator[Proposal]:
    spec = subject.spec
    keys = with_parts(spec, parts)
    ways = [Proposal(keys, "the device does it")]
    if keys.keys() - {"epilogue"} and (images := _too_few_images(spec, subject.whole or ())):
        ways = [
            Proposal(keys | way.changes, f"the device does it, with {way.why}")
            for way in _sharing(spec, images)
        ]
    yield from ways
    if "window_lanes" in keys:
        for way in ways:
            yield Proposal({**way.changes, "window_lanes": 4}, f"{way.why}, on a small engine")


def window(subject: Subject) -> Finding:
    spec = subject.spec
    calls = [(p, limits) for p, limits in subject.bounds if p.count and limits.is_window_engine]
    if not calls:
        return Finding("info", "the window engine has no work")
    cycles = sum(problem.count * limits.cycles for problem, limits in calls)
    busy = sum(problem.count * limits.compute for problem, limits in calls)
    problem, limits = max(calls, key=lambda call: call[0].count * call[1].cycles)
    message = (
        f"the window engine takes {cycles / subject.cycles:.0%} of the run, and its "
        f"{plural(spec.window_lanes, 'lane')} can work for {busy / cycles:.0%} of that; "
        f"{problem.name or 'the longest layer'} is limited by {_limit(limits)}"
    )
    wider = {"window_lanes": min(2 * spec.window_lanes, WINDOW_LANES[-1])}
    if subject.with_design(spec.replace(**wider)).cycles > (1 - _WORTH_WIDENING) * subject.cycles:
        return Finding("info", message)
    return Finding("note", message, [Proposal(wider, "a wider window engine")])


def _limit(limits: Bounds) -> str:
    parts = {
        "the lanes": limits.compute,
        "memory": limits.supplied - limits.compute,
        "the drain": limits.drained - limits.supplied,
        "the start and end of its calls": limits.fill + limits.tail,
    }
    return max(parts, key=parts.__getitem__)
