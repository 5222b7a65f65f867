"""The spec keys that follow from a model: its layouts, types and epilogue."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from gemmgen.design.accumulator import INTEGERS, has_narrow_integers
from gemmgen.design.keys import parse_keys
from gemmgen.design.spec import AXES, Spec
from gemmgen.inputs.model import Model, ModelProduct
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.blocks import OFFERED
from gemmgen.rules.finding import Subject
from gemmgen_runtime.formats import ALL_FORMATS, BLOCK_FORMATS, FORMATS, Format

T = TypeVar("T")
Keys = dict[str, Any]

#: Products that are less than this share of a model do not get hardware of their own.
_NEGLIGIBLE = 0.01
#: A design must leave this share of the model's main products to the CPU before another kind of
#: arithmetic takes its place.
_MOSTLY = 0.5
_TYPES = ("dtype", "b_dtype", "out_dtype")
_SIZES = {key for axis in AXES for key in axis} - {"lanes"}


def keys_for(model: Model, pins: Mapping[str, Any], quantize: bool = False) -> Keys:
    """The keys that suit most of the work, but for those that are pinned."""
    keys: Keys = {}
    fixed = [pins[key] for key in _TYPES if pins.get(key) and ALL_FORMATS[pins[key]].fixed]
    if fixed:  # no model names such types, so it gives only its shapes and steps
        steps = {step for product in model.products for step in product.steps}
        keys = {"dtype": fixed[0], "epilogue": tuple(sorted(steps & {"bias", "relu"}))}
    elif pins.get("map_op", "multiply") == "multiply" and pins.get("reduce_op", "add") == "add":
        families = _common((_family(product), product.macs) for product in model.products)
        # With `quantize`, the design for a model's quantised layers takes its floats too.
        family = next((name for name in families if not (quantize and name == "float")), "float")
        main = tuple(product for product in model.products if _family(product) == family)
        keys = _unpinned(_arithmetic(main, family, pins), pins)
        wanted = model if quantize else replace(model, products=main)
        keys = keys if model.is_gguf else _mended(keys, pins, wanted, quantize)
    timed, _ = model.timed_on(outline({**keys, **pins}), quantize)
    layouts = _common((product.problem.layout, product.macs) for product in timed.products)
    return _unpinned({"layouts": tuple(sorted(layouts)), **keys}, pins)


def outline(keys: Mapping[str, Any], lanes: int = 1) -> Spec:
    """A design with these keys and no array to speak of, for asking which layers it takes."""
    others = {key: value for key, value in keys.items() if key not in _SIZES}
    return Spec(**{"lanes": lanes} | others, pes=1, inner_n=1, inner_m=1)


def _arithmetic(main: Sequence[ModelProduct], family: str, pins: Mapping[str, Any]) -> Keys:
    a, b = _types(main, family)
    steps = {step for product in main for step in product.steps}
    pinned = pins.get("dtype") or pins.get("b_dtype")
    if pinned and _format_family(pinned) != family:
        # The user has chosen another arithmetic, into which `run` converts the model.
        family, a, b = _format_family(pinned), pinned, pinned
        main = [replace(product, kind="dequantize") for product in main]
        a = {"q4_0": "q8_0", "nbits4": "nbits8", "gguf": "nbits8", "int4": "int8"}.get(a, a)
    elif "dtype" in pins and family.endswith("float"):
        b = pins["dtype"]
    elif pinned and family == "blocks":
        pairs = (p for p in OFFERED if p == (pins.get("dtype", p[0]), pins.get("b_dtype", p[1])))
        own = (a, b) if b == "gguf" else None
        a, b = min(pairs, key=lambda pair: (pair != own, _strangeness(*pair)), default=(a, b))
    keys: Keys = {"dtype": a, "b_dtype": b, "epilogue": tuple(sorted(steps))}
    if family == "integer":
        keys |= _integer_output(main, steps, pins.get("dtype", a), pins)
        keys |= _accumulator(main, {**keys, **pins})
    elif family == "blocks":
        whole = outline({**keys, **pins}).k_width
        part = math.gcd(whole, *_common((product.block, product.macs) for product in main))
        keys |= {"k_width": part} if part < whole else {}
    return keys


def _strangeness(a: str, b: str) -> tuple[int, int, bool]:
    """Least for eight bits by four, of one kind of scale."""
    first, second = BLOCK_FORMATS[a], BLOCK_FORMATS[b]
    assert first.block and second.block
    return -first.bits, second.bits, first.block.scale != second.block.scale


def _types(products: Sequence[ModelProduct], family: str) -> list[str]:
    """Of A and B."""
    if family == "integer":
        return [_widest(products, role) for role in range(2)]
    usual = _common((product.types[:2], product.macs) for product in products)[0]
    if family == "blocks" and usual not in OFFERED:
        return ["nbits8", "nbits4"]
    return [name if name in ALL_FORMATS else "float32" for name in usual]


def _widest(products: Sequence[ModelProduct], role: int) -> str:
    """Of the integer types of A, B or C. A zero point makes up for another sign."""
    names = _common((product.types[role], product.macs) for product in products)
    return max(names, key=lambda name: FORMATS[name].bits)


def _integer_output(
    products: Sequence[ModelProduct], steps: set[str], a: str, pins: Mapping[str, Any]
) -> Keys:
    """One way to end serves all the products. The bias step also takes A's zero point."""
    kinds = _shares((product.kind, product.macs) for product in products)
    steps = steps & {"relu"} | {"bias"}
    if "epilogue" in pins:
        ending = next(
            (step for step in ("requantize", "dequantize") if step in pins["epilogue"]), ""
        )
    elif "out_dtype" in pins:
        out = ALL_FORMATS[pins["out_dtype"]]
        ending = "dequantize" if out.is_float else "requantize" if out.bits < 32 else ""
    elif kinds.get("requantize", 0) > 1 - _NEGLIGIBLE:
        ending = "requantize"
    else:
        ending = "dequantize" if kinds.get("sums", 0) < _NEGLIGIBLE else ""
    keys: Keys = {"epilogue": tuple(sorted(steps | {ending} - {""}))}
    if ending == "requantize":  # in A's type, a result can be the next product's operand
        requantized = [product for product in products if product.kind == "requantize"]
        c = _widest(requantized, 2) if requantized else a if ALL_FORMATS[a].bits >= 8 else "int8"
        keys["out_dtype"] = a if ALL_FORMATS[a].bits == FORMATS[c].bits else c
    elif ending:
        keys["out_dtype"] = "float32"
    return keys


def _accumulator(products: Sequence[ModelProduct], keys: Mapping[str, Any]) -> Keys:
    """The cheapest that holds the model's longest sum, with zero points on both sides."""
    design = outline(keys)
    if "acc_dtype" in keys or not has_narrow_integers(design):
        is_exact = any(product.kind == "sums" for product in products)
        return {} if is_exact else {"acc_dtype": "int64"}
    worst = max(product.problem.k for product in products) * _span(design.a) * _span(design.b)
    signed = [fmt for fmt in INTEGERS if fmt.is_signed and fmt.bits >= 32]
    name = next((fmt for fmt in signed if fmt.max >= worst), signed[-1]).name
    return {} if name == design.acc_dtype else {"acc_dtype": name, "allow_wrap": False}


def _span(fmt: Format) -> int:
    return fmt.max - fmt.min


def _mended(keys: Keys, pins: Mapping[str, Any], model: Model, quantize: bool) -> Keys:
    """Takes the runner's own advice for as long as that brings it more of the model."""
    design = outline({**keys, **pins})
    taken = _taken(model, design, quantize)
    for fix in _advice(model, design, quantize):
        if "dtype" in fix and not ALL_FORMATS[fix["dtype"]].block:
            fix["k_width"] = pins.get("k_width")  # the search chooses it
        if any(pins.get(key, value) != value for key, value in fix.items()):
            continue
        changed = outline({**keys, **fix, **pins})
        if has_narrow_integers(changed) and "acc_dtype" in fix.keys() - pins.keys():
            fix["allow_wrap"] = False
        is_other_kind = _format_family(changed.dtype) != _format_family(design.dtype)
        if not formats(Subject(changed)).ok or (is_other_kind and taken >= _MOSTLY):
            continue
        if _taken(model, changed, quantize) >= taken + _NEGLIGIBLE:
            return _mended(_unpinned(keys | fix, pins), pins, model, quantize)
    return keys


def _taken(model: Model, design: Spec, quantize: bool) -> float:
    """The share of the model that is on the kernel."""
    shares = _shares((not p.refusal(design, quantize), p.macs) for p in model.products)
    return shares.get(True, 0)


def _advice(model: Model, design: Spec, quantize: bool) -> Iterator[Keys]:
    """The changes that would move the most work first, and last a design for plain floats."""
    refusals = [(why, p.macs) for p in model.products if (why := p.refusal(design, quantize))]
    if not refusals:
        return
    from gemmgen_runtime.models import fixes

    changes = [(tuple(parse_keys(why.fix).items()), macs) for why, macs in refusals if why.fix]
    yield from map(dict, _common(changes))
    yield parse_keys(fixes.for_floats(design, "float32"))


def _unpinned(keys: Keys, pins: Mapping[str, Any]) -> Keys:
    return {key: value for key, value in keys.items() if key not in pins and value is not None}


def _family(product: ModelProduct) -> str:
    if product.kind == "float":
        return _format_family(product.types[0]) if product.types[0] in FORMATS else "float"
    return "blocks" if product.kind == "blocks" else "integer"


def _format_family(name: str) -> str:
    fmt = ALL_FORMATS[name]
    if fmt.is_float:
        return "float" if fmt.bits >= 16 else "narrow float"
    return "blocks" if fmt.block else "integer"


def _shares(macs: Iterable[tuple[T, int]]) -> dict[T, float]:
    totals: Counter[T] = Counter()
    for key, count in macs:
        totals[key] += max(count, 1)
    return {key: count / totals.total() for key, count in totals.most_common()}


def _common(macs: Iterable[tuple[T, int]]) -> list[T]:
    """Those with a share that is not negligible, the largest first."""
    shares = _shares(macs)
    return [key for key in shares if shares[key] >= _NEGLIGIBLE] or list(shares)
