# Quantised networks on images: convolutions on the array, and pooling in the window engine.
dtype: int8
out_dtype: int8
pes: 4
lanes: 4
k_width: 2
tile_n: 8
tile_m: 16
bus_bytes: 8
epilogue: [bias, requantize, table, residual, relu]
convolution: true
window_lanes: 4
programs: true
