# 1024 float32 multipliers on a 512 x 512 tile. Fed one element of A per cycle, this tile keeps
# only 512 of them busy; two per cycle feed them all.
dtype: float32
pes: 128
lanes: 8
tile_n: 512
tile_m: 512
a_width: 2
drain_width: 16  # at 512 x 512 all of C is one tile, so nothing hides its drain
