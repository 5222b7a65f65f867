"""Writes C to the file that the user named."""

import io
import os
from pathlib import Path

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.base.files import write_file
from gemmgen_runtime.formats import Format
from gemmgen_runtime.reference.arithmetic import Array


def check_target(out: Path, shape: tuple[int, ...]) -> None:
    """Refuses now what would otherwise fail after the simulation."""
    if out.suffix.lower() not in (".npy", ".csv"):
        raise InputError(f"out is {str(out)!r}, but its name must end in .npy or .csv")
    if out.suffix.lower() == ".csv" and len(shape) > 2:
        raise InputError(f"C has shape {shape}, but a CSV file holds one matrix; write a .npy file")
    if os.path.isdir(out):
        raise InputError(f"out is {str(out)!r}, but that is a folder")
    folder = next(parent for parent in out.absolute().parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"out is {str(out)!r}, but {folder} is no folder that you may write to")


def save(out: Path, c: Array, fmt: Format, notes: list[str]) -> None:
    """Replaces the file in one step, so that it is never seen half written."""
    data = io.BytesIO()
    if out.suffix.lower() == ".csv":
        # As Python floats, the values read back exactly in any wider type too.
        rows = np.atleast_2d(c.astype(np.float64) if fmt.is_float else c).tolist()
        data.writelines((",".join(map(repr, row)) + "\n").encode() for row in rows)
    else:
        if not (fmt.fixed or hasattr(np, fmt.name)):
            notes.append(f".npy has no {fmt.name}, so {out} holds the same values as float32")
            c = c.astype(np.float32)
        np.save(data, c)
    write_file(out, data.getvalue(), force=True)
