"""What a stream block costs with its weights in RAM. Its PEs are those of a memory kernel."""

from gemmgen.design import buffers, hls_stream_block
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Output, Spec
from gemmgen.design.stream_block import BANDS, StreamBlock
from gemmgen.resources import arithmetic, costs, hls, rtl
from gemmgen.resources.fabric import fabric_of, mux, ram
from gemmgen_runtime.intmath import clog2

#: A process of the C++ with a few counters.
_PROCESS = Resources(lut=250, ff=200)


def weights(spec: Spec, output: Output) -> Resources:
    """The RAM that holds B."""
    block = StreamBlock(spec)
    banks, bits = spec.k_width * spec.lanes // block.chunk, block.chunk * spec.b.bits
    if output == "hls":
        return hls.bound_ram(hls_stream_block.storage(spec)["weights"], block.depth, bits) * banks
    return ram(fabric_of(spec), block.depth, bits) * banks


def by_block(spec: Spec, output: Output) -> dict[str, Resources]:
    return _of_hls(spec) if output == "hls" else _of_rtl(spec)


def _of_rtl(spec: Spec) -> dict[str, Resources]:
    block, fabric, bus = StreamBlock(spec), fabric_of(spec), 8 * spec.bus_bytes
    group_bits, chunk_bits = spec.k_width * spec.a.bits, block.chunk * spec.b.bits
    feeders = (
        rtl.transposer(fabric, bus, spec.a_width, group_bits, 2 * spec.tile_n * block.a_words),
        rtl.skid(spec.a_width * group_bits),
        weights(spec, "rtl"),
        mux(fabric, bus // chunk_bits, chunk_bits),
        ram(fabric, buffers.ROW_SLOTS * spec.inner_m, block.weight_bits),
        fabric.price(costs.ROW_BUFFER) + Resources(lut=bus, ff=2 * block.weight_bits),
    )
    drain = (
        rtl.drain(spec, fabric),
        fabric.price(costs.EPILOGUE) + Resources(ff=bus),
        arithmetic.epilogue_lanes(spec, fabric),
        rtl.side_arrays(spec, fabric),
        ram(fabric, block.side_words, bus) if block.side_words else Resources(),
        rtl.fifo(fabric, 32 if spec.epilogue else 16, bus),
    )
    return {
        "feeders": total(feeders),
        "pes": rtl.by_block(spec)["pes"],
        "drain": total(drain),
        "control": fabric.price(costs.STREAM_SHELL)
        + rtl.fifo(fabric, BANDS, clog2(spec.tile_n) + 2) * 2,
    }


def _of_hls(spec: Spec) -> dict[str, Resources]:
    block, fabric, bus = StreamBlock(spec), fabric_of(spec), 8 * spec.bus_bytes
    piece_bits = spec.a_width * spec.k_width * spec.a.bits
    feeders = [
        _PROCESS * 3 + Resources(ff=2 * bus + spec.tile_n * piece_bits),
        mux(fabric, bus // piece_bits, piece_bits),
        mux(fabric, spec.tile_n // spec.a_width, piece_bits) * spec.a_width,
        weights(spec, "hls"),
    ]
    feeders += [
        hls.queue_cost(queue) * queue.counts.get("feeders", 0)
        for queue in hls_stream_block.queues(spec).values()
    ]
    lane = hls.epilogue_lane(spec, fabric) + total(
        hls.bound_ram("lutram", block.row_slices, fmt.bits) for fmt in block.arrays.values()
    )
    return {
        "feeders": total(feeders),
        "pes": hls.by_block(spec)["pes"],
        "drain": _PROCESS + Resources(ff=bus) + lane * spec.store_elements,
        "control": _PROCESS + Resources(lut=bus, ff=2 * bus) * 3,  # each port has a skid buffer
    }
