"""docs/kernel.md shows the register map as it is. On a failure, paste in the table shown."""

from pathlib import Path

import pytest
from support.arguments import ARGUMENTS

from gemmgen.base.tables import Table
from gemmgen_runtime import registers
from gemmgen_runtime.interface import FLAG_BITS

PAGE = Path(__file__).parents[2] / "docs" / "kernel.md"


def register_table(*rows):
    cells = [(f"0x{r.offset:02X}", f"`{r.name}`", str(r.bits), r.meaning) for r in rows]
    return Table(("offset", "name", "bits", "meaning"), cells, left=4).markdown()


def bit_table(register, bits):
    cells = [(str(bit.index), f"`{bit.name}`", bit.meaning) for bit in bits.values()]
    return Table((f"bit of `{register}`", "name", "meaning"), cells, left=3).markdown()


TABLES = {
    "arguments": register_table(*registers.CONTROL.values(), *ARGUMENTS.values()),
    "ctrl": bit_table("ctrl", registers.CTRL_BITS),
    "flags": bit_table("flags", FLAG_BITS),
    "counters": register_table(registers.STATUS, *registers.COUNTERS.values()),
    "status": bit_table("status", registers.STATUS_BITS),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_table_is_current(name):
    assert f"\n\n{TABLES[name]}\n\n" in PAGE.read_text(encoding="utf-8"), f"\n{TABLES[name]}"
