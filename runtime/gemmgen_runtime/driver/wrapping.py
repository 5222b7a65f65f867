"""Whether a call's integer sums leave the accumulator.

Wrapping on the way does no harm, since it cancels out. Only the last value matters:
alpha * (a @ (b - b_zero)) + beta * c + bias.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.values import largest_in
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import UFUNCS

#: A float64 sum of K terms is off by less than K times this share of the sum of their sizes.
_ROUNDING = 2.0**-52


def _largest(values: Any) -> int:
    return int(values.storage.largest) if isinstance(values, DeviceArray) else largest_in(values)


def data_of(values: Any) -> np.ndarray:
    reason = "only the data can show whether its sums fit; choose a wider acc_dtype"
    return values.on_host(reason) if isinstance(values, DeviceArray) else np.asarray(values)


class Sums:
    """The operands and options of one call, as `Request` holds them."""

    def __init__(
        self, design: Machine, a: Any, b: Any, b_zero: np.ndarray | None, options: Mapping[str, Any]
    ) -> None:
        self.design, self.a, self.b, self.b_zero, self.options = design, a, b, b_zero, options

    @property
    def _terms(self) -> int:
        return int(self.a.shape[-1])

    @property
    def _term_range(self) -> tuple[int, int]:
        return self.design.term_range

    def require_unwrapped(self) -> int:
        """Raises ValueError if any sum would wrap. Returns a bound on the values of C."""
        acc, k = self.design.acc, self._terms
        wrapped, largest = self.measure()
        if wrapped:
            wider = "int48" if largest < 1 << 47 else "int64"
            way_out = f"set acc_dtype: {wider}" if acc.bits < 64 else "use narrower inputs"
            raise ValueError(
                f"{wrapped:,} of this call's sums, of K = {k:,} terms, do not fit {acc.name}; "
                f"{way_out}, or allow_wrap: true"
            )
        return self._bound_on_c(largest)

    def safe_bound(self) -> int | None:
        """A bound on the values of C, if the types and K alone show that no sum wraps."""
        largest = self._bound_on_sums()
        return self._bound_on_c(largest) if self._is_safe(largest) else None

    def measure(self) -> tuple[int, int]:
        """How many sums wrap, and a bound on their size.

        The types and K nearly always show that none can. Only if they do not is the data read.
        """
        largest = self._bound_on_sums()
        return (0, largest) if self._is_safe(largest) else self._from_data()

    def _bound_on_c(self, largest_sum: int) -> int:
        fills_type = self.options.keys() & {"multiplier", "table", "residual"}
        return self.design.out.max + 1 if fills_type else largest_sum

    def _bound_on_sums(self) -> int:
        least, most = self._term_range
        largest = self._terms * max(-least, most) * (1 if self.b_zero is None else 2)
        if self.options:
            largest *= abs(int(self.options.get("alpha", 1)))
            largest += sum([abs(factor) * _largest(values) for factor, values in self._addends()])
        return int(largest)

    def _is_safe(self, largest: int) -> bool:
        acc = self.design.acc
        if largest > acc.max:
            return False
        signed = self.b_zero is not None or self._term_range[0] < 0
        return acc.is_signed or not (signed or ("c" in self.options and self.design.out.is_signed))

    def _from_data(self) -> tuple[int, int]:
        acc, alpha = self.design.acc, int(self.options.get("alpha", 1))
        a, b = data_of(self.a), data_of(self.b)
        if self.b_zero is not None:
            b = b.astype(np.int64) - self.b_zero.astype(np.int64)
        addends = [(factor, data_of(values)) for factor, values in self._addends()]
        x, y = a.astype(np.float64), b.astype(np.float64)
        rest = [factor * values.astype(np.float64) for factor, values in addends]
        term: Any = UFUNCS[self.design.map_op]
        if term is np.multiply:
            # By Cauchy and Schwarz, a row's and a column's lengths bound their sum.
            sizes = np.linalg.norm(x, axis=-1)[..., None] * np.linalg.norm(y, axis=-2)[..., None, :]
        else:  # no other term is larger than both operands together
            sizes = abs(x).sum(-1)[..., None] + abs(y).sum(-2)[..., None, :]
        bound = abs(alpha) * sizes + sum(map(np.abs, rest))
        error = bound * (a.shape[-1] + 4) * _ROUNDING
        largest = int((bound + error).max(initial=0))
        if self._is_safe(largest):
            return 0, largest

        if term is np.multiply:
            plain = x @ y
        else:
            rows = (term(a[:, row, :, None].astype(object), b).sum(1) for row in range(a.shape[1]))
            plain = np.stack(list(rows), 1).astype(np.float64)
        sums = alpha * plain + sum(rest)
        beyond = np.maximum(sums - float(acc.max), float(acc.min) - sums)
        margin = error + abs(sums) * _ROUNDING
        wrapped = int(np.count_nonzero(beyond > margin))
        for item, row, column in np.argwhere((abs(beyond) <= margin) & (margin > 0)):
            terms = term(a[item % len(a), row].astype(object), b[item % len(b), :, column])
            exact = alpha * terms.sum()
            for factor, values in addends:
                exact += factor * int(np.broadcast_to(values, sums.shape)[item, row, column])
            wrapped += not acc.min <= exact <= acc.max
        return wrapped, int((abs(sums) + error).max(initial=0)) + 1

    def _addends(self) -> list[tuple[int, Any]]:
        """The old C and the bias, each with its factor."""
        options = self.options
        beta = int(options.get("beta", 1)) if self.design.is_multiply_add else 1
        addends = [(beta, options["c"])] if "c" in options else []
        return [*addends, (1, options["bias"])] if "bias" in options else addends
