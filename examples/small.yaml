# A design that builds and simulates in seconds: 32 int8 multipliers, with int32 sums.
dtype: int8
pes: 8
lanes: 4
tile_n: 32
tile_m: 64
