# For `gemmgen soc`: a kernel beside a RISC-V CPU on the ULX3S board.
dtype: int8
pes: 8
lanes: 4
tile_n: 64
tile_m: 64
device: ulx3s-85f
