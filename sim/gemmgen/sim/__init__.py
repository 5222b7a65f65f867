"""Simulation of both outputs against the numpy reference."""
