# Quantised inference: int8 in and out, with int32 sums and everything after them fused.
dtype: int8
out_dtype: int8
pes: 4
lanes: 4
tile_n: 16
tile_m: 16
epilogue: [bias, requantize, relu]
rounding: half_even  # as ONNX; tflite_double for TFLite
