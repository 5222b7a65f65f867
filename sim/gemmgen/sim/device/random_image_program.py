"""A random program on images, whose calls read and overwrite slices of each other's results."""

from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

import numpy as np

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.case import SolvedProblem, compare
from gemmgen.sim.cases.layers import layer_sums, random_layer
from gemmgen.sim.cases.stimulus import random_values
from gemmgen.sim.device.driving import as_given, layer_request
from gemmgen.sim.device.random_program import fault_of, unless_it_needs_the_host
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.interface import IMAGE_FLAGS
from gemmgen_runtime.reference.arithmetic import Array
from gemmgen_runtime.reference.epilogue import finish
from gemmgen_runtime.windows import Axis, Windows


class _Image(NamedTuple):
    """An array on the device, and the values that it should have. Slices share both."""

    on_device: Any
    values: Array

    def channels(self, start: int, count: int) -> "_Image":
        return _Image(*(array[..., start : start + count] for array in self))


class _Call(NamedTuple):
    layer: SolvedProblem
    image: _Image
    residual: _Image | None
    result: _Image

    def apply(self, flush: bool) -> None:
        spec, epilogue = self.layer.spec, self.layer.epilogue
        sums = layer_sums(spec, self.layer.problem, self.image.values, self.layer.b, flush)
        if self.residual:
            epilogue = replace(epilogue, residual=self.residual.values.reshape(sums.shape))
        if epilogue.c is not None:
            epilogue = replace(epilogue, c=self.result.values.reshape(sums.shape))
        values = finish(spec, sums, epilogue, flush=flush)
        self.result.values[...] = values.reshape(self.result.values.shape)


def run_random_image_program(spec: Spec, device: Accelerator, seed: int, calls: int = 6) -> str:
    """Runs one twice, and holds every array to the reference. Returns what went wrong."""
    drawing, recorded = _Drawing(spec, device, Random(seed)), []
    with device.record() as program:
        for _ in range(calls):
            with unless_it_needs_the_host():
                recorded.append(drawing.call())
    for _ in range(2):
        if fault := fault_of(program):
            return fault
        for call in recorded:
            call.apply(isinstance(device.runtime, SessionRuntime) and device.runtime.flushes)
        for number, (on_device, values) in enumerate(drawing.results):
            stack = (len(values), -1, values.shape[3])
            found = on_device.on_host("C is compared").reshape(stack)
            if message := compare(spec, found, values.reshape(stack)).message:
                return f"array {number}: {message}"
    return ""


class _Drawing:
    def __init__(self, spec: Spec, device: Accelerator, rng: Random) -> None:
        self._spec, self._device, self._rng = spec, device, rng
        self._data = np.random.default_rng(rng.randrange(1 << 31))
        self._grain = max(spec.per_word(spec.a), spec.word_grains[1])
        self._size = (rng.choice([1, 1, 2]), rng.randint(2, 7), rng.randint(1, 4))
        #: The whole arrays that calls write.
        self.results: list[_Image] = []
        self._last: _Image | None = None

    def call(self) -> _Call:
        spec, rng = self._spec, self._rng
        image = self._input()
        problem = self._problem(image.values.shape)
        steps = [step for step in spec.epilogue if step == "requantize" or rng.random() < 0.5]
        layer = random_layer(spec, problem, self._data, image=image.values, steps=steps)
        assert problem.windows is not None
        y, x = problem.windows.y, problem.windows.x
        shape = (problem.images, y.out, x.out, problem.m * problem.groups)

        arrays, residual = {"a": image.on_device}, None
        if "residual" in steps and (residual := self._slice(shape)):
            arrays["residual"] = residual.on_device
        result = self._slice(shape, apart_from=(image, residual))
        if result is None and ("accumulate" in steps or rng.random() < 0.5):
            whole = self._uploaded((*shape[:3], shape[3] + 2 * self._grain), "c")
            self.results.append(whole)
            result = whole.channels(rng.randrange(3) * self._grain, shape[3])
        if result and "accumulate" in steps:
            arrays["c"] = result.on_device
        request = layer_request(self._device, layer, **arrays)
        made = self._device.submit(request, out=result and result.on_device, on_device=True).wait()
        if result is None:
            result = _Image(made, layer.expected.reshape(shape).copy())
            self.results.append(result)
        self._last = result
        return _Call(layer, image, residual, result)

    def _input(self) -> _Image:
        rng = self._rng
        if self._last is None or self._spec.a != self._spec.out or rng.random() < 0.1:
            return self._uploaded((*self._size, rng.randint(1, 3 * self._grain)), "a")
        if rng.random() < 0.5:
            return self._last
        whole = rng.choice(self.results)
        start = rng.randrange(0, whole.values.shape[3], self._grain)
        return whole.channels(start, rng.randint(1, 3 * self._grain))

    def _uploaded(self, shape: tuple[int, ...], role: str) -> _Image:
        spec = self._spec
        values = random_values(spec.a if role == "a" else spec.out, shape, self._data)
        given = as_given(spec, {role: values})[role]
        is_image = role == "a" or spec.a == spec.out
        return _Image(self._device.upload(given, "image" if is_image else role), values)

    def _slice(
        self, shape: tuple[int, ...], apart_from: tuple[_Image | None, ...] = ()
    ) -> _Image | None:
        """Often some channels of an earlier result, if any have this shape."""
        slices = (
            whole.channels(start, shape[3])
            for whole in self.results
            for start in range(0, whole.values.shape[3], self._grain)
        )
        found = [
            one
            for one in slices
            if one.values.shape == shape
            and not any(np.shares_memory(one.values, o.values) for o in apart_from if o)
        ]
        return self._rng.choice(found) if found and self._rng.random() < 0.7 else None

    def _problem(self, shape: tuple[int, ...]) -> Problem:
        rng, (images, height, width, channels) = self._rng, shape
        built_in = [name for name in IMAGE_FLAGS if name in self._spec.interface.flag_bits]
        operation = rng.choice(built_in + ["convolution"] * 2 * self._spec.convolution)
        if operation == "max_pool" and height * width < 12 and rng.random() < 0.5:
            y, x = (Axis(size, 2 * size, repeat=2) for size in (height, width))
        else:
            y, x = self._axis(height), self._axis(width)
        groups, m = 1, channels
        if operation == "convolution":
            groups = rng.choice([1, 1, *(n for n in (2, 3) if channels % n == 0)])
            m = rng.choice([self._grain, rng.randint(1, 2 * self._grain)])
        zero = 0 if self._spec.a.is_float else min(rng.randrange(4), self._spec.a.max)
        windows = Windows(operation, y, x, channels // groups, zero)
        return Problem.of_images(windows, m, images, groups)

    def _axis(self, size: int) -> Axis:
        """Most keep the size, so that later calls can share arrays."""
        taps, stride = self._rng.choice([1, 2, 3]), self._rng.choice([1] * 7 + [2])
        axis = Axis(size, -(-size // stride), taps, stride, self._rng.choice([1, 1, 2]))
        return axis._replace(pad=axis.span // 2)
