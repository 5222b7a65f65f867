"""Integer products on the CPU are exact, also where onnxruntime would clip uint8 x int8."""

import numpy as np
import onnx
import pytest
from support.models import design, model

import gemmgen
from gemmgen_runtime.models import cpu

K, SUM = 32, 32 * 255 * 127
X, W = np.full((2, K), 255, np.uint8), np.full((K, 2), 127, np.int8)
#: A quantised result is 100 steps.
CONSTANTS = {"one": 1.0, "step": SUM / 100, "xz": np.uint8(0), "wz": np.int8(0), "w": W}
CONSTANTS |= {"image": [2, K, 1, 1], "filter": W.T.reshape(2, K, 1, 1), "yes": np.bool_(True)}
GRAPHS = {
    "no zero points": ("y = MatMulInteger(x, w)", SUM),
    "shared weights": (
        "p = MatMulInteger(x, w, xz, wz) q = MatMulInteger(x, w) y = Min(p, q)",
        SUM,
    ),
    "weights that are an input": ("y = MatMulInteger(x, v, xz, wz)", SUM),
    "a branch": (
        """y = If<then_branch = a () => (p) { p = MatMulInteger(x, w) },
                  else_branch = b () => (q) { q = MatMulInteger(x, v) }>(yes)""",
        SUM,
    ),
    "ConvInteger": ("f = Reshape(x, image) y = ConvInteger(filter, f)", SUM),
    "QLinearMatMul": ("y = QLinearMatMul(x, one, xz, w, one, wz, step, xz)", 100),
    "QLinearConv": (
        "i = Reshape(x, image) y = QLinearConv(i, one, xz, filter, one, wz, step, xz)",
        100,
    ),
    "QGemm": ("y = com.microsoft.QGemm(x, one, xz, w, one, wz)", SUM),
    "to floats": ("y = com.microsoft.MatMulIntegerToFloat(x, w, one, one)", SUM),
    "dynamic": ("r = Cast<to = 1>(x) y = com.microsoft.DynamicQuantizeMatMul(r, w, one)", SUM),
    "int8 alone": ("t = Transpose(v) y = MatMulInteger(t, w)", K * 127 * 127),
}


@pytest.fixture(autouse=True)
def _as_without_vnni(monkeypatch):
    monkeypatch.setattr(cpu, "saturates", lambda: True)


def graph(text):
    return model(f"(uint8[2,{K}] x, int8[{K},2] v) => (y) {{ {text} }}", **CONSTANTS)


def assert_exact(source, total):
    """The design is for floats, so the product stays on the CPU."""
    run = gemmgen.run(design(), source, {"x": X, "v": W})
    assert (run.ok, run.offloaded, run.inference.reference) == (True, 0, "onnxruntime")
    assert (run.outputs["y"] == total).all() and run.errors["y"].max_error == 0


@pytest.mark.parametrize("name", GRAPHS)
def test_the_reference_and_the_cpus_layers(name):
    text, total = GRAPHS[name]
    assert_exact(graph(text), total)


def test_external_data_that_a_download_cache_links_to(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    external = {"save_as_external_data": True, "location": "data", "size_threshold": 2 * K}
    onnx.save(graph("y = MatMulInteger(x, w)"), blobs / "model.onnx", **external)
    for name in ("model.onnx", "data"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"hash of {name}"))
    assert_exact(snapshot / "model.onnx", SUM)
