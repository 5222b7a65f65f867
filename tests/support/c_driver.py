"""A design's C driver, built as a library and called from Python."""

import ctypes
from ctypes import CFUNCTYPE, Structure, byref, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np

from gemmgen.base import process
from gemmgen.emit import host

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]


def struct(**fields):
    return type("Struct", (Structure,), {"_fields_": list(fields.items())})


Matrix = struct(values=c_void_p, row_step=c_size_t, step=c_size_t, scales=c_void_p, zeros=c_void_p)
Read, Write = CFUNCTYPE(c_uint32, c_void_p, c_uint32), CFUNCTYPE(None, c_void_p, c_uint32, c_uint32)
Device = struct(read=Read, write=Write, context=c_void_p)


def device_on(read, write):
    return Device(Read(lambda _, at: read(at)), Write(lambda _, at, value: write(at, value)))


def write_host(spec, folder):
    for name, text in host.files(spec).items():
        if name.startswith(f"{spec.name}_"):
            (folder / name).write_text(text)


class Driver:
    """The driver of a design as a shared library."""

    def __init__(self, spec, folder):
        write_host(spec, folder)
        options = [*STRICT, "-shared", "-fPIC", f'-DGEMM_UIO_ROOT="{folder}"', "-o", "driver.so"]
        process.run(["cc", *options, *folder.glob("*.c")], cwd=folder)
        self.spec, self.folder, self.c = spec, folder, ctypes.CDLL(str(folder / "driver.so"))
        fields = {
            name: c_uint64 if entry.is_pointer else np.ctypeslib.as_ctypes_type(entry.format.dtype)
            for name, entry in spec.interface.call_arguments.items()
            if entry.used and not name.endswith("_hi")
        }
        self.Args = struct(**fields)

    def plan(self, n, k, m, batch=1, layout=0):
        args = self.Args()
        assert self.c.gemm_plan(byref(args), n, k, m, batch, layout)
        return args

    def buffer(self, args, role):
        return np.full(getattr(self.c, f"gemm_{role}_bytes")(byref(args)), 0xEE, np.uint8)

    def pack(self, args, role, stack, *planes):
        buffer = self.buffer(args, role)
        for item, values in enumerate(stack):
            steps = (stride // values.itemsize for stride in values.strides)
            matrix = Matrix(values.ctypes.data, *steps, *(p[item].ctypes.data for p in planes))
            getattr(self.c, f"gemm_pack_{role}")(byref(args), buffer.ctypes, item, byref(matrix))
        return buffer
