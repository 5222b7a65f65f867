"""The source of the generated Python driver, in parts that `gemmgen.emit.host.driver` joins.

Every part is written for Python 3.8 and numpy. The parts share one namespace in the joined file, so
no two may define the same name. `design.pyi` declares the constants that `design.py.j2` fills in.
"""
