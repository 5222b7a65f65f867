"""A benchmark fails on a wrong result, and writes only its own table."""

import importlib
import re
import sys

import pytest
import run as benchmarks
from measured import process_cost
from results import WrongResult

from gemmgen_runtime import reference

PAGE = "before\n<!-- driver -->\nkept\n<!-- end -->\n<!-- accuracy -->\nold\n<!-- end -->\nafter\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    path = tmp_path / "performance.md"
    path.write_text(PAGE)
    monkeypatch.setattr(benchmarks, "PAGE", path)
    return path


def test_a_table_replaces_its_own_place_on_the_page(page, capsys):
    assert benchmarks.main(["accuracy"]) == 0
    printed = capsys.readouterr().out.strip()
    assert "| float32 | 2.8 |" in printed
    assert page.read_text() == PAGE
    assert benchmarks.main(["accuracy", "--write"]) == 0
    assert page.read_text(encoding="utf-8") == PAGE.replace("old", printed)


@pytest.mark.parametrize("part", ["accuracy", "driver"])
def test_a_wrong_product_gives_status_1_and_no_figure(part, page, monkeypatch, capsys):
    product = reference.product

    def with_a_wrong_element(*arguments, **options):
        c = product(*arguments, **options).copy()
        c[..., 0, 0] += 1
        return c

    monkeypatch.setattr(reference, "product", with_a_wrong_element)
    assert benchmarks.main([part, "--write"]) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith(f"{part}: wrong result: ")
    assert (printed.out, page.read_text()) == ("", PAGE)


@pytest.mark.parametrize("part", benchmarks.PARTS)
def test_a_part_finds_what_it_imports(part):
    if part in ("models", "model_speed", "host_time", "whole_networks"):
        pytest.importorskip("huggingface_hub")
    assert callable(importlib.import_module(f"parts.{part}").measure)


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(WrongResult, match="status 1"):
        process_cost(sys.executable, "-c", "raise SystemExit(1)")


def test_the_page_has_a_place_for_each_part_and_no_other_table():
    text = benchmarks.PAGE.read_text(encoding="utf-8")
    assert sorted(re.findall(r"<!-- (?!end )(\w+) -->", text)) == benchmarks.PARTS
    for part in benchmarks.PARTS:
        text = text.replace(benchmarks.place_of(part, text)[0], "")
    assert "|---" not in text
