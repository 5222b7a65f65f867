"""The folders of a stream block, with the weights built in if there are any."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.base.jinja import render
from gemmgen.commands.stream_block.given import read_weights
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.emit.hls import stream_block as hls
from gemmgen.emit.rtl import project as rtl
from gemmgen.sim.stream.exercise import exercise, with_answers
from gemmgen.sim.stream.frames import as_text, built_in
from gemmgen.timing.stream_block import pace


def block_files(spec: Spec, b: Any, options: Mapping[str, Any], notes: list[str]) -> dict[str, str]:
    """The text of each file but the spec, by its path in the project."""
    if b is None and options:
        raise InputError(
            f"{next(iter(options))} is given, but b is not; the epilogue's values are built in "
            "with the weights, or else loaded with them"
        )
    weights = None if b is None else read_weights(spec, b, options, notes)
    held = built_in(spec, weights) if weights else None
    frames = exercise(spec, np.random.default_rng(0), loads=not held)
    texts: dict[str, str] = {}
    for output in spec.outputs:
        vectors = as_text(spec, with_answers(spec, frames, weights, flush=output == "hls"))
        if output == "hls":
            files = hls.files(spec, held) | {"test/vectors.txt": vectors}
        else:
            files = rtl.files(spec, held, vectors)
        texts |= {f"{output}/{name}": text for name, text in files.items()}
    texts["README.md"] = render(
        "project/stream_block.md.j2",
        spec=spec,
        block=StreamBlock(spec),
        held=held,
        pace=pace(spec, spec.main_output),
    )
    return texts
