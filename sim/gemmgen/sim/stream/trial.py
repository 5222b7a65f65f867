"""A stream block on awkward frames, in each output at its hardest, for the campaign."""

from random import Random

import numpy as np

from gemmgen.design.spec import Output, Spec
from gemmgen.rules import judge
from gemmgen.sim.cases.draws import draw_spec
from gemmgen.sim.stream import simulators
from gemmgen.sim.stream.exercise import exercise, first_fault, with_answers
from gemmgen.sim.stream.frames import built_in, weights_in

#: The keys that a block takes over from a random kernel.
_SHARED = (
    *("dtype", "b_dtype", "acc_dtype", "out_dtype", "map_op", "reduce_op", "rounding"),
    *("pes", "lanes", "k_width", "a_width", "drain_width", "bus_bytes"),
    *("add_impl", "mul_impl"),
)


def draw_block(rng: Random) -> Spec:
    """A small block that `check` accepts."""
    while True:
        kernel = draw_spec(rng)
        keys = {key: getattr(kernel, key) for key in _SHARED}
        keys["inner_n"] = rng.randint(1, 4)
        keys["drain_rows"] = rng.randint(1, keys["inner_n"])
        steps = [step for step in kernel.epilogue if step not in ("accumulate", "dequantize")]
        k = rng.choice((1, kernel.per_word(kernel.a) + 1, *rng.sample(range(2, 40), 4)))
        m = rng.choice((1, kernel.tile_m, *rng.sample(range(2, 40), 4)))
        spec = Spec(ports="stream", weights=(k, m), epilogue=steps, allow_stall=True, **keys)
        if judge(spec).ok:
            return spec


def run_block(spec: Spec, output: Output, seed: int, *, builds_in: bool = False) -> str:
    """What goes wrong with bounded streams or under random stalls. Empty if nothing does."""
    rng = np.random.default_rng(seed)
    frames = exercise(spec, rng, edges=seed % 2 == 1)
    weights = weights_in(spec, frames[0])[0] if builds_in else None
    held = built_in(spec, weights) if weights else None
    if builds_in:
        frames = [frame for frame in frames if frame.port == "a"]
    if output == "hls":
        program = simulators.build_hls(spec, held, optimize=False)
        played = simulators.play_hls(program, spec, frames, bounded=True)
    else:
        sources = simulators.rtl_sources(spec, held)
        program = simulators.verilate_top(sources, spec.name, spec, not held, optimize=False)
        played = simulators.play_rtl(program, spec, frames, stalls=True, seed=seed)
    answered = with_answers(spec, frames, weights, flush=output == "hls")
    return played.failure or first_fault(spec, played.frames, answered)
