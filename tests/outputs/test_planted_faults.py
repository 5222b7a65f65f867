"""Random data shows a fault in the ports, the scales, the dot products and `dequantize`."""

import pytest
from support.outputs import edit

from gemmgen import Problem, Spec
from gemmgen.sim import hls, rtl
from gemmgen.sim.cases.case import random_round
from gemmgen.sim.session import run_images

SHAPE = {"pes": 1, "lanes": 2, "tile_n": 2, "tile_m": 4, "bus_bytes": 8}
PORTS = Spec(dtype="int8", k_width=2, b_ports=2, epilogue=["dequantize"], **SHAPE)
BLOCKS = Spec(dtype="q8_0", b_dtype="q4_0", k_width=8, **SHAPE)
FUSED = Spec(dtype="bfloat16", k_width=2, **SHAPE)
MIN_PLUS = Spec(dtype="int8", map_op="add", reduce_op="min", **SHAPE | {"tile_m": 8})

#: The output, the design, the file, and the text to replace in it.
FAULTS = {
    "a-late-port": ("rtl", PORTS, "memory/gg_wide_reader.sv", "= &word_valid;", "= word_valid[0];"),
    "no-row-scale": (
        "rtl",
        PORTS,
        "epilogue/gg_stage_dequantize.sv",
        "operands_i.row_scale",
        "One",
    ),
    "a-broken-cascade": ("rtl", PORTS, "arith/gg_int_cascades.sv", "= g_k[k-1].sum;", "= offsets;"),
    "a-stale-scale": (
        "rtl",
        BLOCKS,
        "memory/gg_plane.sv",
        "<= index_q + 1'b1;",
        "<= index_q | 1'b1;",
    ),
    "a-lost-sign": (
        "rtl",
        FUSED,
        "arith/gg_fused_sum.sv",
        "a[k].sign ^ b[lane][k].sign",
        "a[k].sign",
    ),
    "the-last-of-a-long-k": (
        "rtl",
        MIN_PLUS,
        "control/gg_job.sv",
        "args_q.k - 1;",
        "args_q.k - 2;",
    ),
    "swapped-ports": ("hls", PORTS, "kernel/splitter.h", "(word, port,", "(word, port ^ 1,"),
    "two-column-scales": ("hls", PORTS, "kernel/finish.h", "element.row_", "element.column_"),
    "an-unsigned-scale": ("hls", BLOCKS, "kernel/scales.h", "!= b.negative", "!= false"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("output", "spec", "name", "old", "new"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_reported(output, spec, name, old, new):
    options = {"memory": "hostile"} if output == "rtl" else {}
    simulator = rtl if output == "rtl" else hls
    case = random_round(spec, Problem(3, 256, 7))
    patch = edit(name, old, new)
    with simulator.open_session(spec, patch=patch, optimize=False, **options) as session:
        [endings] = run_images(session, [case.calls])
    assert case.judge(endings).mismatches > 0
