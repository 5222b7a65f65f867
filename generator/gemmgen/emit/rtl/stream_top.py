"""A stream block's top module: the values that its template lays out."""

from collections.abc import Sequence
from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design import datapath
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BuiltIn, StreamBlock
from gemmgen.emit.rtl.top import design_context
from gemmgen_runtime.intmath import ceil_div, clog2, next_pow2

#: Cycles for which a word of C holds its place in the queue, besides the epilogue's arithmetic.
_QUEUE_TRIP = 11


def render_stream_top(spec: Spec, built_in: BuiltIn | None) -> str:
    block, context = StreamBlock(spec), design_context(spec)
    context["shape"] |= {
        "b_width": spec.lanes,
        "a_burst": block.a_words,  # the transposer's blocks are whole rows
        "write_depth": next_pow2(datapath.epilogue_latency(spec) + _QUEUE_TRIP),
    }
    return render(
        "rtl/stream/top.sv.j2",
        block=block,
        held=built_in and _roms(block, built_in),
        index_bits=lambda count: clog2(max(count, 2)),
        **context,
    )


def _roms(block: StreamBlock, built_in: BuiltIn) -> dict[str, Any]:
    spec, side_words = block.spec, []
    for name, fmt in block.arrays.items():
        values, count = built_in.arrays[name], spec.per_word(fmt)
        side_words += [
            _hex(values[first : first + count], fmt.stored.bits, 8 * spec.bus_bytes)
            for first in range(0, block.m, count)
        ]
    bits = spec.b.stored.bits
    return {
        "weight_words": [_hex(word, bits, block.weight_bits) for word in built_in.weights],
        "side_words": side_words,
        "scalars": built_in.scalars,
    }


def _hex(values: Sequence[int], bits: int, width: int) -> str:
    """A word with the first value in its lowest bits."""
    word = sum(value << index * bits for index, value in enumerate(values))
    return f"{word:0{ceil_div(width, 4)}x}"
