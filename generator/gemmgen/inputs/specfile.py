"""Reading and writing spec files."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, note_input
from gemmgen.base.values import show
from gemmgen.base.yamlfile import given_twice, read_yaml
from gemmgen.design.keys import KEY_GROUPS, is_device_file, key_name, parse_keys, parse_value
from gemmgen.design.spec import AXES, Spec

#: What the public functions take for a spec: the object, a file's path, or a mapping of keys.
SpecLike = Spec | PathLike | Mapping[str, Any]

_COMMENT_COLUMN = 24


def load(path: PathLike | None = None, /, **overrides: Any) -> Spec:
    """The spec in a YAML or JSON file, with `overrides` applied as by `Spec.replace`.

    The overrides may also complete a partial file, or stand in for it.
    """
    changes = parse_keys(overrides)
    if path is None:
        return combine({}, changes)
    keys, lines = read_keys(path)
    try:
        return combine(keys, changes)
    except InputError as fault:
        # A fault between keys opens with the key that it is about.
        subject = str(fault).removeprefix("unknown ").split()[0]
        if subject in changes:
            raise
        place = f"{path}:{lines[subject]}" if subject in lines else path
        raise InputError(f"{place}: {fault}") from None


def as_spec(spec: SpecLike) -> Spec:
    """A `Spec` from whatever a public function was given as one."""
    if isinstance(spec, Spec):
        if spec.device and is_device_file(spec.device):
            note_input(spec.device)
        return spec
    if isinstance(spec, Mapping):
        return as_spec(Spec(**{str(key): value for key, value in spec.items()}))
    if isinstance(spec, str | os.PathLike):
        return as_spec(load(spec))
    raise InputError(f"spec is {show(spec)}, but it must be a Spec, a path or a mapping of keys")


def combine(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> Spec:
    """`Spec(**keys).replace(**changes)`, even where `keys` alone are not yet a design."""
    base = {**keys, **changes}
    later: dict[str, Any] = {}
    for axis in AXES:
        old = {key: keys[key] for key in axis if keys.get(key) is not None}
        new = {key: changes[key] for key in axis if changes.get(key) is not None}
        if len(new) >= 2:
            base.update(dict.fromkeys(axis), **new)
        elif new and len(old) >= 2:
            base.update(dict.fromkeys(axis), **old)
            later.update({key: changes[key] for key in axis if key in changes})
    spec = Spec(**base)
    return spec.replace(**later) if later else spec


def read_keys(path: PathLike) -> tuple[dict[str, Any], dict[str, int]]:
    """The canonical value and the line of each key in a file. Reports every fault at once."""
    if str(path).lower().endswith(".onnx"):
        raise InputError(
            f"{path} is a model, but a spec must stand here; give a model as --workload, or "
            "after the spec in `run`"
        )
    root = read_yaml(path)
    if root.pairs is None and root.plain() is not None:
        found = "a list" if root.items is not None else show(root.text)
        raise InputError(
            f"{path}:{root.line}: a spec is lines of 'key: value', such as 'pes: 8', "
            f"but this is {found}"
        )
    keys: dict[str, Any] = {}
    lines: dict[str, int] = {}
    faults = []
    for key, node in root.pairs or ():
        try:
            name = key_name(str(key.text))
            if name in lines:
                faults.append(str(given_twice(path, name, lines[name], key.line)))
                continue
            lines[name] = key.line
            value = node.plain()
            if name == "device" and node.text and is_device_file(node.text):
                value = os.path.join(os.path.dirname(path), os.path.expanduser(node.text))
            keys[name] = parse_value(name, value)
        except InputError as fault:
            faults.append(f"{path}:{key.line}: {fault}")
    if faults:
        raise InputError("\n".join(faults[:20]))
    return keys, lines


def dump_spec(spec: Spec, directory: PathLike | None = None, *, device: str | None = None) -> str:
    """The text of a commented spec file, with derived keys as `auto`.

    A device file's path is written relative to `directory`, where the text will be saved, or as
    `device` if that is given.
    """
    resolved, given = spec.to_dict(), spec.given
    if directory is not None and spec.device and is_device_file(spec.device):
        relative = os.path.relpath(os.path.realpath(spec.device), os.path.realpath(directory))
        device = relative if is_device_file(relative) else f"./{relative}"
    resolved["device"] = device or spec.device
    lines = ["# A gemmgen spec. Each `auto` follows from other keys; its value stands in brackets."]
    for title, group in KEY_GROUPS.items():
        lines += ["", f"# {title}"]
        for key in group:
            value, comment = _yaml_value(resolved[key.name]), key.meaning
            if key.derived and key.name not in given:
                value, comment = "auto", f"{comment} ({value})"
            lines.append(f"{f'{key.name}: {value}':<{_COMMENT_COLUMN}}  # {comment}")
    return "\n".join(lines) + "\n"


def _yaml_value(value: Any) -> str:
    """A value spelt so that any YAML reader, not only ours, gets it back."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml_value, value))}]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*", value)
    if is_word and value.lower() not in ("y", "n", "yes", "no", "on", "off", "true", "false"):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
