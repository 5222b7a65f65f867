"""Each key's spellings, and the messages for values that it refuses."""

import ml_dtypes
import numpy as np
import pytest

from gemmgen import InputError
from gemmgen.design.keys import parse_keys


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        *(("pes", typed, 16) for typed in (16, " 16 ", "016", "+16", 16.0, "0x10", np.int8(16))),
        ("tile_n", "1e3", 1000),
        ("tile_n", "1_024", 1024),
        ("tile_n", "Auto", None),
        *(("dtype", typed, "float32") for typed in ("float", "FP32", "np.float32", np.float32)),
        *(("dtype", typed, "uint8") for typed in ("std::uint8_t", "unsigned  char", "ap_uint<8>")),
        ("dtype", np.dtype(">i2"), "int16"),
        ("dtype", ml_dtypes.bfloat16, "bfloat16"),
        ("dtype", "int", "int32"),
        *(("layouts", typed, ("NN", "TN")) for typed in ("tn,nn", "['NN', 'TN']", {"TN", "NN"})),
        *(("epilogue", typed, ()) for typed in ("", "[]", "none", [])),
        ("epilogue", "relu + Requantise", ("requantize", "relu")),
        ("rounding", "Half-Up", "half_up"),
        *(
            ("banks", typed, (0, 1, 2))
            for typed in ("0,1,2", "c=2 a=0 b=1", {"A": 0, "B": 1, "C": 2}, np.arange(3))
        ),
        *(("clock_mhz", typed, 250.5) for typed in ("250.5 MHz", "250,5", np.float32(250.5))),
        *(("allow_stall", typed, True) for typed in ("Yes", "on", 1, np.True_)),
        ("allow_stall", "no", False),
        ("device", "U250", "u250"),
        ("device", "none", None),
    ],
)
def test_spellings(key, typed, value):
    parsed = parse_keys({key: typed})[key]
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pes": 0}, "pes is 0, but it must be a whole number from 1 to 4096"),
        ({"pes": True}, "pes is True, but it must be a whole number from 1 to 4096"),
        ({"pes": "2.5"}, "pes is 2.5, but it must be a whole number from 1 to 4096"),
        ({"pes": "1:30"}, "pes is '1:30', but it must be a whole number from 1 to 4096"),
        ({"tile_n": "2.000"}, "tile_n is 2.000, but that can mean 2 or 2000; write one of those"),
        ({"bus_bytes": 48}, "bus_bytes is 48, but it must be one of 4, 8, 16, 32, 64, 128"),
        (
            {"bus_bytes": 512},
            "bus_bytes is 512, but it must be one of 4, 8, 16, 32, 64, 128; "
            "it counts bytes, so 512 bits is 64",
        ),
        (
            {"clock_mhz": float("nan")},
            "clock_mhz is nan, but it must be a number of megahertz from 1 to 2000",
        ),
        (
            {"banks": [0, 1]},
            "banks is [0, 1], but it needs three bank numbers from 0 to 255, for A, B and C, "
            "such as [0, 1, 1]; an entry may be a range such as 0:7, and each further unit may "
            "add three more",
        ),
        (
            {"map_op": "mutliply"},
            "map_op is 'mutliply', but it must be one of multiply, add, min, max, and; "
            "did you mean 'multiply'?",
        ),
        (
            {"layouts": ["NN", "XY"]},
            "layouts is [NN, XY], but each item must be one of NN, NT, TN, TT",
        ),
        ({"layouts": []}, "layouts is [], but it needs at least one of NN, NT, TN, TT"),
        ({"tile-n": 8, "TILE_N": 8}, "tile_n is given twice; keep one"),
        (
            {"lanse": 1, "board": "u50"},
            "unknown key 'lanse'; did you mean 'lanes'?\n"
            "unknown key 'board'; did you mean 'device'?",
        ),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError) as refusal:
        parse_keys(keys)
    assert str(refusal.value) == message


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (
            "my-gemm",
            "it must start with a letter and hold only ASCII letters, digits and underscores; "
            "try 'my_gemm'",
        ),
        ("class", "that is a C or C++ keyword; try 'gemm_class'"),
        ("wire", "that is a SystemVerilog keyword; try 'gemm_wire'"),
        ("main", "that is taken by the C++ and Vitis environment; try 'gemm_main'"),
        ("exit", "that is a name in the C library; try 'gemm_exit'"),
        ("rand_r", "that is a name in the C library; try 'gemm_rand_r'"),
        ("BIG_ENDIAN", "that is a name in the C library; try 'gemm_BIG_ENDIAN'"),
        ("CLOCK_TAI", "that is a name in the C library; try 'gemm_CLOCK_TAI'"),
        ("fmaf", "that is a function of the C maths library; try 'gemm_fmaf'"),
        ("gg_core", "names that start with gg_ belong to the generated code; try 'gemm_gg_core'"),
        (
            "a__b",
            "C++ reserves double underscores, which a trailing one would also lead to; try 'a_b'",
        ),
    ],
)
def test_illegal_names(name, cause):
    with pytest.raises(InputError) as refusal:
        parse_keys({"name": name})
    assert str(refusal.value) == f"name is {name!r}, but {cause}"
