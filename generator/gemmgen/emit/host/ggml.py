"""The backend for llama.cpp in host/ggml/, which stands on the C++ runtime."""

from gemmgen.design.spec import Spec
from gemmgen.emit.host import cpp

#: The formats of A and B that multiply a GGUF file's weights as it holds them.
_FORMATS = {("nbits8", "gguf"), ("q8_0", "q4_0"), ("q8_0", "q8_0")}
_FILES = (
    *("Makefile.j2", "backend.cpp", "buffers.h", "buffers.cpp", "interface.h", "interface.cpp"),
    *("packing.h", "packing.cpp.j2", "store.h", "store.cpp", "stream.h", "stream.cpp"),
)


def has_backend(spec: Spec) -> bool:
    is_for_gguf = (spec.dtype, spec.b_dtype) in _FORMATS and spec.out_dtype == "float32"
    return is_for_gguf and cpp.has_runtime(spec)


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below host/."""
    return cpp.folder_of(spec, "ggml", _FILES) if has_backend(spec) else {}
