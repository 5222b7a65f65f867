"""What four-bit weights cost the language model of examples/perplexity.py.

It downloads 270 MB from the Hugging Face hub, and needs the `bench` extra.
"""

import runpy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from results import EXAMPLES, Row, require, types_of

import gemmgen

EXAMPLE = runpy.run_path(str(EXAMPLES / "perplexity.py"))


def scaled_by_line(device: Any, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """int8 × int4, with one scale for each row of A and one for each column of B."""
    rows, columns = np.abs(x).max(axis=1, keepdims=True) / 127, np.abs(w).max(axis=0) / 7
    a, b = (np.rint(values).astype(np.int8) for values in (x / rows, w / columns))
    return device.matmul(a, b).astype(np.float32) * rows * columns


def measure() -> Iterator[Row]:
    perplexity = partial(EXAMPLE["perplexity"], *EXAMPLE["download"]())
    alone = perplexity(np.matmul)
    for a, b in (*EXAMPLE["FORMATS"], ("int8", "int4")):
        spec = gemmgen.Spec(dtype=a, b_dtype=b, **EXAMPLE["ARRAY"])
        with gemmgen.accelerator(spec) as device:
            found = perplexity(partial(scaled_by_line, device) if b == "int4" else device.matmul)
        is_right = abs(found / alone - 1) < 1e-3 if b == "float32" else np.isfinite(found)
        require(is_right, f"{types_of(spec)} gives {found}, and numpy alone {alone}")
        yield {"activations×weights": types_of(spec), "perplexity": found}
