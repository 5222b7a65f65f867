"""Number formats on plain numpy. Integers are Python's, in object arrays; floats are float64."""

import numpy as np


class Integer:
    is_float = False

    def __init__(self, bits, signed):
        self.bits = bits
        self.min = -(1 << bits - 1) if signed else 0
        self.max = self.min + (1 << bits) - 1

    def result(self, values):
        """What an operator leaves in this format: integers wrap."""
        return (values - self.min) % (1 << self.bits) + self.min

    def convert(self, values):
        return np.clip(values, self.min, self.max)

    def encode(self, values):
        return (values % (1 << self.bits)).astype(np.uint64)

    def decode(self, patterns):
        return self.result(patterns.astype(object))

    def draw(self, rng, shape, limit=None):
        """Random values, none further from 0 than `limit`."""
        low, high = self.min, self.max
        if limit is not None:
            low, high = max(low, -limit), min(high, limit)
        return rng.integers(0, high - low, shape, np.uint64, endpoint=True).astype(object) + low


class Float:
    is_float = True

    def __init__(self, bits, exp_bits, finite_only, has_nan):
        self.bits, self.finite_only = bits, finite_only
        self.man_bits = max(bits - 1 - exp_bits, 0)
        self.bias = (1 << exp_bits - 1) - 1
        # The pattern after that of the largest finite value.
        self.top = 1 << exp_bits + self.man_bits
        self.top -= int(has_nan) if finite_only else 1 << self.man_bits
        self.overflow = np.nan if finite_only else np.inf
        self.max = self._magnitude(np.array(self.top - 1))

    def _magnitude(self, patterns):
        field, mantissa = np.divmod(patterns, 1 << self.man_bits)
        significand = np.where(field > 0, mantissa + (1 << self.man_bits), mantissa)
        exponent = np.maximum(field, 1) - self.bias - self.man_bits
        return np.ldexp(significand.astype(np.float64), exponent.astype(np.int32))

    def _exponent(self, values):
        """That of each value's leading bit, and the least normal one for zeros and subnormals."""
        return np.maximum(np.where(values == 0, -self.bias, np.frexp(values)[1] - 1), 1 - self.bias)

    def result(self, values):
        """What an operator leaves in this format: floats round to nearest, ties to even."""
        last_bit = self._exponent(values) - self.man_bits
        rounded = np.ldexp(np.rint(np.ldexp(values, -last_bit)), last_bit)
        return np.where(np.abs(rounded) > self.max, np.copysign(self.overflow, values), rounded)

    convert = result

    def encode(self, values):
        """For finite values that the format holds."""
        exponent = self._exponent(values)
        significand = np.ldexp(np.abs(values), self.man_bits - exponent).astype(np.int64)
        magnitude = ((exponent.astype(np.int64) + self.bias - 1) << self.man_bits) + significand
        sign = np.where(values < 0, np.uint64(1 << self.bits - 1), np.uint64(0))
        return magnitude.astype(np.uint64) | sign

    def decode(self, patterns):
        sign = np.uint64(1 << self.bits - 1)
        magnitudes = (patterns & ~sign).astype(np.int64)
        special = np.where(magnitudes == self.top, self.overflow, np.nan)
        values = np.where(magnitudes < self.top, self._magnitude(magnitudes), special)
        return np.where(patterns & sign, -values, values)

    def draw(self, rng, shape, limit=None):
        """Random values around 1 or, with a `limit`, whole numbers no further from 0 than it."""
        if limit is not None:
            return rng.integers(-limit, limit, shape, endpoint=True).astype(np.float64)
        return self.result(rng.choice([-1, 1], shape) * np.exp2(rng.uniform(-2, 2, shape)))


def format_of(entry):
    """The format that an entry of design.json describes."""
    if entry["kind"] == "float":
        return Float(entry["bits"], entry["exp_bits"], entry["finite_only"], entry["has_nan"])
    return Integer(entry["bits"], entry["kind"] == "int")
