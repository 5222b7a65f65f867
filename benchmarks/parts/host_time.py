"""The host's CPU time for a warm inference on one thread, beside that of onnxruntime alone.

The kernel costs nothing. The numpy reference computes one inference, and later ones fetch the same
bytes, so the host works on true values. Sending to the device is a copy.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import architectures
import numpy as np
import onnxruntime
from results import Row, on_this_machine, require

import gemmgen
from gemmgen.commands.explore.model_keys import keys_for
from gemmgen.inputs import read_model
from gemmgen.sim.device.numpy_session import NumpySession
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.models import Runner

conditions = on_this_machine

MODELS = {
    "SmolLM2-135M, four bits, a token": architectures.smollm2,
    "ViT-B, dynamic int8": architectures.vit_b,
    "Whisper-tiny's encoder, dynamic int8": architectures.whisper_tiny,
}
#: By the type of A. The other keys are the model's own, as `explore` takes them.
SIZES = {
    "uint8": {"pes": 16, "lanes": 16, "k_width": 4, "tile_n": 64, "tile_m": 128},
    "nbits8": {"pes": 1, "lanes": 8, "k_width": 32, "tile_n": 8, "tile_m": 128},
}
ROUNDS = 7


def quickest(*actions: Callable[[], object]) -> list[float]:
    """Each runs three times in a row, in turns, so that a busy machine slows all alike."""
    best = [np.inf] * len(actions)
    for at, action in [one for one in enumerate(actions) for _ in range(3)] * ROUNDS:
        start = time.process_time()
        action()
        best[at] = min(best[at], time.process_time() - start)
    return best


def design_for(model: Path) -> gemmgen.Spec:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it notes that attention stays on the CPU
        keys = keys_for(read_model(model, None), {})
    return gemmgen.Spec(**keys, **SIZES[keys["dtype"]])


@contextmanager
def replaying_runner(spec: gemmgen.Spec, model: Path, inputs: dict[str, Any]) -> Iterator[Runner]:
    runtime = SessionRuntime(spec, NumpySession(spec))
    runner = Runner(model, Accelerator(spec.design, runtime), threads=1)
    computed = runner.run(inputs)
    require(computed.ok, f"{model}:\n{computed}")
    with runtime.tape.noting() as fetches:  # a network's first inference fetches otherwise
        runner.run(inputs, compare=False)
    with runtime.tape.playing(fetches):
        outputs = runner.run(inputs, compare=False).outputs
        same = (np.array_equal(outputs[name], y) for name, y in computed.outputs.items())
        require(all(same), f"{model}: the replay differs")
        yield runner


def measure_model(name: str, model: Path, inputs: dict[str, Any]) -> Row:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    with replaying_runner(design_for(model), model, inputs) as runner:
        ours, alone = quickest(
            lambda: runner.run(inputs, compare=False), lambda: session.run(None, inputs)
        )
        result = runner.run(inputs, compare=False)
    return {
        "model": name,
        "host, ms": 1e3 * ours,
        "onnxruntime, ms": 1e3 * alone,
        "ratio": f"{ours / alone:.2f}",
        "products on the kernel": f"{result.offloaded:.0%}",
        "launches": result.launches,
        "MB moved": sum(result.transferred.values()) / 1e6,
    }


def measure() -> Iterator[Row]:
    for name, example in MODELS.items():
        yield measure_model(name, *example())
