"""The keys and the tensors' shapes of a GGUF file. No weight is read."""

from __future__ import annotations

import os
import re
import struct
from typing import Any, NamedTuple

import gguf

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, opened
from gemmgen.base.values import show

#: A longer array, such as a vocabulary, is stepped over. `GGUFReader` takes seconds for each.
_LONGEST_ARRAY = 1024
_PART = re.compile(r"-\d{5}(-of-(\d{5})\.gguf)$", re.IGNORECASE)


class Tensor(NamedTuple):
    name: str
    #: In lower case, such as "q4_k".
    type: str
    #: K first, as in the file.
    shape: tuple[int, ...]


class GgufFile(NamedTuple):
    keys: dict[str, Any]
    tensors: list[Tensor]


class _Truncated(Exception):
    pass


class _Reader(gguf.GGUFReader):
    """Knows where the file ends, steps over long arrays, and names a tensor of an unknown type."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        try:
            values = super()._get(offset, dtype, count, override_order)
        except ValueError:  # the file ends inside a value
            raise _Truncated from None
        if len(values) < count:
            raise _Truncated
        return values

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type == gguf.GGUFValueType.ARRAY:
            order = "<" if self.endianess == gguf.GGUFEndian.LITTLE else ">"
            kind, count = struct.unpack_from(f"{order}IQ", self.data.data, orig_offs)
            if count > _LONGEST_ARRAY:
                return self._end_of(orig_offs + 12, kind, count, order) - orig_offs, [], [], []
        return super()._get_field_parts(orig_offs, raw_type)

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        for field in fields:
            if (code := int(field.parts[4][0])) not in gguf.GGML_QUANT_SIZES:
                raise ValueError(f"tensor {field.name} has the unknown type number {code}")
        super()._build_tensors(start_offs, fields)

    def _end_of(self, offset: int, kind: int, count: int, order: str) -> int:
        if kind != gguf.GGUFValueType.STRING:
            item = self.gguf_scalar_to_np[gguf.GGUFValueType(kind)]
            return offset + int(self._get(offset, item, count).nbytes)
        length_at, data = struct.Struct(f"{order}Q").unpack_from, self.data.data
        for _ in range(count):
            offset += 8 + length_at(data, offset)[0]
        return offset


def load_gguf(path: str) -> GgufFile:
    """Of a model in several files, any one stands for them all."""
    file, split = _load(path), _PART.search(path)
    if (count := file.keys.get("split.count", 0)) in (0, 1):
        return file
    if split is None or int(split[2]) != count:
        raise InputError(
            f"{path}: split.count is {show(count)}, so it is only a part of a model, but its name "
            "does not lead to the others; name the parts like model-00001-of-00003.gguf"
        )
    numbers = range(1, int(split[2]) + 1)
    parts = [_load(f"{path[: split.start()]}-{at:05}{split[1]}") for at in numbers]
    return GgufFile(parts[0].keys, [tensor for part in parts for tensor in part.tensors])


def _load(path: str) -> GgufFile:
    with opened(path) as file:
        start, size = file.read(4), os.fstat(file.fileno()).st_size
    if start != b"GGUF":
        raise InputError(
            f"{path}: it is no GGUF file, since it does not start with those letters; if it is "
            "a Git LFS pointer or a web page, download the file itself"
        )
    try:
        reader = _Reader(expand(path))
        keys = {name: field.contents() for name, field in reader.fields.items() if field.types}
    except (_Truncated, struct.error, OverflowError):
        raise InputError(
            f"{path}: it is truncated: it ends after {size:,} bytes, before all that its header "
            "lists; download it again"
        ) from None
    except (OSError, ValueError, LookupError, RecursionError) as error:
        raise InputError(
            f"{path}: it is damaged, or newer than your gguf package: {error}"
        ) from None
    tensors = [
        Tensor(one.name, one.tensor_type.name.lower(), tuple(one.shape.tolist()))
        for one in reader.tensors
    ]
    return GgufFile(keys, tensors)
