"""The generated files: HLS C++, RTL and host code."""
