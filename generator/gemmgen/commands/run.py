"""`run`: an ONNX model, with its products on a design and all else in onnxruntime."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen.base import values
from gemmgen.base.errors import GemmgenError, InputError
from gemmgen.base.files import expand, guarding_inputs, note_input, refuse_inputs, write_file
from gemmgen.base.progress import Progress
from gemmgen.commands.accelerator import accelerator as simulated
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike, SpecLike, as_spec, load_matrix
from gemmgen.inputs.extras import require_onnx
from gemmgen.inputs.run_record import RECORD

if TYPE_CHECKING:
    from gemmgen_runtime.models import Inference, LayerResult, Runner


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
    ok = True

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
            lines.append(
                f"The cycles are predicted, under {under} memory; --backend rtl counts them."
            )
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
    progress: Progress | None = None,
) -> ModelRun:
    """Runs `model`, a path or a `ModelProto`, on `inputs`, each an array or a .npy file.

    The kernel is simulated by `backend` (numpy unless given) under `memory`. Or it is
    `accelerator`, which then keeps the weights for later runs. `quantize` allows a float model on
    an integer or block design. With `compare`, onnxruntime alone runs the model too. `out` is a
    folder for the outputs and the table.
    """
    spec = as_spec(spec)
    quantize = values.option("quantize", quantize, values.boolean)
    compare = values.option("compare", compare, values.boolean)
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"inputs is a {type(inputs).__name__}, but it must map names to arrays")
    if accelerator is not None:
        _require_own(spec, accelerator, backend, memory)
    require_onnx()
    from gemmgen.commands.hints import with_hints
    from gemmgen_runtime.models.graph import load_graph

    name, source = _model(model)
    with ExitStack() as stack, _naming(name):
        # A fault in the files is found before a simulator is built.
        kept = _kept_runners(accelerator).get((name, quantize))
        stamp = _stamp(source, kept[1].graph.files) if kept else None
        graph = kept[1].graph if kept and stamp and kept[0] == stamp else load_graph(source)
        for file in graph.files:
            note_input(file)
        feeds = _feeds(graph, inputs or {})
        targets = _targets(out, graph.outputs)
        device = accelerator
        if accelerator is None:
            backend, memory = backend or "numpy", memory or "ideal"
            device = stack.enter_context(simulated(spec, backend, memory, progress=progress))
        runner = kept[1] if kept and graph is kept[1].graph else _runner(graph, device, quantize)
        _kept_runners(accelerator)[name, quantize] = _stamp(source, graph.files), runner
        inference = runner.run(feeds, compare=compare, progress=progress)
        inference = with_hints(inference, runner, feeds, spec, quantize)
    arrays = {key: path for key, path in targets.items() if _is_array(inference.outputs[key])}
    result = ModelRun(spec, name, backend, inference, arrays, memory)
    if out is not None:
        _save(result, expand(out))
    return result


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
        if key != "multipliers" and built != getattr(spec, key):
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
    from gemmgen_runtime.models import ModelError

    try:
        yield
    except ModelError as fault:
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


def _stamp(source: Any, external: list[Path]) -> object:
    """What changes when the model does."""
    if not isinstance(source, Path):
        return hash(source.SerializeToString())
    stats = (file.stat() for file in (source, *external) if file.exists())
    return [(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats]


def _runner(graph: Any, device: Any, quantize: bool) -> Runner:
    from gemmgen_runtime.models import Runner

    return Runner(graph, device, quantize=quantize)


def _feeds(graph: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    from gemmgen_runtime.models.feeds import check_feeds, declared_type

    types = {info.name: str(declared_type(info)) for info in graph.inputs}
    if "" in inputs and len(types) == 1:  # the only input needs no name
        inputs = {name or next(iter(types)): value for name, value in inputs.items()}
    arrays = {
        name: load_matrix(value, types[name])
        if isinstance(value, str | os.PathLike) and name in types
        else value
        for name, value in inputs.items()
    }
    return check_feeds(graph.inputs, arrays)


def _targets(out: PathLike | None, outputs: list[str]) -> dict[str, Path]:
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
    refuse_inputs(*targets.values(), folder / RECORD)
    return targets


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _save(result: ModelRun, folder: Path) -> None:
    for name, path in result.files.items():
        array = result.outputs[name]
        if array.dtype.type.__module__ != "numpy":  # .npy cannot name bfloat16 and its kind
            array = array.astype(np.float32)
        np.save(data := io.BytesIO(), array.astype(str) if array.dtype.hasobject else array)
        write_file(path, data.getvalue(), force=True)
    write_file(folder / RECORD, json.dumps(result.to_dict(), indent=1) + "\n", force=True)
