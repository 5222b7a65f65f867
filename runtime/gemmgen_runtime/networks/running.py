"""A network's plan on the device: its weights, its buffers, and a program for each stage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gemmgen_runtime.models.errors import Misplanned
from gemmgen_runtime.models.geometry import Shape, driver_options
from gemmgen_runtime.models.kernel import Kernel
from gemmgen_runtime.models.result import LayerResult
from gemmgen_runtime.models.routines import on_host
from gemmgen_runtime.models.weights import Array

from .arguments import Arguments
from .folding import Folder
from .parts import DeviceLayer, Image, Network, Stage, Tensor


class LoadedNetwork:
    """`weights` keeps what is on the device, for the plans of other shapes to share."""

    def __init__(
        self,
        kernel: Kernel,
        plan: Network,
        arguments: Mapping[DeviceLayer, Arguments],
        weights: dict[Hashable, Any],
    ) -> None:
        self.plan, self._kernel, self._weights = plan, kernel, weights
        self._dtype = kernel.design.a.dtype
        self._buffers = self._allocated()
        self._calls = {layer: self._call(layer, arguments[layer]) for layer in plan.layers}
        folds = {layer.source: layer.fold for layer in plan.layers if layer.fold}
        self._folders = {
            tensor.image: Folder(tensor, folds[tensor.image], self._dtype)
            for stage in plan.stages
            for tensor in stage.inputs
            if tensor.image in folds
        }
        self._rows: dict[Stage, list[LayerResult]] = {}
        self._programs: dict[Stage, Any] = {}
        #: What the host sent in the last inference.
        self._sent: dict[str, Array] = {}
        #: While the layers are watched: those inputs, and a copy of all that the layers wrote.
        self._watched: tuple[dict[str, Array], dict[Image, Array]] | None = None

    def run(self, stage: Stage, tensors: dict[str, Any]) -> list[LayerResult]:
        """Adds its outputs to `tensors`. The first run takes a layer at a time, to count cycles."""
        kernel = self._kernel
        self._sent |= {one.name: on_host(tensors[one.name]) for one in stage.inputs}
        self._send(stage, self._sent)
        if stage not in self._rows:
            self._rows[stage] = self._run_singly(stage, self._sent)
            calls = [self._calls[layer] for layer in stage.layers]
            self._programs[stage], kernel.has_planned = kernel.record(calls), True
        elif program := self._programs[stage]:
            kernel.replay(program)
        else:
            with kernel.in_driver:
                for layer in stage.layers:
                    self._calls[layer]()
        for tensor in stage.outputs:
            tensors[tensor.name] = _as_tensor(self._fetched(tensor.image), tensor)
        return self._rows[stage]

    def row(self, layer: DeviceLayer) -> LayerResult:
        """The very object that `run` gives for the layer."""
        stage = next(stage for stage in self._rows if layer in stage.layers)
        return self._rows[stage][stage.layers.index(layer)]

    def watch(self, is_on: bool) -> None:
        """Whether `held` will be asked for after the next inference."""
        self._watched = ({}, {}) if is_on else None

    def held(self) -> dict[str, Array]:
        """Each tensor of the last inference that the device was sent or made.

        Buffers are reused, so unless that inference took a layer at a time, the layers run again.
        """
        assert self._watched is not None
        sent, images = self._watched
        if not all(layer.output.root in images for layer in self.plan.layers):
            with self._kernel.accelerator.uncounted():
                for stage in self.plan.stages:
                    self._send(stage, self._sent)
                    self._run_singly(stage, self._sent)
        self._watched, held = None, self.plan.held
        return sent | {t.name: _as_tensor(images[t.image.root][..., t.image.span], t) for t in held}

    def _send(self, stage: Stage, given: Mapping[str, Array]) -> None:
        for tensor in stage.inputs:
            values = np.asarray(given[tensor.name])
            if (values.shape, values.dtype) != (tensor.shape, tensor.dtype):
                raise Misplanned(tensor.name)
            values = _retyped(values, self._dtype)
            if folder := self._folders.get(tensor.image):
                values = folder(values)
            else:
                values = np.moveaxis(values, 1, -1).reshape(tensor.image.shape)
            with self._kernel.in_driver:
                self._buffers[tensor.image][...] = values

    def _run_singly(self, stage: Stage, given: Mapping[str, Array]) -> list[LayerResult]:
        kernel, device, rows = self._kernel, self._kernel.accelerator, []
        for layer in stage.layers:
            cycles, waited = device.cycles, device.waited
            with kernel.in_driver:
                self._calls[layer]()
            row = replace(_row(layer), seconds=device.waited - waited)
            rows.append(row.with_cycles(device.cycles - cycles, kernel.design))
            if self._watched:
                root, (sent, images) = layer.output.root, self._watched
                sent |= {tensor.name: given[tensor.name] for tensor in stage.inputs}
                copy = images.setdefault(root, np.zeros(root.shape, self._dtype))
                with device.uncounted():
                    copy[..., layer.output.span] = self._fetched(layer.output)
        return rows

    def _fetched(self, image: Image) -> Array:
        with self._kernel.in_driver:
            return np.asarray(self._array(image).numpy())

    def _array(self, image: Image) -> Any:
        buffer = self._buffers[image.root]
        return buffer[..., image.span] if image.whole else buffer

    def _allocated(self) -> dict[Image, Any]:
        """A result takes the buffer of an earlier one of its shape that nothing will read again."""
        uses: list[list[Image]] = []
        for stage in self.plan.stages:
            uses += [[image.root for image in (*x.reads, x.output)] for x in stage.layers]
            uses.append([tensor.image.root for tensor in stage.outputs])
        last = {image: at for at, images in enumerate(uses) for image in images}
        # The driver checks a program's sums anew whenever the host writes where a call does.
        sent = [tensor.image for stage in self.plan.stages for tensor in stage.inputs]
        buffers = {image: self._kernel.empty(image.shape) for image in sent}
        idle: dict[Shape, list[Any]] = defaultdict(list)
        for at, images in enumerate(uses):
            for image in images:
                if image not in buffers:
                    free = idle[image.shape]
                    buffers[image] = free.pop() if free else self._kernel.empty(image.shape)
            for image in dict.fromkeys(images):
                if last[image] == at and image not in sent:
                    idle[image.shape].append(buffers[image])
        return buffers

    def _call(self, layer: DeviceLayer, arguments: Arguments) -> Callable[[], Any]:
        device, windows = self._kernel.accelerator, layer.windows

        def array(image: Image) -> Any:
            return self._array(image) if windows else self._array(image).reshape(-1, image.channels)

        x, options = array(layer.source), {"out": array(layer.output)}
        for name, value in arguments.options.items():
            is_array = isinstance(value, np.ndarray)
            options[name] = self._kept((name, value.tobytes()), value, name) if is_array else value
        if layer.residual:
            options["residual"] = array(layer.residual.image)
        if (weights := arguments.weights) is not None:
            patch = layer.fold and (layer.fold.y.taps, layer.fold.x.taps)
            origin = layer.product.layer.output if layer.product else weights.tobytes()
            key = origin, weights.shape, patch
            if windows is None:
                return partial(device.matmul, x, self._kept(key, weights, "b"), **options)
        assert windows is not None
        if windows.y.repeat * windows.x.repeat > 1:
            return partial(device.upsample, x, (windows.y.repeat, windows.x.repeat), **options)
        options |= driver_options(windows.y, windows.x)
        if windows.operation != "max_pool":
            options["pad_value"] = layer.input_zero + self._kernel.design.a.min
        if weights is None:
            kind, size = windows.operation.removesuffix("_pool"), (windows.y.taps, windows.x.taps)
            return partial(device.pool, x, kind, size, **options)
        groups = layer.source.channels // weights.shape[2]
        kept = self._kept(key, weights, "filter", groups=groups)
        return partial(device.convolve, x, kept, **options)

    def _kept(self, key: Hashable, values: Array, role: str, **options: int) -> Any:
        if (role, key) not in self._weights:
            self._weights[role, key] = self._kernel.upload(values, role, **options)
        return self._weights[role, key]


def _row(layer: DeviceLayer) -> LayerResult:
    """A product has the model's own sizes, however the device does it."""
    row = LayerResult(layer.name, layer.op, "kernel", macs=0, fused=layer.steps)
    row = replace(row, call={"shape": layer.sizes, "pitches": layer.pitches})
    if layer.windows:
        row = row.with_walk(layer.windows, layer.sizes[2], layer.source.shape[0], layer.groups)
    return row.with_sizes(layer.product.geometry) if layer.product else row


def _retyped(values: Array, dtype: np.dtype[Any]) -> Array:
    """The same levels in the other type of byte."""
    return values if values.dtype == dtype else (values.view(np.uint8) ^ 0x80).view(dtype)


def _as_tensor(image: Array, tensor: Tensor) -> Array:
    return np.moveaxis(_retyped(image, tensor.dtype), -1, 1).reshape(tensor.shape)
