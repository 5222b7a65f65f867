"""The streams and RAMs of a stream block's C++. The C++ and its estimate both follow this."""

from gemmgen.design import hls_streams
from gemmgen.design.hls_streams import Queue
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BANDS, StreamBlock

#: The streams that are as in a memory kernel.
_OF_THE_CHAIN = ("a_chain", "b_chain", "a_queue", "drain_queue", "drain_chain")


def queues(spec: Spec, loads: bool = True) -> dict[str, Queue]:
    """Every kind of stream. Without `loads` the weights are built in."""
    block, of_kernel = StreamBlock(spec), hls_streams.queues(spec)
    found = {kind: of_kernel[kind] for kind in _OF_THE_CHAIN}

    def add(kind: str, count: int, depth: int, bits: int, reason: str) -> None:
        impl = hls_streams.ram_impl(spec, depth, bits, "srl" if depth <= 32 else "lutram")
        found[kind] = Queue({"feeders": count}, depth, bits, impl, reason)

    piece_bits = spec.a_width * spec.k_width * spec.a.bits
    add("row_queue", spec.tile_n, 2 * block.row_pieces + 2, piece_bits, "a row of two bands")
    add("bands", 3, BANDS, spec.tile_n.bit_length() + 2, "all that can be under way")
    if loads:
        takers = 2 if block.value_words else 1
        add("loads", takers, BANDS, 1, "one for each frame under way")
        add("load_words", takers, 4, 8 * spec.bus_bytes, "a word a cycle")
    return found


def storage(spec: Spec) -> dict[str, str]:
    """The `impl` of bind_storage for each RAM."""
    block = StreamBlock(spec)
    weights = hls_streams.ram_impl(spec, block.depth, block.chunk * spec.b.bits, "lutram")
    return {"sums": hls_streams.storage(spec)["sums"], "weights": weights}
