"""Writing a folder of generated files among the user's own, all or nothing.

A manifest holds the hash of each file as it was written. A file that still has that hash is ours
to replace or remove; any other is the user's.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gemmgen.base.errors import InputError
from gemmgen.base.files import holds, is_input, write_file, writing

#: The folder, inside the output, for the manifest, the lock and files on their way in or out.
STATE = ".gemmgen"

#: Each file's hashes: one, or during a run the old and the new.
_Manifest = dict[str, list[str]]


@dataclass(frozen=True)
class Changes:
    """What a run did, as paths relative to the output."""

    written: tuple[str, ...]
    removed: tuple[str, ...]
    #: No longer generated, but edited, and so left in place.
    kept: tuple[str, ...]


def write_tree(
    root: Path, files: Mapping[str, bytes], *, force: bool = False, adopted: Collection[str] = ()
) -> Changes:
    """Makes `root` hold `files`. A file that already has its content keeps its time stamp.

    `adopted` names files that the user's own version stands in for, and that must stay.
    """
    from filelock import FileLock

    state = root / STATE
    with writing(root):
        # Refuse a folder that no run has touched before leaving a lock in it.
        if root.exists() and not state.exists():
            _refuse(root, _conflicts(root, files, {}, force))
        state.mkdir(parents=True, exist_ok=True)
        with FileLock(state / "lock"):
            manifest = _read_manifest(state)
            _refuse(root, _conflicts(root, files, manifest, force))
            gone = sorted(manifest.keys() - files.keys() - set(adopted))
            stale = [name for name in gone if (root / name).is_file()]
            changes = Changes(
                written=tuple(
                    name for name in sorted(files) if not holds(root / name, files[name])
                ),
                removed=tuple(name for name in stale if _is_ours(root, name, manifest)),
                kept=tuple(name for name in stale if not _is_ours(root, name, manifest)),
            )
            _commit(root, files, manifest, changes)
    return changes


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_ours(root: Path, name: str, manifest: _Manifest) -> bool:
    path = root / name
    if name not in manifest or path.is_symlink():
        return False
    return _digest(path.read_bytes()) in manifest[name]


def _conflicts(
    root: Path, files: Mapping[str, bytes], manifest: _Manifest, force: bool
) -> list[str]:
    faults = []
    for name in sorted(files):
        path = root / name
        if not os.path.lexists(path):
            continue
        if path.is_dir():
            raise InputError(f"{path}: a folder stands where this file must go; move it away")
        if holds(path, files[name]) or _is_ours(root, name, manifest):
            continue
        if is_input(path):
            raise InputError(f"{path}: this output is also an input; choose another folder")
        if not force:
            faults.append(f"{name} ({'edited' if name in manifest else 'not written by gemmgen'})")
    return faults


def _refuse(root: Path, faults: list[str]) -> None:
    if faults:
        raise InputError(
            f"{root}: nothing was written, since that would overwrite your work in:\n"
            + "".join(f"  {fault}\n" for fault in faults)
            + "Choose another folder, move those files away, or pass --force."
        )


def _read_manifest(state: Path) -> _Manifest:
    """A missing or damaged manifest claims nothing, which errs towards keeping files."""
    try:
        entries = json.loads((state / "manifest.json").read_bytes())
        return {
            name: list(hashes)
            for name, hashes in entries.items()
            if not Path(name).is_absolute() and ".." not in Path(name).parts
        }
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _write_manifest(state: Path, manifest: _Manifest) -> None:
    text = json.dumps(manifest, indent=1, sort_keys=True) + "\n"
    write_file(state / "manifest.json", text, force=True)


def _commit(root: Path, files: Mapping[str, bytes], old: _Manifest, changes: Changes) -> None:
    """Writes everything aside first, so that only renames touch the output, and can be undone."""
    state = root / STATE
    stage = state / "stage"
    new = {name: [_digest(content)] for name, content in files.items()}
    touched = (*changes.written, *changes.removed)
    shutil.rmtree(stage, ignore_errors=True)
    try:
        stage.mkdir()
        for index, name in enumerate(touched):
            if name in files:
                (stage / f"{index}.new").write_bytes(files[name])
            if os.path.lexists(root / name):
                shutil.copy2(root / name, stage / f"{index}.old", follow_symlinks=False)
        # Should the process be killed outright, the next run must know both versions as ours.
        _write_manifest(state, {name: old.get(name, []) + new.get(name, []) for name in old | new})
        try:
            for index, name in enumerate(touched):
                _put(stage / f"{index}.new", root, name)
            _write_manifest(state, new)
        except BaseException:
            for index, name in enumerate(touched):
                with suppress(OSError):
                    _put(stage / f"{index}.old", root, name)
            _write_manifest(state, old)
            raise
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _put(staged: Path, root: Path, name: str) -> None:
    """Moves a staged file into place. Where none was staged, `name` is to be absent."""
    path = root / name
    if os.path.lexists(staged):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staged, path)
        return
    path.unlink(missing_ok=True)
    with suppress(OSError):  # a folder that still holds something stays
        for folder in Path(name).parents[:-1]:
            (root / folder).rmdir()
