# A gemmgen spec. Each `auto` follows from other keys; its value stands in brackets.

# Name and number formats
name: gemm                # kernel function and top module
dtype: int8               # elements of A
b_dtype: auto             # elements of B (int8)
acc_dtype: auto           # accumulator (int32)
out_dtype: int8           # elements of C

# Array and tile
pes: 2                    # processing elements (PEs) in the chain
tile_n: 16                # rows of C kept on chip
inner_n: auto             # rows per PE (8)
lanes: 2                  # multiply-accumulate lanes per PE
tile_m: 16                # columns of C kept on chip
inner_m: auto             # columns per lane (8)

# Data movement
a_width: auto             # elements of A fed per cycle (1)
a_burst: 4                # bus words per read of a row stored along K
drain_rows: auto          # finished rows queued per PE (8)
drain_width: auto         # elements of C drained per cycle (2)
k_width: 1                # k values per lane per cycle, for integers
bus_bytes: auto           # width of each memory port (16)
layouts: [NN, NT]         # layouts built in, of NN, NT, TN, TT

# Arithmetic
map_op: multiply          # combines an element of A with one of B
reduce_op: add            # folds those terms along K
epilogue: [bias, requantize, relu]  # steps built in, of scale, accumulate, bias, requantize, relu
rounding: half_even       # of requantize: half_even, half_up, tflite_double
add_impl: auto            # HLS adders: dsp or fabric (fabric)
mul_impl: dsp             # HLS multipliers: dsp or fabric

# Board
device: board.yaml        # a known board, or a device file
clock_mhz: auto           # kernel clock (300.0)
banks: auto               # memory bank of A, B and C ([0, 1, 1])

# Waivers
allow_stall: false        # make a broken feed rule a warning
allow_overfit: false      # make a broken fit rule a warning
