"""A model's products as a workload."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.units import plural
from gemmgen.base.values import closest, option, show, whole
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen_runtime.gguf_types import GGUF_TYPES

if TYPE_CHECKING:
    from gemmgen_runtime.models.errors import Unsupported

#: The values of a model's free dimensions, or `NAME=VALUE` texts as the command line has them.
Dims = Mapping[str, int] | Iterable[str]
#: What a product gives: floats from floats, integer sums, those requantised or scaled to floats, or
#: floats from weights whose scales change along K.
Kind = Literal["float", "sums", "requantize", "dequantize", "blocks"]

_NAME_CHARACTERS = 60


def _never_refused(spec: Spec, quantize: bool) -> None:
    """For a model that `run` does not take, every product counts."""


@dataclass(frozen=True)
class Refusal:
    """As the runner's `Unsupported`, for models that are read without onnx."""

    reason: str
    fix: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class ModelProduct:
    problem: Problem
    kind: Kind
    #: The types of A, B and C.
    types: tuple[str, str, str]
    #: The steps around it, of scale, accumulate, bias and relu.
    steps: frozenset[str] = frozenset()
    #: The weights that share a scale, where `kind` is "blocks".
    block: int = 0
    #: Why `run` leaves it to the CPU on a design, with or without `--quantize`, if it does.
    refusal: Callable[[Spec, bool], Unsupported | Refusal | None] = field(
        default=_never_refused, compare=False
    )
    #: The type of its weights in a GGUF file.
    stored: str = ""

    @property
    def macs(self) -> int:
        return self.problem.count * self.problem.macs

    def as_run_on(self, spec: Spec) -> ModelProduct:
        """With the K at which the design multiplies it."""
        if spec.b_dtype != "gguf" or self.stored not in GGUF_TYPES:
            return self
        k = GGUF_TYPES[self.stored].terms(self.problem.k)
        return replace(self, problem=replace(self.problem, k=k), stored="")


@dataclass(frozen=True)
class Plan:
    """What `run` makes of a model on one design."""

    #: With the products that it refuses.
    calls: tuple[ModelProduct, ...]
    #: The other nodes that a network leaves to the CPU, each with its reason.
    on_cpu: tuple[str, ...] = ()
    #: Whether results stay on the device from layer to layer, and not only products run there.
    is_network: bool = False


@dataclass(frozen=True)
class Model:
    path: str
    products: tuple[ModelProduct, ...]
    #: Whether it is a GGUF file, which `run` does not take. Its types decide the formats.
    is_gguf: bool = False
    #: The plan for a design, with or without `--quantize`. If None, each product is one call.
    planner: Callable[[Spec, bool], Plan] | None = field(default=None, compare=False)

    @property
    def macs(self) -> int:
        return sum(product.macs for product in self.products)

    def problems(self, layouts: Sequence[str]) -> tuple[Problem, ...]:
        """Like products as one problem. The driver can store any operand in any of `layouts`."""
        alike: dict[Problem, list[Problem]] = {}
        for problem in (product.problem for product in self.products):
            layout = problem.layout if problem.layout in layouts else layouts[0]
            alike.setdefault(replace(problem, layout=layout, name="", count=1), []).append(problem)
        return tuple(_merged(shape, same) for shape, same in alike.items())

    def on_kernel(self, spec: Spec, quantize: bool) -> Model:
        """As the calls that `run` gives to this design."""
        calls = self._plan(spec, quantize).calls
        kept = (one.as_run_on(spec) for one in calls if not one.refusal(spec, quantize))
        return replace(self, products=tuple(kept), planner=None)

    def _plan(self, spec: Spec, quantize: bool) -> Plan:
        return self.planner(spec, quantize) if self.planner else Plan(self.products)

    def timed_on(self, spec: Spec, quantize: bool) -> tuple[Model, str]:
        """The part of the model that a design is timed on, and a note if that is not all.

        Where the design takes nothing as it stands, the user can only have meant `--quantize`, or
        else the bare shapes.
        """
        part, remarks = self.on_kernel(spec, quantize), []
        if not part.products and not quantize:
            part, quantize = self.on_kernel(spec, True), True
            remarks.append("it is timed as `run --quantize` would run it")
        plan = self._plan(spec, quantize)
        refused = [(p, why) for p in plan.calls if (why := p.refusal(spec, quantize))]
        if self.is_gguf and part.macs > self.macs - sum(product.macs for product, _ in refused):
            remarks.append("each K is the kernel's, which for most types is longer than the file's")
        if plan.on_cpu:
            others = plural(len(plan.on_cpu), "node")
            remarks.append(f"the CPU does {others} besides products ({plan.on_cpu[0]})")
        if not refused:
            return part, "; ".join(remarks)
        largest, why = max(refused, key=lambda entry: entry[0].macs)
        example = f"{largest.problem.name}: {why}"
        host = "the host" if self.is_gguf else "`run`"
        if not part.products:
            return self, f"only its shapes are timed, as {host} would use the CPU alone ({example})"
        share = sum(product.macs for product, _ in refused) / max(self.macs, 1)
        remarks.append(
            f"left out what {host} leaves to the CPU: {plural(len(refused), 'layer')}, with "
            f"{share:.1%} of the multiply-accumulates ({example})"
        )
        return part, "; ".join(remarks)


def _merged(shape: Problem, same: Sequence[Problem]) -> Problem:
    names = tuple(problem.name for problem in same)
    name = ", ".join(dict.fromkeys(names))
    if len(name) > _NAME_CHARACTERS and names[1:]:
        name = f"{names[0]} and {len(names) - 1} more"
    count = sum(problem.count for problem in same)
    phases = tuple(phase for problem in same for phase in problem.phases)
    return replace(shape, name=name, count=count, merged=names, phases=phases)


def parse_dims(dims: Dims | None) -> dict[str, int]:
    if isinstance(dims, Mapping):
        pairs = [(str(name), value) for name, value in dims.items()]
    elif isinstance(dims, Iterable | None):
        texts = [dims] if isinstance(dims, str) else map(str, dims or ())
        entries = [entry for text in texts for entry in re.split(r"(?<=[0-9]) *, *(?=\D)", text)]
        if malformed := [entry for entry in entries if "=" not in entry]:
            raise InputError(f"dim is {show(malformed[0])}, but it must be NAME=VALUE")
        pairs = [(name.strip(), value) for name, _, value in (e.rpartition("=") for e in entries)]
    else:
        raise InputError(f"dims is {show(dims)}, but it must map names to sizes")
    sizes: dict[str, int] = {}
    for name, value in pairs:
        size = option(f"dim {name}", value, whole(limits.DIMENSION, least=0))
        if sizes.setdefault(name, size) != size:
            raise InputError(f"dim {name} is given as {sizes[name]} and as {size}; keep one")
    return sizes


def require_dims(
    path: str, given: Collection[str], free: Sequence[str], needed: Sequence[str]
) -> None:
    """Refuses a name that is not among the `free` dimensions, and a `needed` one with no value."""
    for name in given:
        if name not in free:
            guess = closest(name, free)
            known = f"its free dimensions are {', '.join(free)}" if free else "its sizes are fixed"
            hint = f"did you mean {guess!r}?" if guess else known
            raise InputError(f"{path}: it has no dimension {show(name)}; {hint}")
    if missing := [name for name in needed if name not in given]:
        flags = (
            f"--dim {name}=N" if name.isidentifier() else f"--dim '{name}=N'" for name in missing
        )
        raise InputError(f"{path}: no value for {', '.join(missing)}; add {' '.join(flags)}")
