"""Reading what users type and save: specs, workloads, models and matrices."""

from gemmgen.base.files import PathLike
from gemmgen.inputs.design_work import work_for
from gemmgen.inputs.matrix import load_matrix
from gemmgen.inputs.specfile import SpecLike, as_spec, dump_spec, load
from gemmgen.inputs.workload import Workload, read_model, resolve_work

__all__ = [
    "PathLike",
    "SpecLike",
    "Workload",
    "as_spec",
    "dump_spec",
    "load",
    "load_matrix",
    "read_model",
    "resolve_work",
    "work_for",
]
