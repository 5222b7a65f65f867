"""Predicted against counted cycles for work on images, which goes through the driver."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

import numpy as np
from parts import cycle_model, hls_cycle_model
from results import Row, require

import gemmgen
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.draws import work
from gemmgen.sim.cases.layers import random_layer
from gemmgen.sim.device.driving import layer_request
from gemmgen.timing import predict_work
from gemmgen_runtime.windows import Axis, Windows

#: Two units on one bank, whose arrays take a word of A in every cycle.
DESIGN = gemmgen.Spec(
    dtype="int8",
    out_dtype="int8",
    pes=2,
    lanes=4,
    k_width=16,
    tile_n=26,
    tile_m=48,
    drain_width=16,
    epilogue=["bias", "requantize", "table", "residual"],
    convolution=True,
    window_lanes=16,
    units=2,
    programs=True,
    device="kv260",
    clock_mhz=300,
    allow_overfit=True,
)
#: No constant of the model was fitted to this design, or to the work of this seed.
SEED, LAYERS = 4000, 30


def _axis(size: int, taps: int, stride: int, dilation: int = 1) -> Axis:
    span = (taps - 1) * dilation + 1
    return Axis(size, -(-size // stride), taps, stride, dilation, span // 2)


def draw_layer(spec: gemmgen.Spec, rng: Random, longest: int) -> Problem:
    """It takes about `longest` cycles at most."""
    word = spec.per_word(spec.a)
    while True:
        operation = rng.choice(["convolution"] * 3 + ["depthwise", "max_pool", "sum_pool"])
        steps = rng.choice([1, 2, 3, 3, 5]), rng.choice([1, 1, 2]), rng.choice([1, 1, 1, 2])
        y, x = (_axis(rng.randint(3, most), *steps) for most in (30, rng.choice([14, 60, 300])))
        m, groups = rng.randint(1, rng.choice([1, 3]) * spec.tile_m), 1
        channels = m
        if operation == "convolution":
            channels = rng.choice([3, word, 2 * word, 6 * word, rng.randint(1, 5 * word)])
            groups = rng.choice([1, 1, 1, 2, 5])
        elif rng.random() < 0.2:
            y, x = (Axis(axis.size, 2 * axis.size, repeat=2) for axis in (y, x))
        windows = Windows(operation, y, x, channels)
        layer = Problem.of_images(windows, m, rng.choice([1, 1, 1, 3]), groups)
        if not windows.past_limits(spec) and work(spec, layer) < longest:
            return replace(layer, table=rng.random() < 0.3, residual=rng.random() < 0.3)


def network(side: int, width: int) -> list[Problem]:
    """A stem, MobileNet's blocks and ResNet's. Each layer reads the result of the one before."""
    layers: list[Problem] = []
    channels = width

    def add(operation: str, taps: int, m: int, stride: int = 1, **steps: bool) -> None:
        nonlocal side, channels
        axis = _axis(side, taps, stride)
        layers.append(
            replace(Problem.of_images(Windows(operation, axis, axis, channels), m), **steps)
        )
        side, channels = axis.out, m

    add("convolution", 3, 2 * width, table=True)
    add("max_pool", 3, channels, stride=2)
    for stride in (1, 2):
        add("convolution", 1, 9 * width)
        add("depthwise", 3, channels, stride)
        add("convolution", 1, 2 * width, residual=stride == 1)
    add("convolution", 3, 2 * width)
    add("convolution", 1, 8 * width, residual=True)
    add("sum_pool", side, channels, stride=side)
    return layers


def program_cycles(spec: gemmgen.Spec, layers: list[Problem], backend: str, memory: str) -> int:
    """Those of the layers as one program, whose result is held to numpy's."""
    rng, values, image = np.random.default_rng(0), None, None
    with gemmgen.accelerator(spec.replace(allow_wrap=True), backend, memory) as device:
        with device.record() as program:
            for layer in layers:
                assert layer.windows is not None
                steps = [step for step in spec.epilogue if getattr(layer, step, True)]
                solved = random_layer(spec, layer, rng, image=values, steps=steps)
                shape = (1, layer.windows.y.out, layer.windows.x.out, layer.m)
                arrays = {"a": device.upload(solved.a, "image") if image is None else image}
                if layer.residual:
                    residual = np.reshape(solved.epilogue.residual, shape)
                    arrays["residual"] = device.upload(residual, "image")
                request = layer_request(device, solved, **arrays)
                image = device.submit(request, on_device=True).wait()
                values = solved.expected.reshape(shape)
        program.run(timeout=None)
        require(np.array_equal(image.numpy(), values), f"{spec!r}: the network's result")
        return device.counters["total"]


def layer_errors(
    spec: gemmgen.Spec, layers: list[Problem], backend: str, memory: str = "ideal"
) -> list[float]:
    """Beyond the slack of that output's other figures."""
    result = gemmgen.simulate(spec, workload=layers, backend=backend, memory=memory)
    require(result.ok, str(result))
    if backend == "rtl":
        return [cycle_model.error(run.predicted_cycles, run.cycles) for run in result.runs]
    pairs = [(run.predicted_hls_cycles, run.hls_cycles) for run in result.runs if run.hls_cycles]
    return [max(abs(ours - real) - hls_cycle_model.SLACK, 0) / real for ours, real in pairs]


def measure() -> Iterator[Row]:
    rng, whole = Random(SEED), network(40, 16)
    layers = [draw_layer(DESIGN, rng, 20_000) for _ in range(LAYERS)]
    for memory in cycle_model.TOLERANCE:
        counted = program_cycles(DESIGN, whole, "rtl", memory)
        yield {
            "memory": f"`{memory}`",
            "worst layer": f"{max(layer_errors(DESIGN, layers, 'rtl', memory)):.2%}",
            "network": f"{predict_work(DESIGN, whole, memory).cycles / counted - 1:+.2%}",
        }
