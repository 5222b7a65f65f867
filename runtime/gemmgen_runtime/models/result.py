"""What a run gives: the outputs, what ran where, and how far each output is from onnxruntime's."""

from __future__ import annotations

import math
import re
import textwrap
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, count
from typing import Any

import numpy as np

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.windows import Windows

from .geometry import Geometry
from .verdict import Difference
from .weights import integer_range, is_native

#: File systems allow a name 255 bytes.
_STEM_BYTES = 200
_COSTS = ("host_seconds", "launches", "transferred", "is_warm", "onnxruntime_seconds")


@dataclass(frozen=True)
class LayerResult:
    """One node with products, or another layer of a network."""

    name: str
    op: str
    #: "kernel" or "cpu".
    where: str
    #: Why it ran on the CPU, and the spec keys that would move it.
    reason: str | None = None
    fix: dict[str, Any] = field(default_factory=dict)
    #: N, K and M of each of its `batch` products.
    shape: tuple[int, int, int] | None = None
    batch: int = 1
    #: Multiply-accumulates; None where they cannot be counted.
    macs: int | None = None
    #: None on the CPU, and on a kernel that has no counters.
    cycles: int | None = None
    #: The cycles at the design's clock; without cycles, the time that was measured.
    seconds: float = 0.0
    utilization: float | None = None
    #: The epilogue steps that the kernel did.
    fused: tuple[str, ...] = ()
    #: For a layer of a network that was compared: the most steps by which a value of its result
    #: differs from what the graph's nodes make of the same input.
    steps_off: int | None = None
    #: Where the kernel slid windows over an image: the `windows`, the number of `images` and
    #: `groups`, and the `m` channels that each group gives.
    walk: dict[str, Any] | None = None
    #: For a layer of a network: the `shape` that the kernel ran, which may not be the model's, and
    #: the `pitches` of its input and its result where those are slices.
    call: dict[str, Any] | None = None

    @property
    def ok(self) -> bool:
        return (self.steps_off or 0) <= 1

    def with_sizes(self, geometry: Geometry) -> LayerResult:
        sizes, batch = (geometry.n, geometry.k, geometry.m), geometry.batch
        return replace(self, shape=sizes, batch=batch, macs=batch * math.prod(sizes))

    def with_walk(self, windows: Windows, m: int, images: int, groups: int) -> LayerResult:
        walk = {"windows": windows.to_dict(), "m": m, "images": images, "groups": groups}
        return replace(self, walk=walk)

    def with_cycles(self, cycles: int, design: Machine) -> LayerResult:
        """A kernel that has no counters gives 0."""
        if not cycles:
            return self
        seconds, used = cycles / design.clock_mhz / 1e6, (self.macs or 0) / design.all_multipliers
        return replace(self, cycles=cycles, seconds=seconds, utilization=used / cycles)


@dataclass(frozen=True, repr=False)
class Inference:
    outputs: dict[str, Any]
    layers: tuple[LayerResult, ...]
    #: All the time outside the driver: onnxruntime, im2col and the steps that were not fused.
    cpu_seconds: float
    clock_mhz: float
    #: By output. Empty if nothing was compared.
    errors: dict[str, Difference] = field(default_factory=dict)
    #: What the outputs were compared with.
    reference: str | None = None
    #: All the time but the waits for the kernel. Records of version 1 lack this and the rest.
    host_seconds: float | None = None
    launches: int | None = None
    #: Bytes, under "to_device" and "from_device".
    transferred: dict[str, int] | None = None
    #: Whether it only replayed a plan.
    is_warm: bool | None = None
    #: A warm inference of onnxruntime alone, with its optimiser. None if that did not run.
    onnxruntime_seconds: float | None = None

    @property
    def ok(self) -> bool:
        """False if an output differs from the reference by more than its tolerance.

        It is false too if a layer of a network is more than one step off.
        """
        return all(error.ok for error in self.errors.values()) and all(x.ok for x in self.layers)

    @property
    def offloaded(self) -> float:
        """The share of the model's multiply-accumulates that the kernel did."""
        on_kernel = [layer for layer in self.layers if layer.where == "kernel"]
        if total := sum(layer.macs or 0 for layer in self.layers):
            return sum(layer.macs or 0 for layer in on_kernel) / total
        return len(on_kernel) / max(len(self.layers), 1)

    @property
    def cycles(self) -> int:
        return sum(layer.cycles or 0 for layer in self.layers)

    @property
    def kernel_seconds(self) -> float:
        return sum(layer.seconds for layer in self.layers if layer.where == "kernel")

    def to_dict(self) -> dict[str, Any]:
        """JSON has no infinity, so a figure that is not finite is None."""
        errors = {
            name: {key: x if math.isfinite(x) else None for key, x in asdict(error).items()}
            for name, error in self.errors.items()
        }
        return {
            "ok": self.ok,
            "offloaded": self.offloaded,
            "cycles": self.cycles,
            "clock_mhz": self.clock_mhz,
            "kernel_seconds": self.kernel_seconds,
            "cpu_seconds": self.cpu_seconds,
            **{name: getattr(self, name) for name in _COSTS},
            "layers": [asdict(layer) for layer in self.layers],
            "reference": self.reference,
            "errors": errors,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Inference:
        """What `to_dict` kept, which is all but the outputs."""
        layers = tuple(LayerResult(**layer) for layer in fields["layers"])
        errors = {
            name: Difference(**{key: math.inf if x is None else x for key, x in error.items()})
            for name, error in fields["errors"].items()
        }
        figures = fields["cpu_seconds"], fields["clock_mhz"]
        return cls({}, layers, *figures, errors, fields["reference"], *map(fields.get, _COSTS))

    def rows(self) -> list[tuple[str, ...]]:
        """The table by layer, with its heading."""
        heading = ("layer", "op", "where", "fused", "N x K x M", "cycles", "time", "utilisation")
        return [heading, *map(_row, self.layers)]

    def summary(self) -> list[tuple[str, str]]:
        """The lines under the table, each with its label."""
        lines = []
        for reason, times in Counter(layer.reason for layer in self.layers if layer.reason).items():
            first = next(layer.name for layer in self.layers if layer.reason == reason)
            others = f" and {times - 1} more" if times > 1 else ""
            lines.append(("on CPU", f"{first}{others}: {reason}"))
        for name, error in self.errors.items():
            figures = f"at most {error.max_error:.3g} among values up to {error.largest:.3g}"
            text = f"{name} differs from {self.reference} by {figures}; cosine {error.cosine:.6f}"
            lines.append(("error", text))
        wrong = [layer for layer in self.layers if not layer.ok]
        if any(layer.steps_off is not None for layer in self.layers) and not wrong:
            text = "each that stays on the device is within one step of the graph's own arithmetic"
            lines.append(("layers", text))
        lines += self._costs()
        for layer in wrong:
            text = f"{layer.name} is {layer.steps_off} steps from the graph's own arithmetic"
            lines.append(("FAILED", f"{text}, but a layer may be one step off at most"))
        for name, error in self.errors.items():
            if not error.ok:
                figures = f"{error.relative:.3g}, but the tolerance is {error.tolerance:.3g}"
                text = f"{name} counts as wrong: its relative error is {figures}"
                lines.append(("FAILED", f"{text}. Use wider types, or raise --tolerance"))
        return lines

    def _costs(self) -> list[tuple[str, str]]:
        time = _time(self.kernel_seconds)
        if self.cycles:
            time = f"{self.cycles:,} cycles, which take {time} at {self.clock_mhz:g} MHz"
        share = f"{self.offloaded:.1%} of the multiply-accumulates"
        if uncounted := [layer.op for layer in self.layers if layer.macs is None]:
            share += f", not counting those in {', '.join(dict.fromkeys(uncounted))}"
        kernel, host = ("kernel", f"{share}; {time}"), self.host_seconds
        if host is None or self.transferred is None:
            return [kernel, ("host", f"{_time(self.cpu_seconds)}, outside the driver")]
        launches = f"{self.launches:,} launch" + "es" * (self.launches != 1)
        moved = "{to_device:,} bytes to the device and {from_device:,} back"
        total = f"{_time(self.kernel_seconds + host)} for one "
        total += "warm inference" if self.is_warm else "inference, with its planning"
        if self.onnxruntime_seconds is not None:
            total += f"; onnxruntime alone takes {_time(self.onnxruntime_seconds)} on this machine"
        spent = f"{_time(host)} on this machine, driver included"
        moved = moved.format(**self.transferred)
        return [kernel, ("host", f"{spent}; {launches}; {moved}"), ("total", total)]

    def __repr__(self) -> str:
        rows = self.rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        row_format = "  ".join(f"{{:{'<' if at < 5 else '>'}{w}}}" for at, w in enumerate(widths))
        table = [row_format.format(*row).rstrip() for row in rows] if self.layers else []
        lines = [
            textwrap.fill(
                text,
                100,
                initial_indent=f"{name:<8}",
                subsequent_indent=" " * 8,
                break_on_hyphens=False,
            )
            for name, text in self.summary()
        ]
        return "\n".join([*table, "", *lines]).strip()


def file_names(outputs: list[str]) -> dict[str, str]:
    """A .npy file for each output. A tensor's name may hold anything, such as slashes."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for output in outputs:
        plain = re.sub(r"[^\w.-]", "_", output).strip(".")
        stem = plain.encode()[:_STEM_BYTES].decode(errors="ignore") or "output"
        endings = chain(["", "_"], (f"_{number}" for number in count(2)))
        files = (f"{stem}{ending}.npy" for ending in endings)
        names[output] = next(file for file in files if file.lower() not in taken)
        taken.add(names[output].lower())
    return names


def write_output(file: Any, array: Any) -> None:
    """As .npy, which can name neither bfloat16 and its kind nor Python's strings."""
    if not is_native(array.dtype):
        array = array.astype(np.int8 if integer_range(array.dtype.name) else np.float32)
    np.save(file, array.astype(str) if array.dtype.hasobject else array)


def _time(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} us"


def _row(layer: LayerResult) -> tuple[str, ...]:
    shape = " x ".join(map(str, layer.shape or ())) or "-"
    return (
        layer.name,
        layer.op,
        layer.where,
        ",".join(layer.fused) or "-",
        shape if layer.batch == 1 else f"{shape}, batch {layer.batch}",
        "-" if layer.cycles is None else f"{layer.cycles:,}",
        _time(layer.seconds),
        "-" if layer.utilization is None else f"{layer.utilization:.1%}",
    )
