"""One image through a whole network on a KV260, on the designs that `explore` finds.

The RTL runs the network's program under `device` memory. The C++'s clock knows only ideal memory
and one unit, so it takes a layer at a time, and each layer counts its slowest unit.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hub_models
import networks
import numpy as np
import onnxruntime
from parts.host_time import quickest, replaying_runner
from results import Row, array_of, on_this_machine, require

import gemmgen
from gemmgen.sim import hls
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.models import Runner

conditions = on_this_machine

CLOCK_MHZ = 300
#: Each with the milliseconds that AMD publishes for its DPU on a KV260.
NETWORKS = {
    "ResNet-50": (networks.resnet50, 11.7),
    "MobileNetV2": (networks.mobilenet_v2, 3.45),
    "YOLO-like": (networks.small_yolo, ""),
}


def in_rtl(spec: gemmgen.Spec, model: Path, inputs: dict[str, Any]) -> tuple[Any, int]:
    """A runner's first inference only makes the program, so a tape answers for the RTL there."""
    with gemmgen.accelerator(spec) as reference, reference.runtime.tape.noting() as fetches:
        Runner(model, reference).run(inputs, compare=False)
    with gemmgen.accelerator(spec, "rtl", "device") as device:
        runner = Runner(model, device)
        with device.runtime.tape.playing(fetches):
            runner.run(inputs, compare=False)
        before = device.cycles
        return runner.run(inputs, compare=False), device.cycles - before


def in_hls(spec: gemmgen.Spec, model: Path, inputs: dict[str, Any]) -> tuple[Any, int]:
    session = hls.open_session(spec, mode="bounded")
    with Accelerator(spec.design, SessionRuntime(spec, session)) as device:
        return Runner(model, device).run(inputs, compare=False), device.cycles


def measure_network(name: str, target: str) -> Row:
    (build, published), inputs = NETWORKS[name], {"image": hub_models.images()[0]}
    model = build()
    found = gemmgen.explore(
        device="kv260", clock_mhz=CLOCK_MHZ, target=target, workload=model, top=1
    )
    require(found.ok, found)
    spec = found.best.spec
    expected = gemmgen.run(spec, model, inputs)
    is_whole = all(layer.where == "kernel" for layer in expected.layers)
    require(expected.ok and is_whole, f"{name}:\n{expected}")
    require(expected.launches == spec.units, f"{name}: {expected.launches} launches")
    if "logits" in expected.outputs:
        (alone,) = onnxruntime.InferenceSession(model).run(None, inputs)
        require(alone.argmax() == expected.outputs["logits"].argmax(), f"{name}: another class")
    with replaying_runner(spec, model, inputs) as runner:
        (host_seconds,) = quickest(lambda: runner.run(inputs, compare=False))
    result, cycles = (in_rtl if target == "rtl" else in_hls)(spec, model, inputs)
    same = (np.array_equal(result.outputs[output], y) for output, y in expected.outputs.items())
    require(all(same), f"{name}: the {target} output differs from the reference")
    return {
        "network": name,
        "target": target,
        "units × array": f"{spec.units} × {array_of(spec)}",
        "window lanes": spec.window_lanes,
        "simulated, ms": cycles / (1e3 * CLOCK_MHZ),
        "predicted, ms": 1e3 * found.best.predicted.seconds,
        "the DPU on a board, ms": published,
        "host, ms": 1e3 * host_seconds,
        "MB moved": sum(expected.transferred.values()) / 1e6,
    }


def measure() -> Iterator[Row]:
    for name in NETWORKS:
        yield from (measure_network(name, target) for target in ("rtl", "hls"))
