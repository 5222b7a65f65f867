"""Whether the cycle model holds for designs that fill a board, with all their units."""

from collections.abc import Iterator

from parts.boards import CASES, best
from results import Row, require, times, types_of

import gemmgen

#: A projection of Llama's attention.
LLAMA_LAYER = (1, 4096, 4096)
#: Of the cube, each unit gets one tile with this K.
CUBE_K = 256


def measure() -> Iterator[Row]:
    cube = best(*CASES[0]).spec
    runs = [(cube, (cube.tile_n, CUBE_K, cube.units * cube.tile_m))]
    runs.append((best("Llama 7B, a token", "u55c", "q8_0", "q4_0", "both").spec, LLAMA_LAYER))
    for spec, size in runs:
        run = gemmgen.simulate(spec, size=size, backend="rtl", memory="device")
        require(run.ok, f"{spec!r}:\n{run}")
        yield {
            "design": f"{spec.device}, {types_of(spec)}",
            "N×K×M": times(size),
            "cycles": run.cycles,
            "predicted": run.predicted_cycles,
        }
