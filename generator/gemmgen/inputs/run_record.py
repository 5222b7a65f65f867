"""The record that `run` leaves beside a model's outputs, read back for `report`."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import expand
from gemmgen.base.tables import Table
from gemmgen.base.text import read_text
from gemmgen.design.problem import OWN_STEPS, Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs.extras import require_onnx
from gemmgen_runtime.windows import Windows

if TYPE_CHECKING:
    from gemmgen_runtime.models.result import LayerResult

RECORD = "run.json"


@dataclass(frozen=True)
class RunRecord:
    model: str
    backend: str | None
    table: Table
    #: The lines under the table, each with its label.
    summary: list[tuple[str, str]]
    #: The layers that the kernel did.
    work: list[Problem]


def is_record(path: Path) -> bool:
    """Whether `run` wrote this file."""
    if not (path.is_file() and path.stat().st_size <= limits.RUN_RECORD_BYTES):
        return False
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, RecursionError, ValueError):
        return False
    return isinstance(fields, dict) and {"spec", "model", "offloaded", "layers"} <= fields.keys()


def _counts(values: list[int]) -> list[int]:
    if not all(isinstance(value, int) and 0 <= value < 1 << 32 for value in values):
        raise ValueError
    return values


def _problem(layer: LayerResult, spec: Spec) -> Problem | None:
    if layer.walk:
        windows, groups = Windows.from_dict(layer.walk["windows"]), layer.walk["groups"]
        if not isinstance(groups, int) or groups < 1:
            raise ValueError
        sizes = Problem.of_images(windows, layer.walk["m"], layer.walk["images"], groups)
        sizes = replace(sizes, is_bare=not (windows.has_weights or "requantize" in layer.fused))
    elif layer.call:
        n, k, m = _counts(layer.call["shape"])
        sizes = Problem(n, k, m)
    elif layer.shape:
        sizes = Problem(*layer.shape, batch=layer.batch)
    else:
        return None
    if layer.call:
        a, c = _counts(layer.call["pitches"])
        sizes = replace(sizes, pitches=(a, c))
    # A network's layers never transpose A.
    layout = next((x for x in spec.layouts if x[0] == "N" or not layer.call), spec.layouts[0])
    table, residual = (step in layer.fused for step in OWN_STEPS)
    return replace(sizes, layout=layout, name=layer.name, table=table, residual=residual)


def read_run(run: Any, spec: Spec) -> RunRecord:
    """`run` is what `gemmgen.run` returned for this design, or the folder that it wrote."""
    require_onnx()
    from gemmgen_runtime.models import Inference

    source, text = "run", ""
    if hasattr(run, "to_dict"):
        text = json.dumps(run.to_dict())
    elif isinstance(run, str | os.PathLike):
        source = os.path.join(run, RECORD) if expand(run).is_dir() else os.fspath(run)
        text = read_text(source, limits.RUN_RECORD_BYTES)
    try:
        fields = json.loads(text)
        inference, ran = Inference.from_dict(fields), dict(fields["spec"])
        heading, *rows = inference.rows()
        on_kernel = (layer for layer in inference.layers if layer.where == "kernel")
        work = [problem for layer in on_kernel if (problem := _problem(layer, spec))]
        table = Table(heading, rows, left=5)
        record = RunRecord(fields["model"], fields["backend"], table, inference.summary(), work)
        texts = [record.model, record.backend or "", *chain(*rows, *record.summary)]
        "".join(texts).encode()  # only text, and only what a page can hold
    except (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise InputError(f"{source}: this is not what `gemmgen run` gave; run it again") from None
    free = {"device", "allow_wrap", "target"}
    if "allow_wrap" not in ran:  # the record is from a release with narrower default sums
        free |= {"acc_dtype", "out_dtype", "bus_bytes", "a_width"} - spec.given.keys()
    for key, value in spec.to_dict().items():
        # A record lacks the keys that are newer than itself.
        if key not in free and ran.get(key, value) != value:
            raise InputError(
                f"{source}: that run had {key} {ran.get(key)}, but this design has {value}; "
                "give the same spec, or run it again"
            )
    return record
