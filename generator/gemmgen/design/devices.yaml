# The known boards. A user's device file has the same keys as one entry (docs/explore.md).
# Counts come from published tool reports and open projects' tables (Xilinx/finn, UCLA-VAST/AutoSA,
# Xilinx/XilinxBoardStore), not from data sheets. `unconfirmed` lists the keys that no such source
# confirmed. `die` is what the shell leaves of each die, or of the smallest where only that is known.
# Clocks are assumptions, and Zynq board parts carry no version, since that changes with the Vivado
# release. `bank_efficiency` is 0.9 unless given: AMD's examples read 94% of DDR4's peak and write
# 80 to 85%, and reach 421 of HBM's 460 GB/s. A Zynq's DDR is reported at 75 to 97%.
u250:
  part: xcu250-figd2104-2L-e
  lut: 1728000
  dsp: 12288
  bram: 2688
  uram: 1280
  dies: 4
  die:  # the shell most likely takes about half of die 1 (ThunderGP's device file)
    - {lut: 375000, dsp: 2880, bram: 576, uram: 320}
    - {lut: 205000, dsp: 1536, bram: 384, uram: 128}
    - {lut: 375000, dsp: 2880, bram: 576, uram: 320}
    - {lut: 375000, dsp: 2880, bram: 576, uram: 320}
  bank_count: 4
  bank_gbps: 19.25
  bank_megabytes: 16384
  platform: xilinx_u250_gen3x16_xdma_4_1_202210_1
  unconfirmed: [die]
u280:
  part: xcu280-fsvh2892-2L-e
  lut: 1303680
  dsp: 9024
  bram: 2016
  uram: 960
  dies: 3
  die: {lut: 381000, dsp: 2736, bram: 576, uram: 320}
  bank_kind: HBM
  bank_efficiency: 0.915
  bank_count: 32
  bank_gbps: 14.375
  bank_megabytes: 256
  platform: xilinx_u280_gen3x16_xdma_1_202211_1
u55c:
  part: xcu55c-fsvh2892-2L-e
  lut: 1303680
  dsp: 9024
  bram: 2016
  uram: 960
  dies: 3
  die: {lut: 364000, dsp: 2664, bram: 576, uram: 320}
  bank_kind: HBM
  bank_efficiency: 0.915
  bank_count: 32
  bank_gbps: 14.375
  bank_megabytes: 512
  platform: xilinx_u55c_gen3x16_xdma_3_202210_1
  unconfirmed: [lut, ff, dsp, bram]
u50:
  part: xcu50-fsvh2104-2L-e
  lut: 870720
  dsp: 5952
  bram: 1344
  uram: 640
  dies: 2
  die: {lut: 370000, dsp: 2592, bram: 564, uram: 304}
  bank_kind: HBM
  bank_efficiency: 0.915
  bank_count: 32
  bank_gbps: 9.875
  bank_megabytes: 256
  platform: xilinx_u50_gen3x16_xdma_5_202210_1
vcu1525:
  part: xcvu9p-fsgd2104-2L-e
  lut: 1182240
  dsp: 6840
  bram: 2160
  uram: 960
  die:
    - {lut: 354690, dsp: 2265}
    - {lut: 159739, dsp: 1317}
    - {lut: 354839, dsp: 2265}
  bank_count: 4
  bank_dies: [0, 1, 1, 2]
  bank_gbps: 19.2
  bank_megabytes: 16384
  platform: xilinx_vcu1525_dynamic_5_1
  unconfirmed: [platform]
zcu102:
  part: xczu9eg-ffvb1156-2-e
  lut: 274080
  dsp: 2520
  bram: 912
  bank_gbps: 17.1
  bank_megabytes: 4096
  clock_mhz: 200
  board_part: "xilinx.com:zcu102:part0"
  bank_efficiency: 0.85
  unconfirmed: [bank_megabytes]
zcu104:
  part: xczu7ev-ffvc1156-2-e
  lut: 230400
  dsp: 1728
  bram: 312
  uram: 96
  bank_gbps: 17.1
  bank_megabytes: 2048
  clock_mhz: 200
  board_part: "xilinx.com:zcu104:part0"
  bank_efficiency: 0.85
  unconfirmed: [bank_megabytes]
kv260:
  part: xck26-sfvc784-2LV-c
  lut: 117120
  dsp: 1248
  bram: 144
  uram: 64
  bank_gbps: 19.2
  bank_megabytes: 4096
  contiguous_megabytes: 1000  # PYNQ runs on Kria's Ubuntu, which boots with cma=1000M
  clock_mhz: 200
  board_part: "xilinx.com:kv260_som:part0"
  bank_efficiency: 0.85
  unconfirmed: [bank_megabytes]
pynq-z2:
  part: xc7z020clg400-1
  lut: 53200
  dsp: 220
  bram: 140
  bank_gbps: 2.1
  bank_megabytes: 512
  clock_mhz: 100
  board_part: "tul.com.tw:pynq-z2:part0"
  bank_efficiency: 0.85
  unconfirmed: [bank_megabytes]
ecp5-85f:  # a chip, not a board: its memory is assumed to move one bus word a cycle
  part: LFE5UM5G-85F-8BG381
  lut: 83640
  ff: 83640
  dsp: 156
  bram: 208
  bank_gbps: 0.8
  bank_efficiency: 1
  port_bytes: 8
  clock_mhz: 100
  unconfirmed: [ff, bank_gbps]
ulx3s-85f:  # `gemmgen soc` builds for it. Its 16-bit SDRAM runs on the kernel's clock
  part: LFE5U-85F-6BG381C
  lut: 83640
  dsp: 156
  bram: 208
  bank_gbps: 0.1
  bank_megabytes: 32
  port_bytes: 4
  clock_mhz: 50
