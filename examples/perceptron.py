"""A fixed-point perceptron of three stream blocks, run in both outputs and compared with numpy.

perceptron.cpp and perceptron.sv join the blocks. They are all that you would write yourself.
"""

import tempfile
from pathlib import Path

import numpy as np

import gemmgen
from gemmgen.sim.stream import simulators
from gemmgen.sim.stream.frames import Frame, row_words, rows_in

HERE = Path(__file__).parent
#: Sixteenths from -8 up to 8, rounded to nearest and saturated; and weights from -1 up to 1.
VALUE, WEIGHT = "ap_fixed<8,4,AP_RND,AP_SAT>", "ap_fixed<6,1>"
COMMON = {"ports": "stream", "dtype": VALUE, "b_dtype": WEIGHT, "out_dtype": VALUE, "bus_bytes": 8}
#: Each layer has the multipliers that it needs for a row every 64 cycles.
LAYERS = {
    "first": {"weights": (30, 16), "pes": 2, "lanes": 4, "epilogue": ["bias", "relu"]},
    "second": {"weights": (16, 12), "pes": 3, "lanes": 1, "epilogue": ["bias", "relu"]},
    "third": {"weights": (12, 5), "pes": 1, "lanes": 1, "epilogue": ["bias"]},
}


def build(folder, x, rng):
    """Generates each block with its weights built in. Returns the specs, and numpy's result."""
    specs = [gemmgen.Spec(name=name, **COMMON, **keys) for name, keys in LAYERS.items()]
    for spec in specs:
        w = rng.integers(-16, 16, spec.weights) / 32
        bias = rng.integers(-256, 256, spec.weights[1]) / 512
        gemmgen.generate(spec, folder / spec.name, b=w, bias=bias)
        x = np.maximum(x @ w + bias, 0 if "relu" in spec.epilogue else -np.inf)
        x = np.floor(16 * x + 0.5).clip(-128, 127) / 16
    return specs, x


def run_cpp(folder, specs, frame):
    texts = {
        str(path.relative_to(folder)): path.read_text() for path in folder.glob("*/hls/kernel/*")
    }
    texts |= {f"sim/{path.name}": path.read_text() for path in folder.glob("first/hls/sim/*.h")}
    texts["perceptron.cpp"] = (HERE / "perceptron.cpp").read_text()
    program = simulators.compile_top(
        texts, "perceptron.cpp", "perceptron", specs[0], False, optimize=False
    )
    return simulators.play_hls(program, specs[0], [frame], bounded=False)


def run_rtl(folder, specs, frame):
    texts = {}
    for name in LAYERS:
        files = (folder / name / "rtl/files.f").read_text().split()
        texts |= {file: (folder / name / "rtl" / file).read_text() for file in files}
    texts["perceptron.sv"] = (HERE / "perceptron.sv").read_text()
    program = simulators.verilate_top(texts, "perceptron", specs[0], False, optimize=False)
    return simulators.play_rtl(program, specs, [frame])


def main(backends=("hls", "rtl"), rows=101):
    rng = np.random.default_rng(0)
    sixteenths = rng.integers(-64, 64, (rows, 30), dtype=np.int8)  # as they are on the stream
    with tempfile.TemporaryDirectory() as folder:
        specs, expected = build(Path(folder), sixteenths / 16, rng)
        first, last = specs[0], specs[-1]
        frame = Frame("a", row_words(first, sixteenths, first.a))
        for backend in backends:
            played = {"hls": run_cpp, "rtl": run_rtl}[backend](Path(folder), specs, frame)
            assert not played.failure, played.failure
            y = rows_in(last, played.frames[0].words, last.weights[1], last.out)
            np.testing.assert_array_equal(y / 16, expected)
            took = f", in {played.cycles[0]:,} cycles" if backend == "rtl" else ""
            print(f"{backend}: all {rows} rows equal numpy's{took}")


if __name__ == "__main__":
    main()
