"""CPU time and peak memory of the commands that need no tool, and of reading a large CSV matrix."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

import numpy as np
from measured import command_cost, process_cost
from results import EXAMPLES, Row, on_this_machine, require

conditions = on_this_machine

WIDE, ON_U250 = EXAMPLES / "wide_feed.yaml", EXAMPLES / "u250_int8.yaml"
REPEATS = 3
SHAPES = 1000
CSV_BYTES = 60_000_000
LOAD = """
import sys
from gemmgen.inputs import load_matrix
matrix = load_matrix(sys.argv[1])
print([*matrix.shape, matrix.sum(dtype=float).item()])
"""


def write_shapes(path: Path) -> Path:
    rng = Random(0)
    rows = (
        f"- {{n: {n}, k: {rng.randint(1, 4096)}, m: {rng.randint(1, 4096)}}}\n"
        for n in rng.sample(range(1, 4097), SHAPES)
    )
    path.write_text("".join(rows))
    return path


def commands(folder: Path) -> Iterator[Row]:
    shapes = ("--workload", write_shapes(folder / "work.yaml"))
    yield command_cost("check", WIDE, "--size", *[65536] * 3, repeats=REPEATS).row("`check`")
    cost = command_cost("check", ON_U250, *shapes, "--memory", "ddr", repeats=REPEATS)
    yield cost.row(f"`check`, {SHAPES:,} shapes")
    costs = (command_cost("generate", WIDE, "-o", folder / str(run)) for run in range(REPEATS))
    yield min(costs).row("`generate`")
    explore = ("explore", "--device", "u250", "--dtype")
    yield command_cost(*explore, "float32", "--size", *[8192] * 3).row("`explore`, U250")
    yield command_cost(*explore, "int8", *shapes).row(f"`explore`, {SHAPES:,} shapes")


def csv_files() -> Iterator[tuple[str, str, np.ndarray]]:
    """For each kind of file: its heading, and the text and values of the rows to repeat."""

    def rows(values: np.ndarray, mark: str, label: str = "") -> str:
        return "".join(label + mark.join(map(str, row)) + "\n" for row in values.tolist())

    rng = np.random.default_rng(0)
    floats, digits = rng.normal(size=(100, 1000)).round(5), rng.integers(2, 10, (100, 1000))
    yield "", rows(digits, ","), digits
    yield "".join(f",x{column}" for column in range(1000)) + "\n", rows(floats, ",", "7,"), floats
    yield "", rows(floats, ";").replace(".", ","), floats


def csv_reading(path: Path) -> Row:
    """The most time and the most memory that any kind of file takes."""
    costs = []
    for heading, rows, values in csv_files():
        copies = CSV_BYTES // len(rows)
        path.write_text(heading + rows * copies)
        costs.append(process_cost(sys.executable, "-Wignore", "-c", LOAD, path))
        got = json.loads(costs[-1].output)
        written = [copies * len(values), values.shape[1], copies * values.sum()]
        require(np.allclose(got, written, rtol=1e-9), f"CSV: shape and sum {got}, not {written}")
    worst = max(costs)._replace(megabytes=max(cost.megabytes for cost in costs))
    return worst.row(f"reading a {CSV_BYTES / 1e6:g} MB CSV matrix")


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
        yield csv_reading(Path(folder, "matrix.csv"))
