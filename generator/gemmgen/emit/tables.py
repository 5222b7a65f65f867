"""A program's table, as the templates of both outputs and of the C driver take it."""

from typing import Any

from gemmgen.design.spec import Spec
from gemmgen_runtime import records
from gemmgen_runtime.interface import ENGINES
from gemmgen_runtime.registers import BAD_IMAGE


def table_context(spec: Spec) -> dict[str, Any]:
    return {
        "table": records.table_of(spec),
        "engines": ENGINES,
        "report_fields": records.REPORT,
        "report_faults": [
            bit for bit in records.FAULT_BITS.values() if spec.walks_images or bit != BAD_IMAGE
        ],
        "program_bits": list(records.PROGRAM_BITS.values()) if spec.programs else [],
        "finished": records.FINISHED,
        "failed": records.FAILED,
    }
