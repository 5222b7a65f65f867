"""A fixed-point perceptron of three stream blocks, run in both outputs and compared with numpy.

The folder perceptron/ holds what you would write yourself: for each output, a top that joins the
blocks, and a test bench.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gemmgen

CXX = [*shlex.split(os.environ.get("CXX") or "g++"), "-std=c++17", "-o", "bench"]
#: Sixteenths from -8 up to 8, rounded to nearest and saturated; and weights from -1 up to 1.
VALUE, WEIGHT = "ap_fixed<8,4,AP_RND,AP_SAT>", "ap_fixed<6,1>"
COMMON = {"ports": "stream", "dtype": VALUE, "b_dtype": WEIGHT, "out_dtype": VALUE, "bus_bytes": 8}
#: Each layer has the multipliers that it needs for a row every 64 cycles.
LAYERS = {
    "first": {"weights": (30, 16), "pes": 2, "lanes": 4, "epilogue": ["bias", "relu"]},
    "second": {"weights": (16, 12), "pes": 3, "lanes": 1, "epilogue": ["bias", "relu"]},
    "third": {"weights": (12, 5), "pes": 1, "lanes": 1, "epilogue": ["bias"]},
}


def generate(folder, x, rng):
    """Generates each block with its weights built in. Returns numpy's result."""
    for name, keys in LAYERS.items():
        spec = gemmgen.Spec(name=name, **COMMON, **keys)
        w = rng.integers(-16, 16, spec.weights) / 32
        bias = rng.integers(-256, 256, spec.weights[1]) / 512
        gemmgen.generate(spec, folder / name, b=w, bias=bias)
        x = np.maximum(x @ w + bias, 0 if "relu" in spec.epilogue else -np.inf)
        x = np.floor(16 * x + 0.5).clip(-128, 127) / 16
    return x


def run(folder, *command, text=None):
    options = {"input": text, "stdout": subprocess.PIPE, "text": True, "check": True}
    return subprocess.run(command, cwd=folder, **options).stdout.strip()


def build_hls(folder):
    run(folder, *CXX, "-Ifirst/hls/sim", "hls_bench.cpp")  # sim/ stands in for AMD's headers


def build_rtl(folder):
    """Compiles without Verilator's makefiles, which take no path with a space."""
    found = {tool.name: tool.detail for tool in gemmgen.doctor(fetch=True).tools}
    _version, verilator = found["Verilator"].split(", ", 1)
    lists = [part for name in LAYERS for part in ("-F", f"{name}/rtl/files.f")]
    run(folder, verilator, "--cc", "--top-module", "perceptron", *lists, "top.sv")
    include = Path(run(folder, verilator, "--getenv", "VERILATOR_ROOT"), "include")
    sources = [include / "verilated.cpp", include / "verilated_threads.cpp"]
    sources += sorted(folder.glob("obj_dir/*.cpp"))
    as_one = [f"-include{source}" for source in sources]
    libraries = ["-pthread", "-latomic"] if sys.platform == "linux" else ["-pthread"]
    run(folder, *CXX, f"-I{include}", "-Iobj_dir", *as_one, "rtl_bench.cpp", *libraries)


def stream(folder, x):
    """Each row starts a word of 8 bytes, with its first element in the lowest bits."""
    padded = np.pad((16 * x).astype(np.int8), ((0, 0), (0, -x.shape[1] % 8)))
    sent = " ".join(f"{word:x}" for word in padded.view("<u8").flat)
    words = [int(word, 16) for word in run(folder, "./bench", text=sent).split()]
    return np.array(words, "<u8").view(np.int8).reshape(len(x), -1) / 16


def main(backends=("hls", "rtl"), rows=101):
    rng = np.random.default_rng(0)
    x = rng.integers(-64, 64, (rows, 30)) / 16
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(Path(__file__).with_suffix(""), Path(scratch, "perceptron"))
        expected = generate(folder, x, rng)
        for backend in backends:
            {"hls": build_hls, "rtl": build_rtl}[backend](folder)
            np.testing.assert_array_equal(stream(folder, x)[:, : expected.shape[1]], expected)
            print(f"{backend}: all {rows} rows equal numpy's")


if __name__ == "__main__":
    if set(sys.argv[1:]) - {"hls", "rtl"}:
        sys.exit("usage: perceptron.py [hls] [rtl]")
    main(sys.argv[1:] or ("hls", "rtl"))
