"""The checks can fail: `simulate` reports each fault that is planted in the RTL."""

import re

import pytest

from gemmgen import Spec, simulate
from gemmgen.emit import rtl

SPEC = Spec(dtype="int16", acc_dtype="int32", pes=4, tile_n=8, lanes=2, tile_m=8, a_width=2)

#: file, a pattern that occurs once in it, its replacement, and what the report must say.
FAULTS = {
    "dropped-last-k": (
        "control/gg_job.sv",
        r"args_q\.k - 1;",
        "args_q.k - 2;",
        r"elements of C differ from numpy:\n.*C\[0, 0\], PE 0, lane 0: got .*, expected",
    ),
    "short-hazard-distance": ("gemm.sv", r"Hazard = 4;", "Hazard = 3;", r"(?i)hazard|before its"),
    "shallow-queue": (
        "memory/gg_writer.sv",
        r"Depth = Shape\.write_depth;",
        "Depth = Shape.write_burst;",
        r"writer",
    ),
    "wrong-strobe": (
        "epilogue/gg_epilogue.sv",
        r"PastFirst = '1 << OutBytes;",
        "PastFirst = '1 << (OutBytes + 1);",
        r"(?i)strobe|outside C",
    ),
    "swapped-transposer-bank": (
        "memory/gg_transposer.sv",
        r"in_chunks\[Bank\^write_bank\]",
        "in_chunks[Bank^write_bank^1'b1]",
        r"elements of C differ from numpy",
    ),
    "lost-credit": (
        "array/gg_drain.sv",
        r"row_drained_o <= .*;",
        "row_drained_o <= 1'b0;",
        r"(?s)hang.*(sequencer|feeder|row_buffer)",
    ),
}


def run():
    # The corner tile is one word, so its steps are all hazard distance.
    return simulate(SPEC, size=(41, 21, 17), backend="rtl", memory="hostile")


def test_without_a_fault_the_run_is_right():
    assert run().ok


@pytest.mark.parametrize(("name", "pattern", "replacement", "report"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_reported(monkeypatch, name, pattern, replacement, report):
    files = rtl.files(SPEC)
    files[name], planted = re.subn(pattern, replacement, files[name])
    assert planted == 1
    monkeypatch.setattr(rtl, "files", lambda spec: dict(files))
    result = run()
    assert not result.ok
    assert re.search(report, str(result))
