"""The kernel as a function on numpy arrays. Start reading at `accelerator.py`.

A call is checked (`request`), its arrays are put where the ports reach them (`staging`), and its
units are started and awaited (`calls`).
"""
