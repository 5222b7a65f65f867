"""What one multiplier costs with its share of the PE, by Yosys. It needs the `synth` extra.

The family is UltraScale+, where each gg_dsp counts as one DSP.
"""

from collections.abc import Iterator
from functools import partial

from results import Row, require, types_of, with_tools

import gemmgen
from gemmgen.synthesis.yosys import map_pe

conditions = partial(with_tools, "Yosys")

SHAPE = {"pes": 8, "lanes": 8, "inner_n": 16, "inner_m": 16}
#: The types of A and B, and `k_width`.
CASES = [
    ("float32", "float32", 1),
    ("float32", "float32", 16),
    ("bfloat16", "bfloat16", 16),
    ("float16", "float16", 16),
    ("int8", "int8", 16),
    ("int8", "int4", 16),
    ("q8_0", "q4_0", 16),
    ("mxfp4", "mxfp4", 16),
]


def measure() -> Iterator[Row]:
    for a, b, k_width in CASES:
        spec = gemmgen.Spec(device="u250", dtype=a, b_dtype=b, k_width=k_width, **SHAPE)
        used = map_pe(spec, spec.board).resources.to_dict()
        require(used["dsp"], f"Yosys left no multiplier of {spec!r}")
        yield {"inputs": types_of(spec), "`k_width`": k_width} | {
            kind.upper(): used[kind] / (spec.lanes * k_width) for kind in ("lut", "ff", "dsp")
        }
