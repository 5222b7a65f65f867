"""The known boards and users' device files."""

import json
import os

import pytest

import gemmgen
from gemmgen.design.devices import load_device

ARRAY = {"pes": 4, "lanes": 4, "tile_n": 32, "tile_m": 32}
MINE = "part: xczu3eg-sbva484-1-e\nlut: 70,560\ndsp: 360\nbram: 216\nbank_gbps: 4.2\n"


def test_every_board_is_listed_and_takes_a_small_design():
    listed = json.loads(json.dumps(gemmgen.devices().to_dict()))["devices"]
    assert len(listed) == 11
    for device in listed:
        assert gemmgen.check(gemmgen.Spec(device=device["name"], **ARRAY)).ok, device["name"]
        assert device["die"]["dsp"] * device["dies"] <= device["dsp"]


def test_the_table_marks_unconfirmed_figures():
    lines = {line.split()[0]: line for line in str(gemmgen.devices()).splitlines() if line}
    assert "9,024?" in lines["u55c"]
    assert " 4? " in lines["u250"]
    assert "9,024" in lines["u280"] and "?" not in lines["u280"]


def test_a_device_sets_bus_clock_and_banks():
    card, zynq = (gemmgen.Spec(device=name, **ARRAY) for name in ("U250", "pynq_z2"))
    assert (card.bus_bytes, card.clock_mhz, card.banks) == (64, 300, (0, 1, 2))
    assert (zynq.bus_bytes, zynq.clock_mhz, zynq.banks) == (8, 100, (0, 0, 0))


def test_a_misspelt_board_gets_a_suggestion():
    with pytest.raises(gemmgen.InputError, match=r"known board \(u250, .*did you mean 'kv260'"):
        load_device("kv-260")


def test_a_device_file_is_read_again_when_it_changes(tmp_path):
    path = tmp_path / "my board.yaml"
    path.write_text(MINE + "Port-Bytes: 16\n", encoding="utf-16")
    device = gemmgen.Spec(device=path, **ARRAY).board
    assert (device.name, device.lut, device.ff, device.port_bytes) == (
        "my-board",
        70560,
        141120,
        16,
    )
    assert device.die == device.chip

    path.write_text(MINE.replace("360", "1"))
    os.utime(path, (0, 1))
    assert gemmgen.check(gemmgen.Spec(device=path, **ARRAY)).rule("fit").severity == "error"


@pytest.mark.parametrize(
    ("part", "more", "expected"),
    [
        ("xc7a100tcsg324-1", "", ("xc7", None, "DDR", 64)),
        ("XA7S50CSGA324-1I", "", ("xc7", None, "DDR", 64)),
        ("xc7z010clg400-1", "", ("xc7", "zynq7", "PS", 8)),
        ("xazu3eg-sfvc784-1-i", "", ("xcup", "zynqmp", "PS", 16)),
        ("xck24-ubva530-2LV-c", "", ("xcup", "zynqmp", "PS", 16)),
        ("xczu19eg-ffvc1760-2-i", "bank_kind: DDR", ("xcup", None, "DDR", 64)),
        ("xcku040-ffva1156-2-e", "", ("xcup", None, "DDR", 64)),
        ("xcu200-fsgd2104-2-e", "family: xcup", ("xcup", None, "DDR", 64)),
        ("LFE5U-25F-6BG256C", "", ("ecp5", None, "DDR", 64)),
        ("mine", "family: xc7", ("xc7", None, "DDR", 64)),
    ],
)
def test_what_follows_from_the_part(tmp_path, part, more, expected):
    (tmp_path / "d.yaml").write_text(MINE.replace("xczu3eg-sbva484-1-e", part) + more)
    device = load_device(tmp_path / "d.yaml")
    assert (device.family, device.processor, device.bank_kind, device.port_bytes) == expected


def test_a_zynq_of_ones_own_has_the_contiguous_memory_of_pynq(tmp_path):
    (tmp_path / "d.yaml").write_text(MINE + "bank_megabytes: 4096\n")
    assert load_device(tmp_path / "d.yaml").bank_bytes == 128 << 20


def test_a_device_file_may_give_only_what_differs_from_a_known_board(tmp_path):
    (tmp_path / "mine.yaml").write_text("like: U250\ndie: {dsp: 3000}\n")
    mine, known = load_device(tmp_path / "mine.yaml").to_dict(), load_device("u250").to_dict()
    changed = {key for key in known if mine[key] != known[key]}
    assert changed == {"name", "die", "each_die", "unconfirmed"}
    assert [die["dsp"] for die in mine["each_die"]] == [3000] * 4


def test_a_bad_device_file_lists_every_fault_with_its_line(tmp_path):
    path = tmp_path / "d.yaml"
    path.write_text("part: x [exec y]\nluts: 5\ndsp: many\nfamily: xc8\n")
    with pytest.raises(gemmgen.InputError) as refusal:
        load_device(path)
    assert str(refusal.value).replace(str(path), "d").splitlines() == [
        "d:1: part is 'x [exec y]', but it may hold only letters, digits and _ . : + / -",
        "d:2: unknown key 'luts'; did you mean 'lut'?",
        "d:3: dsp is 'many', but it must be a whole number from 0 to 1000000000",
        "d:4: family is 'xc8', but it must be one of xcup, xc7, ecp5",
        "d: a device needs lut, bram, bank_gbps",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("- u250\n", "lines of 'key: value'"),
        (MINE + "default_banks: [0, 1, 1]\n", "past the last, which is 0"),
        (MINE.replace("xczu3eg", "xcvc1902"), "family gemmgen does not know; add .*family: xcup"),
        (MINE + "family: xc7\n", "the part xczu3eg-sbva484-1-e is of the family xcup"),
        (MINE + "processor: zynq7\n", "processor is zynq7, but the part xczu3eg.* has a zynqmp"),
        ("like: kv270\n", r"like is 'kv270', but it must be a known board \(u250, "),
        (MINE + "die: 7\n", "must map some of lut"),
        (MINE.replace("4.2", "0"), "bank_gbps is 0"),
    ],
)
def test_other_bad_device_files(tmp_path, text, cause):
    if text:
        (tmp_path / "d.yaml").write_text(text)
    with pytest.raises(gemmgen.InputError, match=f"(?i){cause}"):
        load_device(tmp_path / "d.yaml")


def test_linux_does_not_limit_the_memory_on_a_zynqs_fabric(tmp_path):
    (tmp_path / "d.yaml").write_text("like: kv260\nbank_kind: DDR\nbank_megabytes: 2048\n")
    assert load_device(tmp_path / "d.yaml").bank_bytes == 2048 << 20
