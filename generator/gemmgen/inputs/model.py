"""A model's products as a workload, and the spec keys that follow from their types."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.values import closest, option, show, whole
from gemmgen.design.problem import Problem
from gemmgen_runtime.formats import ALL_FORMATS, FORMATS

#: The values of a model's free dimensions, or `NAME=VALUE` texts as the command line has them.
Dims = Mapping[str, int] | Iterable[str]
#: What a product gives: floats from floats, integer sums, those requantised or scaled to floats, or
#: floats from weights whose scales change along K.
Kind = Literal["float", "sums", "requantize", "dequantize", "blocks"]

_NAME_CHARACTERS = 60
#: Products that are less than this share of a model do not get hardware of their own.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class ModelProduct:
    problem: Problem
    kind: Kind
    #: The types of A, B and C.
    types: tuple[str, str, str]
    #: The steps around it, of scale, accumulate, bias and relu.
    steps: frozenset[str] = frozenset()
    is_depthwise: bool = False
    #: The weights that share a scale, where `kind` is "blocks".
    block: int = 0

    @property
    def macs(self) -> int:
        return self.problem.count * self.problem.macs


@dataclass(frozen=True)
class Model:
    path: str
    products: tuple[ModelProduct, ...]

    def problems(self, layouts: Sequence[str]) -> tuple[Problem, ...]:
        """Like products as one problem. The driver can store any operand in any of `layouts`."""
        alike: dict[Problem, list[Problem]] = {}
        for problem in (product.problem for product in self.products):
            layout = problem.layout if problem.layout in layouts else layouts[0]
            alike.setdefault(replace(problem, layout=layout, name="", count=1), []).append(problem)
        return tuple(_merged(shape, same) for shape, same in alike.items())

    def without_depthwise(self) -> Model:
        kept = tuple(product for product in self.products if not product.is_depthwise)
        return replace(self, products=kept or self.products)

    def keys(self, pins: Mapping[str, Any]) -> dict[str, Any]:
        """The layouts, types and epilogue that suit most of the work, for the keys not pinned."""
        layouts = _shares((product.problem.layout, product.macs) for product in self.products)
        keys = {"layouts": tuple(sorted(name for name in layouts if layouts[name] >= _NEGLIGIBLE))}
        if pins.get("map_op", "multiply") == "multiply" and pins.get("reduce_op", "add") == "add":
            keys |= self._arithmetic(pins)
        return {key: value for key, value in keys.items() if key not in pins}

    def _arithmetic(self, pins: Mapping[str, Any]) -> dict[str, Any]:
        family = max(
            (shares := _shares((_family(p.kind), p.macs) for p in self.products)),
            key=shares.__getitem__,
        )
        main = [product for product in self.products if _family(product.kind) == family]
        types = _shares((product.types, product.macs) for product in main)
        a, b, c = (
            name if name in FORMATS else "float32" for name in max(types, key=types.__getitem__)
        )
        steps = {step for product in main for step in product.steps}
        if family == "blocks":
            a, b = "nbits8", "nbits4"
        pinned = pins.get("dtype") or pins.get("b_dtype")
        if pinned and _format_family(pinned) != family:
            # The user has chosen another arithmetic, into which `run` converts the model.
            family, a, b, c = _format_family(pinned), pinned, pinned, "float32"
            main = [replace(product, kind="dequantize") for product in main]
            a = {"q4_0": "q8_0", "nbits4": "nbits8", "int4": "int8"}.get(a, a)
        elif "dtype" in pins and family == "float":
            b = pins["dtype"]
        keys: dict[str, Any] = {"dtype": a, "b_dtype": b}
        if family == "integer":
            keys |= _integer_output(main, steps, pins.get("dtype", a), c, pins)
        else:
            keys["epilogue"] = tuple(sorted(steps))
        if 0 < (block := min(product.block for product in main)) < 32 and family == "blocks":
            keys["k_width"] = block
        return keys


def _family(kind: Kind) -> str:
    return kind if kind in ("float", "blocks") else "integer"


def _format_family(name: str) -> str:
    return {"float": "float", "block": "blocks"}.get(ALL_FORMATS[name].kind, "integer")


def _shares(macs: Iterable[tuple[Any, int]]) -> dict[Any, float]:
    totals: Counter[Any] = Counter()
    for key, count in macs:
        totals[key] += max(count, 1)
    return {key: count / totals.total() for key, count in totals.items()}


def _integer_output(
    products: Sequence[ModelProduct], steps: set[str], a: str, c: str, pins: Mapping[str, Any]
) -> dict[str, Any]:
    """One way to end serves all the products. The bias step also takes A's zero point."""
    kinds = _shares((product.kind, product.macs) for product in products)
    steps = steps & {"relu"} | {"bias"}
    if "epilogue" in pins:
        ending = next(
            (step for step in ("requantize", "dequantize") if step in pins["epilogue"]), ""
        )
    elif "out_dtype" in pins:
        out = FORMATS[pins["out_dtype"]]
        ending = "dequantize" if out.is_float else "requantize" if out.bits < 32 else ""
    elif kinds.get("requantize", 0) > 1 - _NEGLIGIBLE:
        ending = "requantize"
    else:
        ending = "dequantize" if kinds.get("sums", 0) < _NEGLIGIBLE else ""
    keys: dict[str, Any] = {"epilogue": tuple(sorted(steps | {ending} - {""}))}
    if FORMATS[a].bits <= 8:
        keys["acc_dtype"] = "int32"
    elif "sums" not in kinds:
        keys["acc_dtype"] = "int64"
    if ending == "requantize":  # in A's type, a result can be the next product's operand
        keys["out_dtype"] = a if FORMATS[a].bits == FORMATS[c].bits or FORMATS[c].is_float else c
    elif ending:
        keys["out_dtype"] = "float32"
    return keys


def _merged(shape: Problem, same: Sequence[Problem]) -> Problem:
    names = tuple(problem.name for problem in same)
    name = ", ".join(names)
    if len(name) > _NAME_CHARACTERS and names[1:]:
        name = f"{names[0]} and {len(names) - 1} more"
    count = sum(problem.count for problem in same)
    return replace(shape, name=name, count=count, merged=names)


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
