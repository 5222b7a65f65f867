"""A layer for one set of shapes: its operands as matrices, and the steps after the product."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .errors import Unsupported
from .geometry import Geometry, geometry_of
from .layers import Layer, Source
from .routines import Pending, on_host
from .weights import Array, integer_range, is_native, is_unread, zeros

Role = Literal["a", "b"]

#: The scale and the zero point of an operand that has none.
ONE, ZERO = np.broadcast_to(np.float32(1), (1, 1)), np.broadcast_to(np.int64(0), (1, 1))
#: The attributes that say how MatMulNBits reads its weights.
_PACKING = ("K", "N", "bits", "block_size")


@dataclass(frozen=True)
class Form:
    """What is known of an operand before its values are read."""

    #: The model's name for its type, or float32 if the host must apply its scales.
    type: str
    #: The elements along K that share a scale; 0 if all do.
    block: int = 0
    #: Whether its scale or zero point differs between A's rows, or between B's columns.
    is_by_line: bool = False
    #: Its zero point, if that is one constant for all its values.
    zero: int | None = 0

    @property
    def limits(self) -> tuple[int, int] | None:
        return integer_range(self.type)


@dataclass
class Operand:
    """A or B. Its real values are `(values - zero) * scale`."""

    #: On the host, or on the device.
    values: Any
    #: One value, or one for each row of A or column of B; with `block`, for each block along K.
    scale: Array = field(default_factory=lambda: ONE)
    zero: Array = field(default_factory=lambda: ZERO)
    block: int = 0

    def real(self) -> Any:
        scale, zero = self.scale, self.zero
        if self.values.dtype.kind == "f" and scale is ONE and zero is ZERO:
            return self.values
        if self.block:
            scale, zero = (x.repeat(self.block, 0)[: len(self.values)] for x in (scale, zero))
        return (self.values.astype(np.float32) - zero.astype(np.float32)) * scale


class Product:
    def __init__(self, layer: Layer, tensors: Mapping[str, Any], constants: Collection[str]):
        self.layer, self._tensors, self._constants = layer, tensors, constants
        self._sources = {"a": layer.a, "b": layer.b}
        a, b = tensors[layer.a.data], tensors[layer.b.data]
        self.geometry: Geometry = geometry_of(layer, a.shape, b.shape)
        names = (*layer.a.names, *layer.factors, layer.y_zero)
        self.dtype = layer.output_type({name: tensors[name].dtype for name in names if name})
        #: Whether the result is the integer sums themselves.
        self.is_exact = self.dtype.kind in "iu" and not layer.y_scale
        self.alpha = float(layer.options.get("alpha", 1))
        parameters = [layer.a.scale, layer.a.zero, *layer.b.names, *layer.factors]
        parameters += [layer.y_scale, layer.y_zero, *(layer.bias.names if layer.bias else ())]
        changing = {name for name in parameters if name and name not in constants}
        #: Whether all that it reads is constant, but for the values of A.
        self.is_static = not changing
        #: Whether only A's one zero point and the factors change too, as in dynamic quantisation.
        self.is_dynamic = math.prod(self.shape_of(layer.a.zero)) == 1 and all(
            name in (layer.a.zero, *layer.factors) and parameters.count(name) == 1
            for name in changing
        )
        self._forms: dict[Role, Form] = {}
        self._keys = {"a": self._key("a"), "b": self._key("b")}
        self._is_packed = layer.op == "MatMulNBits"

    def shape_of(self, name: str) -> tuple[int, ...]:
        return tuple(self._tensors[name].shape) if name else ()

    def constant(self, name: str) -> Array | None:
        """A tensor's values, if they are constant and have been read."""
        is_known = name in self._constants and not is_unread(self._tensors[name])
        return self._host(name) if is_known else None

    def key(self, role: Role) -> Hashable | None:
        """What names an operand for as long as the model is loaded; None if it changes."""
        return self._keys[role]

    def a_key(self, conversion: Hashable) -> Hashable | None:
        """What is the same for all the layers that convert one tensor to the same A."""
        is_conv, geometry = "Conv" in self.layer.op, self.geometry
        return None if is_conv else (self.layer.a, geometry.stack, geometry.n, conversion)

    def is_zero(self, role: Role) -> bool:
        return not self._host(self._sources[role].data).any()

    def form(self, role: Role) -> Form:
        if role not in self._forms:
            self._forms[role] = self._form(role)
        return self._forms[role]

    def _key(self, role: Role) -> Hashable | None:
        source, is_conv = self._sources[role], "Conv" in self.layer.op
        if (is_conv and role == "a") or not all(name in self._constants for name in source.names):
            return None
        packing = tuple(map(self.layer.options.get, _PACKING if role == "b" else ()))
        return role, source, packing, self.geometry.stack if is_conv else bool(self.geometry.stack)

    def _form(self, role: Role) -> Form:
        source = self._sources[role]
        if role == "b" and self.layer.op == "MatMulNBits":
            return self._packed_form()
        name, rank = self._tensors[source.data].dtype.name, len(self.shape_of(source.data))
        if source.scale and name == "float32":
            raise Unsupported("it dequantises float32, which is no quantised type")
        zero = _only(self.constant(source.zero)) if source.zero else 0
        if source.block:
            is_along_k = role == "b" and rank == 2 and source.axis % 2 == source.transposed
            is_kept = is_along_k and integer_range(name)
            return Form(name, source.block, True, zero) if is_kept else Form("float32")
        blanks = (zeros(self.shape_of(one), bool) for one in (source.scale, source.zero))
        lines = [self._by_line(role, self._aligned(source, blank)) for blank in blanks]
        if all(line is not None for line in lines):
            return Form(name, 0, any(line is not None and line.size > 1 for line in lines), zero)
        if not source.scale:
            raise Unsupported("its zero points differ along K")
        return Form("float32")

    def operand(self, role: Role, device_type: str | None = None) -> Operand:
        """Its values stay on the device if they lie there in `device_type`, and need no copy."""
        source, form = self._sources[role], self.form(role)
        if role == "b" and self._is_packed:
            return self._packed_weights()
        data, scale, zero = self._tensors[source.data], ONE, ZERO
        if form.block:
            scale, zero = map(self.geometry.to_b, np.broadcast_arrays(*self._parameters(source)))
            return Operand(self.geometry.to_b(self._host(source.data)), scale, zero, form.block)
        if source.scale and form.type == "float32":
            return Operand(self._matrix(role, self._real(source, np.float32)))
        if source.scale or source.zero:
            scale, zero = (np.asarray(self._by_line(role, x)) for x in self._parameters(source))
            zero = zero.astype(np.int64 if form.limits else np.float32)
        if isinstance(data, Pending) and device_type:
            view = data.as_operand(self.geometry, role)
            if view is not None and view.dtype.name == device_type:
                return Operand(view, scale, zero - (data.shift or 0))
        padding = zero.item() if zero.size == 1 else 0
        return Operand(self._matrix(role, self._host(source.data), padding), scale, zero)

    def a_zero(self) -> int:
        """A's zero point, where it has only one."""
        return int(self._host(self.layer.a.zero).item()) if self.layer.a.zero else 0

    def a_values(self) -> Array:
        """A on the host, where it has only one zero point."""
        return np.asarray(self.geometry.to_a(self._host(self.layer.a.data), self.a_zero()))

    def factors(self) -> tuple[Array, Array]:
        """What scales the product besides the operands' scales: by row of C, and all the rest."""
        rows, rest = ONE, ONE if self.alpha == 1 else ONE * np.float32(self.alpha)
        for name in self.layer.factors:
            factor = self.geometry.to_c(self._host(name))
            if self.is_by_row(name):
                rows = rows * factor[..., :1]
            else:
                rest = factor if rest is ONE else rest * factor
        return rows, rest

    def is_by_row(self, factor: str) -> bool:
        """Whether a factor has several values, but only one in each row of C."""
        shape = self.shape_of(factor)
        is_matrix = "Conv" not in self.layer.op and self.geometry.writes_in_place
        return is_matrix and math.prod(shape) > 1 and shape[-1] == 1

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
        return float(scale.item()), int(zero.item())

    def ending(self, bias: Array | None, relu: bool) -> Callable[[Array], Array]:
        """Makes the output of C, which it overwrites, by the steps that the kernel has not done."""
        dtype, to_output = self.dtype, self.geometry.to_output
        quantization = self.quantization() if self.layer.y_scale else None

        def finish(c: Array) -> Array:
            if bias is not None:
                c += bias.astype(c.dtype, copy=False)
            if relu:
                np.maximum(c, 0, out=c)
            if quantization:
                (scale, zero), limits = quantization, np.iinfo(dtype)
                c = np.clip(np.rint(c / scale) + zero, limits.min, limits.max)
            return np.asarray(to_output(c.astype(dtype, copy=False)))

        return finish

    def _host(self, name: str) -> Array:
        values = np.asarray(on_host(self._tensors[name]))
        if is_native(values.dtype):
            return values
        return values.astype(np.int8 if integer_range(values.dtype.name) else np.float32)

    def _matrix(self, role: Role, values: Array, padding: Any = 0) -> Any:
        return self.geometry.to_a(values, padding) if role == "a" else self.geometry.to_b(values)

    def _by_line(self, role: Role, values: Array) -> Array | None:
        """Scales or zero points for A's rows or B's columns; None if they vary along K."""
        if values.size == 1:
            return values.reshape(1, 1)
        return self.geometry.a_rows(values) if role == "a" else self.geometry.b_columns(values)

    def _aligned(self, source: Source, values: Array) -> Array:
        """Scales or zero points, to broadcast against the data unless they are by block."""
        rank = len(self.shape_of(source.data))
        along = (-1, *[1] * (rank - 1 - source.axis % max(rank, 1)))
        return values.reshape(along) if values.ndim == 1 else values

    def _parameters(self, source: Source) -> tuple[Array, Array]:
        scale = self._host(source.scale) if source.scale else np.ones((), np.float32)
        zero = self._host(source.zero) if source.zero else np.zeros((), np.int64)
        scale = scale.astype(np.result_type(scale, np.float32))
        return self._aligned(source, scale), self._aligned(source, zero)

    def _real(self, source: Source, dtype: Any) -> Array:
        data, (scale, zero) = self._host(source.data), self._parameters(source)
        if source.block:
            blocks = np.arange(data.shape[source.axis]) // source.block
            scale, zero = (x.take(blocks, source.axis) if x.ndim else x for x in (scale, zero))
        return np.asarray((data.astype(dtype) - zero.astype(dtype)) * scale)

    def _packed_form(self) -> Form:
        source, options = self.layer.b, self.layer.options
        bits, dtype = options.get("bits", 4), self._tensors[source.data].dtype
        if bits not in (2, 4, 8):
            raise Unsupported(f"its weights have {bits} bits, but the runner unpacks 2, 4 or 8")
        if dtype != np.uint8:
            raise Unsupported(f"its weights are {dtype}, but packed ones are uint8")
        if source.zero and self._tensors[source.zero].dtype != np.uint8:
            return Form("float32")  # its zero points need not be whole
        is_known = not source.zero or self.constant(source.zero) is not None
        zero = _only(self._packed_zeros()) if is_known else None
        return Form(f"uint{bits}", options["block_size"], True, zero)

    def _packed_weights(self) -> Operand:
        source, geometry = self.layer.b, self.geometry
        values = self._unpacked(source.data)[:, : geometry.k]
        scale = self._host(source.scale).astype(np.float32).reshape(geometry.m, -1)
        zero = np.broadcast_to(self._packed_zeros(), scale.shape)
        return Operand(values.T, scale.T, zero.T, self.layer.options["block_size"])

    def _packed_zeros(self) -> Array:
        name, options = self.layer.b.zero, self.layer.options
        if not name:
            return np.array(1 << (options.get("bits", 4) - 1))
        if self._tensors[name].dtype != np.uint8:
            return self._host(name).reshape(self.geometry.m, -1)
        return self._unpacked(name)[:, : -(-self.geometry.k // options["block_size"])]

    def _unpacked(self, name: str) -> Array:
        """MatMulNBits keeps each column's values together, several to a byte, lowest first."""
        data, bits = self._host(name), self.layer.options.get("bits", 4)
        fields = [data >> shift & ((1 << bits) - 1) for shift in range(0, 8, bits)]
        return np.stack(fields, -1).reshape(self.geometry.m, -1)


def _only(values: Array | None) -> int | None:
    """The whole number that all the values equal, if there is one."""
    if values is None or not values.size or (values != values.flat[0]).any():
        return None
    return int(values.flat[0]) if values.flat[0] % 1 == 0 else None
