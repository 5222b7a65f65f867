"""The SystemVerilog modules, shipped as package data."""
