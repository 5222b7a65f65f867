"""The keys that follow from a network's layers: the parts beyond a plain product."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gemmgen.commands.explore.model_keys import Keys, outline
from gemmgen.design.problem import OWN_STEPS, Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs.model import Model
from gemmgen.resources import estimate
from gemmgen.rules.fit import load
from gemmgen.rules.parts import (
    PARTS,
    equipped,
    has_one_memory,
    pads_too_much,
    uses_of_parts,
    with_parts,
)

#: A part is left out if the least of it would take more than this share of the chip.
_AFFORDABLE = 0.25


def keys_for_network(
    model: Model, keys: Mapping[str, Any], pins: Mapping[str, Any], quantize: bool
) -> Keys:
    """`keys` has the model's types. The width of a window engine is only a first guess."""
    design = outline(keys)
    full = equipped(design, _open_parts(design, pins))
    if model.planner is None or full == design:
        return {}
    if "epilogue" not in pins:  # a network may need it after a sum, where no product has it
        full = full.replace(epilogue=tuple(dict.fromkeys((*full.epilogue, "relu"))))
    plan = model.planner(full, quantize)
    calls = [call for call in plan.calls if not call.refusal(full, quantize)]
    work = [call.problem for call in calls]
    chosen = with_parts(design, _paying(full, work, plan.is_network, keys))
    if plan.is_network and any(one.windows for one in work) and _may_lie_apart(keys):
        chosen |= {} if "units" in pins else {"units": 1}
    steps = chosen.get("epilogue", design.epilogue)
    if plan.is_network and "relu" not in steps and any("relu" in call.steps for call in calls):
        chosen["epilogue"] = (*steps, "relu")
    return chosen


def keys_for_layers(work: Sequence[Problem], pins: Mapping[str, Any]) -> Keys:
    """Likewise for a workload file."""
    if not uses_of_parts(work):
        return {}
    design, keys = outline(pins), Keys()
    has_steps = any(one.table or one.residual for one in work)
    if has_steps and design.has_byte_operands and not {"epilogue", "out_dtype"} & pins.keys():
        keys = {"epilogue": ("bias", "requantize"), "out_dtype": design.dtype}
    requantized = design.replace(**keys)
    full = equipped(requantized, _open_parts(requantized, pins))
    parts = _paying(full, [own for one in work if (own := one.as_run_on(full))], False, pins)
    if set(parts).isdisjoint(OWN_STEPS):
        return with_parts(design, parts)
    return keys | with_parts(requantized, parts)


def _open_parts(design: Spec, pins: Mapping[str, Any]) -> list[str]:
    """Those that are not pinned, and that the device has room for."""
    board = design.board
    assert board is not None
    free = [part for part in PARTS if ("epilogue" if part in OWN_STEPS else part) not in pins]

    def share(part: str) -> float:
        with_it = equipped(design, [part])
        least = with_it.replace(window_lanes=min(with_it.window_lanes, 1))
        before, after = (load(estimate(x, x.main_output), board.chip) for x in (design, least))
        return after - before

    return [part for part in free if share(part) <= _AFFORDABLE]


def _may_lie_apart(keys: Mapping[str, Any]) -> bool:
    """Whether the search may choose units that cannot share an image."""
    return not has_one_memory(outline({"units": 2, **keys}))


def _paying(
    full: Spec, work: Sequence[Problem], is_network: bool, keys: Mapping[str, Any]
) -> list[str]:
    """A network needs its convolutions, however narrow, to stay on the device."""
    used = set(uses_of_parts(work))
    if not is_network and _may_lie_apart(keys):
        used -= {"convolution", "window_lanes"}
    elif not is_network and pads_too_much(full, work):
        used.discard("convolution")
    return [part for part in PARTS if part in used]
