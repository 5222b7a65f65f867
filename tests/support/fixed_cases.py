"""Fixed-point designs in every mode, and sums that try their ties and limits."""

import itertools

import numpy as np

from gemmgen import Spec
from gemmgen_runtime.fixed_point import OVERFLOWS, QUANTIZATIONS

#: The accumulator, C's type without its modes, and the bits that the sums have after the point.
SHIFTS = [
    ("int16", "ap_fixed<6,3", 7),
    ("int32", "ap_ufixed<5,-2", 8),
    ("uint16", "ap_fixed<4,7", 2),
    ("int48", "ap_fixed<32,12", 30),
    ("int16", "ap_fixed<9,4", 3),
    ("int64", "ap_ufixed<17,60", 0),
    ("uint64", "ap_fixed<32,66", 1),
    ("int8", "ap_fixed<3,12", 2),
    ("int64", "ap_fixed<8,-3", 1),
    ("int32", "ap_ufixed<1,0", 4),
    ("int16", "ap_fixed<12,8", 4),
    ("int32", "ap_fixed<40,20", 6),
    ("int64", "ap_fixed<2,70", 0),
]


def keys_in_every_mode(rounds):
    """All 28 pairs of modes in each round, and each time with other shifts."""
    modes = list(itertools.product(QUANTIZATIONS, OVERFLOWS)) * rounds
    return [
        {
            "dtype": f"ap_ufixed<4,{4 - fraction}>",
            "b_dtype": "uint4",
            "acc_dtype": acc,
            "out_dtype": f"{out},{quantization},{overflow}>",
        }
        for (quantization, overflow), (acc, out, fraction) in zip(modes, itertools.cycle(SHIFTS))
    ]


def telling_sums(spec: Spec):
    """Those at and beside the ties near zero and C's limits, and random ones of every length."""
    acc, out, rng = spec.acc, spec.out, np.random.default_rng(0)
    shift = spec.sums.fraction - out.fraction
    halves = [2 * end + step for end in (0, out.min, out.max) for step in range(-5, 6)]
    centres = [x << shift - 1 if shift > 0 else x >> 1 - shift for x in halves]
    sums = [x + step for x in (*centres, acc.min, acc.max) for step in (-1, 0, 1)]
    sums += [int(x) >> int(rng.integers(64)) for x in rng.integers(-(1 << 63), 1 << 63, 300)]
    return np.array([x for x in sums if acc.min <= x <= acc.max], acc.dtype)
