"""The stated limits on input. Each is far above real use; past one comes a quick refusal."""

from gemmgen.base.errors import InputError
from gemmgen.base.units import format_binary_size

MIB = 1 << 20
GIB = 1 << 30

#: A spec, a device file or a YAML workload.
YAML_BYTES = 1 * MIB
#: Lists and mappings inside one another.
YAML_DEPTH = 16
#: Values in one YAML file, with every alias counted at its full size.
YAML_VALUES = 200_000
#: A model's config.json, which may name a great many labels.
CONFIG_BYTES = 64 * MIB
#: A workload table.
TABLE_BYTES = 4 * MIB
#: Problems in one workload.
PROBLEMS = 10_000
#: A matrix as CSV.
CSV_MATRIX_BYTES = 64 * MIB
#: A matrix as .npy.
MATRIX_BYTES = 2 * GIB
#: The run.json that `run` writes.
RUN_RECORD_BYTES = 64 * MIB
#: A Vitis csynth.xml.
CSYNTH_BYTES = 128 * MIB
#: Elements of A, B and C in one simulated call, padding included. 8192 x 8192 x 8192 fits.
SIMULATED_ELEMENTS = 1 << 28
#: N, K, M, batch and count: the kernel's size registers have 32 bits.
DIMENSION = (1 << 32) - 1
#: Characters in `name`.
NAME_LENGTH = 64


def require_bytes(what: str, size: int, limit: int, way_out: str) -> None:
    """Refuses a `size` above `limit`."""
    if size > limit:
        raise InputError(
            f"{what} takes {format_binary_size(size)}, but the limit is "
            f"{format_binary_size(limit)}; {way_out}"
        )
