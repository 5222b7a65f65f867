"""Small designs that walk images. Tests share them, so that each is built once."""

from gemmgen import Spec

BYTES = Spec(
    dtype="int8",
    out_dtype="int8",
    pes=4,
    lanes=4,
    k_width=2,
    tile_n=8,
    tile_m=16,
    bus_bytes=8,
    epilogue=["bias", "requantize", "table", "residual", "relu"],
    convolution=True,
    window_lanes=4,
    programs=True,
)
#: Its window engine is wider than its bus, and its B is packed.
WIDE = BYTES.replace(
    dtype="uint8",
    b_dtype="int8",
    out_dtype="uint8",
    pes=2,
    k_width=1,
    tile_n=4,
    tile_m=32,
    bus_bytes=4,
    b_ports=2,
    units=2,
    banks=[0] * 6,
    window_lanes=16,
)
#: Each unit has a bank of its own.
APART = BYTES.replace(units=3, banks=[0, 0, 0, 1, 1, 1, 2, 2, 2])
FLOATS = Spec(
    pes=2, lanes=2, tile_n=4, tile_m=8, bus_bytes=16, epilogue=["bias", "relu"], convolution=True
)
