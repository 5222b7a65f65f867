"""`generate`: a checked design as a folder of HLS C++, RTL and host code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, guarding_inputs
from gemmgen.base.jinja import render
from gemmgen.base.tree import Changes, write_tree
from gemmgen.base.units import plural
from gemmgen.commands.check import require
from gemmgen.design.keys import is_device_file
from gemmgen.design.spec import Spec
from gemmgen.emit import hls, host
from gemmgen.emit.host.flows import flows
from gemmgen.emit.rtl import project as rtl
from gemmgen.inputs import PathLike, SpecLike, as_spec, dump_spec, load
from gemmgen.rules.result import describe_design
from gemmgen_runtime.interface import OPTION_STEPS

_SPEC = "spec.yaml"
_FOLDERS = {"hls": hls.files, "rtl": rtl.files, "host": host.files}


@dataclass(frozen=True, repr=False)
class Project:
    """What `generate` wrote. `files` are relative to `output`."""

    spec: Spec
    output: Path
    files: tuple[str, ...]
    changes: Changes
    #: The messages of the rules that hold only with a warning.
    warnings: tuple[str, ...]
    ok = True

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "output": str(self.output),
            "spec": self.spec.to_dict(),
            "files": list(self.files),
            **{key: list(names) for key, names in vars(self.changes).items()},
            "warnings": list(self.warnings),
        }

    def __repr__(self) -> str:
        spec, changes = self.spec, self.changes
        unchanged = len(self.files) - len(changes.written)
        counts = [f"{plural(len(changes.written), 'file')} written"]
        if unchanged:
            counts.append(f"{unchanged} up to date")
        if changes.removed:
            counts.append(f"{len(changes.removed)} removed")
        return "\n".join(
            [
                *(f"warning: {warning}" for warning in self.warnings),
                *(
                    f"note: {name} is no longer generated; your edit is kept"
                    for name in changes.kept
                ),
                f"{spec.name}: {describe_design(spec)}",
                f"{self.output}: {', '.join(counts)}. Start with its README.md.",
            ]
        )


@guarding_inputs()
def generate(
    spec: SpecLike, output: PathLike, *, b: Any = None, force: bool = False, **epilogue: Any
) -> Project:
    """Checks the design, then writes the target's hls/ and rtl/, host/, spec.yaml and a README.

    A stream block has no host/. `b`, an array or a file, builds its weights in, and with them the
    epilogue's values, which are named as in `simulate`.

    Raises `DesignError` if a rule refuses the design, and `InputError` if a file that the user
    wrote or edited is in the way and `force` is not set. Either way nothing is written.
    """
    if unknown := sorted(epilogue.keys() - OPTION_STEPS.keys()):
        raise TypeError(f"generate() got an unexpected keyword argument {unknown[0]!r}")
    spec = as_spec(spec)
    options = {name: value for name, value in epilogue.items() if value is not None}
    if not spec.is_stream_block and (b is not None or options):
        raise InputError(
            f"{'b' if b is not None else next(iter(options))} is given, but only a stream block "
            "has values built in; set ports: stream and weights: [K, M], or give it to each call"
        )
    if not os.fspath(output):
        raise InputError("output is empty, but it must name a folder, such as build")
    root = expand(output)
    warnings = [f"{rule.name}: {rule.message}" for rule in require(spec).warnings]
    files = project_files(spec, b, options, warnings)
    names = tuple(sorted(files))
    adopted = [_SPEC] if _is_own_version(root / _SPEC, spec, files) else []
    for name in adopted:
        del files[name]
    changes = write_tree(root, files, force=force, adopted=adopted)
    return Project(spec, root, names, changes, tuple(warnings))


def project_files(
    spec: Spec,
    b: Any = None,
    options: Mapping[str, Any] | None = None,
    notes: list[str] | None = None,
) -> dict[str, bytes]:
    """Every file of the project, by its relative path. This does not check the design."""
    if spec.is_stream_block:
        from gemmgen.commands.stream_block.generate import block_files  # it imports numpy

        texts = block_files(spec, b, options or {}, [] if notes is None else notes)
    else:
        texts = _kernel_files(spec)
    texts[_SPEC] = dump_spec(spec)
    copies = {}
    if spec.device and is_device_file(spec.device):
        # A copy keeps the project whole when it moves. Its file name is the device's default name.
        source = Path(spec.device)
        copy = Path("device", source.name)
        copies[copy.as_posix()] = source.read_bytes()
        texts[_SPEC] = dump_spec(spec, device=copy.as_posix())
    return {name: text.encode() for name, text in texts.items()} | copies


def _kernel_files(spec: Spec) -> dict[str, str]:
    folders = [folder for folder in _FOLDERS if folder in (*spec.outputs, "host")]
    texts = {f"{f}/{name}": text for f in folders for name, text in _FOLDERS[f](spec).items()}
    texts["README.md"] = render(
        "project/README.md.j2", spec=spec, flows=flows(spec), files=[*texts]
    )
    return texts


@guarding_inputs()  # the file that it looks at is not one of the command's inputs
def _is_own_version(path: Path, spec: Spec, files: Mapping[str, bytes]) -> bool:
    """Whether `path` says the same in the user's words, as when they edit it and regenerate."""
    try:
        return path.is_file() and path.read_bytes() != files[_SPEC] and load(path) == spec
    except (InputError, OSError):
        return False
