"""`init`, from its own starting design and from gemm_hls's options."""

import random

import pytest
from support.passing_designs import passing_keys

import gemmgen
from gemmgen import InputError, Spec

DEFAULTS = Spec(
    dtype="float32",
    pes=32,
    lanes=8,
    tile_n=256,
    tile_m=256,
    a_burst=1,
    bus_bytes=64,
    device="u250",
    banks=(1, 1, 1),
)


@pytest.fixture
def init(tmp_path):
    return lambda **options: gemmgen.init(tmp_path / "s.yaml", **options)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        *({"device": device.name} for device in gemmgen.devices()),
        {"dtype": "int4", "layouts": ("NN", "TT")},
        {"dtype": "float64", "device": "pynq-z2"},
        {"pes": 256},
        {"pes": 4095},
        {"k_width": 4},
        {"drain_rows": 16},
        {"drain_width": 4},
        {"tile_m": 1, "dtype": "int8"},
        {"units": 3, "b_ports": 8, "device": "u55c"},
        {"dtype": "q8_0", "b_dtype": "q4_0", "device": "kv260"},
        {"dtype": "mxfp8", "a_width": 8},
        {"pes": 6, "lanes": 2},
        {"pes": 128, "a_width": 1},
        {"tile_n": 100, "tile_m": 12},
        {"tile_n": 96, "inner_n": 32},
        {"inner_n": 3, "inner_m": 2},
        {"a_width": 32, "dtype": "int8"},
    ],
    ids=str,
)
def test_the_starting_design_passes_check(init, keys):
    spec = gemmgen.load(init(**keys).path)
    assert gemmgen.check(spec).ok
    assert {key: getattr(spec, key) for key in keys} == keys


def assert_found_again(init, seed):
    """Some keys of a design that passes are pins that allow one."""
    rng = random.Random(seed)
    whole = Spec(**passing_keys(rng))
    names = [*whole.given, "inner_n", "inner_m", "a_width", "drain_width", "drain_rows"]
    pins = {key: getattr(whole, key) for key in names if rng.random() < 0.45}
    result = init(**pins, force=True)
    assert result.passes_check, (seed, pins)
    assert {key: getattr(result.spec, key) for key in pins} == pins, seed


def test_a_design_is_found_whenever_the_pins_allow_one(init):
    for seed in range(40):
        assert_found_again(init, seed)


@pytest.mark.slow
def test_many_more_pins(init):
    for seed in range(40, 300):
        assert_found_again(init, seed)


def test_a_type_that_the_pins_force_is_named(init):
    assert init(epilogue="requantize").notes == (
        "dtype is int8, since no design with its default passes with these keys.",
    )


def test_pins_that_break_a_rule_are_written_with_a_note(init):
    result = init(pes=128, lanes=8, tile_n=512, tile_m=512, a_width=1)
    assert not result.passes_check
    assert result.notes == ("This design is refused by feed; gemmgen check shows the ways out.",)


def test_an_edited_spec_is_kept(init):
    path = init().path
    path.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        init()
    assert path.read_text() == "mine"
    assert gemmgen.load(init(force=True).path).pes == 16


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("cmake ../ -DMM_DATA_TYPE=float", {}),
        (
            '"cmake .. -DMM_DATA_TYPE=half -DMM_PARALLELISM_N=64"',
            {"dtype": "half", "acc_dtype": "half", "pes": 64},
        ),
        ("sh -c 'cmake .. –DMM_PARALLELISM_N=“64”'", {"pes": 64}),
        ("-DMM_PLATFORM=u280 -DMM_TWO_DIMMS=ON", {"device": "u280", "banks": "0:15,16:31,16:31"}),
        (
            "cd build && cmake .. -DMM_PARALLELISM_N=1 -D MM_PARALLELISM_M=4 \\\n"
            '  -DMM_PARALLELISM_N:STRING="64" -DMM_MEMORY_TILE_SIZE_N=512 '
            "-DMM_MEMORY_TILE_SIZE_M=128; make",
            {"pes": 64, "lanes": 4, "tile_n": 512, "tile_m": 128},
        ),
        ("-DMM_DATA_TYPE=half", {"dtype": "half", "acc_dtype": "half"}),
        ("-DMM_DATA_TYPE='unsigned short'", {"dtype": "uint16", "acc_dtype": "uint16"}),
        ("-DMM_DATA_TYPE=unsigned char", {"dtype": "uint8", "acc_dtype": "uint8"}),
        ("-DMM_TRANSPOSE_WIDTH=256", {"a_burst": 4}),
        ("-DMM_MEMORY_BUS_WIDTH_K=32 -DMM_MEMORY_BUS_WIDTH_M=32", {"bus_bytes": 32, "a_burst": 2}),
        ("-DMM_MEMORY_BUS_WIDTH_N=32", {}),
        ("-DMM_TRANSPOSED_A:BOOL=ON -DMM_TWO_DIMMS=1", {"layouts": "TN", "banks": (0, 1, 1)}),
        ("-DMM_MAP_OP=Sum -DMM_REDUCE_OP=Min", {"map_op": "add", "reduce_op": "min"}),
        ("-DMM_ADD_RESOURCE=FAddSub_nodsp -DMM_MULT_RESOURCE=FMul_fulldsp", {"add_impl": "fabric"}),
        ("-DMM_MULT_RESOURCE=Mul_LUT", {"mul_impl": "fabric"}),
        (
            "-DMM_PLATFORM=xilinx_u50_gen3x16_xdma_201920_3",
            {"device": "u50", "banks": ["0:31"] * 3},
        ),
        ("-DMM_DSA_NAME=xilinx_vcu1525_dynamic_5_1", {"device": "vcu1525"}),
        ("-DMM_TARGET_CLOCK=250", {"clock_mhz": 250}),
        ("-DMM_TARGET_CLOCK=-1", {}),
    ],
)
def test_gemm_hls_options(init, line, changes):
    result = init(from_gemm_hls=line)
    assert gemmgen.load(result.path) == DEFAULTS.replace(**changes)
    assert result.passes_check and not result.ignored


def test_flags_override_the_conversion(init):
    spec = init(
        from_gemm_hls="cmake .. -DMM_TWO_DIMMS=ON", dtype="int16", pes=8, device="zcu102"
    ).spec
    assert (spec.out_dtype, spec.pes, spec.tile_n, spec.banks) == ("int16", 8, 256, (0, 0, 0))


def test_whatever_does_not_carry_over_is_named(init):
    result = init(
        from_gemm_hls="cmake .. -DCMAKE_BUILD_TYPE=Release -DMM_SIZE_N=512 -DMM_PARALELISM_M=4 "
        "-DMM_PLATFORM=ku115 -DMM_MEMORY_BUS_WIDTH_K=32 -DMM_PARALLELISM_N=64"
    )
    assert result.notes == (
        "CMAKE_BUILD_TYPE has no counterpart.",
        "MM_SIZE_N has no counterpart: sizes are always chosen per call (--size N K M).",
        "MM_PARALELISM_M has no counterpart; did you mean MM_PARALLELISM_M?",
        "All ports have one width here, so bus_bytes is 32, the narrowest in use, also in place "
        "of MM_MEMORY_BUS_WIDTH_N and MM_MEMORY_BUS_WIDTH_M.",
        "MM_PLATFORM 'ku115' has no counterpart among the known boards; set device to one of "
        "`gemmgen devices`, or to a device file.",
        "gemm_hls feeds one element of A a cycle, too few for this array; here a_width is 2.",
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "-DMM_PARALLELISM_N=$N -DMM_ADD_RESOURCE=x",
            "MM_PARALLELISM_N is '$N', but it must be a whole number from 1 to 4096\n"
            "MM_ADD_RESOURCE is 'x', but it must be OFF or a core such as FAddSub_nodsp or "
            "FMul_fulldsp",
        ),
        ("-DMM_TWO_DIMMS", "MM_TWO_DIMMS has no value; cmake needs -DMM_TWO_DIMMS=VALUE"),
        ("-DMM_DATA_TYPE='int", "the cmake line cannot be read: no closing quotation"),
        (
            "cmake .. -DMM_PARALELISM_N=64",
            "'cmake .. -DMM_PARALELISM_N=64' has no option of gemm_hls; give a line such as "
            "--from-gemm-hls='cmake .. -DMM_DATA_TYPE=float'\n"
            "MM_PARALELISM_N has no counterpart; did you mean MM_PARALLELISM_N?",
        ),
    ],
)
def test_refused_lines(init, tmp_path, line, message):
    with pytest.raises(InputError) as refusal:
        init(from_gemm_hls=line)
    assert str(refusal.value) == message
    assert not list(tmp_path.iterdir())


def test_a_conversion_says_that_narrow_sums_wrap(tmp_path):
    def notes(name, **keys):
        line = "-DMM_DATA_TYPE=uint8_t"
        return " ".join(gemmgen.init(tmp_path / name, from_gemm_hls=line, **keys).notes)

    assert "results wrap around in uint8" in notes("kept.yaml")
    assert "wrap" not in notes("whole.yaml", acc_dtype="auto")
