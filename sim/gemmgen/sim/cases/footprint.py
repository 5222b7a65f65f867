"""What a call may touch and how much work it is, worked out from its arguments alone."""

from dataclasses import dataclass, replace

import numpy as np

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Buffer, Bytes, CallImage
from gemmgen_runtime.design_interface import Pointer
from gemmgen_runtime.emulator import image_of, is_bad_image
from gemmgen_runtime.formats import Format
from gemmgen_runtime.interface import FLAG_BITS
from gemmgen_runtime.intmath import ceil_div, round_up


@dataclass(frozen=True)
class Operand:
    """A stack of matrices as it is stored. `pitch` and `stride` count elements."""

    port: int
    fmt: Format
    address: int
    rows: int
    columns: int
    pitch: int = 0
    items: int = 1
    stride: int = 0
    readable: bool = True
    writable: bool = False
    #: Where the last row is shorter, as a packed operand's edge tile is: its elements.
    last_columns: int | None = None
    #: Where it is an image, whose pixels are `rows`: its height, and the pitch of those lines.
    lines: int = 1
    line_pitch: int = 0

    def is_aligned(self, spec: Spec) -> bool:
        steps = (self.pitch, self.line_pitch, self.stride if self.items > 1 else 0)
        return self.address % spec.bus_bytes == 0 and not any(
            step % spec.per_word(self.fmt) for step in steps
        )

    def used_bytes(self, spec: Spec, buffer: Buffer) -> Bytes:
        """For each bus word of the buffer, how many of its leading bytes are elements."""
        per_word, words = spec.per_word(self.fmt), buffer.data.size // spec.bus_bytes
        items = np.arange(min(self.items, words + 1 if self.stride else 1))
        rows = np.arange(min(self.rows, words + 1 if self.pitch else 1))
        lines = np.arange(min(self.lines, words + 1 if self.line_pitch else 1))
        firsts = np.add.outer(items * self.stride, lines * self.line_pitch).ravel() // per_word
        starts = np.add.outer(firsts, rows * (self.pitch // per_word))
        lengths = np.full(starts.shape, self.columns)
        if self.last_columns is not None:
            lengths[:, self.rows - 1 :] = self.last_columns
        whole, rest = np.divmod(lengths.ravel(), per_word)
        starts = starts.ravel() + (self.address - buffer.address) // spec.bus_bytes
        begun, ended = (
            np.bincount(edges.clip(0, words), minlength=words + 1).cumsum()[:words]
            for edges in (starts, starts + whole)
        )
        used = np.zeros(words, np.uint8)
        tails = starts + whole
        inside = (tails >= 0) & (tails < words) & (rest > 0)
        used[tails[inside]] = -(-rest[inside] * self.fmt.bits // 8)
        used[begun > ended] = spec.bus_bytes
        return used


def problem_of(call: CallImage) -> Problem:
    n, k, m, batch = (call.arguments.get(name, 0) for name in ("n", "k", "m", "batch"))
    layout = "".join("NT"[_flag(call, f"{name}_transposed")] for name in "ab")
    return Problem(n, k, m, layout, batch)


def operands(spec: Spec, call: CallImage) -> dict[str, Operand]:
    """By pointer name, all that the call may touch: nothing, if it is empty or to be refused."""
    problem = problem_of(call)
    n, k, m = problem.n, problem.k, problem.m
    windows = image_of(spec, call.arguments)

    def get(name: str) -> int:
        return call.arguments.get(name, 0)

    def is_on(step: str | None) -> bool:
        return step is None or (step in spec.epilogue and _flag(call, step))

    def operand(pointer: Pointer) -> Operand:
        role, fmt = pointer.array.role, pointer.format
        at = Operand(pointer.port.index, fmt, get(pointer.name), 1, 0)
        if pointer.array.shape == "lookup":
            return replace(at, columns=256)
        if pointer.array.shape != "matrix":
            length = n if pointer.array.shape == "rows" else m
            items = problem.batch if _flag(call, "columns_per_item") else 1
            return replace(
                at, columns=length, items=items, stride=round_up(length, spec.per_word(fmt))
            )
        pitch, stride = map(get, pointer.array.spacing)
        at = replace(at, pitch=pitch, items=problem.batch, stride=stride)
        if pointer.step:
            return replace(at, rows=n, columns=m)
        if windows and role == "a":
            at = replace(at, lines=windows.y.size, line_pitch=get("image_pitch"))
            return replace(at, rows=windows.x.size, columns=windows.channels)
        if windows and role == "b" and not windows.on_array:
            is_read = windows.has_weights and not pointer.port.slice
            return replace(at, rows=windows.taps * is_read, columns=m, items=1)
        if role == "c":
            beta = (get("beta_hi") << 32 | get("beta")) % (1 << spec.acc.bits - spec.acc.is_float)
            readable = is_on("accumulate") and beta != 0
            return replace(at, rows=n, columns=m, readable=readable, writable=True)
        lines = n if role == "a" else m
        if stream := spec.streams.get(role):
            tiles = ceil_div(lines, stream.tile)
            last = stream.tile_words(lines - (tiles - 1) * stream.tile, k) * spec.per_word(fmt)
            return replace(at, rows=tiles, columns=stream.pitch(k), last_columns=last)
        along_k = not problem.a_transposed if role == "a" else problem.b_transposed
        return replace(at, rows=lines, columns=k) if along_k else replace(at, rows=k, columns=lines)

    pointers = spec.interface.call_pointers.values()
    found = {pointer.name: operand(pointer) for pointer in pointers if is_on(pointer.step)}
    aligned = all(operand.is_aligned(spec) for operand in found.values())
    is_legal = aligned and problem.layout in spec.layouts and not is_bad_image(spec, call.arguments)
    return found if n * m * problem.batch and is_legal else {}


def compute_cycles(spec: Spec, call: CallImage) -> int:
    """Cycles in which the array takes a word of B, or the window engine a tap."""
    problem, windows = problem_of(call), image_of(spec, call.arguments)
    if windows and not windows.on_array:
        each = problem.n * windows.taps * ceil_div(problem.m, spec.window_lanes)
        return problem.batch * each if operands(spec, call) else 0
    words = ceil_div(problem.n, spec.pes) * ceil_div(problem.m, spec.lanes)
    return problem.batch * ceil_div(problem.k, spec.k_width) * words if operands(spec, call) else 0


def most_busy_cycles(spec: Spec, call: CallImage) -> int:
    """Far more cycles than the call can spend on computing, draining and bus transfers."""
    problem = problem_of(call)
    n, k, m = problem.n, problem.k, problem.m
    lines = n * ceil_div(m, spec.tile_m) + m * ceil_div(n, spec.tile_n)
    loads = lines * (round_up(k, spec.k_width) + 4 if spec.streams else k)
    if (windows := image_of(spec, call.arguments)) and not windows.on_array:
        loads = (windows.y.size * windows.x.size + windows.taps) * m
    return 2000 + 2 * compute_cycles(spec, call) + 4 * problem.batch * (loads + 6 * n * m)


def _flag(call: CallImage, name: str) -> bool:
    return bool(call.arguments.get("flags", 0) & FLAG_BITS[name].mask)
