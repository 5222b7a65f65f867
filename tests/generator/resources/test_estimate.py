"""The resource models, against counts from Yosys. tests/generator/synthesis runs Yosys itself."""

import pytest

from gemmgen import InputError, Spec
from gemmgen.resources import Resources, by_block, estimate
from gemmgen.resources.fabric import fabric_of, ram

BASE = Spec(pes=8, lanes=4, tile_n=64, tile_m=64, device="u250")
both_outputs = pytest.mark.parametrize("output", ["rtl", "hls"])


def one_pe(output="rtl", **keys):
    """What the eighth PE adds, in the shape that benchmarks/parts/densities.py measures."""
    shape = {"lanes": 8, "k_width": 16, "inner_n": 16, "inner_m": 16, "device": "u250"}
    seven, eight = (
        by_block(Spec(pes=pes, a_width=1, **shape | keys), output)["pes"].to_dict()
        for pes in (7, 8)
    )
    return {kind: eight[kind] - seven[kind] for kind in eight}


@pytest.mark.parametrize(
    ("keys", "mapped"),
    [  # as Yosys 0.69 maps one PE
        ({"dtype": "int8"}, Resources(755, 2716, 64, 8)),
        ({"dtype": "int8", "b_dtype": "int4"}, Resources(1939, 3500, 48, 8)),
        ({"dtype": "q8_0", "b_dtype": "q4_0"}, Resources(5861, 6142, 80, 8)),
        ({"dtype": "mxfp4"}, Resources(5765, 5669, 48, 8)),
        ({"dtype": "bfloat16", "lanes": 2}, Resources(6617, 6466, 16, 2)),
        ({"dtype": "float32"}, Resources(31756, 34108, 256, 8)),
        (
            {"dtype": "int8", "lanes": 2, "k_width": 4, "device": "pynq-z2"},
            Resources(167, 470, 4, 2),
        ),
    ],
    ids=str,
)
def test_a_pe_costs_what_yosys_counts(keys, mapped):
    estimated = one_pe(**keys)
    for kind, count in mapped.to_dict().items():
        assert estimated[kind] == pytest.approx(count, rel=0.1 if kind in ("lut", "ff") else 0)


@pytest.mark.parametrize(
    ("keys", "mapped"),
    [  # as Yosys 0.69 maps gg_window_engine, without the switches around it
        ({"device": "kv260"}, Resources(2928, 2990, 0, 2, 1)),
        ({"device": "ecp5-85f"}, Resources(4217, 3035, 0, 20)),
        ({"device": "pynq-z2", "lanes": 8, "window_lanes": 8}, Resources(3884, 4188, 0, 10)),
    ],
    ids=str,
)
def test_the_window_engine_costs_what_yosys_counts(keys, mapped):
    shape = {"pes": 1, "lanes": 4, "tile_n": 98, "tile_m": 128, "bus_bytes": 8, "window_lanes": 2}
    spec = Spec(dtype="int8", out_dtype="int8", **shape | keys)
    without, built = (
        by_block(design)["drain"].to_dict() for design in (spec.replace(window_lanes=0), spec)
    )
    for kind, count in mapped.to_dict().items():
        added = built[kind] - without[kind]
        assert added == pytest.approx(count, rel=0.1 if kind in ("lut", "ff") else 0)


def test_fusing_leaves_one_float_adder_to_a_lane_in_hls():
    # A significand product takes 2 DSPs, and AMD's adder 2 more.
    assert one_pe("hls", dtype="float32")["dsp"] == 8 * (16 * 2 + 2)
    assert one_pe("hls", dtype="float32", mul_impl="fabric")["dsp"] == 8 * 2


@both_outputs
@pytest.mark.parametrize("k_width", [1, 16])
def test_eight_lanes_of_int8_by_int4_take_three_dsps(output, k_width):
    assert one_pe(output, dtype="int8", b_dtype="int4", k_width=k_width)["dsp"] == 3 * k_width


@both_outputs
@pytest.mark.parametrize(("dtype", "products"), [("int4", 4), ("int8", 2), ("int16", 1)])
def test_integer_products_per_dsp(output, dtype, products):
    spec = BASE.replace(dtype=dtype)
    assert by_block(spec, output)["pes"].dsp == spec.multipliers // products


def test_hls_floats_cost_what_amd_publishes():
    def per_lane(**keys):
        return by_block(BASE.replace(**keys), "hls")["pes"].dsp / BASE.multipliers

    assert per_lane() == 5
    assert per_lane(dtype="float64") == 14
    assert per_lane(add_impl="fabric") == 3
    assert per_lane(mul_impl="fabric") == 2


def test_impl_keys_trade_dsps_for_luts_in_hls_only():
    in_fabric = BASE.replace(add_impl="fabric", mul_impl="fabric")
    assert estimate(in_fabric, "hls").lut > estimate(BASE, "hls").lut
    assert estimate(in_fabric, "rtl") == estimate(BASE, "rtl")


@both_outputs
def test_k_width_needs_a_quarter_of_the_accumulator_ports(output):
    plain = Spec(dtype="int8", pes=8, lanes=32, inner_n=16, inner_m=8, device="u250")
    deep = plain.replace(lanes=8, inner_m=8, k_width=4)
    assert deep.multipliers == plain.multipliers
    assert by_block(deep, output)["pes"].bram <= 0.3 * by_block(plain, output)["pes"].bram


@both_outputs
def test_12288_int8_multipliers_fit_the_u250(output):
    spec = BASE.replace(dtype="int8", pes=96, lanes=32, k_width=4, tile_n=384, tile_m=384)
    chip = spec.board.chip.to_dict()
    assert spec.multipliers == 12288
    assert all(count <= chip[kind] for kind, count in estimate(spec, output).to_dict().items())


@both_outputs
@pytest.mark.parametrize(("device", "has_uram"), [("u250", True), ("zcu102", False)])
def test_uram_only_where_the_device_has_it(output, device, has_uram):
    spec = BASE.replace(tile_n=512, tile_m=512, device=device)
    assert (estimate(spec, output).uram > 0) == has_uram


@pytest.mark.parametrize(
    ("device", "depth", "width", "expected"),
    [  # as Yosys 0.71 maps them
        ("u250", 64, 32, Resources(lut=40, ff=32)),
        ("u250", 65, 100, Resources(bram=1.5)),
        ("u250", 1024, 64, Resources(bram=2)),
        ("u250", 2048, 64, Resources(uram=1)),
        ("u250", 2048, 100, Resources(bram=6)),
        ("pynq-z2", 32, 32, Resources(lut=24, ff=32)),
        ("pynq-z2", 4096, 64, Resources(bram=8)),
        ("ecp5-85f", 16, 32, Resources(lut=48, ff=32)),
        ("ecp5-85f", 48, 100, Resources(bram=3)),
    ],
)
def test_ram_shapes(device, depth, width, expected):
    assert ram(fabric_of(BASE.replace(device=device)), depth, width) == expected


def test_unknown_output_is_refused():
    with pytest.raises(InputError, match="output is 'vhdl'; use rtl or hls"):
        estimate(BASE, "vhdl")
