"""`run`: an ONNX model, with its products on a design and all else in onnxruntime."""

from __future__ import annotations

import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen.base import values
from gemmgen.base.errors import GemmgenError, InputError
from gemmgen.base.files import (
    expand,
    guarding_inputs,
    note_input,
    refuse_inputs,
    replacing,
    writing,
)
from gemmgen.base.progress import Progress
from gemmgen.commands.accelerator import accelerator as simulated
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import require_memory_kernel
from gemmgen.inputs import PathLike, SpecLike, as_spec, load_matrix
from gemmgen.inputs.extras import require_onnx
from gemmgen.inputs.run_record import RECORD, is_record

if TYPE_CHECKING:
    from gemmgen_runtime.models import Inference, LayerResult, Runner

#: A smaller file can be replaced within one tick of its clock, so its content is looked at too.
_CHECKSUMMED_BYTES = 16 << 20


@dataclass(frozen=True, repr=False)
class ModelRun:
    spec: Spec
    model: str
    #: None where the caller gave an accelerator.
    backend: str | None
    inference: Inference
    #: The file of each output, if they were saved.
    files: Mapping[str, Path]
    #: The memory model that the cycles are for. None where the caller gave an accelerator.
    memory: str | None = None

    @property
    def ok(self) -> bool:
        """False if an output differs from onnxruntime's by more than its tolerance."""
        return self.inference.ok

    @property
    def outputs(self) -> dict[str, Any]:
        return self.inference.outputs

    @property
    def layers(self) -> tuple[LayerResult, ...]:
        """One for each node with products."""
        return self.inference.layers

    @property
    def offloaded(self) -> float:
        """The share of the model's multiply-accumulates that the kernel did."""
        return self.inference.offloaded

    @property
    def cycles(self) -> int:
        return self.inference.cycles

    @property
    def launches(self) -> int | None:
        """How often a unit was started in one inference."""
        return self.inference.launches

    @property
    def transferred(self) -> dict[str, int] | None:
        """The bytes that one inference moved, under "to_device" and "from_device"."""
        return self.inference.transferred

    @property
    def host_seconds(self) -> float | None:
        """The time of one inference, with the driver but without the waits for the kernel."""
        return self.inference.host_seconds

    @property
    def errors(self) -> dict[str, Any]:
        """How far each output is from that of onnxruntime alone."""
        return self.inference.errors

    def to_dict(self) -> dict[str, Any]:
        outputs = {
            name: {
                "shape": list(getattr(value, "shape", ())),
                "dtype": str(getattr(value, "dtype", type(value).__name__)),
                "file": str(self.files[name]) if name in self.files else None,
            }
            for name, value in self.outputs.items()
        }
        head = {"ok": self.ok, "spec": self.spec.to_dict(), "model": self.model}
        head["memory"] = self.memory
        fields = {**head, "backend": self.backend, "outputs": outputs, **self.inference.to_dict()}
        return dict(json.loads(json.dumps(fields)))

    def __repr__(self) -> str:
        lines = [repr(self.inference)]
        if self.backend in ("numpy", "hls") and self.cycles:
            under = "ideal" if self.memory == "hostile" else self.memory
            remark = "--backend rtl counts them"
            remark = "they are the C++'s, given II=1" if self.spec.target == "hls" else remark
            lines.append(f"The cycles are predicted, under {under} memory; {remark}.")
        elif self.backend and self.cycles:
            lines.append(f"The cycles were counted in the RTL, under {self.memory} memory.")
        if self.files:
            lines.append(f"Wrote {', '.join(map(str, self.files.values()))}.")
        return "\n".join(lines)


@guarding_inputs()
def run(
    spec: SpecLike,
    model: Any,
    inputs: Mapping[str, Any] | None = None,
    *,
    out: PathLike | None = None,
    backend: str | None = None,
    memory: str | None = None,
    accelerator: Any = None,
    quantize: bool = False,
    compare: bool = True,
    tolerance: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> ModelRun:
    """Runs `model`, a path or a `ModelProto`, on `inputs`, each an array or a .npy file.

    The kernel is simulated by `backend` (numpy unless given) under `memory`. Or it is
    `accelerator`, which then keeps the weights for later runs. `quantize` allows a float model on
    an integer or block design. With `compare`, onnxruntime alone runs the model too, and `ok` is
    false if an output's relative error is above `tolerance`. `out` is a folder for the outputs and
    the table, in which only `force` replaces files that no run wrote.
    """
    spec = as_spec(spec)
    require_memory_kernel(spec, "run", "that takes each layer's weights from memory")
    quantize = values.option("quantize", quantize, values.boolean)
    compare = values.option("compare", compare, values.boolean)
    force = values.option("force", force, values.boolean)
    tolerance = None if tolerance is None else values.option("tolerance", tolerance, _tolerance)
    if tolerance is not None and not compare:
        raise InputError("tolerance is given, but nothing is compared; leave one of the two out")
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"inputs is a {type(inputs).__name__}, but it must map names to arrays")
    if accelerator is not None:
        _require_own(spec, accelerator, backend, memory)
    require_onnx()
    from gemmgen.commands.hints import with_hints
    from gemmgen_runtime.models import Runner
    from gemmgen_runtime.models.graph import load_graph

    name, source = _model(model)
    with ExitStack() as stack, _naming(name):
        # A fault in the files is found before a simulator is built.
        runners, key = _kept_runners(accelerator), (name, quantize)
        stamp = [] if accelerator is None else [_stamp(source)]
        kept_stamp, runner = runners.get(key, (None, None))
        if runner and kept_stamp != [*stamp, *map(_stamp, runner.graph.files)]:
            del runners[key]  # the old weights leave the device before the new ones come
            runner = None
        graph = runner.graph if runner else load_graph(source, given=inputs or ())
        graph.source = source
        for file in graph.files:
            note_input(file)
        feeds = _feeds(graph, inputs or {})
        targets = _targets(out, graph.outputs, force)
        device = accelerator
        if accelerator is None:
            backend, memory = backend or "numpy", memory or ("device" if spec.board else "ideal")
            device = stack.enter_context(simulated(spec, backend, memory, progress=progress))
        if runner is None:
            runner = Runner(graph, device, quantize=quantize)
            runners[key] = [*stamp, *map(_stamp, graph.files)], runner
        # A loop over tokens on a kept accelerator must not run each of them twice.
        warm = compare or not runner.has_run
        inference = runner.run(
            feeds, compare=compare, tolerance=tolerance, warm=warm, progress=progress
        )
        inference = with_hints(inference, runner, feeds, spec, quantize)
    arrays = {key: path for key, path in targets.items() if _is_array(inference.outputs[key])}
    result = ModelRun(spec, name, backend, inference, arrays, memory)
    if out is not None:
        _save(result, expand(out))
    return result


def _tolerance(value: Any) -> float:
    number = math.inf if value == math.inf else values.number(value)
    if number is None or number < 0:
        raise ValueError("it must be a relative error of 0 or more, such as 0.01")
    return float(number)


def _require_own(spec: Spec, accelerator: Any, backend: str | None, memory: str | None) -> None:
    if backend is not None or memory is not None:
        raise InputError("an accelerator has its own backend and memory; leave those out")
    if not hasattr(accelerator, "design"):
        raise InputError(
            f"accelerator is a {type(accelerator).__name__}, but it must be what "
            "gemmgen.accelerator returns, or a generated driver's Accelerator"
        )
    for key in accelerator.design.KEYS:
        built = getattr(accelerator.design, key)
        if built != getattr(spec, key):
            raise InputError(
                f"{key} is {getattr(spec, key)}, but the accelerator was built with {built}; "
                "pass its own spec"
            )


def _model(model: Any) -> tuple[str, Any]:
    """Its name for messages, and what the runner takes."""
    from onnx import ModelProto

    if isinstance(model, ModelProto):
        return "model", model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model is a {type(model).__name__}, but it must be an .onnx file's path")
    note_input(model)
    return os.fspath(model), expand(model)


@contextmanager
def _naming(model: str) -> Iterator[None]:
    """Turns the runner's and the driver's failures into gemmgen's."""
    from gemmgen_runtime.models.errors import DriverError, ModelError

    try:
        yield
    except (ModelError, DriverError) as fault:
        raise InputError(f"{model}: {fault}") from None
    except MemoryError:
        raise InputError(f"{model}: it does not fit this machine's free memory") from None
    except GemmgenError:
        raise
    except (RuntimeError, TimeoutError) as failure:
        raise GemmgenError(f"{model}: the kernel failed: {failure}") from failure


def _kept_runners(accelerator: Any) -> dict[tuple[str, bool], tuple[object, Runner]]:
    """The models whose weights a caller's accelerator holds. They live as long as it does."""
    return {} if accelerator is None else vars(accelerator).setdefault("_runners", {})


def _stamp(source: Any) -> object:
    """What changes when a model or one of its files does, even if a copy keeps the old date."""
    if not isinstance(source, Path):
        return hash(source.SerializeToString())
    try:
        stat = source.stat()
        is_small = source.is_file() and stat.st_size <= _CHECKSUMMED_BYTES
        checksum = zlib.crc32(source.read_bytes()) if is_small else None
    except OSError:
        return object()  # equal to nothing, so that loading reports the cause
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, checksum


def _feeds(graph: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    from gemmgen_runtime.models.feeds import check_feeds, declared_type, with_true_names

    named = with_true_names(inputs, graph)
    wanted = graph.inputs_for(named)
    types = {info.name: str(declared_type(info)) for info in wanted}
    arrays = {
        name: load_matrix(value, types[name])
        if isinstance(value, str | os.PathLike) and name in types
        else value
        for name, value in named.items()
    }
    return check_feeds(wanted, arrays)


def _targets(out: PathLike | None, outputs: list[str], force: bool) -> dict[str, Path]:
    """The file for each output. Whatever could stop the saving is found here, before the run."""
    from gemmgen_runtime.models.result import file_names

    if out is None:
        return {}
    folder = expand(out)
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (os.fspath(out) and existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(
            f"out is {os.fspath(out)!r}, but it must be a folder that you may write to"
        )
    targets = {name: folder / file for name, file in file_names(outputs).items()}
    paths = folder / RECORD, *targets.values()
    refuse_inputs(*paths)
    may_replace = force or is_record(folder / RECORD)
    for path in filter(os.path.exists, paths):
        if not path.is_file():
            raise InputError(f"{path}: this is not a file; move it, or choose another folder")
        if not may_replace:
            raise InputError(
                f"{path}: already exists, and `gemmgen run` did not write it; "
                "choose another folder, or pass --force"
            )
    return targets


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _save(result: ModelRun, folder: Path) -> None:
    """No file is replaced until all are written."""
    from gemmgen_runtime.models.result import write_output

    with ExitStack() as drafts, writing(folder):
        for name, path in result.files.items():
            with drafts.enter_context(replacing(path)).open("wb") as file:
                write_output(file, result.outputs[name])
        text = json.dumps(result.to_dict(), indent=1, allow_nan=False) + "\n"
        drafts.enter_context(replacing(folder / RECORD)).write_text(text)
