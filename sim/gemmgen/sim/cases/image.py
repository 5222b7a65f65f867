"""Matrices as the kernel finds them in memory, and C read back from it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Buffer, Bytes, CallImage
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.design_interface import Pointer
from gemmgen_runtime.interface import FLAG_BITS, STEPS
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.packing import pack_stream
from gemmgen_runtime.reference.arithmetic import Array, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue
from gemmgen_runtime.stream import Stream

_PAGE = 4096


@dataclass(frozen=True)
class Placement:
    """Where the buffers lie. Counts are in bus words, by pointer name; the default is compact."""

    #: The first buffer's page. Each of the others starts on a page of its own after it.
    base: int = 0x10000
    #: From the start of the page to the first element.
    offset: dict[str, int] = field(default_factory=dict)
    #: Unused words after each row (each tile, if packed), and after each matrix of a stack.
    row_gap: dict[str, int] = field(default_factory=dict)
    item_gap: dict[str, int] = field(default_factory=dict)
    #: Words on each side of C that must stay as they were.
    guard: int = 2


def scattered(spec: Spec, rng: np.random.Generator) -> Placement:
    """Odd pitches and strides, with buffers that start near a page's end or straddle 4 GiB."""
    page_words = _PAGE // spec.bus_bytes

    def draw(*choices: int) -> dict[str, int]:
        return {name: int(rng.choice(choices)) for name in spec.interface.call_pointers}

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
    a: Array | Blocks,
    b: Array | Blocks,
    epilogue: Epilogue | None = None,
    placement: Placement | None = None,
    seed: int = 0,
) -> CallImage:
    """The call that multiplies `a` (N×K) by `b` (K×M), stored as `problem.layout` says.

    Each is a stack of `problem.batch`, or one matrix that gets stride 0. All padding holds seeded
    garbage, as does C unless the epilogue brings an old one. Every buffer but C's ends with the
    last word that holds an element, so that a simulator sees any read beyond it.
    """
    epilogue, placement = epilogue or Epilogue(), placement or Placement()
    rng = np.random.default_rng(seed)
    arguments = _scalars(spec, problem, epilogue)
    operands = {"a": a, "b": b}
    windows = problem.windows
    in_engine = windows is not None and not windows.on_array
    streams = () if in_engine else spec.streams
    packed = {role: _packed(spec, role, operands[role], placement, rng) for role in streams}
    buffers = {}
    page = placement.base
    for name, pointer in spec.interface.call_pointers.items():
        role, guard = pointer.array.role, placement.guard if name == "c" else 0
        if pointer.array.shape == "lookup" or (pointer.step and pointer.array.shape == "matrix"):
            if (values := getattr(epilogue, name)) is None:
                continue
            grid, data = _plain(spec, pointer, (1, 1, *values.shape)[-3:], values, placement, rng)
        elif windows and role == "a":
            grid, arguments["image_pitch"], data = _image(spec, np.asarray(a), placement, rng)
        elif in_engine and role == "b":
            if pointer.port.slice:  # the window engine reads its filter through the first port
                continue
            values = np.asarray(b)
            grid, data = _plain(spec, pointer, (1, *values.shape), values, placement, rng)
        elif pointer.array.shape != "matrix":
            if (values := _side_values(pointer, problem, epilogue)) is None:
                continue
            grid, data = _plain(spec, pointer, values.shape, values, Placement(), rng)
        elif role in packed:
            grid, ports = packed[role]
            data = ports[pointer.port.slice]
        elif role == "c":
            shape = (problem.batch, problem.n, problem.m)
            grid, data = _plain(spec, pointer, shape, epilogue.c, placement, rng)
        else:
            values = np.asarray(operands[role])
            values = values.swapaxes(-1, -2) if getattr(problem, f"{role}_transposed") else values
            grid, data = _plain(spec, pointer, (1, *values.shape)[-3:], values, placement, rng)
        page += ceil_div(guard * spec.bus_bytes, _PAGE) * _PAGE
        arguments[name] = page + placement.offset.get(name, 0) * spec.bus_bytes
        buffers[name] = Buffer(arguments[name] - guard * spec.bus_bytes, data)
        page = (ceil_div(buffers[name].address + data.size, _PAGE) + 1) * _PAGE
        if pointer.array.shape == "matrix":
            pitch, stride = pointer.array.spacing
            arguments[pitch], arguments[stride] = grid.pitch, grid.stride * (grid.shape[0] > 1)
    return CallImage(arguments, buffers)


def _scalars(spec: Spec, problem: Problem, epilogue: Epilogue) -> dict[str, int]:
    flags = [*epilogue.steps]
    flags += [name for name in ("a_transposed", "b_transposed") if getattr(problem, name)]
    if epilogue.columns_per_item:
        flags.append("columns_per_item")
    arguments = {name: getattr(problem, name) for name in ("n", "k", "m", "batch")}
    if windows := problem.windows:
        arguments.update(windows.arguments(spec), k=windows.terms(spec))
        flags.append(windows.operation)
    arguments["flags"] = sum(FLAG_BITS[name].mask for name in flags)
    for scalar in (scalar for step in STEPS.values() for scalar in step.scalars):
        value = getattr(epilogue, scalar.name)
        if value is not None and scalar.name in spec.interface.arguments:
            fmt = spec.interface.arguments[scalar.name].format
            high, arguments[scalar.name] = divmod(
                int(to_bits(np.asarray(value, fmt.dtype))), 1 << 32
            )
            if scalar.has_high_word:
                arguments[f"{scalar.name}_hi"] = high
    return arguments


def _side_values(pointer: Pointer, problem: Problem, epilogue: Epilogue) -> Array | None:
    """A per-column or per-row array as a stack of single rows, if its step is on."""
    values: Array | None = getattr(epilogue, pointer.name)
    if values is None:
        return None
    items = problem.batch if epilogue.columns_per_item else 1
    return np.broadcast_to(values, (items, values.shape[-1]))[:, None]


def _plain(
    spec: Spec,
    pointer: Pointer,
    shape: tuple[int, ...],
    values: Array | None,
    placement: Placement,
    rng: np.random.Generator,
) -> tuple[_Grid, Bytes]:
    """Garbage with `values` set into it, row by row."""
    fmt, guard = pointer.format, placement.guard if pointer.name == "c" else 0
    per_word = spec.per_word(fmt)
    grid = _lay_out(pointer.name, shape, per_word, placement, guard)
    words = max(ceil_div(grid.end, per_word) + guard, 1)
    elements = rng.integers(0, 256, words * per_word * fmt.dtype.itemsize, dtype=np.uint8)
    if values is not None:
        assert values.dtype == fmt.dtype, f"{values.dtype} given for {fmt.name}"
        grid.view(elements.view(f"u{values.itemsize}"))[...] = to_bits(values)
    return grid, fmt.pack(elements)


def _image(
    spec: Spec, images: Array, placement: Placement, rng: np.random.Generator
) -> tuple[_Grid, int, Bytes]:
    """NHWC images amid garbage, and the pitch of their rows. The grid's rows are pixels."""
    items, height, width, channels = images.shape
    spaced = _lay_out("a", (items * height, width, channels), spec.per_word(spec.a), placement, 0)
    rows = images.reshape(spaced.shape)
    _, data = _plain(spec, spec.interface.pointers["a"], spaced.shape, rows, placement, rng)
    whole = _Grid((items, height * width, channels), spaced.pitch, height * spaced.stride)
    return whole, spaced.stride, data


def _packed(
    spec: Spec, role: str, operand: Array | Blocks, placement: Placement, rng: np.random.Generator
) -> tuple[_Grid, list[Bytes]]:
    """Each port's share of an operand in the packed layout. The grid has a row for each tile."""
    stream = spec.streams[role]
    if isinstance(operand, Blocks):
        planes = operand.planes(spec.k_width)
    else:
        planes = {"elements": operand.swapaxes(-1, -2)}
    items, lines, k = (1, *planes["elements"].shape)[-3:]
    per_word, tiles = 8 * spec.bus_bytes // stream.element_bits, ceil_div(lines, stream.tile)
    grid = _lay_out(role, (items, tiles, stream.pitch(k)), per_word, placement, 0)

    def offset(item: int, tile: int) -> int:
        return (item * grid.stride + tile * grid.pitch) * stream.element_bits // 8

    tile_bytes = stream.tile_words(stream.tile, k) * spec.bus_bytes
    last_bytes = stream.words(lines, k) * spec.bus_bytes - (tiles - 1) * tile_bytes
    size = offset(items - 1, tiles - 1) + last_bytes if items and lines and k else spec.bus_bytes
    ports = rng.integers(0, 256, (stream.ports, size), dtype=np.uint8)
    defined = _defined_bits(stream, {name: p.itemsize for name, p in planes.items()}, lines, k)
    for item in range(items if k else 0):
        data = pack_stream(stream, {n: p[item] if p.ndim > 2 else p for n, p in planes.items()})
        for tile in range(tiles):
            part = np.s_[:, tile * tile_bytes : (tile + 1) * tile_bytes]
            target = ports[:, offset(item, tile) :][:, : data[part].shape[1]]
            target[...] = target & ~defined[part] | data[part]
    return grid, list(ports)


def _defined_bits(stream: Stream, itemsizes: dict[str, int], lines: int, k: int) -> Bytes:
    """The bits of a packed matrix that the kernel may look at: its lines, to a whole last group."""
    groups = ceil_div(k, stream.k_width)
    ones = {
        name: np.full(
            (lines, groups * (stream.k_width if name == "elements" else 1)), -1, f"i{size}"
        )
        for name, size in itemsizes.items()
    }
    return pack_stream(stream, ones)


def _lay_out(
    name: str, shape: tuple[int, ...], per_word: int, placement: Placement, guard: int
) -> _Grid:
    items, rows, columns = shape
    pitch = (ceil_div(columns, per_word) + placement.row_gap.get(name, 0)) * per_word
    stride = rows * pitch + placement.item_gap.get(name, 0) * per_word
    return _Grid((items, rows, columns), pitch, stride, guard * per_word)


def _c_grid(spec: Spec, call: CallImage) -> _Grid:
    batch, n, m, pitch, stride = (
        call.arguments.get(name, 0) for name in ("batch", "n", "m", "ldc", "stride_c")
    )
    start = (call.arguments["c"] - call.buffers["c"].address) * 8 // spec.out.bits
    return _Grid((batch, n, m), pitch, stride, start)


def read_c(spec: Spec, call: CallImage, data: Bytes) -> Array:
    """C as a batch×N×M stack, from the bytes of its buffer."""
    dtype = spec.out.dtype
    return _c_grid(spec, call).view(data.view(f"u{dtype.itemsize}")).copy().view(dtype)


def stray_writes(spec: Spec, call: CallImage, data: Bytes) -> Array:
    """The changed bytes of C's buffer that are no element of C, as offsets from its pointer."""
    before = call.buffers["c"]
    changed = data != before.data
    _c_grid(spec, call).view(changed.view(f"u{spec.out.bits // 8}"))[...] = 0
    return np.flatnonzero(changed) - (call.arguments["c"] - before.address)
