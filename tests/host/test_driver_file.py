"""The driver as a file: what it needs, and that its parts fit together."""

import ast
import sys
from collections import Counter

import pytest

import gemmgen
from gemmgen.emit import host

PLAIN = gemmgen.Spec(dtype="int8", pes=4, lanes=4, tile_n=64, tile_m=64)
DESIGNS = {
    "plain": PLAIN,
    "whole board": PLAIN.replace(units=2, b_ports=2),
    "blocks": PLAIN.replace(dtype="mxfp8", b_dtype="mxfp4", units=2),
}


def parse(design):
    return ast.parse(host.files(DESIGNS[design])["gemm_driver.py"], feature_version=(3, 8))


def defined_names(tree):
    names = Counter()
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names[node.name] += 1
        for target in getattr(node, "targets", [getattr(node, "target", None)]):
            if isinstance(target, ast.Name):
                names[target.id] += 1
    return names


@pytest.mark.parametrize("design", DESIGNS)
def test_it_suits_a_board_with_an_old_python_and_only_numpy(design):
    tree = parse(design)
    modules = [node.names[0].name for node in tree.body if isinstance(node, ast.Import)]
    modules += [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"numpy"}


@pytest.mark.parametrize("design", DESIGNS)
def test_no_part_hides_a_name_of_another(design):
    assert [name for name, count in defined_names(parse(design)).items() if count > 1] == []


def test_a_design_gets_only_the_parts_that_it_needs():
    optional = {"Units", "pack_stream", "Blocks"}
    found = {design: optional & set(defined_names(parse(design))) for design in DESIGNS}
    assert found == {"plain": set(), "whole board": {"Units", "pack_stream"}, "blocks": optional}
