# The designs and problems of parts/cycles.py.
#
# max_cycles  the most that the tests allow under the `ideal` memory
# limit       no design can beat it: the products per multiplier, or the busiest port's words
# gemm_hls    spcl/gemm_hls can run it too; the others it refuses, or hangs on
# ddr         it also runs under the `ddr` memory

wide-64:
  spec: {dtype: float32, pes: 64, lanes: 8, tile_n: 512, tile_m: 512, a_width: 1, drain_width: 16}
  size: [512, 512, 512]
  max_cycles: 282100
  limit: 262144
  gemm_hls: true

wide-128:
  spec: {dtype: float32, pes: 128, lanes: 8, tile_n: 512, tile_m: 512, a_width: 2, drain_width: 16}
  size: [512, 512, 512]
  max_cycles: 150700
  limit: 131072

wide-256:
  spec: {dtype: float32, pes: 256, lanes: 8, tile_n: 512, tile_m: 512, a_width: 4, drain_width: 16}
  size: [512, 512, 512]
  max_cycles: 85300
  limit: 65536

tuned-1024:
  spec: {dtype: float32, pes: 64, lanes: 16, tile_n: 128, tile_m: 128, a_width: 8}
  size: [512, 512, 512]
  max_cycles: 133800
  limit: 131072

large:
  spec: {dtype: int32, pes: 32, lanes: 8, tile_n: 256, tile_m: 256, a_width: 1}
  size: [1024, 1024, 1024]
  max_cycles: 4224800
  limit: 4194304
  gemm_hls: true
  ddr: true

lean:
  spec: {dtype: int32, pes: 32, lanes: 8, tile_n: 256, tile_m: 256, a_width: 1, drain_rows: 1}
  size: [512, 512, 512]
  max_cycles: 558300
  limit: 524288
  gemm_hls: true

ragged:
  spec: {dtype: int32, pes: 32, lanes: 8, tile_n: 256, tile_m: 256, a_width: 8}
  size: [513, 528, 528]
  max_cycles: 615500
  limit: 558657
  gemm_hls: true

bert-ffn:
  spec: {dtype: int8, pes: 32, lanes: 16, tile_n: 128, tile_m: 128, a_width: 4}
  size: [128, 768, 3072]
  max_cycles: 594800
  limit: 589824
  ddr: true

resnet-3x3:
  spec: {dtype: int8, pes: 32, lanes: 16, tile_n: 128, tile_m: 128, a_width: 8}
  size: [3136, 576, 64]
  max_cycles: 228200
  limit: 225792

short-k:
  spec: {dtype: int8, pes: 32, lanes: 16, tile_n: 128, tile_m: 512, a_width: 1}
  size: [3136, 64, 512]
  max_cycles: 204400
  limit: 200704
  gemm_hls: true

attention:
  spec: {dtype: int8, pes: 32, lanes: 16, tile_n: 128, tile_m: 128, a_width: 4}
  size: [128, 64, 128]
  batch: 12
  max_cycles: 26300
  limit: 24576

gemv:
  spec: {dtype: float32, pes: 32, lanes: 8, tile_n: 256, tile_m: 256, a_width: 16}
  size: [2048, 1024, 1]
  max_cycles: 133500
  limit: 131072
  gemm_hls: true

u250-int8:
  spec: {dtype: int8, pes: 96, lanes: 32, k_width: 4, tile_n: 384, tile_m: 384, a_width: 8, device: u250}
  size: [768, 8192, 768]
  max_cycles: 406200
  limit: 393216
