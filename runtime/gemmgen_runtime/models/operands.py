"""One execution of a layer: its operands as matrices, and the steps that follow the product."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .errors import Unsupported
from .geometry import Geometry, geometry_of
from .kernel import Resident, integer_range, on_host
from .layers import Layer, Source
from .weights import Array, is_native


@dataclass
class Operand:
    """A or B. Its real values are `(values - zero) * scale`."""

    #: On the host, or on the device.
    values: Any
    #: The model's name for the type of the values.
    type: str
    #: One value, or one for each row of A or column of B; with `block`, for each block along K.
    scale: Array = field(default_factory=lambda: np.ones((1, 1), np.float32))
    zero: Array = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    block: int = 0

    @property
    def is_integer(self) -> bool:
        return integer_range(self.type) is not None

    def real(self) -> Any:
        if not self.is_integer:
            return self.values
        scale, zero = self.scale, self.zero
        if self.block:
            scale, zero = (x.repeat(self.block, 0)[: len(self.values)] for x in (scale, zero))
        return (self.values.astype(np.float32) - zero.astype(np.float32)) * scale


class Product:
    def __init__(self, layer: Layer, tensors: Mapping[str, Any], constants: Collection[str]):
        self.layer, self._tensors, self._constants = layer, tensors, constants
        a, b = tensors[layer.a.data], tensors[layer.b.data]
        self.geometry: Geometry = geometry_of(layer, a.shape, b.shape)
        names = (*layer.a.names, layer.factor, layer.y_zero)
        self.dtype = layer.output_type({name: tensors[name].dtype for name in names if name})
        #: The model's names for the types of A and B.
        self.types: tuple[str, str] = (a.dtype.name, b.dtype.name)
        #: Whether the result is the integer sums themselves.
        self.is_exact = self.dtype.kind in "iu" and not layer.y_scale
        self.alpha = float(layer.options.get("alpha", 1))

    def key(self, role: str) -> Hashable | None:
        """What names operand "a" or "b" for as long as the model is loaded; None if it changes."""
        source = self.layer.a if role == "a" else self.layer.b
        is_conv = "Conv" in self.layer.op
        if (is_conv and role == "a") or not all(name in self._constants for name in source.names):
            return None
        return role, source, self.geometry.stack if is_conv else bool(self.geometry.stack)

    def a(self, device_type: str | None = None) -> Operand:
        """Its values stay on the device if they lie there in `device_type`, and need no copy."""
        source, geometry = self.layer.a, self.geometry
        return self._operand(source, geometry.to_a, geometry.a_rows, device_type)

    def b(self, device_type: str | None = None) -> Operand:
        if self.layer.op == "MatMulNBits":
            return self._packed_weights()
        source, geometry = self.layer.b, self.geometry
        return self._operand(source, lambda w, _: geometry.to_b(w), geometry.b_columns, device_type)

    def factor(self) -> Array:
        """What multiplies the product besides the operands' scales, to broadcast against C."""
        factor = self._host(self.layer.factor) if self.layer.factor else np.ones((), np.float32)
        return self.geometry.to_c(factor) * self.alpha

    def bias(self) -> Array | None:
        """To broadcast against C. It holds integers only if it is in the units of the sums."""
        source = self.layer.bias
        if source is None:
            return None
        bias = self._real(source, np.float64) if source.scale else self._host(source.data)
        if not self.layer.bias_broadcasts:
            bias = bias.reshape(-1, *[1] * (len(self.geometry.shape) - 2))
        beta = self.layer.options.get("beta", 1)
        return self.geometry.to_c(bias if beta == 1 else bias * beta)

    def quantization(self) -> tuple[float, int]:
        """The scale and the zero point of a quantised output."""
        scale = self._host(self.layer.y_scale)
        zero = self._host(self.layer.y_zero) if self.layer.y_zero else np.zeros(())
        if scale.size != 1 or zero.size != 1 or self.dtype.kind not in "iu":
            raise Unsupported("the kernel gives integers with one scale, unlike this output")
        return float(scale.item()), int(zero.item())

    def finish(self, c: Array, bias: Array | None, relu: bool) -> Array:
        """The output from C, by the steps that the kernel has not done."""
        c = c if bias is None else c + bias.astype(c.dtype)
        c = np.maximum(c, 0) if relu else c
        if self.layer.y_scale:
            scale, zero = self.quantization()
            limits = np.iinfo(self.dtype)
            c = np.clip(np.rint(c / scale) + zero, limits.min, limits.max)
        return np.asarray(self.geometry.to_output(c.astype(self.dtype, copy=False)))

    def _host(self, name: str) -> Array:
        values = np.asarray(on_host(self._tensors[name]))
        if is_native(values.dtype):
            return values
        return values.astype(np.int8 if integer_range(values.dtype.name) else np.float32)

    def _parameters(self, source: Source) -> tuple[Array, Array]:
        """The scale and the zero point, to broadcast against the data unless they are by block."""
        rank = len(self._tensors[source.data].shape)
        scale = self._host(source.scale) if source.scale else np.ones((), np.float32)
        zero = self._host(source.zero) if source.zero else np.zeros((), np.int64)
        along = (-1, *[1] * (rank - 1 - source.axis % max(rank, 1)))
        scale, zero = (x.reshape(along) if x.ndim == 1 else x for x in (scale, zero))
        return scale.astype(np.result_type(scale, np.float32)), zero

    def _real(self, source: Source, dtype: Any) -> Array:
        data, (scale, zero) = self._host(source.data), self._parameters(source)
        if source.block:
            blocks = np.arange(data.shape[source.axis]) // source.block
            scale, zero = (x.take(blocks, source.axis) if x.ndim else x for x in (scale, zero))
        return np.asarray((data.astype(dtype) - zero.astype(dtype)) * scale)

    def _operand(
        self,
        source: Source,
        to_matrix: Callable[[Any, Any], Any],
        to_lines: Callable[[Array], Array | None],
        device_type: str | None,
    ) -> Operand:
        data = self._tensors[source.data]
        name = data.dtype.name
        given = self._parameters(source)
        scale, zero = (x.reshape(1, 1) if x.size == 1 else to_lines(x) for x in given)
        is_weights = source is self.layer.b and len(data.shape) == 2 and integer_range(name)
        if source.block and is_weights and source.axis % 2 == source.transposed:  # blocks along K
            scale, zero = (to_matrix(x, 0) for x in np.broadcast_arrays(*given))
            return Operand(to_matrix(self._host(source.data), 0), name, scale, zero, source.block)
        is_scaled_float = source.scale and not integer_range(name)
        if scale is None or zero is None or source.block or is_scaled_float:
            if not source.scale:
                raise Unsupported("its zero points differ along K")
            return Operand(to_matrix(self._real(source, np.float32), 0), "float32")
        zero = zero.astype(np.int64)
        if isinstance(data, Resident) and device_type and self.geometry.reads_in_place:
            with suppress(ValueError):
                if (view := to_matrix(data.view(), 0)).dtype.name == device_type:
                    return Operand(view, name, scale, zero - data.shift)
        padding = zero.item() if zero.size == 1 else 0
        return Operand(to_matrix(self._host(source.data), padding), name, scale, zero)

    def _packed_weights(self) -> Operand:
        """MatMulNBits keeps each column's values together, several to a byte, lowest first."""
        source, options, geometry = self.layer.b, self.layer.options, self.geometry
        bits, block = options.get("bits", 4), options["block_size"]
        if bits not in (2, 4, 8):
            raise Unsupported(f"its weights have {bits} bits, but the runner unpacks 2, 4 or 8")
        if (packed := self._host(source.data)).dtype != np.uint8:
            raise Unsupported(f"its weights are {packed.dtype}, but packed ones are uint8")

        def unpack(data: Array) -> Array:
            fields = [data >> shift & ((1 << bits) - 1) for shift in range(0, 8, bits)]
            return np.stack(fields, -1).reshape(geometry.m, -1)

        scale = self._host(source.scale).astype(np.float32).reshape(geometry.m, -1)
        zero = self._host(source.zero) if source.zero else np.full(scale.shape, 1 << (bits - 1))
        zero = unpack(zero)[:, : scale.shape[1]] if zero.dtype == np.uint8 else zero
        values = unpack(packed)[:, : geometry.k]
        return Operand(values.T, f"uint{bits}", scale.T, zero.reshape(scale.shape).T, block)
