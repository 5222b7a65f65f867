"""The reference tables in docs/ say what the code does."""

import io
import re
from pathlib import Path

import pytest
import yaml
from numpy.lib import format as npy

import gemmgen
from gemmgen.base.yamlfile import read_yaml
from gemmgen.cli.parser import COMMANDS
from gemmgen.design.keys import KEYS
from gemmgen.inputs import load_matrix, resolve_work
from gemmgen.inputs.gemm_hls import OPTIONS

DOCS = Path(__file__).parents[2] / "docs"
SPEC_PAGE = (DOCS / "spec.md").read_text(encoding="utf-8")


def rows(page):
    """The table rows that start with a name in backquotes."""
    text = (DOCS / page).read_text(encoding="utf-8").split("## Limits")[0]
    return [row.split(" | ") for row in re.findall(r"(?m)^\| (`.*) \|$", text)]


def test_keys():
    assert rows("spec.md") == [[f"`{k.name}`", k.meaning, k.default] for k in KEYS.values()]


def test_constant_defaults():
    resolved = gemmgen.Spec(pes=1, lanes=1, tile_n=1, tile_m=1).to_dict()
    stated = {k.name: yaml.safe_load(k.default) for k in KEYS.values() if not k.derived}
    assert stated | {"device": None, "weights": None} == {name: resolved[name] for name in stated}


def stated_limits(what):
    """The figures in one row of the table of limits, in bytes where they have a unit."""
    (row,) = re.findall(rf"(?m)^\| {re.escape(what)} \| (.*) \|$", SPEC_PAGE.split("## Limits")[1])
    units = {"": 1, "MiB": 1 << 20, "GiB": 1 << 30}
    figures = re.findall(r"([0-9][0-9,]*)(?: ([MG]iB))?", row)
    return [int(digits.replace(",", "")) * units[unit] for digits, unit in figures]


def npy_header(size):
    npy.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "|i1", "fortran_order": False, "shape": (size,)}
    )
    return file.getvalue().decode("latin-1")


def yaml_of_values(count):
    thousands, rest = divmod(count - 1, 1000)
    return f"[&a [{'1,' * 999}], {'*a,' * (thousands - 1)} {'1,' * rest}]"


def table_of_bytes(size):
    blank_lines = (" " * 9999 + "\n") * (size // 9999)
    return f"n,k,m\n1,1,1\n{blank_lines}"[:size].ljust(size)


def read_workload(path):
    return resolve_work(workload=path)


#: A row of the table, which of its figures, a reader, and the text of an input of that size.
LIMITS = [
    ("a YAML file", 0, read_yaml, lambda size: "#" * size),
    ("a YAML file", 1, read_yaml, lambda levels: "[" * levels + "]" * levels),
    ("a YAML file", 2, read_yaml, yaml_of_values),
    ("a workload", 0, read_workload, table_of_bytes),
    ("a workload", 1, read_workload, lambda rows: "n,k,m\n" + "1,1,1\n" * rows),
    ("N, K, M, `batch`", 0, read_workload, lambda n: f"n,k,m\n{n},1,1\n"),
]


@pytest.mark.parametrize(("what", "index", "read", "text"), LIMITS)
def test_a_stated_limit_is_the_largest_that_is_read(tmp_path, what, index, read, text):
    limit, path = stated_limits(what)[index], tmp_path / "input.csv"
    path.write_text(text(limit))
    read(path)
    path.write_text(text(limit + 1))
    with pytest.raises(gemmgen.InputError, match=f"limit|to {limit}"):
        read(path)


def test_the_stated_limits_of_a_matrix(tmp_path):
    as_npy, as_csv = stated_limits("a matrix")
    path = tmp_path / "input"
    for size, refusal in ((as_npy, "cut short"), (as_npy + 1, "the limit is")):
        path.write_text(npy_header(size), "latin-1")
        with pytest.raises(gemmgen.InputError, match=refusal):
            load_matrix(path)
    for size, refusal in ((as_csv, "not a text file"), (as_csv + 1, "the limit for")):
        path.write_bytes(b"\x01" * size)
        with pytest.raises(gemmgen.InputError, match=refusal):
            load_matrix(path)


def test_examples(tmp_path):
    blocks = re.findall(r"(?s)```(\w+)\n(.*?)```", SPEC_PAGE)
    spec, as_yaml, as_csv = paths = [tmp_path / f"{i}.{kind}" for i, (kind, _) in enumerate(blocks)]
    for path, (_, text) in zip(paths, blocks, strict=True):
        path.write_text(text)
    assert gemmgen.check(gemmgen.load(spec)).ok
    assert resolve_work(workload=as_yaml) == resolve_work(workload=as_csv)


def test_gemm_hls_options():
    stated = {row[0].strip("`"): row[1] for row in rows("gemm-hls.md") if "MM_" in row[0]}
    assert list(stated) == list(OPTIONS)
    for name, default in stated.items():
        assert not default.startswith("`") or default.strip("`") == OPTIONS[name][1]


def test_commands_are_documented_and_are_functions():
    documented = [row[0].strip("`").split()[0] for row in rows("commands.md")]
    assert documented[: len(COMMANDS)] == list(COMMANDS)
    assert all(callable(getattr(gemmgen, name)) for name in COMMANDS)
