"""The published costs of an Alveo card under XRT. None was measured with this kernel."""

#: A launch and its wait take 50 to 100 microseconds on a U55C (Xilinx/XRT, issue 8687).
LAUNCH_SECONDS = 75e-6
#: A launch behind another, as that of each further unit is, takes 3 to 12 (Vitis_Accel_Examples).
QUEUED_LAUNCH_SECONDS = 7.5e-6
#: Buffers of 64 bytes move at 4.7 MB/s on a U200 (Vitis_Accel_Examples, host_global_bandwidth).
TRANSFER_SECONDS = 13e-6
#: `xbutil validate` writes 11.0 GB/s to a U250 and reads 12.2 (Xilinx/XRT, pull request 937).
LINK_BYTES_PER_SECOND = 11e9
