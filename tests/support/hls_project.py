"""Writes the HLS output."""

from gemmgen.emit import hls


def write_project(folder, spec, patch=None):
    files = hls.files(spec)
    for path, text in (patch(files) if patch else files).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder
