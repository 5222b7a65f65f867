"""The driver on the emulated kernel, for tests that also run where gemmgen itself cannot.

There, GEMMGEN_PYTHON names a Python that has gemmgen, which describes each design.
"""

import functools
import os
import subprocess
import tempfile
from types import SimpleNamespace

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.emulator import ArrayMemory, EmulatedCall
from gemmgen_runtime.platforms.base import Runtime
from gemmgen_runtime.platforms.control import raise_faults


class Emulated(Runtime):
    """A job runs only when it is awaited, so a buffer that is reused too soon gives a wrong C."""

    queues_calls = True

    def __init__(self, design):
        self.design, self.memory = design, ArrayMemory()
        #: The units that have had work, and the status that some are to report.
        self.units, self.faults = set(), {}

    def allocate(self, unit, pointer, size):
        at = self.memory.allocate(size)
        return SimpleNamespace(
            address=at,
            banks=self.design.banks[unit][pointer],
            write=lambda data, offset=0: self.memory.write(at + offset, data),
            read=lambda offset, size: self.memory.read(at + offset, size),
            free=lambda: self.memory.free(at),
        )

    def start(self, job):
        self.units.add(job.unit)
        arguments = dict(job.scalars)
        for pointer, span in job.pointers.items():
            assert span.buffer.banks == self.design.banks[job.unit][pointer]
            arguments[pointer] = span.buffer.address + span.offset

        def wait(timeout):
            if timeout < 1e-6:
                raise TimeoutError
            status = EmulatedCall(self.design, self.memory, arguments).run()
            raise_faults(self.design.name, status | self.faults.get(job.unit, 0))
            return {}

        return SimpleNamespace(wait=wait)


def connect(keys, **changes):
    """An accelerator for the design with these spec keys."""
    keys = {**keys, **changes}
    if "GEMMGEN_PYTHON" in os.environ:
        design = _described_elsewhere(repr(keys))
    else:
        import gemmgen

        design = gemmgen.Spec(**keys).design
    return Accelerator(design, Emulated(design))


@functools.lru_cache(maxsize=None)
def _described_elsewhere(keys):
    program = f"import gemmgen; print(gemmgen.Spec(**{keys}).design.to_json())"
    with tempfile.NamedTemporaryFile() as file:
        subprocess.run([os.environ["GEMMGEN_PYTHON"], "-c", program], stdout=file, check=True)
        return Design.load(file.name)


def assert_same(got, expected):
    """Equal in values, shape and type."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(got, expected)


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-8, 8, shape, np.int32)
