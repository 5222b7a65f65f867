"""Seeded random designs that `check` accepts, for the properties of the rules and of `init`."""

import gemmgen
from gemmgen.design.keys import LAYOUTS

BOARDS = [device.name for device in gemmgen.devices()]
TYPES = [
    {"dtype": "float32"},
    {"dtype": "float64", "epilogue": "scale,accumulate"},
    {"dtype": "bfloat16"},
    {"dtype": "int32"},
    {"dtype": "int16", "map_op": "add", "reduce_op": "min"},
    {"dtype": "int8"},
    {"dtype": "int8", "b_dtype": "int4"},
    {"dtype": "uint8", "b_dtype": "int8", "out_dtype": "int8", "epilogue": "bias,requantize"},
    {"dtype": "q8_0", "b_dtype": "q4_0"},
]


def passing_keys(rng):
    while True:
        pes, lanes = rng.choice([1, 2, 3, 4, 8, 10, 16, 32, 64]), 1 << rng.randrange(6)
        keys = {**rng.choice(TYPES), "pes": pes, "lanes": lanes}
        keys["tile_n"] = pes * rng.choice([1, 2, 4, 8, 14, 16])
        keys["tile_m"] = lanes * rng.choice([1, 2, 4, 10, 16, 32])
        optional = {
            "a_width": 1 << rng.randrange(4),
            "a_burst": rng.choice([1, 2, 8]),
            "k_width": 1 << rng.randrange(5),
            "drain_rows": rng.choice([1, 2]),
            "drain_width": lanes << rng.randrange(3),
            "bus_bytes": 4 << rng.randrange(6),
            "layouts": rng.sample(LAYOUTS, rng.randint(1, 4)),
            "units": rng.randint(2, 4),
            "b_ports": 2 << rng.randrange(3),
        }
        keys.update({key: value for key, value in optional.items() if rng.random() < 0.3})
        if rng.random() < 0.7:
            keys["device"] = rng.choice(BOARDS)
        if gemmgen.check(keys).ok:
            return keys
