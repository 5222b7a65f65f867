"""Writes and edits the HLS output."""

from gemmgen.emit import hls


def write_project(folder, spec, patch=None):
    files = hls.files(spec)
    for path, text in (patch(files) if patch else files).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def edit(path, old, new):
    """A patch that replaces the one occurrence of `old` in a generated file."""

    def patch(files):
        assert files[path].count(old) == 1, f"{old!r} must occur once in {path}"
        return {**files, path: files[path].replace(old, new)}

    return patch
