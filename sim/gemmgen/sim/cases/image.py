"""Matrices as the kernel finds them in memory, and C read back from it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gemmgen.base.intmath import ceil_div
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.problem import Problem
from gemmgen.design.registers import FLAG_BITS
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Buffer, Bytes, Call
from gemmgen.sim.reference.arithmetic import Array, numpy_type, to_bits
from gemmgen.sim.reference.epilogue import Epilogue

#: The pointer arguments, in the order in which their buffers follow each other in memory.
POINTERS = ("a", "b", "c", "bias", "multiplier", "shift")
_PAGE = 4096


@dataclass(frozen=True)
class Placement:
    """Where the buffers lie. Counts are in bus words, by pointer name; the default is compact."""

    #: The first buffer's page. Each of the others starts on a page of its own after it.
    base: int = 0x10000
    #: From the start of the page to the first element.
    offset: dict[str, int] = field(default_factory=dict)
    #: Unused words after each row, and after each matrix of a stack.
    row_gap: dict[str, int] = field(default_factory=dict)
    item_gap: dict[str, int] = field(default_factory=dict)
    #: Words on each side of C that must stay as they were.
    guard: int = 2


def scattered(spec: Spec, rng: np.random.Generator) -> Placement:
    """Odd pitches and strides, with buffers that start near a page's end or straddle 4 GiB."""
    page_words = _PAGE // spec.bus_bytes

    def draw(*choices: int) -> dict[str, int]:
        return {name: int(rng.choice(choices)) for name in POINTERS}

    bases = (0x10000, (1 << 32) - _PAGE * int(rng.integers(2, 9)), 0xAB_CDEF_0000)
    return Placement(
        base=int(rng.choice(bases)),
        offset=draw(0, 1, page_words - 1, page_words - 3, int(rng.integers(page_words))),
        row_gap=draw(0, 0, 1, 2, 5),
        item_gap=draw(0, 0, 1, 7),
    )


@dataclass(frozen=True)
class _Grid:
    """A stack of row-major matrices in a buffer. Sizes are in elements."""

    shape: tuple[int, int, int]
    pitch: int
    stride: int
    start: int = 0

    def view(self, elements: Array) -> Array:
        steps = [step * elements.itemsize for step in (self.stride, self.pitch, 1)]
        return as_strided(elements[self.start :], self.shape, steps)

    @property
    def end(self) -> int:
        items, rows, columns = self.shape
        span = (items - 1) * self.stride + (rows - 1) * self.pitch + columns
        return self.start + (span if all(self.shape) else 0)


def build_call(
    spec: Spec,
    problem: Problem,
    a: Array,
    b: Array,
    epilogue: Epilogue | None = None,
    placement: Placement | None = None,
    seed: int = 0,
) -> Call:
    """The call that multiplies `a` (N×K) by `b` (K×M), stored as `problem.layout` says.

    Each is a stack of `problem.batch`, or one matrix that gets stride 0. All padding holds seeded
    garbage, as does C unless the epilogue brings an old one. Every buffer but C's ends with the
    last word that holds an element, so that a simulator sees any read beyond it.
    """
    epilogue, placement = epilogue or Epilogue(), placement or Placement()
    rng = np.random.default_rng(seed)
    int32 = FORMATS["int32"]
    contents = {
        "a": (a.swapaxes(-1, -2) if problem.a_transposed else a, spec.a),
        "b": (b.swapaxes(-1, -2) if problem.b_transposed else b, spec.b),
        "c": (epilogue.c, spec.out),
        "bias": (epilogue.bias, spec.acc),
        "multiplier": (epilogue.multiplier, int32),
        "shift": (epilogue.shift, int32),
    }
    arguments = _scalars(problem, epilogue)
    buffers = {}
    page = placement.base
    shape: tuple[int, ...]
    for name, (values, fmt) in contents.items():
        if name == "c":
            shape, guard = (problem.batch, problem.n, problem.m), placement.guard
        elif values is not None:
            shape, guard = (1, 1, *values.shape)[-3:], 0
        else:
            continue
        grid = _lay_out(name, shape, spec.per_word(fmt), placement, guard)
        words = max(ceil_div(grid.end, spec.per_word(fmt)) + guard, 1)
        data = _fill(words * spec.bus_bytes, grid, values, fmt, rng)
        if guard:
            page += ceil_div(guard * spec.bus_bytes, _PAGE) * _PAGE
        arguments[name] = page + placement.offset.get(name, 0) * spec.bus_bytes
        buffers[name] = Buffer(arguments[name] - guard * spec.bus_bytes, data)
        page = (ceil_div(buffers[name].address + data.size, _PAGE) + 1) * _PAGE
        if name in ("a", "b", "c"):
            arguments[f"ld{name}"] = grid.pitch
            arguments[f"stride_{name}"] = grid.stride if shape[0] > 1 else 0
    return Call(arguments, buffers)


def _scalars(problem: Problem, epilogue: Epilogue) -> dict[str, int]:
    flags = [*epilogue.steps]
    flags += [name for name in ("a_transposed", "b_transposed") if getattr(problem, name)]
    arguments = {name: getattr(problem, name) for name in ("n", "k", "m", "batch")}
    arguments["flags"] = sum(FLAG_BITS[name].mask for name in flags)
    arguments["c_zero"] = epilogue.c_zero % (1 << 32)
    for name, value in (("alpha", epilogue.alpha), ("beta", epilogue.beta)):
        if value is not None:
            pattern = int(to_bits(np.asarray(value)))
            arguments[f"{name}_hi"], arguments[name] = divmod(pattern, 1 << 32)
    return arguments


def _lay_out(
    name: str, shape: tuple[int, ...], per_word: int, placement: Placement, guard: int
) -> _Grid:
    items, rows, columns = shape
    pitch = (ceil_div(columns, per_word) + placement.row_gap.get(name, 0)) * per_word
    stride = rows * pitch + placement.item_gap.get(name, 0) * per_word
    return _Grid((items, rows, columns), pitch, stride, guard * per_word)


def _fill(
    size: int, grid: _Grid, values: Array | None, fmt: Format, rng: np.random.Generator
) -> Bytes:
    """`size` bytes of garbage with `values` set into them."""
    data = rng.integers(0, 256, size * max(8 // fmt.bits, 1), dtype=np.uint8)
    if values is not None:
        assert values.dtype == numpy_type(fmt), f"{values.dtype} given for {fmt.name}"
        grid.view(data.view(f"u{values.itemsize}"))[...] = to_bits(values)
    if fmt.bits == 4:
        return np.asarray((data[0::2] & 0xF) | (data[1::2] << 4), np.uint8)
    return data


def _c_grid(spec: Spec, call: Call) -> _Grid:
    batch, n, m, pitch, stride = (
        call.arguments.get(name, 0) for name in ("batch", "n", "m", "ldc", "stride_c")
    )
    start = (call.arguments["c"] - call.buffers["c"].address) * 8 // spec.out.bits
    return _Grid((batch, n, m), pitch, stride, start)


def read_c(spec: Spec, call: Call, data: Bytes) -> Array:
    """C as a batch×N×M stack, from the bytes of its buffer."""
    dtype = numpy_type(spec.out)
    return _c_grid(spec, call).view(data.view(f"u{dtype.itemsize}")).copy().view(dtype)


def stray_writes(spec: Spec, call: Call, data: Bytes) -> Array:
    """The changed bytes of C's buffer that are no element of C, as offsets from its pointer."""
    before = call.buffers["c"]
    changed = data != before.data
    _c_grid(spec, call).view(changed.view(f"u{spec.out.bits // 8}"))[...] = 0
    return np.flatnonzero(changed) - (call.arguments["c"] - before.address)
