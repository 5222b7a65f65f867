"""The reference tables in docs/ say what the code does."""

import re
from pathlib import Path

import yaml

import gemmgen
from gemmgen.base import limits
from gemmgen.base.units import format_binary_size
from gemmgen.cli.parser import COMMANDS
from gemmgen.design.keys import KEYS
from gemmgen.inputs import resolve_work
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
    assert stated | {"device": None} == {name: resolved[name] for name in stated}


def test_limits():
    table = SPEC_PAGE.split("## Limits")[1]
    for name, value in vars(limits).items():
        if name.isupper() and name not in ("KIB", "MIB", "GIB"):
            shown = format_binary_size(value) if name.endswith("BYTES") else f"{value:,}"
            assert f" {shown}" in table, name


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
