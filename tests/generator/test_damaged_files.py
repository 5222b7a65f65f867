"""Our readers on seeded damage to good files: each gives a result or an `InputError`.

FUZZ_SECONDS=600 gives each reader that much processor time, and FUZZ_SEED picks other damage.
"""

import io
import json
import os
import random
import re
import resource
import tempfile
import time
import traceback
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from support.damage import flipped, retyped, rewired
from support.gguf_files import write_gguf
from support.images import BYTES
from support.models import design, floats, integers, model
from support.networks import Net

import gemmgen
from gemmgen.design.keys import LAYOUTS
from gemmgen.emit import rtl
from gemmgen.inputs import load_matrix
from gemmgen.inputs.gemm_hls import convert
from gemmgen.inputs.run_record import read_run
from gemmgen.sim.foreign import find_kernel
from gemmgen.synthesis import csynth

SECONDS, SEED = float(os.environ.get("FUZZ_SECONDS", 0)), int(os.environ.get("FUZZ_SEED", 0))
ROUNDS = 60
RNG = np.random.default_rng(0)
X = floats(RNG, 1, 2, 4, 4)


def npy():
    np.save(file := io.BytesIO(), np.arange(6).reshape(2, 3))
    return file.getvalue()


def float_model():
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


def integer_model():
    text = """(float[n,2,4,4] x) => (y, sums) {
        q = QuantizeLinear(x, s, z)
        c = QLinearConv <dilations = [1, 1], group = 2, kernel_shape = [1, 1], auto_pad = "VALID">
            (q, s, z, w, s, wz, s, z, b)
        t = Transpose <perm = [0, 1, 3, 2]> (c)
        p = QLinearMatMul(c, s, z, t, s, z, s, z)
        sums = MatMulInteger(p, v, z, wz)
        f = Cast <to = 1> (sums)
        m = Mul(f, s)
        h = MatMul(m, x)
        y = Add(h, s) }"""
    constants = {"s": 0.1, "z": np.uint8(9), "wz": np.int8(0), "b": np.int32([3, -4])}
    constants |= {"w": integers(RNG, "int8", 2, 1, 1, 1), "v": integers(RNG, "int8", 4, 4)}
    return model(text, **constants).SerializeToString()


def qonnx_model():
    text = """(float[1,2,4,4] x) => (y) {
        q = qonnx.custom_op.general.Quant <signed = 0, narrow = 0> (x, s, z, bits)
        v = qonnx.custom_op.general.BipolarQuant(w, s)
        y = Conv(q, v) }"""
    proto = model(text, s=0.5, z=0.0, bits=3.0, w=floats(RNG, 2, 2, 3, 3))
    proto.opset_import.add(domain="qonnx.custom_op.general", version=1)
    return proto.SerializeToString()


def network(form):
    net = Net(X.shape)
    first = net.activation(net.conv("x", 2, 3), "SiLU")
    summed = net.add("Add", net.conv(first, 2, 3, group=2), first)
    pooled = net.add("MaxPool", summed, kernel_shape=[2, 2], strides=[2, 2])
    joined = net.add(
        "Concat", net.add("Resize", pooled, "", np.float32([1, 1, 2, 2])), first, axis=1
    )
    logits = net.dense(net.add("Flatten", net.add("GlobalAveragePool", joined)), 3)
    return net.quantized(logits, form=form).SerializeToString()


def gguf_model():
    names = ("token_embd", "blk.0.attn_qkv", "blk.0.attn_output", "blk.0.ffn_up", "blk.0.ffn_down")
    types = ("q8_0", "q4_0", "q5_0", "q4_1", "q4_0")
    tensors = {f"{name}.weight": (kind, (2, 32)) for name, kind in zip(names, types, strict=True)}
    keys = {"embedding_length": 32, "attention.head_count": 4, "block_count": 1}
    with tempfile.TemporaryDirectory() as folder:
        return Path(write_gguf(Path(folder, "model.gguf"), tensors, keys, tokens=2)).read_bytes()


@cache
def device(spec):
    return gemmgen.accelerator(spec)


def read_model(path, specs, judged=None):
    """Both readers get their turn, even where the first refuses the file."""
    try:
        checked(judged, workload=path, dims=None if judged else {"n": 1})
    finally:
        for spec in specs:
            gemmgen.run(spec, path, {"x": X}, accelerator=device(spec), compare=False)


def record():
    proto = model("(float[1,2,4,4] x) => (float[1,2,4,4] y) { y = MatMul(x, x) }")
    return json.dumps(gemmgen.run(design(), proto, {"x": X}).to_dict()).encode()


def top():
    return rtl.files(design())["gemm.sv"].partition("\n);")[0].encode() + b"\n);\nendmodule\n"


def checked(spec=None, **work):
    """What was read must also get through the rules and the models, and onto a terminal."""
    result = gemmgen.check(spec or design(layouts=LAYOUTS), **work)
    (str(result) + json.dumps(result.to_dict(), allow_nan=False)).encode()


def read_rtl(path):
    if not re.search(rb"\+\s*/|\.\.", (path.parent / "files.f").read_bytes()):  # stay in the folder
        find_kernel(design(), path.parent)


#: Each reader, and good files for it or what makes them.
READERS = {
    "spec": (
        checked,
        {
            "spec.yaml": b"dtype: &t int8\nb_dtype: *t\npes: 4\nlanes: 8\ntile_n: 16\ninner_m: 2\n"
            b"name: 'k'\nlayouts: [NN, NT]\nepilogue: [bias]\ndevice: u55c\n"
            b"banks: {a: 0, b: '1:4', c: 5}\n",
            "blocks.yaml": b"dtype: q8_0\nb_dtype: q4_0\npes: 2\nlanes: 2\nk_width: 32\n"
            b"inner_n: 4\ntile_m: 16\nb_ports: 2\nunits: 2\nbus_bytes: 16\nclock_mhz: 250.5\n"
            b"a_burst: 4\nallow_stall: true\nlayouts:\n- NN\n",
            "images.yaml": b"dtype: uint8\nout_dtype: int8\npes: 2\nlanes: 4\ntile_n: 6\n"
            b"tile_m: 32\nepilogue: [requantize, table, residual]\nconvolution: true\n"
            b"window_lanes: 8\nprograms: true\ntarget: hls\n",
            "stream.yaml": b"dtype: ap_fixed<8,3>\nout_dtype: ap_ufixed<6,2,AP_RND,AP_SAT>\n"
            b"ports: stream\nweights: [16, 8]\npes: 1\nlanes: 2\ninner_n: 1\n",
        },
    ),
    "device": (
        lambda path: checked(design(device=str(path)), size=(8, 8, 8), memory="device"),
        {
            "device.yaml": b"part: xcu1\nlut: 9000\ndsp: 99\nbram: 99\nbank_gbps: 1.5\n"
            b"bank_count: 2\nbank_dies: [0, 1]\ndie:\n- {lut: 4000}\n- {lut: 4000}\n"
        },
    ),
    "workload": (
        lambda path: (
            checked(workload=path),
            checked(BYTES.replace(layouts=LAYOUTS), workload=path),
        ),
        {
            "images.yaml": b"- {height: 9, width: 8, filter_height: 3, filter_width: 2,\n"
            b"   channels: 4, filters: 4, groups: 4, padding: 1, residual: true, table: true}\n"
            b"- {h: 6, w: 6, r: 2, s: 2, channels: 5, pool: max, stride: 2, dilation: 2}\n",
            "layers.yaml": b"- &a {name: q, n: 1, k: 2, m: 3}\n- {<<: *a, transB: T}\n",
            "layers.csv": b'Title\nname;M;N;K;layout;count\n#1;1.024;2;3;NT;\n"a;b";4;5;6;;2\n'
            b"Total;;;\n",
            "convolutions.csv": b"h,w,r,s,channels,filters,stride,groups\n9,9,3,3,4,8,2,2\n",
        },
    ),
    "config": (
        lambda path: checked(workload=path, dims={"tokens": 3}),
        {
            "llama.json": b'{"model_type": "llama", "hidden_size": 64, "intermediate_size": 96,\n'
            b' "vocab_size": 9, "num_attention_heads": 4, "num_key_value_heads": 2,\n'
            b' "num_hidden_layers": 2, "head_dim": 8, "torch_dtype": "bfloat16"}',
            "bert.json": b'{"model_type": "electra", "architectures": ["ElectraModel"], "dim": 8,\n'
            b' "n_layers": 1, "n_heads": 2, "hidden_dim": 16, "embedding_size": 4}',
        },
    ),
    "matrix": (
        load_matrix,
        {
            "matrix.csv": b",a,b\n0,1.5,-2\n# c\n1,3e4,5\n",
            "german.csv": b"0;1;2\n1,5;2.000,5;3\n4;5;6\n",
            "matrix.npy": npy,
        },
    ),
    "cmake": (
        lambda path: convert(path.read_text(errors="replace")),
        {
            "types.txt": b"cmake .. -DMM_DATA_TYPE='unsigned int' -D MM_TWO_DIMMS=ON "
            b"-DMM_PLATFORM:STRING=u50",
            "tiles.txt": b"cmake ../ -DMM_DATA_TYPE=float -DMM_PARALLELISM_N=32 \\\n"
            b" -DMM_PARALLELISM_M=8 -DMM_MEMORY_TILE_SIZE_N=512 -DMM_MEMORY_TILE_SIZE_M=512 "
            b"-DMM_MEMORY_BUS_WIDTH_K=64 -DMM_TRANSPOSE_WIDTH=64 -DMM_MAP_OP=Add",
        },
    ),
    "csynth": (
        csynth.read,
        {"csynth.xml": (Path(__file__).parent / "synthesis/csynth.xml").read_bytes()},
    ),
    "run": (lambda path: str(read_run(path, design()).table).encode(), {"run.json": record}),
    "onnx": (
        partial(
            read_model, specs=[design(dtype=t, epilogue="bias,relu") for t in ("int8", "float32")]
        ),
        {"float.onnx": float_model, "integer.onnx": integer_model},
    ),
    "network": (
        partial(read_model, specs=[BYTES], judged=BYTES),
        {f"{form}.onnx": partial(network, form) for form in ("QDQ", "QOperator")},
    ),
    "qonnx": (lambda path: checked(workload=path), {"qonnx.onnx": qonnx_model}),
    "gguf": (
        lambda path: checked(
            design(dtype="nbits8", b_dtype="gguf"), workload=path, dims={"tokens": 3}
        ),
        {"model.gguf": gguf_model},
    ),
    "rtl": (
        read_rtl,
        {"gemm.sv": top, "files.f": b"// sources\n+incdir+.+include\n+define+FAST=1\ngemm.sv\n"},
    ),
}
DAMAGE = {".onnx": [rewired] * 4 + [flipped, retyped], ".npy": [flipped, retyped]}
DAMAGE[".gguf"] = [flipped] * 4 + [retyped]


def rounds():
    end = time.process_time() + SECONDS
    for number in count():
        if number >= ROUNDS and time.process_time() > end:
            return
        yield number


@pytest.fixture(autouse=True)
def bounded_memory():
    """A node on the CPU may ask for any amount. In a long run that must fail, not kill pytest."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    if SECONDS:
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("reader", READERS)
def test_only_an_input_error_comes_out(tmp_path, reader):
    read, files = READERS[reader]
    good = {tmp_path / name: data() if callable(data) else data for name, data in files.items()}
    for path, data in good.items():
        path.write_bytes(data)
    for path in good:
        read(path)
    # A file that was read, or that was refused in a new place, is damaged further.
    rng, readable, refused, faults = random.Random(SEED), list(good.items()), {}, {}
    for tried in rounds():
        pools = [list(good.items()), readable, list(refused.values()) or readable]
        path, data = rng.choice(rng.choice(pools))
        path.write_bytes(data := rng.choice(DAMAGE.get(path.suffix, [retyped]))(data, rng))
        os.utime(path, ns=(tried, tried))
        try:
            read(path)
            readable = [*readable[-200:], (path, data[:20_000])]
        except Exception as error:
            places = tuple(line for _, line in traceback.walk_tb(error.__traceback__))
            if isinstance(error, gemmgen.InputError):
                refused.setdefault(places, (path, data))
            elif places not in faults:
                kept = tmp_path / f"fault{len(faults)}{path.suffix}.kept"
                kept.write_bytes(data)
                faults[places] = f"{kept}\n{''.join(traceback.format_exception(error, limit=-4))}"
        path.write_bytes(good[path])
    print(f"{reader}: {tried + 1} files, refused in {len(refused)} ways")
    assert not faults, "\n".join(faults.values())
    assert refused
