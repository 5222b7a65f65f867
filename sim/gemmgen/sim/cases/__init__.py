"""Calls to simulate: their data, their image in memory and their right answer."""
