# 12,288 int8 multipliers on an Alveo U250: two products per DSP, and four values of k per access
# to an accumulator. The chain spans dies, so it needs a floorplan to keep its clock.
dtype: int8
pes: 96
lanes: 32
k_width: 4
tile_n: 384
tile_m: 384
a_width: 8
device: u250
