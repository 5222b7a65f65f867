"""Complex products on a real kernel.

A is read as a real N × 2K matrix, and each element of B becomes [[re, im], [-im, re]]. The real
N × 2M result is the complex C, and no multiplier idles.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.machine import Machine

#: The options whose steps are linear, and so mean the same for complex values.
_LINEAR = ("alpha", "beta", "c", "bias")


def is_complex_call(design: Machine, inputs: Iterable[Any]) -> bool:
    """Whether some input is complex, on a design that can take it. Others refuse it as usual."""
    return (
        design.out_dtype in ("float32", "float64")
        and any(map(_is_complex, inputs))
        and design.is_multiply_add
        and all(fmt.is_float and not fmt.block for fmt in (design.a, design.b))
    )


def _is_complex(values: Any) -> bool:
    if isinstance(values, (list, tuple)):
        return any(map(_is_complex, values))
    return isinstance(values, complex) or getattr(getattr(values, "dtype", None), "kind", "") == "c"


class ComplexCall:
    """A complex product that has been started. `wait` gives its result."""

    def __init__(
        self, start: Callable[..., Any], inputs: dict[str, Any], out: Any, **options: Any
    ) -> None:
        """`start` begins a real call with those `options`."""
        given = {name: x for name, x in inputs.items() if x is not None and x is not False}
        _require_supported(given, options["on_device"], out)
        a, b = (np.asarray(inputs[name]) for name in "ab")
        shape = _result_shape(a, b)
        if out is not None and out.shape != shape:
            raise ValueError(f"out has the shape {out.shape}, but the result has {shape}")
        self._shape, self._out = shape, None
        columns = 1 if b.ndim == 1 else b.shape[-1]

        steps = {name: np.asarray(given[name]) for name in _LINEAR if name in given}
        # The kernel's factors are real, so complex ones are applied on the host.
        if _is_complex(steps.get("alpha")):
            b, steps["alpha"] = b * _one_number("alpha", steps), np.asarray(1)
        if _is_complex(steps.get("beta")) and "c" in steps:
            beta = _one_number("beta", steps)
            steps["c"] = steps["c"] * beta if beta else np.zeros(steps["c"].shape)
            steps["beta"] = np.asarray(1)
        if "c" in steps:
            old = _broadcast("c", steps["c"], shape)
            steps["c"] = _as_pairs(old[..., None] if b.ndim == 1 else old)
        if "bias" in steps:
            bias = steps["bias"]
            steps["bias"] = _as_pairs(_broadcast("bias", bias, (*bias.shape[:-1], columns)))

        b = b[:, None] if b.ndim == 1 else b
        a, b = (_as_pairs(a), _expanded(b)) if _is_complex(a) else (a, _as_pairs(b))
        self._call = start(a, b, **steps, **options)
        if out is not None:  # filled at once, so that calls take effect in their order
            out[...] = self.wait()
            self._out = out

    def wait(self, timeout: float | None = None) -> Any:
        if self._out is not None:
            return self._out
        pairs = np.ascontiguousarray(self._call.wait(timeout))
        values = pairs.view(np.result_type(pairs, np.complex64)).reshape(self._shape)
        return values if values.ndim else values[()]


def _require_supported(given: dict[str, Any], on_device: Any, out: Any) -> None:
    for name, values in {**given, "out": out}.items():
        if isinstance(values, DeviceArray):
            raise ValueError(f"{name} is on the device, but a complex product needs numpy arrays")
        if name not in ("a", "b", "out", *_LINEAR):
            raise ValueError(f"a complex product takes {', '.join(_LINEAR)}, but not {name}")
    if on_device:
        raise ValueError("on_device is set, but a complex result cannot stay on the device")
    if out is not None and not (isinstance(out, np.ndarray) and _is_complex(out)):
        raise ValueError("the result is complex, so out must be a complex numpy array")


def _result_shape(a: np.ndarray, b: np.ndarray) -> tuple[int, ...]:
    """Errors must name the caller's shapes, and not those of the real call."""
    fault = f"a of shape {a.shape} and b of shape {b.shape} cannot be multiplied"
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(fault)
    try:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(fault) from None
    return (*stack, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))


def _one_number(name: str, steps: dict[str, np.ndarray]) -> complex:
    if steps[name].size != 1:
        raise ValueError(f"{name} has the shape {steps[name].shape}, but it must be one number")
    return complex(steps[name].item())


def _broadcast(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"{name} has the shape {values.shape}, but it needs {shape}") from None


def _as_pairs(values: np.ndarray) -> np.ndarray:
    """The real and the imaginary part of each value, side by side along the last axis."""
    whole = np.ascontiguousarray(values, np.result_type(values, np.complex64))
    return whole.view(whole.real.dtype)


def _expanded(b: np.ndarray) -> np.ndarray:
    upper = _as_pairs(b)
    rows = np.empty((*b.shape[:-1], 2, upper.shape[-1]), upper.dtype)
    rows[..., 0, :] = upper
    rows[..., 1, 0::2], rows[..., 1, 1::2] = -upper[..., 1::2], upper[..., 0::2]
    return rows.reshape(*b.shape[:-2], 2 * b.shape[-2], upper.shape[-1])
