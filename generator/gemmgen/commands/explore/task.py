"""What `explore` searches for: the keys that are fixed, and the work to be fast at."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.commands.explore.layer_keys import keys_for_layers, keys_for_network
from gemmgen.commands.explore.model_keys import keys_for, outline
from gemmgen.design.card_costs import LAUNCH_SECONDS
from gemmgen.design.keys import parse_keys
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import Workload, read_model, resolve_work
from gemmgen.inputs.design_work import done_by, quantize_option
from gemmgen.inputs.model import Model
from gemmgen.inputs.table import note
from gemmgen.resources import estimate
from gemmgen.rules.parts import uses_of_parts
from gemmgen.search.result import Design, ExploreResult
from gemmgen.timing import merge_calls

Work = tuple[Problem, ...]
Search = Callable[[Mapping[str, Any], Work], ExploreResult]

#: Whether a depthwise layer runs on the kernel depends on the lanes. Until a search has chosen
#: them, this many are assumed.
_USUAL_LANES = 8
_NOTABLE = 0.05


@dataclass(frozen=True)
class Task:
    pins: dict[str, Any]
    work: Work

    def search(self, search: Search) -> tuple[ExploreResult, Work]:
        """The designs, and the work that they were timed on."""
        return search(self.pins, self.work), self.work


@dataclass(frozen=True)
class _ModelTask(Task):
    """The work is what `run` gives to a design, so it depends on the design that is found."""

    model: Model
    quantize: bool
    #: The part of the model that `work` stands for.
    timed: Model
    to_work: Callable[[Model], Work]

    def search(self, search: Search) -> tuple[ExploreResult, Work]:
        timed, work = self.timed, self.work
        result = search(self.pins, work)
        if result.designs and self._part(result.best.spec) != timed:
            agreeing = (d.spec for d in result.designs if self._part(d.spec) == timed)
            spec = next(agreeing, result.best.spec)
            if self._part(spec) != timed:
                timed = self._part(spec)
                work = self.to_work(timed)
            # These decide what the calls are.
            held = ("lanes", "k_width", *(("bus_bytes", "units") if spec.walks_images else ()))
            result = search(self.pins | {key: getattr(spec, key) for key in held}, work)

        def timed_rightly(designs: Sequence[Design]) -> tuple[Design, ...]:
            return tuple(design for design in designs if self._part(design.spec) == timed)

        designs = (*result.designs[:1], *timed_rightly(result.designs[1:]))
        if designs and (remark := self.model.timed_on(designs[0].spec, self.quantize)[1]):
            note(f"{self.model.path}: {remark}")
        return replace(result, designs=designs, pareto=timed_rightly(result.pareto)), work

    def _part(self, spec: Spec) -> Model:
        return self.model.timed_on(spec, self.quantize)[0]


def read_task(
    pins: Mapping[str, Any],
    size: Sequence[int] | None,
    layout: str | None,
    batch: int | None,
    workload: Workload | None,
    letters: str | None,
    dims: Mapping[str, int] | None,
    quantize: bool,
) -> Task:
    """The work's layouts are added to `pins`, and so are its layers' parts and a model's types."""
    if "device" not in pins:
        raise InputError(
            "explore needs a device, such as --device u250; `gemmgen devices` lists them"
        )
    keys = dict(pins)
    model = read_model(workload, dims)
    quantize = quantize_option(quantize, model)

    def to_work(source: Workload | None) -> Work:
        layouts = keys.get("layouts", ())
        work = merge_calls(
            resolve_work(size, layout, batch, source, letters, dims, layouts=layouts)
        )
        if not any(call.count * call.batch * call.n * call.m for call in work):
            raise InputError(
                "explore needs work to be fast at: --size N K M or --workload FILE, with a C that "
                "is not empty"
            )
        needed = {problem.layout for problem in work}
        if missing := sorted(needed - set(keys.setdefault("layouts", sorted(needed)))):
            raise InputError(
                f"the work needs {', '.join(missing)}, but layouts is pinned to "
                f"{', '.join(keys['layouts'])}; leave it out to have them built in"
            )
        return work

    if model is None:
        work = to_work(workload)
        keys |= _wider_accumulator(keys, work)
        keys |= parse_keys(keys_for_layers(work, keys))
        if uses_of_parts(work):
            work = merge_calls(done_by(outline(keys), work))
            keys |= _queue(keys, work)
        return Task(_searching_the_engine(keys, pins), work)
    if layout is not None:
        keys.setdefault("layouts", parse_keys({"layouts": layout})["layouts"])
    keys |= parse_keys(keys_for(model, keys, quantize))
    keys |= parse_keys(keys_for_network(model, keys, pins, quantize))
    keys |= _lanes_for_depthwise(model, keys, quantize)
    timed, _ = model.timed_on(outline(keys, _USUAL_LANES), quantize)
    work = to_work(timed)
    keys |= _queue(keys, work)
    return _ModelTask(_searching_the_engine(keys, pins), work, model, quantize, timed, to_work)


def _searching_the_engine(keys: Mapping[str, Any], pins: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key != "window_lanes" or key in pins}


def _queue(keys: Mapping[str, Any], work: Work) -> dict[str, bool]:
    return {"programs": True} if "programs" not in keys and _queue_pays(outline(keys), work) else {}


def _queue_pays(design: Spec, work: Work) -> bool:
    """Whether launches would be a notable share of the time, and a queue is none of the chip."""
    board, calls = design.board, sum(problem.count for problem in work)
    assert board is not None
    macs = sum(problem.count * problem.macs for problem in work)
    busy_seconds = macs / (max(board.dsp, 1) * design.clock_mhz * 1e6)
    luts = estimate(design.replace(programs=True), "rtl").lut - estimate(design, "rtl").lut
    saved_seconds = (calls - 1) * LAUNCH_SECONDS
    return saved_seconds > _NOTABLE * busy_seconds and luts < _NOTABLE * board.lut


def _wider_accumulator(keys: Mapping[str, Any], work: Work) -> dict[str, Any]:
    longest = max(problem.k for problem in work)
    wider = {} if "acc_dtype" in keys else outline(keys).keys_for_terms(longest)
    if wider:
        note(f"acc_dtype is {wider['acc_dtype']}, which holds sums of {longest:,} terms")
    return wider


def _lanes_for_depthwise(model: Model, keys: Mapping[str, Any], quantize: bool) -> dict[str, int]:
    """Few lanes, if most of the model would else stay on the CPU."""
    if "lanes" in keys or {"tile_m", "inner_m"} <= keys.keys():
        return {}
    macs = {
        lanes: model.on_kernel(outline(keys, lanes), quantize).macs
        for lanes in (_USUAL_LANES, 4, 2, 1)
    }
    lanes = next(lanes for lanes in macs if 2 * macs[lanes] >= macs[1])
    return {} if lanes == _USUAL_LANES else {"lanes": lanes}
