"""Banks, dies, further arguments and the split of a call."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmgen import Spec, load
from gemmgen.design.banks import entry_of
from gemmgen.design.devices import load_device
from gemmgen.design.placement import filling_units
from gemmgen.inputs import dump_spec

SMALL = {"dtype": "int8", "pes": 4, "lanes": 4, "tile_n": 64, "tile_m": 64}


def banks(**keys):
    return [[entry_of(port) for port in unit] for unit in Spec(**SMALL, **keys).port_banks]


@pytest.mark.parametrize(
    "typed",
    [
        [0, "1:8", 9],
        "0,1:8,9",
        "[0, '1 : 8', 9]",
        {"a": 0, "b": "1..8", "c": "9:9"},
        "a=0 b=1:8 c=9",
    ],
)
def test_ranges_of_banks_in_any_spelling(typed, tmp_path):
    spec = Spec(**SMALL, banks=typed)
    assert spec.banks == (0, "1:8", 9)
    (tmp_path / "spec.yaml").write_text(dump_spec(spec))
    assert load(tmp_path / "spec.yaml") == spec


def test_each_port_of_an_hbm_card_gets_a_bank_of_its_own():
    assert banks(device="u55c", units=2, b_ports=2) == [[0, 1, 3, 2], [4, 5, 7, 6]]
    assert banks(device="u55c", units=2, b_ports=2, banks=[0, "2:5", 0]) == [
        [0, "2:3", 0, "4:5"],
        [1, "6:7", 1, "8:9"],
    ]
    assert banks(device="u55c", b_ports=2, banks=[0, 1, 3]) == [[0, 1, 3, 2]]


def test_c_goes_into_the_bank_of_a_where_a_program_can_chain_calls():
    chained = {"epilogue": ["requantize"], "out_dtype": "int8", "programs": True}
    assert banks(device="u250", **chained) == [[0, 1, 0]]
    assert banks(device="u55c", units=2, b_ports=2, **chained) == [[0, 1, 0, 2], [4, 5, 4, 6]]
    assert banks(device="u250", programs=True) == [[0, 1, 2]]


def test_each_unit_of_a_ddr_card_keeps_to_the_bank_of_its_die():
    assert banks(device="u250", units=4, b_ports=2) == [[bank] * 4 for bank in range(4)]
    assert Spec(**SMALL, device="vcu1525", units=2).unit_dies == (0, 2)
    assert banks(device="vcu1525", units=2) == [[0] * 3, [3] * 3]
    assert banks(device="u250", units=2, banks=[[3, 3, 2], [1, 0, 0]]) == [[3, 3, 2], [1, 0, 0]]
    assert banks(device="kv260", units=2) == [[0] * 3] * 2


def test_units_go_where_they_have_the_most_room():
    def dies(device, units):
        return Spec(**SMALL, device=device, units=units).unit_dies

    assert [dies("u250", n) for n in (1, 3, 4)] == [(0,), (0, 2, 3), (0, 1, 2, 3)]
    assert dies("u250", 7) == (0, 0, 1, 2, 2, 3, 3)
    assert dies("vcu1525", 5) == (0, 0, 1, 2, 2)
    assert dies("u55c", 4) == (0, 0, 1, 2)
    filling = [filling_units(load_device(name)) for name in ("u250", "vcu1525", "u55c", "kv260")]
    assert filling == [7, 5, 3, 1]


def test_the_ports_of_b_are_dealt_round_the_banks():
    def of_b(**keys):
        _, first, _, *others = banks(**keys)[0]
        return [first, *others]

    assert of_b(device="u250", b_ports=2) == [1, 3]
    assert of_b(device="u250", b_ports=16) == [1, 3, 0, 2] * 4
    assert of_b(device="u250", b_ports=4, banks=[0, 1, 1]) == [1, 2, 3, 0]
    assert of_b(device="u250", b_ports=4, banks=[0, "2:3", 1]) == [2, 2, 3, 3]
    assert of_b(device="u250", b_ports=4, banks=[2, 2, 2]) == [2] * 4
    assert of_b(device="u55c", b_ports=4, banks=["0:14", 15, "17:31"]) == [15, 16] * 2


def test_further_arguments_follow_the_fixed_ones_and_only_where_used():
    plain = Spec(**SMALL).interface
    wide = Spec(**SMALL, b_ports=2, epilogue=["dequantize"]).interface
    assert list(plain.arguments)[-1] == "shift"
    further = [(p.name, p.offset, p.port.bundle) for p in list(wide.pointers.values())[6:]]
    assert further == [
        ("row_scale", 0xD8, "gmem2"),
        ("column_scale", 0xE4, "gmem2"),
        ("b1", 0xF0, "gmem3"),
    ]


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5), st.integers(0, 6), st.integers(0, 150), st.integers(0, 400))
def test_the_shares_cover_c_once_and_start_on_bus_words(units, batch, n, m):
    spec = Spec(**SMALL, units=units, layouts=["NN", "TN"], bus_bytes=16)
    covered = np.zeros((batch, n, m), int)
    shares = spec.sharing.split(batch, n, 50, m)
    for share in shares:
        covered[np.ix_(share.items, share.rows, share.columns)] += 1
        assert share.rows.start % 16 == share.columns.start % 16 == 0
    assert (covered == 1).all()
    assert [share.unit for share in shares] == list(range(len(shares)))
    assert 1 <= len(shares) <= units


def test_the_split_follows_the_side_that_has_the_work():
    axis = Spec(**SMALL, units=4).sharing.fastest_axis
    assert axis(1, 1, 4096, 4096) == "columns"
    assert axis(1, 4096, 4096, 8) == "rows"
    assert axis(12, 20, 64, 20) == "items"
