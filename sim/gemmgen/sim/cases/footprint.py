"""What a call may touch and how much work it is, worked out from its arguments alone."""

from dataclasses import dataclass

import numpy as np

from gemmgen.base.intmath import ceil_div
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.problem import Problem
from gemmgen.design.registers import FLAG_BITS
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Buffer, Bytes, Call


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

    def is_aligned(self, spec: Spec) -> bool:
        steps = (self.pitch, self.stride if self.items > 1 else 0)
        return self.address % spec.bus_bytes == 0 and not any(
            step % spec.per_word(self.fmt) for step in steps
        )

    def used_bytes(self, spec: Spec, buffer: Buffer) -> Bytes:
        """For each bus word of the buffer, how many of its leading bytes are elements."""
        per_word, words = spec.per_word(self.fmt), buffer.data.size // spec.bus_bytes
        whole, rest = divmod(self.columns, per_word)
        items = np.arange(min(self.items, words + 1 if self.stride else 1))
        rows = np.arange(min(self.rows, words + 1 if self.pitch else 1))
        starts = np.add.outer(items * (self.stride // per_word), rows * (self.pitch // per_word))
        starts = starts.ravel() + (self.address - buffer.address) // spec.bus_bytes
        begun, ended = (
            np.bincount(edges.clip(0, words), minlength=words + 1).cumsum()[:words]
            for edges in (starts, starts + whole)
        )
        used = np.zeros(words, np.uint8)
        tails = starts + whole
        used[tails[(tails >= 0) & (tails < words)]] = ceil_div(rest * self.fmt.bits, 8)
        used[begun > ended] = spec.bus_bytes
        return used


def problem_of(call: Call) -> Problem:
    n, k, m, batch = (call.arguments.get(name, 0) for name in ("n", "k", "m", "batch"))
    layout = "".join("NT"[_flag(call, f"{name}_transposed")] for name in "ab")
    return Problem(n, k, m, layout, batch)


def operands(spec: Spec, call: Call) -> dict[str, Operand]:
    """By pointer name, all that the call may touch: nothing, if it is empty or to be refused."""
    problem = problem_of(call)
    n, k, m = problem.n, problem.k, problem.m

    def get(name: str) -> int:
        return call.arguments.get(name, 0)

    def is_on(step: str) -> bool:
        return step in spec.epilogue and _flag(call, step)

    def stack(name: str, port: int, fmt: Format, shape: tuple[int, int], *access: bool) -> Operand:
        pitch, stride = get(f"ld{name}"), get(f"stride_{name}")
        return Operand(port, fmt, get(name), *shape, pitch, problem.batch, stride, *access)

    beta = (get("beta_hi") << 32 | get("beta")) % (1 << spec.acc.bits - spec.acc.is_float)
    found = {
        "a": stack("a", 0, spec.a, (k, n) if problem.a_transposed else (n, k)),
        "b": stack("b", 1, spec.b, (m, k) if problem.b_transposed else (k, m)),
        "c": stack("c", 2, spec.out, (n, m), is_on("accumulate") and beta != 0, True),
    }
    if is_on("bias"):
        found["bias"] = Operand(2, spec.acc, get("bias"), 1, m)
    if is_on("requantize"):
        for name in ("multiplier", "shift"):
            found[name] = Operand(2, FORMATS["int32"], get(name), 1, m)
    aligned = all(operand.is_aligned(spec) for operand in found.values())
    return found if n * m * problem.batch and aligned and problem.layout in spec.layouts else {}


def compute_cycles(spec: Spec, call: Call) -> int:
    """Cycles in which the array takes a word of B."""
    problem = problem_of(call)
    words = ceil_div(problem.n, spec.pes) * ceil_div(problem.m, spec.lanes)
    return problem.batch * ceil_div(problem.k, spec.k_width) * words if operands(spec, call) else 0


def most_busy_cycles(spec: Spec, call: Call) -> int:
    """Far more cycles than the call can spend on computing, draining and bus transfers."""
    problem = problem_of(call)
    n, k, m = problem.n, problem.k, problem.m
    loads = k * (n * ceil_div(m, spec.tile_m) + m * ceil_div(n, spec.tile_n))
    return 1000 + 2 * compute_cycles(spec, call) + 4 * problem.batch * (loads + 6 * n * m)


def _flag(call: Call, name: str) -> bool:
    return bool(call.arguments.get("flags", 0) & FLAG_BITS[name].mask)
