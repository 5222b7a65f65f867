"""The rules that hold a design against its board: ports, banks, dies and their sizes."""

import pytest
from support.fixes import assert_fixes_mend

from gemmgen import Problem, Spec, check, explore

HBM = Spec(device="u50", pes=8, lanes=8, tile_n=128, tile_m=128, banks=[1, 1, 1])
DECODE = Spec(device="u55c", dtype="int8", b_dtype="int4", pes=1, lanes=8, tile_n=1, tile_m=512)
#: 1 GiB of four-bit weights, in calls of 32 MiB.
LAYERS = [Problem(1, 8192, 8192, count=32)]


def test_a_call_must_fit_its_banks():
    rule = check(HBM, size=(8192, 4096, 8192)).rule("capacity")
    assert (rule.severity, rule.message) == (
        "error",
        "8192 x 4096 x 8192 needs 512 MiB for A, B, C in HBM bank 1, which holds 256 MiB",
    )
    assert rule.fixes == ({"banks": [0, 1, 2]},)
    cube = {"size": (16384, 16384, 16384)}
    assert check(HBM, **cube).rule("capacity").fixes == ({"banks": ["0:3", "4:7", "8:11"]},)
    assert_fixes_mend(HBM, "capacity", **cube)


@pytest.mark.parametrize(
    ("banks", "size", "fits"),
    [
        ([0, 1, 2], (8192, 8192, 8192), True),
        ([0, 1, 2], (8193, 8192, 8192), False),
        # A row of 8177 elements is padded to 8192, and one of 8176 is not.
        ([0, 1, 2], (8208, 8176, 16), True),
        ([0, 1, 2], (8208, 8177, 16), False),
        # Overlapping ranges hold what their union holds, and not their sum.
        (["0:1", "1:2", 3], (8192, 12288, 8192), True),
        (["0:1", "1:2", 3], (8192, 12304, 8192), False),
    ],
)
def test_capacity_at_its_boundary(banks, size, fits):
    assert check(HBM.replace(banks=banks), size=size).rule("capacity").ok == fits


@pytest.mark.parametrize(("side", "batch"), [(65536, 1), (2**32 - 1, 2**32 - 1)])
def test_work_that_no_banks_hold_says_so(side, batch):
    rule = check(HBM, size=(side, side, side), batch=batch).rule("capacity")
    assert rule.fixes == ({"allow_overfit": True},)
    assert "split it into more calls" in rule.reasons[0]


def test_weights_that_cannot_stay_on_the_board_are_a_warning():
    rule = check(DECODE, workload=LAYERS).rule("capacity")
    assert rule.severity == "warning" and "1 GiB for B in HBM bank 1" in rule.message
    assert rule.fixes == ({"banks": [0, "1:2", 3]},)
    for spread in ({"b_ports": 2}, {"units": 2}):
        rule = check(DECODE.replace(**spread), workload=LAYERS).rule("capacity")
        assert rule.ok and "512 MiB for B" in rule.message


def test_block_scales_take_room_too():
    blocks = DECODE.replace(dtype="q8_0", b_dtype="q4_0", b_ports=2)
    assert "576 MiB for B" in check(blocks, workload=LAYERS).rule("capacity").message
    assert_fixes_mend(blocks, "capacity", workload=LAYERS)


def test_a_bus_wider_than_the_port_is_slow_and_says_so():
    spec = Spec(device="zcu102", pes=4, lanes=16, tile_n=4, tile_m=256, bus_bytes=64)
    result = check(spec, size=(4, 4096, 4096))
    assert result.predicted_on_device.cycles >= 4096 * 4096 * 4 // 16
    assert result.rule("bus").severity == "warning"
    assert "each word takes 4 cycles" in result.rule("bus").message
    assert_fixes_mend(spec, "bus", size=(4, 4096, 4096))


@pytest.mark.parametrize(
    ("device", "most", "too_many"),
    [
        ("u55c", {"units": 3, "b_ports": 8}, {"units": 2, "b_ports": 16}),
        ("kv260", {"b_ports": 4}, {"units": 2, "b_ports": 2}),
        ("pynq-z2", {"b_ports": 2}, {"units": 2}),
    ],
)
def test_a_board_takes_only_so_many_masters(device, most, too_many):
    assert check(DECODE.replace(device=device, **most)).rule("bus").ok
    rule = check(spec := DECODE.replace(device=device, **too_many)).rule("bus")
    assert rule.severity == "error" and "AXI masters" in rule.message
    assert_fixes_mend(spec, "bus")


@pytest.mark.parametrize(
    ("keys", "masters"),
    [
        ({"b_ports": 16, "banks": [0, 0, 0]}, 18),
        ({"b_ports": 16, "units": 4}, 18),
        ({"b_ports": 8, "units": 7}, 20),
        ({"units": 6, "banks": [2] * 18}, 18),
        ({"units": 6, "banks": ["0:3"] * 3}, 18),
        ({"units": 16, "b_ports": 16, "banks": ["0:3"] * 3}, 96),
    ],
)
def test_a_ddr_bank_takes_fifteen_masters(keys, masters):
    rule = check(spec := DECODE.replace(device="u250", **keys)).rule("bus")
    assert rule.severity == "error"
    assert f"puts {masters} AXI masters on DDR bank" in rule.message and "takes 15" in rule.message
    assert_fixes_mend(spec, "bus")


@pytest.mark.parametrize("keys", [{"units": 5, "banks": [2] * 15}, {"b_ports": 16}])
def test_fifteen_masters_and_ports_dealt_round_the_banks_pass(keys):
    assert check(DECODE.replace(device="u250", **keys)).rule("bus").ok


def test_explore_crowds_no_bank():
    keys = {"device": "u250", "dtype": "int8", "size": (1, 512, 512), "b_ports": 16}
    keys |= {"pes": 1, "lanes": 8, "tile_n": 1, "tile_m": 512, "k_width": 1}
    assert {design.spec.units for design in explore(**keys).designs} == {1}
    assert "a bank of u250 takes 15" in explore(**keys, units=2).error


def test_ranges_that_would_crowd_a_bank_are_no_fix_for_capacity():
    # Only all four banks together hold A, and 21 masters cannot all reach them.
    spec = DECODE.replace(device="u250", units=7)
    rule = check(spec, size=(7 * 8192, 9 << 17, 16)).rule("capacity")
    assert rule.severity == "error" and rule.fixes == ({"allow_overfit": True},)


@pytest.mark.parametrize(("device", "megabytes"), [("pynq-z2", 128), ("kv260", 1000)])
def test_a_zynq_holds_what_linux_allocates_in_one_piece(device, megabytes, tmp_path):
    spec = DECODE.replace(device=device, b_dtype="int8")
    assert spec.design.bank_bytes == megabytes << 20
    assert check(spec, size=(1, 1024 * (megabytes - 2), 1024)).rule("capacity").ok
    too_large = {"size": (1, 1024 * megabytes, 1024)}
    rule = check(spec, **too_large).rule("capacity")
    assert rule.severity == "error" and "in Linux's contiguous memory, which holds" in rule.message
    assert f"holds {megabytes} MiB; if you boot" in rule.message
    barely = check(spec, size=(1, 1024, 1024 * megabytes - 4 * megabytes + 8)).rule("capacity")
    assert f"holds {megabytes << 20:,} bytes" in barely.message

    path = tmp_path / "more.yaml"
    path.write_text(f"like: {device}\ncontiguous_megabytes: {megabytes + 100}\n")
    assert check(spec.replace(device=path), **too_large).rule("capacity").ok


def test_more_ports_are_a_fix_for_weights_that_come_too_slowly():
    spec = DECODE.replace(device="kv260", k_width=16, lanes=4)
    result = check(spec, size=(1, 4096, 4096))
    assert "the B port" in result.rule("bandwidth").message
    assert {"b_ports": 2} in result.rule("bandwidth").fixes


def test_resources_cover_all_units():
    one, four = (check(HBM.replace(device="u250", banks=None, units=n)) for n in (1, 4))
    assert four.unit_resources == one.resources
    assert four.resources == one.resources * 4
    assert four.hls_resources == one.hls_resources * 4
    assert four.to_dict()["unit_resources"] == one.to_dict()["resources"]


def test_each_unit_must_fit_its_own_die():
    spec = Spec(device="vcu1525", pes=28, lanes=8, inner_n=4, inner_m=32, units=2)
    assert check(spec, target="rtl").rule("fit").ok
    rule = check(spec.replace(units=3)).rule("fit")
    assert rule.severity == "error" and "on die 1 of vcu1525" in rule.message
    assert_fixes_mend(spec.replace(units=3), "fit")


def test_the_small_die_of_a_u250_holds_less_and_is_called_unconfirmed():
    spec = Spec(device="u250", pes=34, lanes=8, inner_n=4, inner_m=32, units=3)
    assert check(spec, target="rtl").rule("fit").ok
    rule = check(spec.replace(units=4)).rule("fit")
    assert rule.severity == "error"
    assert "on die 1 of u250" in rule.message and "unconfirmed" in rule.message


def test_a_chain_across_dies_is_offered_units_that_fill_them():
    spec = Spec(device="u250", pes=96, lanes=8, inner_n=2, inner_m=32)
    assert check(spec).rule("fit").fixes[0]["units"] == 7
    assert_fixes_mend(spec, "fit")


def test_fit_warns_above_the_routable_share_of_either_output(tmp_path):
    spec = Spec(pes=16, lanes=8, tile_n=128, tile_m=128)
    rtl, hls = check(spec).resources.dsp, check(spec).hls_resources.dsp
    assert hls > 1.5 * rtl

    def fit(dsp, **options):
        path = tmp_path / f"{dsp}.yaml"
        path.write_text(
            f"{{part: xcu1, lut: 900000, dsp: {dsp}, bram: 900, uram: 90, bank_gbps: 99}}"
        )
        return check(spec.replace(device=path), **options).rule("fit")

    roomy, tight = fit(int(hls / 0.79)), fit(int(hls / 0.81))
    assert roomy.ok and "the RTL takes" in roomy.message and "79% of DSP" in roomy.message
    assert tight.severity == "warning" and "the HLS C++ is above the routable" in tight.message
    assert fit(int(hls / 0.81), target="rtl").ok
    assert "the RTL is above the routable" in fit(int(rtl / 0.81), target="rtl").message
    assert fit(int(hls / 0.81), target="hls").message.index("HLS") < 20


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tile_n": 65536, "tile_m": 65536, "drain_rows": 1}, "the limit is 67,108,864"),
        ({"pes": 4096, "inner_n": 32, "tile_m": 4096}, "tile_n comes to 131,072"),
        ({"tile_n": 8192, "inner_n": 1, "tile_m": 8192, "pes": None}, "pes comes to 8,192"),
        ({"pes": 4096, "inner_n": 1, "lanes": 512, "tile_m": 8192}, "2,097,152 multipliers"),
        ({"tile_n": 65536, "tile_m": 64, "a_burst": 256}, "2 GiB on the chip"),
    ],
)
def test_limits_hold_for_derived_sizes(keys, words):
    spec = Spec(**{"dtype": "int32", "pes": 1, "lanes": 1} | keys)
    rule = check(spec).rule("tiling")
    assert rule.severity == "error" and words in rule.message
    assert_fixes_mend(spec, "tiling")
