"""Synthesis with Yosys and nextpnr, and the reports of Vitis."""
