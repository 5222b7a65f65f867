"""Our readers on seeded damage to good files: each gives a result or an `InputError`.

FUZZ_ROUNDS=100000 makes this a long run, and FUZZ_SEED picks another.
"""

import io
import json
import os
import random
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.models import design, floats, integers, model

import gemmgen
from gemmgen.design.devices import load_device
from gemmgen.inputs import load_matrix, resolve_work
from gemmgen.inputs.gemm_hls import convert
from gemmgen.inputs.run_record import read_run
from gemmgen.synthesis import csynth

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 60)), int(os.environ.get("FUZZ_SEED", 0))
PIECES = [
    *(bytes([mark]) for mark in b"\n\r\t ,;|\"'#:-.[]{}&*!<>=\\%~\0\xff"),
    *(word.encode() for word in ("0", "-1", "1e999", "9" * 30, "9" * 5000, "nan", "null", "1,5")),
    *(word.encode() for word in ("[]", "{}", "<<", "---", "²", "٣", "\u2028", "é", "1.000", "0:7")),
]
RNG = np.random.default_rng(0)
X = floats(RNG, 1, 2, 4, 4)


def damaged(data, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        words = list(re.finditer(rb"[\w.]+", data))
        start = rng.randrange(len(data) + 1)
        spans = [(start, start), (start, start + rng.randrange(1, 9)), (start, len(data))]
        start, end = rng.choice([*spans, *([rng.choice(words).span()] * 3 if words else [])])
        other = rng.randrange(len(data) + 1)
        piece = rng.choice([b"", data[other : other + 12], *rng.sample(PIECES, 4)])
        data = data[:start] + piece + data[end:]
    return data


def flipped(data, rng):
    """Keeps every length, so that a binary format is often still read to its end."""
    changed = bytearray(data)
    for _ in range(rng.choice((1, 1, 2))):
        at = rng.randrange(len(data))
        changed[at] = rng.choice((0, 1, 2, 3, 127, changed[at] ^ 1 << rng.randrange(8)))
    return bytes(changed)


def npy():
    np.save(file := io.BytesIO(), np.arange(6).reshape(2, 3))
    return file.getvalue()


def onnx_file():
    text = """(float[n,2,4,4] x) => (y) {
        q = QuantizeLinear(x, s, z)
        d = DequantizeLinear(q, s, z)
        wr = DequantizeLinear <axis = 0> (w, ws)
        c = Conv <pads = [1, 1, 1, 1], strides = [2, 2], group = 1> (d, wr, b)
        r = Relu(c)
        f = Reshape(r, shape)
        g = Gemm <transB = 1, alpha = 2.0> (f, v, b)
        y = com.microsoft.MatMulNBits <K = 2, N = 2, bits = 4, block_size = 16> (g, u, ws) }"""
    constants = {"s": 0.1, "z": np.uint8(9), "shape": np.array([0, -1]), "b": floats(RNG, 2)}
    constants |= {"w": integers(RNG, "int8", 2, 2, 3, 3), "ws": np.float32([0.1, 0.2])}
    constants |= {"v": floats(RNG, 2, 8), "u": integers(RNG, "uint8", 2, 1, 8)}
    return model(text, **constants).SerializeToString()


@cache
def device(dtype):
    return gemmgen.accelerator(design(dtype=dtype, epilogue="bias,relu"))


def run_model(path):
    for dtype in ("int8", "float32"):
        spec = design(dtype=dtype, epilogue="bias,relu")
        result = gemmgen.run(spec, path, {"x": X}, accelerator=device(dtype), compare=False)
    return result


def record():
    proto = model("(float[1,2,4,4] x) => (float[1,2,4,4] y) { y = MatMul(x, x) }")
    return json.dumps(gemmgen.run(design(), proto, {"x": X}).to_dict()).encode()


def workload(**options):
    return lambda path: resolve_work(workload=path, **options)


#: The name of a file, a good one or what makes it, and its reader.
READERS = {
    "spec.yaml": (
        b"dtype: &t int8\nb_dtype: *t\npes: 4\nlanes: 8\ntile_n: 16\ninner_m: 2\nname: 'k'\n"
        b"layouts: [NN, NT]\nepilogue: [bias]\ndevice: u55c\nbanks: {a: 0, b: '1:4', c: 5}\n",
        gemmgen.load,
    ),
    "device.yaml": (
        b"part: x\nlut: 9000\ndsp: 99\nbram: 99\nbank_gbps: 1.5\nbank_count: 2\n"
        b"bank_dies: [0, 1]\ndie:\n- {lut: 4000}\n- {lut: 4000}\n",
        load_device,
    ),
    "layers.yaml": (b"- &a {name: q, n: 1, k: 2, m: 3}\n- {<<: *a, transB: T}\n", workload()),
    "layers.csv": (
        b'Title\nname;M;N;K;layout;count\n#1;1.024;2;3;NT;\n"a;b";4;5;6;;2\nTotal;;;\n',
        workload(),
    ),
    "convolutions.csv": (b"h,w,r,s,channels,filters,stride,groups\n9,9,3,3,4,8,2,2\n", workload()),
    "config.json": (
        b'{"model_type": "llama", "hidden_size": 64, "intermediate_size": 96, "vocab_size": 9,\n'
        b' "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}',
        workload(dims={"tokens": 3}),
    ),
    "matrix.csv": (b",a,b\n0,1.5,-2\n# c\n1,3e4,5\n", load_matrix),
    "german.csv": (b"0;1;2\n1,5;2.000,5;3\n4;5;6\n", load_matrix),
    "matrix.npy": (npy, load_matrix),
    "cmake.txt": (
        b"cmake .. -DMM_DATA_TYPE='unsigned int' -D MM_TWO_DIMMS=ON -DMM_PLATFORM:STRING=u50",
        lambda path: convert(path.read_text(errors="replace")),
    ),
    "csynth.xml": ((Path(__file__).parent / "synthesis/csynth.xml").read_bytes(), csynth.read),
    "run.json": (record, lambda path: str(read_run(path, design()).table)),
    "workload.onnx": (onnx_file, workload(dims={"n": 1})),
    "model.onnx": (onnx_file, run_model),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", READERS)
def test_only_an_input_error_comes_out(tmp_path, name):
    good, read = READERS[name]
    good, path = good() if callable(good) else good, tmp_path / name
    path.write_bytes(good)
    read(path)
    rng, refused, faults = random.Random(SEED), 0, {}
    for round in range(ROUNDS):
        change = flipped if name.endswith((".onnx", ".npy")) and round % 4 else damaged
        path.write_bytes(data := change(good, rng))
        os.utime(path, ns=(round, round))
        try:
            read(path)
        except gemmgen.InputError:
            refused += 1
        except Exception as fault:
            place = pytest.ExceptionInfo.from_current().traceback[-1]
            faults.setdefault(f"{place.path}:{place.lineno + 1}", (repr(fault)[:200], data[:300]))
    assert not faults, "\n".join(f"{place}: {fault}" for place, fault in faults.items())
    assert refused
