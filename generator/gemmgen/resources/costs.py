"""Every cost of the RTL's model that was fitted to Yosys. The rest is counted from the source."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cost:
    """LUTs on AMD's parts, LUTs on ECP5, and flip-flops on either."""

    lut6: float
    lut4: float
    ff: float = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(self.lut6 + other.lut6, self.lut4 + other.lut4, self.ff + other.ff)

    def __mul__(self, count: float) -> Cost:
        return Cost(self.lut6 * count, self.lut4 * count, self.ff * count)


# The counters and addresses of a module, which hardly depend on the design.
ARRAY_HEAD = Cost(25, 15, 70)
PE_CONTROL = Cost(5, 5, 7)
ROW_BUFFER = Cost(120, 125, 80)
FEEDER = Cost(360, 520, 370)
FEEDER_ALONG_K = Cost(175, 100, 90)
CONVOLUTION = Cost(2030, 2600, 1550)
PACKED_FEEDER = Cost(390, 410, 405)
TRANSPOSER = Cost(95, 140, 130)
READER = Cost(350, 540, 350)
DRAIN = Cost(290, 305, 170)
WRITER = Cost(875, 1240, 790)
EPILOGUE = Cost(40, 30, 25)
SIDE_READER = Cost(560, 780, 440)
SIDE_ARRAY = Cost(50, 75, 64)
TABLE_LOADER = Cost(50, 70, 46)
RESIDUAL_READER = Cost(480, 640, 350)
CONTROL = Cost(860, 1630, 1720)
WINDOW_ENGINE = Cost(2370, 3100, 1980)
STREAM_SHELL = Cost(60, 80, 45)
QUEUE = Cost(880, 1720, 340)

# For each lane of the epilogue.
TABLE_LANE = Cost(16, 28, 16)
RESIDUAL_LANE = Cost(50, 85, 33)
BYTE_RELU_LANE = Cost(18, 28, 8)

#: For each of `window_lanes`.
WINDOW_LANE = Cost(136, 208, 125)

# For each bit of what is named.
#: Of a record. An address counts twice, since it has an origin and an adder too.
RECORD_BIT = Cost(1.14, 0.43, 1.56)
ARGUMENT_BIT = Cost(0.6, 1.3, 2.2)
FIFO_ADDRESS_BIT = Cost(4, 6, 3)
INT_MIN_MAX_BIT = Cost(1.8, 2, 1)
FLOAT_MIN_MAX_BIT = Cost(2.2, 3, 1)
PATH_ADD_BIT = Cost(2.7, 3, 1)
SATURATED_BIT = Cost(0.25, 0.5)
FLOAT_ADD_BIT = Cost(6, 8)
FLOAT_ADD_MANTISSA_BIT = Cost(0, 0, 7)
FLOAT_ADD_EXPONENT_BIT = Cost(0, 0, 6.5)
FLOAT_ADD_TAGS = Cost(0, 0, 24)
UNPACK_EXPONENT_BIT = Cost(2, 4)
PACK_BIT = Cost(1.5, 3, 2)
ROUND_BIT = Cost(0.5, 1.5, 2)
REQUANTIZE_BIT = Cost(5.2, 6.6, 2.4)
INT_TO_FLOAT_BIT = Cost(1, 2, 3)
FUSED_TERM_BIT = Cost(1, 1, 1)

# For each two-way multiplexer of a barrel shifter.
SHIFT_MUX = Cost(0.7, 1)
FLOAT_ADD_MUX = Cost(1.7, 2.6)
NORMALIZE_MUX = Cost(0.8, 1.2)
ALIGN_MUX = Cost(0.45, 0.9)

# For each product after the first in one multiplier, where its fields spill into each other.
SIGNED_SPILL = Cost(10, 10)
UNSIGNED_SPILL = Cost(3, 3)
#: For each pair of bits in a product that is too small for a DSP.
SMALL_PRODUCT = Cost(1.5, 1.5)
#: For each input of a multiplexer that is too wide for one LUT.
WIDE_MUX_INPUT = Cost(0.42, 0.75)
