"""Random data shows a fault in the ports, the formats, the arithmetic and a stream block."""

import pytest
from support.outputs import edit

from gemmgen import Problem, Spec, simulate
from gemmgen.commands.check import require
from gemmgen.emit import rtl as rtl_output
from gemmgen.emit.hls import stream_block as hls_block
from gemmgen.sim import hls, rtl
from gemmgen.sim.cases.case import random_round
from gemmgen.sim.session import run_images

SHAPE = {"pes": 1, "lanes": 2, "tile_n": 2, "tile_m": 4, "bus_bytes": 8}
BYTE_TILES = SHAPE | {"tile_m": 8}
PORTS = Spec(dtype="int8", k_width=2, b_ports=2, epilogue=["dequantize"], **SHAPE)
BLOCKS = Spec(dtype="q8_0", b_dtype="q4_0", k_width=8, **SHAPE)
FUSED = Spec(dtype="bfloat16", k_width=2, **SHAPE)
MIN_PLUS = Spec(dtype="int8", map_op="add", reduce_op="min", **BYTE_TILES)
GGUF = BLOCKS.replace(dtype="nbits8", b_dtype="gguf")
INT48 = Spec(dtype="int16", **SHAPE)
FIXED = Spec(dtype="ap_fixed<5,3>", out_dtype="ap_fixed<13,10,AP_RND_CONV,AP_SAT>", **BYTE_TILES)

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
    "no-pairs": ("rtl", GGUF, "arith/gg_decode.sv", "pairs && k % 2 == 1", "1'b0"),
    "a-sum-without-sign": ("rtl", INT48, "arith/gg_convert.sv", "$signed(value)", "value"),
    "no-tie-to-even": ("rtl", FIXED, "epilogue/gg_stage_quantize.sv", "floor[0]", "1'b1"),
    "swapped-ports": ("hls", PORTS, "kernel/splitter.h", "(word, port,", "(word, port ^ 1,"),
    "two-column-scales": ("hls", PORTS, "kernel/finish.h", "element.row_", "element.column_"),
    "an-unsigned-scale": ("hls", BLOCKS, "kernel/scales.h", "!= b.negative", "!= false"),
    "a-short-scale": ("hls", GGUF, "kernel/scales.h", " << 7 | tail", " << 7 | (tail & ~1)"),
    "a-narrow-sum": ("hls", INT48, "kernel/config.h", "ap_int<48>", "ap_int<32>"),
    "ties-to-odd": ("hls", FIXED, "kernel/config.h", "(halves & 2) != 0", "(halves & 2) == 0"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("output", "spec", "name", "old", "new"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_reported(output, spec, name, old, new):
    require(spec)  # a refused design may be wrong without any fault
    options = {"memory": "hostile"} if output == "rtl" else {}
    simulator = rtl if output == "rtl" else hls
    case = random_round(spec, Problem(3, 256, 7))
    patch = edit(name, old, new)
    with simulator.open_session(spec, patch=patch, optimize=False, **options) as session:
        [endings] = run_images(session, [case.calls])
    assert case.judge(endings).mismatches > 0


STREAM = Spec(ports="stream", weights=(5, 3), dtype="int8", pes=2, lanes=2, bus_bytes=4)
#: The output, the file, the text to replace in it, and what the report must say.
STREAM_FAULTS = {
    "an-early-end": (
        "rtl",
        "stream/gg_row_outlet.sv",
        "ends_band && band_i.ends_frame",
        "ends_band",
        "no frame is under way",
    ),
    "a-lost-weight": (
        "hls",
        "kernel/weights.h",
        "i < col.size() ?",
        "i + 1 < col.size() ?",
        "elements of C differ",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "name", "old", "new", "report"), STREAM_FAULTS.values(), ids=STREAM_FAULTS
)
def test_simulate_reports_a_fault_in_a_stream_block(output, name, old, new, report, monkeypatch):
    emitter = rtl_output if output == "rtl" else hls_block
    files = edit(name, old, new)(emitter.files(STREAM))
    monkeypatch.setattr(emitter, "files", lambda spec, built_in: files)
    result = simulate(STREAM, size=(2 * STREAM.tile_n + 1, 5, 3), backend=output)
    assert not result.ok and report in str(result)
