"""Random legal designs, and problems whose sizes cluster where hardware goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from gemmgen.design.devices import known_devices
from gemmgen.design.keys import BUS_BYTES, EPILOGUES, LAYOUTS, ROUNDINGS
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.rules import judge
from gemmgen.sim.cases.case import Case, Round, random_case, random_round
from gemmgen_runtime.fixed_point import OVERFLOWS, QUANTIZATIONS, Fixed
from gemmgen_runtime.formats import ACCUMULATOR_FORMATS, ALL_FORMATS, BLOCK_FORMATS, FORMATS, Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.operators import OPERATORS

#: Bounds that keep a build and a run to seconds. The work of a problem is in rough cycles.
_MAX_MULTIPLIERS = 128
_SHORT_WORK, _LONG_WORK = 1_000, 12_000
_PAGE_BITS = 4096 * 8


@dataclass(frozen=True)
class Trial:
    """The arguments of `random_case`, which are all that it takes to make a case again."""

    problem: Problem
    seed: int
    edges: bool = False
    scatter: bool = False
    share: str = ""
    steps: tuple[str, ...] = ()
    per_item: bool = False

    def round(self, spec: Spec) -> Round:
        return random_round(spec, **vars(self))

    def case(self, spec: Spec) -> Case:
        return random_case(spec, **vars(self))


def draw_spec(rng: Random, of_kind: Callable[[Random], dict[str, Any]] | None = None) -> Spec:
    """A small design that `check` accepts.

    The arithmetic is settled first and then given a shape, or else the formats that are easiest
    to place would crowd out the others.
    """
    while True:
        arithmetic = (of_kind or draw_arithmetic)(rng)
        for _ in range(20):
            spec = Spec(**arithmetic, **_shape(rng, arithmetic), **_setting(rng))
            if spec.programs and rng.random() < 0.7:  # units in one memory wait for each other
                spec = spec.replace(banks=[0] * 3 * spec.units)
            if spec.multipliers <= _MAX_MULTIPLIERS and judge(spec).ok:
                return spec


def _block_arithmetic(rng: Random) -> dict[str, Any]:
    a, b = rng.choices(list(BLOCK_FORMATS), k=2)
    b = rng.choice([a, b, b])
    return {
        "dtype": "nbits8" if b == "gguf" else a,
        "b_dtype": b,
        "acc_dtype": "float32",
        "out_dtype": rng.choice(["float32", "float32", "float16", "bfloat16"]),
        "epilogue": [step for step in EPILOGUES if step != "requantize" and rng.random() < 0.3],
    }


def _fixed_arithmetic(rng: Random) -> dict[str, Any]:
    def draw() -> Fixed:
        width = rng.randint(1, rng.choice([4, 8, 12, 18, 32]))
        return Fixed(rng.random() < 0.7, width, rng.randint(-2, width + 2))

    a, b, out = draw(), draw(), draw()
    out = out._replace(
        integer=a.integer + b.integer + rng.randint(-4, 3),
        quantization=rng.choice(QUANTIZATIONS),
        overflow=rng.choice(OVERFLOWS if out.width > 1 else OVERFLOWS[:2]),
    )
    keys = {
        "dtype": rng.choice([a.name] * 7 + ["uint8"]),
        "b_dtype": b.name,
        "epilogue": [step for step in ("bias", "relu") if rng.random() < 0.5],
    }
    default = Spec(**keys, pes=1, lanes=1, tile_n=64, tile_m=64)
    out_dtype = rng.choice([out.name] * 7 + [default.out_dtype])
    return {**keys, "acc_dtype": default.acc_dtype, "out_dtype": out_dtype}


def draw_arithmetic(rng: Random) -> dict[str, Any]:
    family_draw = rng.random()
    if family_draw > 0.93:
        return _fixed_arithmetic(rng)
    if family_draw < 0.3:  # most of these pairs are not offered
        return _block_arithmetic(rng)
    floats = rng.random() < 0.4
    family = [fmt for fmt in FORMATS.values() if fmt.is_float == floats]

    def pick(formats: list[Format]) -> Format:
        """48 and 64 bits can follow any choice before, and would otherwise be in most designs."""
        return rng.choices(formats, [1 if fmt.bits > 32 else 3 for fmt in formats])[0]

    a = pick(family)
    b = rng.choice([a, pick(family)])
    map_op, reduce_op, steps = "multiply", "add", list(EPILOGUES)
    if rng.random() < 0.35:
        usable = [op for op in OPERATORS.values() if not (floats and op.bitwise)]
        map_op = rng.choice([op.name for op in usable if op.maps])
        reduce_op = rng.choice(usable).name
        steps = ["accumulate", "relu"]
    exact = floats or OPERATORS[map_op].ordered or OPERATORS[reduce_op].ordered

    def can_accumulate(fmt: Format) -> bool:
        wide = fmt.bits >= max(a.bits, b.bits, 16 if floats else 8)
        return wide and (not exact or (fmt.holds(a) and fmt.holds(b)))

    accumulators = family if floats else [*family, *ACCUMULATOR_FORMATS.values()]
    acc = pick([fmt for fmt in accumulators if can_accumulate(fmt)] or [a])
    out = rng.choice([acc.stored, pick([fmt for fmt in family if fmt.bits >= 8])])
    if "requantize" in steps and floats:
        steps.remove("requantize")
    share = rng.choice([0, 0.5, 1])
    steps = [step for step in steps if rng.random() < share]
    if not floats and (map_op, reduce_op) == ("multiply", "add") and rng.random() < 0.25:
        steps = ["dequantize", *(s for s in steps if s not in ("accumulate", "requantize"))]
        out = pick([fmt for fmt in FORMATS.values() if fmt.is_float and fmt.bits >= 8])
    return {
        "dtype": a.name,
        "b_dtype": b.name,
        "acc_dtype": acc.name,
        "out_dtype": out.name,
        "map_op": map_op,
        "reduce_op": reduce_op,
        "epilogue": steps,
        "rounding": rng.choice(ROUNDINGS),
    }


def _shape(rng: Random, arithmetic: dict[str, Any]) -> dict[str, Any]:
    a, b, out = (ALL_FORMATS[arithmetic[key]] for key in ("dtype", "b_dtype", "out_dtype"))
    b = b.as_weights
    layouts = rng.sample(LAYOUTS, rng.choice([1, 1, 2, 3, 4, 4]))
    widest = max(ALL_FORMATS[arithmetic["acc_dtype"]].stored.bits, out.bits)
    buses = [size for size in BUS_BYTES if 8 * size >= widest]
    [bus] = rng.choices(buses, [1 / (size + 8) for size in buses])  # a wide bus forces large tiles
    pes, lanes = rng.choice([1, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16]), rng.choice([1, 2, 2, 4, 4, 8])

    def inner(units: int, bits: int | None) -> int:
        """A count from the awkward ones, grown until the tile is whole words of `bits`."""
        count = rng.choice([1, 1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 12])
        while bits and units * count * bits % (8 * bus):
            count *= 2
        return count

    b_ports = rng.choice([1, 1, 1, 1, 1, 1, 2, 2, 4, 8, 16])
    b_across = any(layout[1] == "N" for layout in layouts) and b_ports == 1 and not b.block
    b_bits = b.bits if b_across else out.bits
    if a.block:  # each lane is a whole dot product
        pes, lanes = min(pes, rng.choice([2, 3, 4])), min(lanes, rng.choice([1, 2, 4]))
    a_across = any(layout[0] == "T" for layout in layouts) and not a.block
    inner_n = inner(pes, a.bits if a_across else None)
    return {
        "pes": pes,
        "inner_n": inner_n,
        "lanes": lanes,
        "inner_m": inner(lanes, min(b_bits, out.bits)),
        "bus_bytes": bus,
        "layouts": layouts,
        "a_width": rng.choice([None, *(w for w in (1, 2, 4, 8) if pes % w == 0)]),
        "a_burst": rng.choice([1, 1, 2, 3, 4, 4, 8, 40, 256]),
        "drain_rows": rng.choice([1, inner_n, rng.randint(1, inner_n)]),
        "drain_width": lanes * rng.choice([1, 1, 2, 3, 4]),
        "k_width": rng.choice([None, None, 16] if a.block else [1, 1, 1, 1, 2, 2, 4, 8, 16]),
        "b_ports": b_ports,
        "units": rng.choice([1, 1, 1, 1, 2, 3]),
        "allow_stall": rng.random() < 0.5,
    }


def _setting(rng: Random) -> dict[str, Any]:
    device = rng.choice(list(known_devices().values())) if rng.random() < 0.4 else None
    return {
        "name": rng.choice(["gemm", "gemm", "matmul_kernel", "MM2"]),
        "device": device and device.name,
        "banks": [rng.randrange(device.bank_count if device else 4) for _ in range(3)],
        "clock_mhz": rng.choice([None, 125, 333.3]),
        "allow_overfit": rng.random() < 0.5,
        "allow_wrap": rng.choice([None, True]),
        "add_impl": rng.choice([None, "dsp", "fabric", "none"]),
        "mul_impl": rng.choice([None, "dsp", "fabric", "none"]),
        "target": rng.choice([None, None, "hls", "rtl"]),
        "programs": rng.random() < 0.3,
    }


def draw_trial(spec: Spec, rng: Random, *, long: bool = False) -> Trial:
    """A problem for `spec`. Only a `long` one can have a very long K or a large batch."""
    return Trial(
        _problem(spec, rng, long),
        seed=rng.randrange(1 << 31),
        edges=rng.random() < 0.5,
        scatter=rng.random() < 0.8,
        share=rng.choice(["", "", "a", "b", "ab"]),
        steps=tuple(step for step in spec.epilogue if rng.random() < 0.7),
        per_item=rng.random() < 0.3,
    )


def work(spec: Spec, problem: Problem) -> int:
    """Roughly the cycles of a call: computing, draining C, and moving words."""
    n, k, m, windows = problem.n, problem.k, problem.m, problem.windows
    if windows and not windows.on_array:
        words = windows.y.size * windows.x.size * ceil_div(m, spec.per_word(spec.a))
        taps = n * k * ceil_div(m, spec.window_lanes)
        return problem.batch * (words + taps + n * ceil_div(m, spec.store_elements))
    k = windows.terms(spec) if windows else k
    steps = ceil_div(n, spec.pes) * ceil_div(k, spec.k_width)
    lines = n * ceil_div(m, spec.tile_m) * spec.a.bits + m * ceil_div(n, spec.tile_n) * spec.b.bits
    words = ceil_div(lines * k + n * m * spec.out.bits, 8 * spec.bus_bytes)
    return problem.batch * (ceil_div(m, spec.lanes) * (steps + n) + words)


def _problem(spec: Spec, rng: Random, long: bool) -> Problem:
    """The axis that keeps its size can be too much work by itself; then another is drawn."""
    most = _LONG_WORK if long else _SHORT_WORK
    while work(spec, problem := _at_an_edge(spec, rng, long, most)) > 2 * most:
        pass
    return replace(problem, layout=rng.choice(spec.layouts))


def _at_an_edge(spec: Spec, rng: Random, long: bool, most_work: int) -> Problem:
    a_word, b_word, c_word = (spec.per_word(fmt) for fmt in (spec.a, spec.b, spec.out))
    a_page, b_page, c_page = (_PAGE_BITS // fmt.bits for fmt in (spec.a, spec.b, spec.out))
    edges = (
        (spec.pes, spec.tile_n, spec.tile_n, spec.a_width, spec.pes * spec.drain_rows, a_word),
        (1, spec.k_width, a_word, b_word, a_word * spec.a_burst, b_word * spec.a_burst),
        (spec.lanes, spec.tile_m, spec.tile_m, spec.drain_elements, b_word, c_word),
    )
    sizes = [_near(rng.choice(axis), rng) for axis in edges]
    if rng.random() < 0.3:  # several tiles each way
        sizes[0], sizes[2] = (
            rng.choice([_near(2 * tile, rng), tile + 1, tile + rng.randint(1, tile)])
            for tile in (spec.tile_n, spec.tile_m)
        )
    kept = rng.randrange(3)  # this axis stays at its edge, and the others give way to it
    if rng.random() < 0.15:
        page = rng.choice(((a_page,), (a_page, b_page), (b_page, c_page))[kept])
        sizes[kept] = page + rng.randint(-1, 1)
    batch = rng.choice([1, 1, 1, 2, 3, 5]) if rng.random() < 0.99 else 0
    if long and (extreme := rng.random()) < 0.15:  # a very long K
        sizes[1], kept = spec.k_width * rng.randint(1000, 5000) + rng.randint(-1, 1), 1
    elif long and extreme < 0.3:  # a large batch of tiny products
        sizes, batch = [rng.randint(1, 3) for _ in sizes], rng.randint(60, 300)
    others = [axis for axis in range(3) if axis != kept]
    while True:
        n, k, m = sizes
        problem = Problem(n, k, m, batch=batch)
        if work(spec, problem) <= most_work or max(batch, *(sizes[i] for i in others)) <= 1:
            return problem
        if batch > 1 and rng.random() < 0.3:
            batch -= 1
        # With K = 1 nothing is summed, so that is the last to go.
        weights = [0.1 if axis == 1 and k <= 3 else 1 for axis in others]
        [axis] = [1] if kept != 1 and k > 8 else rng.choices(others, weights)
        sizes[axis] = ceil_div(sizes[axis], 2)


def _near(edge: int, rng: Random) -> int:
    kind = rng.random()
    if kind < 0.08:
        return rng.choice([0, 1, 1, 1, 1])
    if kind < 0.25:
        return rng.randint(1, 3 * edge + 5)
    return max(edge * rng.choice([1, 1, 2, 3]) + rng.choice([-1, 0, 1]), 1)
