"""Spec files as people save them, overrides, and saving a spec."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import gemmgen
from gemmgen import InputError, Spec
from gemmgen.base import limits
from gemmgen.inputs import as_spec, dump_spec

CLEAN = "dtype: int8\npes: 10\nlanes: 8\ntile_n: 1000\ntile_m: 64\nlayouts: [NN, NT]\n"
KEYS = yaml.safe_load(CLEAN)
SPEC = Spec(**KEYS)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, **overrides):
        Path("s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return gemmgen.load("s.yaml", **overrides)

    return load


SAVED = {
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": f"# Größe\n{CLEAN}".encode("cp1252"),
    "an anchor used twice": CLEAN.replace("pes:", "pes: &x").replace("lanes:", "lanes: &x"),
    "a comment in Shift JIS": f"# 行列、積\n{CLEAN}".encode("shift_jis"),
    "quoted numbers": CLEAN.replace("1000", '"1000"').replace("64", "'64'"),
    "other cases": CLEAN.replace("tile_n", "Tile-N").replace("tile_m", "tileM"),
    "leading zero": CLEAN.replace("pes: 10", "pes: 010"),
    "exponent": CLEAN.replace("1000", "1e3"),
    "tabs": CLEAN.replace(" [NN, NT]", "\n\t- NN\n\t- NT").replace(": ", ":\t"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "document marks": f"---\n{CLEAN}---\n",
    "empty and null": f"{CLEAN}a_width:\ninner_n: ~\nbanks: null\nallow_stall: no\n",
    "JSON": json.dumps(KEYS, indent="\t"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_same_as_the_clean_file(load, content):
    assert load(content) == SPEC


@pytest.mark.parametrize("name", ["no", "on", "y"])
def test_a_name_that_yaml_takes_for_a_boolean(load, name):
    spec = load(f"{CLEAN}name: {name}\n")
    assert spec.name == yaml.safe_load(dump_spec(spec))["name"] == name


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
REFUSED = {
    "twice": (f"{CLEAN}pes: 4\n", "s.yaml:7: pes is given twice, first on line 2; keep one"),
    "twice, respelt": (
        f"{CLEAN}Tile-N: 4\n",
        "s.yaml:7: tile_n is given twice, first on line 4; keep one",
    ),
    "every fault": (
        "pes: many\n\nlanse: 4\n",
        "s.yaml:1: pes is 'many', but it must be a whole number from 1 to 4096\n"
        "s.yaml:3: unknown key 'lanse'; did you mean 'lanes'?",
    ),
    "disagreement": (
        f"{CLEAN}inner_m: 4\n",
        "s.yaml:5: tile_m is 64, but lanes * inner_m is 8 * 4 = 32; they must agree, "
        "so set one of the three to auto",
    ),
    "no space": ("pes: 4\nlanes:8\n", "s.yaml:2: not valid YAML; write it as 'lanes: 8'"),
    "equals": ("pes: 4\nlanes = 8\n", "s.yaml:2: not valid YAML; write it as 'lanes: 8'"),
    "a list": (
        "- pes: 4\n",
        "s.yaml:1: a spec is lines of 'key: value', such as 'pes: 8', but this is a list",
    ),
    "two documents": (
        f"{CLEAN}---\npes: 4\n",
        "s.yaml:8: a second YAML document; keep one per file",
    ),
    "a Python tag": (
        "pes: !!python/name:len\n",
        "s.yaml:1: the tag 'tag:yaml.org,2002:python/name:len' is not supported; "
        "give a plain value",
    ),
    "a cycle": ("pes: &x [*x]\n", "s.yaml:1: nested more than 16 deep, which is the limit"),
    "binary": (
        b"pes: 4\n\x01\x02",
        "s.yaml:2: not a text file: it holds the byte 0x01; save it as UTF-8",
    ),
    "UTF-16 without its mark": (
        CLEAN.encode("utf-16-le"),
        "s.yaml:1: not a text file: it holds the byte 0x00; save it as UTF-8",
    ),
    "deep": ("pes: " + "[" * 50_000, "s.yaml: nested more than 16 deep, which is the limit"),
    "alias bomb": (
        BOMB,
        "s.yaml: more than 200000 values (aliases expanded), which is the limit",
    ),
    "large": (
        "#" * (limits.YAML_BYTES + 1),
        "s.yaml: larger than 1 MiB, the limit for such a file",
    ),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals(load, content, message):
    with pytest.raises(InputError) as refusal:
        load(content)
    assert str(refusal.value) == message


def test_an_unclosed_bracket_is_placed_where_it_opens(load):
    with pytest.raises(InputError, match=r"^s.yaml:2: not valid YAML .* at 'layouts: \[NN'$"):
        load("pes: 4\nlayouts: [NN\nlanes: 2\ntile_n: 8\n")


def test_a_model_in_a_specs_place():
    with pytest.raises(InputError, match=r"^net.onnx is a model, .* as --workload"):
        gemmgen.load("net.onnx")


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError) as refusal:
        gemmgen.load(tmp_path / "s.yaml")
    assert str(refusal.value) == f"{tmp_path}/s.yaml: cannot read it: No such file or directory"


@pytest.mark.parametrize(
    "file", ["pes: 4\ntile_n: 16", "pes: 4\ninner_n: 4", "tile_n: 16\ninner_n: 4"]
)
@pytest.mark.parametrize(
    "flags",
    [
        {"pes": 8},
        {"tile_n": 32},
        {"inner_n": 2},
        {"tile_n": 6, "inner_n": 2},
        {"inner_n": 2, "pes": "auto"},
        {"dtype": "int16"},
    ],
    ids=str,
)
def test_overrides_act_as_replace(load, file, flags):
    content = f"{file}\nlanes: 2\ntile_m: 8\n"
    assert load(content, **flags) == load(content).replace(**flags)


def test_overrides_complete_a_partial_file(load):
    spec = load("dtype: int8\npes: 4\n", inner_n=3, lanes=2, tile_m=8)
    assert spec == Spec(dtype="int8", pes=4, tile_n=12, lanes=2, tile_m=8)


def test_a_saved_spec_keeps_what_was_derived_derived(load):
    text = dump_spec(SPEC)
    saved = yaml.safe_load(text)
    assert saved.keys() == SPEC.to_dict().keys()
    assert [saved[key] for key in ("pes", "inner_n", "acc_dtype")] == [10, "auto", "auto"]
    assert dump_spec(load(text)) == text
    assert load(text, dtype="half") == SPEC.replace(dtype="half")


def test_a_device_file_is_found_beside_the_spec_and_moves_with_it(tmp_path):
    home = tmp_path / "my café"
    (home / "out").mkdir(parents=True)
    (home / "b.yaml").write_text("{part: xcu1, lut: 9000, dsp: 99, bram: 99, bank_gbps: 1}")
    (home / "s.yaml").write_text(f"{CLEAN}device: b.yaml\n")
    (home / "out/s.yaml").write_text(dump_spec(gemmgen.load(home / "s.yaml"), home / "out"))
    moved = Path(shutil.move(home, tmp_path / "moved"))
    assert gemmgen.load(moved / "out/s.yaml").board.dsp == 99


def test_public_functions_take_a_path_or_a_mapping(load):
    load(CLEAN)
    assert as_spec("s.yaml") == as_spec(Path("s.yaml")) == as_spec(KEYS) == as_spec(SPEC) == SPEC
    with pytest.raises(InputError, match=r"^spec is 3, but it must be a Spec, a path or a mapping"):
        as_spec(3)
