"""What a run gives: the outputs, what ran where, and how far each output is from onnxruntime's."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class LayerResult:
    """One node with products."""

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


@dataclass(frozen=True)
class Difference:
    """Of one output from the reference. Equal NaNs and infinities count as equal."""

    max_error: float
    #: The largest magnitude in the reference.
    largest: float
    cosine: float

    @classmethod
    def between(cls, ours: Any, theirs: Any) -> Difference | None:
        """None for what is not an array of numbers."""
        if not all(hasattr(x, "dtype") and x.dtype.kind in "biufV" for x in (ours, theirs)):
            return None
        if ours.shape != theirs.shape:
            return cls(np.inf, 0.0, 0.0)
        x, y = ours.astype(np.float64).ravel(), theirs.astype(np.float64).ravel()
        special = ~np.isfinite(y) & ((x == y) | (np.isnan(x) & np.isnan(y)))
        x, y = x[~special], y[~special]
        with np.errstate(all="ignore"):
            norms = np.linalg.norm(x) * np.linalg.norm(y)
            cosine = x @ y / norms if norms else float(np.array_equal(x, y))
            error = np.abs(x - y).max(initial=0)
        return cls(float(error), float(np.abs(y).max(initial=0)), float(cosine))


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
        return {
            "offloaded": self.offloaded,
            "cycles": self.cycles,
            "clock_mhz": self.clock_mhz,
            "kernel_seconds": self.kernel_seconds,
            "cpu_seconds": self.cpu_seconds,
            "layers": [asdict(layer) for layer in self.layers],
            "reference": self.reference,
            "errors": {name: asdict(error) for name, error in self.errors.items()},
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Inference:
        """What `to_dict` kept, which is all but the outputs."""
        layers = tuple(LayerResult(**layer) for layer in fields["layers"])
        errors = {name: Difference(**error) for name, error in fields["errors"].items()}
        figures = fields["cpu_seconds"], fields["clock_mhz"]
        return cls({}, layers, *figures, errors, fields["reference"])

    def rows(self) -> list[tuple[str, ...]]:
        """The table by layer, with its heading."""
        heading = ("layer", "op", "where", "fused", "N x K x M", "cycles", "time", "utilisation")
        return [heading, *map(_row, self.layers)]

    def summary(self) -> list[tuple[str, str]]:
        """The lines under the table, each with its label."""
        time = _time(self.kernel_seconds)
        if self.cycles:
            time = f"{self.cycles:,} cycles, which take {time} at {self.clock_mhz:g} MHz"
        share = f"{self.offloaded:.1%} of the multiply-accumulates"
        if uncounted := [layer.op for layer in self.layers if layer.macs is None]:
            share += f", not counting those in {', '.join(dict.fromkeys(uncounted))}"
        lines = [("kernel", f"{share}; {time}")]
        lines.append(("CPU", f"{_time(self.cpu_seconds)} on this machine, outside the driver"))
        for reason, count in Counter(layer.reason for layer in self.layers if layer.reason).items():
            first = next(layer.name for layer in self.layers if layer.reason == reason)
            others = f" and {count - 1} more" if count > 1 else ""
            lines.append(("on CPU", f"{first}{others}: {reason}"))
        for name, error in self.errors.items():
            figures = f"at most {error.max_error:.3g} among values up to {error.largest:.3g}"
            text = f"{name} differs from {self.reference} by {figures}; cosine {error.cosine:.6f}"
            lines.append(("error", text))
        return lines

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
    for output in outputs:
        stem = re.sub(r"[^\w.-]", "_", output).strip(".")[:200] or "output"
        while f"{stem}.npy".lower() in map(str.lower, names.values()):
            stem += "_"
        names[output] = f"{stem}.npy"
    return names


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
