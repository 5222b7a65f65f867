"""The BLAS library in host/blas/, which stands on the C++ runtime."""

from gemmgen.design.keys import LAYOUTS
from gemmgen.design.spec import Spec
from gemmgen.emit.host import cpp

#: BLAS's letters for the real routines and for the complex ones.
_LETTERS = {"float32": "sc", "float64": "dz"}
_FILES = (
    *("Makefile.j2", "entries.cpp.j2", "routines.h", "request.h", "arguments.h", "arguments.cpp"),
    *("dispatch.h", "dispatch.cpp", "product.h", "product.cpp", "their_blas.h", "their_blas.cpp"),
)


def has_blas(spec: Spec) -> bool:
    """Whether the design takes every transpose, and can cut a long K."""
    return (
        {spec.b_dtype, spec.acc_dtype, spec.out_dtype} == {spec.dtype} <= set(_LETTERS)
        and spec.is_multiply_add
        and set(spec.layouts) == set(LAYOUTS)
        and "accumulate" in spec.epilogue
        and cpp.has_runtime(spec)
    )


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below host/."""
    if not has_blas(spec):
        return {}
    letters = _LETTERS[spec.dtype]
    return cpp.folder_of(spec, "blas", _FILES, real=letters[0], complex=letters[1])
