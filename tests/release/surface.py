"""All that a program can name: parameters, flags and JSON fields.

At a release, `python tests/release/surface.py > tests/release/vN/surface.json` records them.
"""

import contextlib
import inspect
import io
import json
import re
import tempfile
from pathlib import Path

import gemmgen
from gemmgen.cli import main

COMMANDS = "init check generate simulate synth explore report devices doctor".split()  # noqa: SIM905
SPEC = {"dtype": "int8", "pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16, "device": "kv260"}
WORK = [{"n": 8, "k": 8, "m": 8}, {"n": 9, "k": 9, "m": 9}]


def parameters():
    """By function: those that may be given by position, in order, and then all by name."""
    found = {}
    for name in gemmgen.__all__:
        if callable(function := getattr(gemmgen, name)) and not name.endswith("Error"):
            listed = inspect.signature(function).parameters.values()
            found[name] = {
                "positional": [p.name for p in listed if p.kind <= p.POSITIONAL_OR_KEYWORD],
                "named": [
                    p.name for p in listed if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
                ],
            }
    return found


def flags():
    found = {}
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([command, "--help"])
        options = "\n".join(re.findall(r"^  -.*?(?:  |$)", text.getvalue(), re.MULTILINE))
        found[command] = sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", options)))
    return found


def fields():
    with tempfile.TemporaryDirectory() as folder:
        results = {
            "init": gemmgen.init(Path(folder, "spec.yaml"), **SPEC),
            "check": gemmgen.check(SPEC, workload=WORK),
            "generate": gemmgen.generate(SPEC, Path(folder, "build")),
            "simulate": gemmgen.simulate(SPEC, workload=WORK, backend="numpy"),
            "explore": gemmgen.explore(size=(8, 8, 8), **SPEC),
            "devices": gemmgen.devices(),
        }
        return {name: sorted(set(_paths(result.to_dict()))) for name, result in results.items()}


def _paths(value, prefix=""):
    if isinstance(value, list | tuple):
        for item in value:
            yield from _paths(item, prefix)
    elif isinstance(value, dict) and not prefix.endswith("fixes."):
        for key, item in value.items():
            yield prefix + key
            yield from _paths(item, f"{prefix}{key}.")


if __name__ == "__main__":
    surface = {"parameters": parameters(), "flags": flags(), "fields": fields()}
    sections = (
        f' "{name}": {{\n'
        + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in part.items())
        + "\n }"
        for name, part in surface.items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
