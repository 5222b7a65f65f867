"""Operands in a block format. They are given as floats, which are quantised, or as `Blocks`."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.block_encodings import ENCODINGS
from gemmgen_runtime.blocks import Blocks

from .design import DESIGN, STREAMS
from .memory import Memory
from .packed_storage import PackedStorage
from .storage import PlainStorage, Storage, View, slices_of
from .values import as_numbers

#: The operands that are stored in the order of use, whatever their letter of the layout.
PACKED = tuple(STREAMS)
_FORMATS = {"a": DESIGN.dtype, "b": DESIGN.b_dtype}
#: The operands that the driver quantises.
QUANTIZED = tuple(name for name, format in _FORMATS.items() if format in ENCODINGS)
BLOCKS: Any = Blocks


class BlockStack:
    """`Blocks`, with as much of an array's behaviour as the driver needs. It leaves K alone."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.shape = blocks, blocks.shape

    def reshape(self, items: int, rows: int, columns: int) -> BlockStack:
        return BlockStack(self.blocks.rearranged(lambda x: x.reshape(items, *x.shape[-2:])))

    def __getitem__(self, index: Any) -> BlockStack:
        if isinstance(index, tuple):
            index = (index[0], index[2 if self.blocks.transposed else 1])
        return BlockStack(self.blocks.rearranged(lambda x: x[index]))


def host_operand(name: str, values: Any) -> Any:
    # gemmgen has a `Blocks` of its own, so this goes by the fields and not by the class.
    if not (hasattr(values, "scales") and hasattr(values, "rearranged")):
        return as_numbers(name, values)
    if values.format != _FORMATS.get(name):
        takes = _FORMATS.get(name, "plain numbers")
        raise ValueError(f"{name} is in {values.format}, but the kernel takes {takes} there")
    if values.transposed != (name == "b"):
        side = "columns" if name == "b" else "rows"
        raise ValueError(f"the blocks of {name} must run along K, in its {side}; pass its .T")
    return BlockStack(values)


def encoded(name: str, values: Any) -> Any:
    """A stack of matrices in a form whose slices can be stored one by one."""
    if name not in QUANTIZED or isinstance(values, BlockStack):
        return values
    return BlockStack(Blocks.quantize(values, _FORMATS[name], -1 if name == "a" else -2))


def unit_storage(
    memory: Memory, name: str, shape: tuple[int, ...], transposed: bool, unit: int, pooled: bool
) -> Storage:
    """A storage in the banks of one unit."""
    if name in QUANTIZED:
        return BlockStorage(memory, name, shape, unit, pooled)
    if name in PACKED:
        return PackedStorage(memory, name, shape, unit, pooled)
    return PlainStorage(memory, name, shape, transposed, unit, pooled)


class BlockStorage(PackedStorage):
    """Reads back as the float64 values that its blocks stand for."""

    def __init__(
        self, memory: Memory, name: str, shape: tuple[int, ...], unit: int, pooled: bool
    ) -> None:
        super().__init__(memory, name, shape, unit, pooled)
        self.dtype = np.dtype(np.float64)

    def write(self, values: Any) -> None:
        blocks = encoded(self.name, values).blocks
        self.tensor_scale = float(blocks.tensor_scale)
        self._write_planes(blocks.planes(DESIGN.k_width))

    def read(self, view: View) -> np.ndarray:
        return self.select(np.ascontiguousarray(self._fetch().blocks.dequantize()), view)

    def contents(self, view: View) -> Any:
        box = self.box_of(view)
        if box is None or len(box[2 if self.name == "a" else 1]) != self._k:
            return self.read(view)
        return self._fetch()[slices_of(box)]

    def _fetch(self) -> BlockStack:
        format, nothing = _FORMATS[self.name], np.zeros(0)
        dtypes = {
            "elements": ENCODINGS[format].encode_elements(nothing).dtype,
            "scales": ENCODINGS[format].encode_scales(nothing).dtype,
            "zeros": np.uint8,
        }
        planes = self._read_planes(dtypes)
        arrays = planes["elements"], planes["scales"], planes.get("zeros")
        rest = DESIGN.k_width, self.tensor_scale, self.name == "b"
        return BlockStack(Blocks(format, *arrays, *rest))
