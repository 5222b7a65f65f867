"""The latencies of the RTL in cycles, each named after the module of hw/ that has it."""

from gemmgen.design import datapath
from gemmgen.design.spec import Spec
from gemmgen_runtime.stream import Stream

# The building blocks.

#: gg_fifo and gg_skid, from a word going in to its coming out.
FIFO = 3
SKID = 1
#: gg_credits and gg_tokens, from the event that frees a credit to its next use.
CREDIT = 2

# The start and the end of a call.

#: gg_job goes through Idle, Derive, Check and Decide before it lets the kernel run.
JOB_START = 4
#: A call with no element of C goes on from Decide to Done.
EMPTY_CALL = JOB_START + 1
#: gg_tile_walker settles for a cycle before it offers a tile.
FIRST_TILE = JOB_START + 1
#: From the last write response, through gg_writer's count of responses and gg_job's Done.
JOB_END = 5

#: gg_queue, from deciding to read to the request's being taken.
QUEUE_REQUEST = 3
#: gg_queue goes through Await, Decode and Start before a call, and through Next after it.
QUEUE_START = 3
QUEUE_NEXT = 1
#: From one reading of the other units' marks to the next.
QUEUE_PAUSE = 32

# From memory to the array.

#: gg_block_bursts, from taking a block to offering its first burst.
BLOCK_TO_BURST = 2
#: gg_operand_blocks offers a block every other cycle, and needs one more to change tiles.
BLOCK_TURN = 2
TILE_TURN = 3
#: The cycle in which a feeder's gg_reader asks for its first burst.
FIRST_REQUEST = FIRST_TILE + 1 + BLOCK_TO_BURST
#: The cycle in which gg_conv_walker lists its first word, besides gg_multiples' counting: two
#: registers say that it has counted, and an address takes three.
FIRST_LISTED = FIRST_TILE + 2 + 3
#: gg_reader registers a word on arrival, and then queues it.
READER = 1 + FIFO
#: gg_transposer, from reading a beat in its RAM to the feeder's output.
TRANSPOSER = 2 + SKID
#: The beats that those stages hold while the array takes none.
TRANSPOSER_BEATS = 4
#: The blocks that gg_transposer holds of an operand along K, and the steps of one across K.
TRANSPOSER_SLOTS = 2
INTERLEAVER_SLOTS = 4
#: gg_unpacker registers the words of a packed operand as a bundle.
UNPACKER = 1
#: gg_row_buffer, from the last beat of a step to the sequencer.
ROW_BUFFER = FIFO + SKID

# The window engine.

#: gg_window_plan checks the limits with serial multipliers, while gg_job stays in Decide.
WINDOW_PLAN = 24
#: The cycle of gg_window_reader's first request, and the earliest of a tap.
WINDOW_FIRST_REQUEST = JOB_START + WINDOW_PLAN + BLOCK_TO_BURST
WINDOW_FIRST_TAP = JOB_START + WINDOW_PLAN + 5
#: gg_window_rows takes this long to prepare a row of windows.
WINDOW_ROW = 6
#: From a row's having room in the line buffer to its first request on AXI.
WINDOW_REQUEST = 5
#: From the arrival of the last word that a row of windows needs to their first tap.
WINDOW_TAP = 5
#: From the last tap of a word of sums to its first beat at the epilogue.
WINDOW_SUMS = 10 + FIFO + SKID

# From the array to memory.

#: gg_side_reader takes three phases over a block, and a cycle to change tiles.
SIDE_BLOCK = 3
SIDE_TILE = 1
#: gg_table_loader stores four entries a cycle. So does the C++.
TABLE_LOAD = 64
#: gg_writer, from a burst's last word in its buffer to the address and to the first word on AXI.
WRITE_ADDRESS = 1 + SKID
WRITE_DATA = 2 + FIFO


def run_length(stream: Stream) -> int:
    """gg_packed_runs works out the length of a tile's run a bit a cycle, before it offers it."""
    return max((stream.tile // stream.width - 1).bit_length(), 1) + 3


def sums_to_queue(spec: Spec) -> int:
    """From the last word of a row at gg_sequencer to the first slot that may fetch its sums."""
    return datapath.map_latency(spec) + datapath.reduce_latency(spec) + CREDIT


#: From a slot at gg_drain to its sums at the epilogue, besides a cycle for each PE: the slot's
#: register, a PE's queue and its output register, and then gg_drain's FIFO and skid buffer.
DRAIN = 3 + FIFO + SKID


def epilogue(spec: Spec, reads_memory: bool) -> int:
    """gg_epilogue: lining up the operands, the arithmetic, and packing the word."""
    return (3 if reads_memory else 1) + datapath.epilogue_latency(spec) + 1
