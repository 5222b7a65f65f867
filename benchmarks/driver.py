"""CPU time of the Python driver on a PYNQ that only copies, beside that of release 0.1.0.

The inference is the products of all-MiniLM-L6-v2 on 128 tokens in int8, with the weights uploaded
beforehand. Its limit is the time that the same copies of its activations take with no driver.
"""

import io
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import gemmgen
from gemmgen.commands.accelerator import load_driver
from gemmgen_runtime.registers import CTRL_BITS

RELEASE = "4c849c7"
KEYS = {
    "dtype": "int8",
    "pes": 32,
    "lanes": 32,
    "tile_n": 128,
    "tile_m": 128,
    "a_width": 8,
    "layouts": ["NN", "NT"],
    "bus_bytes": 16,
}
#: For one of the six layers: the shapes of A and B, and whether B is weights.
LAYER = [
    *[((128, 384), (384, 384), True)] * 4,
    ((12, 128, 32), (12, 32, 128), False),
    ((12, 128, 128), (12, 128, 32), False),
    ((128, 384), (384, 1536), True),
    ((128, 1536), (1536, 384), True),
]


class Buffer(np.ndarray):
    """A sync copies the buffer, as a transfer to a card would."""

    device_address = 0x1000_0000
    sent = 0

    def sync_to_device(self) -> None:
        self.on_device[:] = self
        Buffer.sent += self.nbytes

    def sync_from_device(self) -> None:
        self[:] = self.on_device

    def freebuffer(self) -> None:
        pass


def allocate(shape: Any, dtype: Any) -> Buffer:
    buffer = np.zeros(shape, dtype).view(Buffer)
    buffer.on_device = np.ones(shape, dtype)
    return buffer


def connect(accelerator: Any) -> Any:
    """The kernel is always done."""
    done = CTRL_BITS["ap_done"].mask | CTRL_BITS["ap_idle"].mask
    registers = SimpleNamespace(read=lambda at: 0 if at else done, write=lambda at, value: None)
    sys.modules["pynq"] = SimpleNamespace(allocate=allocate, MMIO=lambda *place: registers)
    overlay = SimpleNamespace(ip_dict={"gemm_0": {"phys_addr": 0, "addr_range": 0x1000}})
    return accelerator.pynq(overlay)


def released_accelerator() -> Any:
    root = Path(__file__).parents[1]
    archive = subprocess.run(["git", "archive", RELEASE], cwd=root, check=True, capture_output=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar,
    ):
        tar.extractall(folder, filter="data")
        package = Path(folder, "generator", "gemmgen")
        for part in ("templates", "hw", "sim/gemmgen/sim"):
            shutil.move(Path(folder, part), package)
        program = f"import gemmgen; gemmgen.generate(gemmgen.Spec(**{KEYS}), 'project')"
        subprocess.run([sys.executable, "-c", program], cwd=package.parent, check=True)
        return runpy.run_path(str(package.parent / "project/host/gemm_driver.py"))["Accelerator"]


def best_seconds(actions: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Takes turns, so that all see the same machine. Each runs once before it is timed."""
    best = dict.fromkeys(actions, float("inf"))
    for _ in range(rounds):
        for name, action in actions.items():
            action()
            start = time.process_time()
            action()
            best[name] = min(best[name], time.process_time() - start)
    return best


def inference(device: Any, released: Any) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    calls = []
    for a_shape, b_shape, is_weights in LAYER * 6:
        a, b = (rng.integers(-128, 128, shape, np.int8) for shape in (a_shape, b_shape))
        if b_shape == (12, 32, 128):  # the keys lie token by token
            b = np.ascontiguousarray(b.swapaxes(1, 2)).swapaxes(1, 2)
        calls.append((a, b, device.upload(b, "b") if is_weights else b))
    inputs = [x.ravel("K") for a, b, given in calls for x in ((a, b) if given is b else (a,))]
    results = [4 * a.size // a.shape[-1] * b.shape[-1] for a, b, _ in calls]
    buffers = {size: allocate(size, np.int8) for size in {*results, *(x.size for x in inputs)}}

    def ours() -> None:
        for a, _, b in calls:
            device.matmul(a, b)

    def theirs() -> None:
        for a, b, _ in calls:
            released.matmul(a, b)

    def copies() -> None:
        for x in inputs:
            buffers[x.size][:] = x
            buffers[x.size].sync_to_device()
        for size in results:
            buffers[size].sync_from_device()
            np.array(buffers[size])

    seconds = best_seconds({"ours": ours, "peer": theirs, "limit": copies}, rounds=10)
    sent = {}
    for name, action in (("ours", ours), ("peer", theirs), ("limit", copies)):
        Buffer.sent = 0
        action()
        sent[name] = Buffer.sent
    return [
        {"name": "MiniLM inference", "unit": "ms", **{k: 1e3 * s for k, s in seconds.items()}},
        {
            "name": "the same, as a share of the release's",
            "ours": seconds["ours"] / seconds["peer"],
            "limit": 0.2,
        },
        {"name": "sent to the device in it", "unit": "bytes", **sent},
    ]


def small_calls(device: Any) -> list[dict[str, Any]]:
    x, w = device.upload(np.ones((16, 64)), "a"), device.upload(np.ones((64, 64)), "b")
    out = device.empty((16, 64))

    def repeat(count: int, **options: Any) -> None:
        for _ in range(count):
            device.matmul(x, w, **options)

    seconds = best_seconds(
        {
            "out=": lambda: repeat(200, out=out),
            "on_device=True": lambda: repeat(200, on_device=True),
        },
        rounds=10,
    )
    tracemalloc.start()
    repeat(100)
    host, on_device = tracemalloc.get_traced_memory()[0], device.allocated
    repeat(10_000)
    host, on_device = tracemalloc.get_traced_memory()[0] - host, device.allocated - on_device
    tracemalloc.stop()
    return [
        *(
            {
                "name": f"a call on device arrays, {name}",
                "ours": s / 200 * 1e6,
                "limit": 100,
                "unit": "us",
            }
            for name, s in seconds.items()
        ),
        {"name": "growth over 10,000 calls, on the host", "ours": host, "unit": "bytes"},
        {"name": "the same on the device", "ours": on_device, "limit": 0, "unit": "bytes"},
    ]


def measure() -> list[dict[str, Any]]:
    device = connect(load_driver(gemmgen.Spec(**KEYS)).Accelerator)
    return inference(device, connect(released_accelerator())) + small_calls(device)
