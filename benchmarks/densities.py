"""What one multiplier costs with its share of the PE, at 8 lanes and `k_width` 16, by Yosys.

The family is UltraScale+, where each gg_dsp counts as one DSP. It needs the `synth` extra, and
about 20 minutes of one core when nothing is cached.
"""

from collections.abc import Iterator
from typing import Any

import gemmgen
from gemmgen.synthesis.yosys import map_pe

#: The most LUTs, flip-flops and DSPs for each pair of formats.
TARGETS = {
    ("float32", "float32"): (300, None, 2),
    ("bfloat16", "bfloat16"): (220, None, 1),
    ("float16", "float16"): (220, None, 1),
    ("int8", "int8"): (14, 35, None),
    ("int8", "int4"): (None, None, None),
    ("q8_0", "q4_0"): (60, None, None),
    ("mxfp4", "mxfp4"): (60, None, None),
}


def measure() -> Iterator[dict[str, Any]]:
    for (a, b), limits in TARGETS.items():
        shape = {"pes": 8, "lanes": 8, "k_width": 16, "inner_n": 16, "inner_m": 16}
        spec = gemmgen.Spec(device="u250", dtype=a, b_dtype=b, **shape)
        used = map_pe(spec, spec.board).resources.to_dict()
        for kind, limit in zip(("lut", "ff", "dsp"), limits, strict=True):
            share = used[kind] / (spec.lanes * spec.k_width)
            yield {"name": f"{a} x {b}", "ours": share, "limit": limit, "unit": kind.upper()}
