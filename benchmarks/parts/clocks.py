"""Clock rates of whole kernels on an ECP5-85F, from nextpnr. It needs the `synth` extra."""

from collections.abc import Iterator
from functools import partial

from results import Row, array_of, require, times, with_tools

import gemmgen

conditions = partial(with_tools, "Yosys", "nextpnr-ecp5")

DESIGNS = [
    {"dtype": "int8", "pes": 8, "lanes": 4, "tile_n": 64, "tile_m": 64},
    # The same rows and columns per PE. Full drain queues would take more block RAM than there is.
    {"dtype": "int8", "pes": 32, "lanes": 4, "tile_n": 256, "tile_m": 64, "drain_rows": 1},
    {"dtype": "float32", "pes": 4, "lanes": 2, "tile_n": 32, "tile_m": 32},
    {"dtype": "bfloat16", "pes": 2, "lanes": 2, "tile_n": 32, "tile_m": 32, "k_width": 4},
]


def measure() -> Iterator[Row]:
    for keys in DESIGNS:
        spec = gemmgen.Spec(device="ecp5-85f", **keys)
        built = gemmgen.synth(spec)
        require(built.ok and built.fmax_mhz, built)
        yield {
            "array": f"{spec.dtype} {array_of(spec)}",
            "tile": times((spec.tile_n, spec.tile_m)),
            "MHz": built.fmax_mhz,
        }
