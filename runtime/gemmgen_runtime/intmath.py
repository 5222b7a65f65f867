"""Exact integer helpers."""

from math import gcd


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def lcm(a: int, b: int) -> int:
    """Python 3.8 has no `math.lcm`."""
    return a * b // gcd(a, b)


def is_pow2(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0


def clog2(value: int) -> int:
    """The least n with 2**n >= value."""
    return max(value - 1, 0).bit_length()


def next_pow2(value: int) -> int:
    """The least power of two that is at least `value`."""
    return 1 << clog2(value)
