"""What can be told of the rendered C++ without Vitis."""

import re
from collections import defaultdict
from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest

from gemmgen import Spec
from gemmgen.design.keys import EPILOGUES, LAYOUTS
from gemmgen.emit import hls
from gemmgen.emit.hls import spelling, stream_block
from gemmgen.sim.cases.draws import draw_spec
from gemmgen.sim.stream.frames import built_in, weights_of
from gemmgen.sim.stream.trial import draw_block
from gemmgen_runtime.interface import FLAG_BITS

WIDE_FEED = Spec(pes=128, lanes=8, tile_n=512, tile_m=512, a_width=2)
FULL = Spec(dtype="int8", pes=4, lanes=4, tile_n=64, tile_m=64, layouts=LAYOUTS, epilogue=EPILOGUES)
PORTS = FULL.replace(b_ports=4, epilogue="bias", device="kv260")
SPECS = [WIDE_FEED, FULL, PORTS, Spec(pes=1, lanes=1, tile_n=1, tile_m=1)]
SPECS += [FULL.replace(programs=True, units=2)]
ENGINE = FULL.replace(window_lanes=8)
SPECS += [ENGINE, PORTS.replace(window_lanes=128, epilogue=[], programs=True)]
SPECS += [FULL.replace(out_dtype="int8", epilogue=[*EPILOGUES, "table", "residual"], programs=True)]
SPECS += [FULL.replace(convolution=True), ENGINE.replace(convolution=True, programs=True)]
SPECS += [draw_spec(Random(seed)) for seed in range(8)]
LAYER = Spec(ports="stream", weights=(40, 19), dtype="int8", pes=17, lanes=4, allow_stall=True)
BLOCKS = [LAYER, LAYER.replace(pes=1, out_dtype="int8", epilogue=["scale", "bias", "requantize"])]
BLOCKS += [draw_block(Random(seed)) for seed in (1, 7)]
#: The blocks whose weights are built in.
HELD = [spec.replace(name="held") for spec in BLOCKS[1:3]]
BLOCKS += HELD
each_kernel = pytest.mark.parametrize("spec", SPECS, ids=range(len(SPECS)))
each_block = pytest.mark.parametrize("spec", BLOCKS, ids=range(len(BLOCKS)))
each_spec = pytest.mark.parametrize("spec", SPECS + BLOCKS, ids=range(len(SPECS + BLOCKS)))

#: Each pragma in use, with the whole of what may follow it.
PRAGMAS = {
    "array_partition": r"variable=\w+(\.at)? type=complete dim=[012]",
    "array_reshape": r"variable=\w+ type=complete dim=[23]",
    "bind_op": r"variable=\w+ (op=(add|mul) impl=(dsp|fabric)|op=[fd]add impl=(fulldsp|fabric)"
    r"|op=[fd]mul impl=(maxdsp|fabric))",
    "bind_storage": r"variable=\w+ type=(fifo impl=srl|(fifo|ram_s2p) impl=(lut|b|u)ram)",
    "dataflow": r"",
    "dependence": r"variable=\w+ type=inter direction=RAW dependent=true distance=\w+"
    r"|variable=\w+ type=intra dependent=false",
    "expression_balance": r"off",
    "inline": r"(off)?",
    "interface": r"mode=ap_ctrl_(hs|none) port=return|mode=axis port=\w+"
    r"|mode=s_axilite port=\w+ bundle=control( offset=0x\w+)?"
    r"|mode=m_axi port=\w+ bundle=gmem\d+ offset=slave depth=[1-9]\d* latency=64"
    r"( max_(read|write)_burst_length=(2|4|8|16) num_(read|write)_outstanding=\d+){2}",
    "pipeline": r"II=1 style=flp|off",
    "reset": r"variable=\w+",
    "unroll": r"",
}


@cache
def kernel(spec):
    """The kernel's files by name, without comments or continued lines."""
    if spec in HELD:
        weights = weights_of(spec, np.ones(spec.weights, spec.b.dtype), {})
        files = stream_block.files(spec, built_in(spec, weights))
    else:
        files = (stream_block if spec.is_stream_block else hls).files(spec)
    return {
        path.removeprefix("kernel/"): re.sub(r" *//.*| *\\\n *(?= )", "", text)
        for path, text in files.items()
        if path.startswith("kernel/")
    }


def source(spec):
    return "\n".join(kernel(spec).values())


def constant(spec, name):
    scope, _, name = name.rpartition("::")
    text = source(spec).partition(f"struct {scope} ")[2] if scope else source(spec)
    value = re.search(rf"\b{name} = ([^;]+);", text)[1]
    return evaluate(spec, value)


def evaluate(spec, expression):
    numbers = re.sub(r"(\w+::)?\bk[A-Z]\w*", lambda k: str(constant(spec, k[0])), expression)
    return eval(numbers.replace("/", "//"))


def region(spec, name="network.cpp"):
    """The streams that a dataflow region declares, with their shapes, and its calls.

    Loops in the form of AMD's guide are unrolled, and every index is worked out.
    """

    def unrolled(loop):
        counts = range(int(loop[1]), evaluate(spec, loop[2]))
        return "".join(re.sub(r"\bi\b", str(i), loop[3]) for i in counts)

    body = kernel(spec)[name].partition("#pragma HLS dataflow\n")[2].partition("\n}")[0]
    pragmas = "#pragma HLS unroll\n#pragma HLS dataflow\n"
    body = re.sub(
        rf"for \(int i = (\d); i < (\w+); \+\+i\) {{\n{pragmas}([^}}]*)}}", unrolled, body
    )
    body = re.sub(r"\[([^]]+)\]", lambda index: f"[{evaluate(spec, index[1])}]", body)
    streams, calls = {}, []
    for statement in re.sub(r"#pragma.*", "", body).split(";")[:-1]:
        statement = " ".join(statement.split())
        if local := re.fullmatch(r"[\w<>]+ (\w+)((?:\[\d+\])*)", statement):
            assert not calls, "locals come before the calls"
            streams[local[1]] = [int(size) for size in re.findall(r"\d+", local[2])]
        else:
            call = re.fullmatch(r"(\w+)\( ?(.*)\)", statement)
            assert call, f"neither a local without an initialiser nor a call: {statement}"
            calls.append((call[1], call[2].split(", ")))
    return streams, calls


def regions(spec):
    return ["top.cpp", "block.h"] if spec.is_stream_block else ["network.cpp", "core.h"]


each_region = pytest.mark.parametrize(
    ("spec", "name"), [(spec, name) for spec in SPECS + BLOCKS for name in regions(spec)]
)


@each_region
def test_the_region_is_canonical(spec, name):
    found = {name for name, text in kernel(spec).items() if "HLS dataflow" in text}
    assert found == set(regions(spec))
    for function, arguments in region(spec, name)[1]:
        assert all(re.fullmatch(r"\d+|[a-z]\w*(\[\d+\])?", argument) for argument in arguments)
        assert re.search(rf"\bvoid {function}\([^{{]*{{\n#pragma HLS inline off\n", source(spec))


@each_spec
def test_only_a_process_that_is_called_once_has_static_variables(spec):
    loads = spec.is_stream_block and spec not in HELD
    called = [function for function, _ in region(spec, "block.h")[1]] if loads else []
    for found in re.finditer(r"^\s*static (?!const)[^(]*;", source(spec), re.MULTILINE):
        function = re.split(r"\n}\n", source(spec)[: found.start()])[-1]
        assert called.count(re.findall(r"(\w+)\([^{;]*{\n#pragma HLS inline", function)[0]) == 1


@each_kernel
def test_the_core_knows_nothing_of_memory(spec):
    files, reached = kernel(spec), ["core.h"]
    for name in reached:
        reached += set(re.findall(r'#include "(.*)"', files[name])) - set(reached)
    assert not re.search(r"burst_maxi|Burst\b(?! =)|pitch", "".join(map(files.get, reached)))


def test_the_wiring_is_the_same_for_any_long_chain():
    assert kernel(WIDE_FEED)["core.h"] == kernel(WIDE_FEED.replace(pes=32))["core.h"]


@pytest.mark.parametrize("pes", [1, 8, 9, 17, 57, 128])
def test_the_segments_hold_every_pe(pes):
    streams, calls = region(WIDE_FEED.replace(pes=pes, tile_n=pes, a_width=1), "core.h")
    sizes = [streams[arguments[-1].split("[")[0]][-1] for f, arguments in calls if "compute" in f]
    assert sum(sizes) == pes and min(sizes) > 0 and len(sizes) == -(-pes // 8)


@each_region
def test_each_stream_joins_exactly_two_processes(spec, name):
    """That the earlier writes and the later reads is shown by simulating in call order."""
    streams, calls = region(spec, name)
    users = {
        name + "".join(f"[{i}]" for i in place): []
        for name, shape in streams.items()
        for place in product(*map(range, shape))
    }
    within = defaultdict(list)
    for stream in users:
        for end in re.finditer(r"\[|$", stream):
            within[stream[: end.start()]].append(stream)
    for index, (_, arguments) in enumerate(calls):
        for argument in arguments:
            if argument.partition("[")[0] in streams:
                assert within[argument], f"no such stream: {argument}"
                for stream in within[argument]:
                    users[stream].append(index)
    assert all(len(indices) == len(set(indices)) == 2 for indices in users.values())


@each_kernel
def test_each_port_has_one_reader_and_only_c_a_writer(spec):
    users = {port.bundle: [] for port in spec.interface.ports}
    for function, arguments in region(spec)[1]:
        pointers = [spec.interface.pointers.get(name) for name in arguments]
        for bundle in {pointer.port.bundle for pointer in pointers if pointer}:
            users[bundle].append(function)
    reader = "fetch_inputs" if "fetch.h" in kernel(spec) else "keep_ports"
    assert (users.pop("gmem0"), users.pop("gmem2")) == (["read_a"], [reader, "write_c"])
    first = "read_first_b" if spec.window_lanes and spec.b_packed else "read_b"
    assert list(users.values()) == [[first]] + [["read_b"]] * (spec.b_ports - 1)
    inside = {name: text for name, text in kernel(spec).items() if name != "records.h"}
    assert [name for name, text in inside.items() if "write_request" in text] == ["writer.h"]
    readers = [name for name, text in inside.items() if "read_request" in text]
    assert readers == ["bursts.h", *["convolution.h"] * spec.convolution]


@each_region
def test_every_stream_is_bound(spec, name):
    bound = re.findall(r"bind_storage variable=(\w+) type=fifo", kernel(spec)[name])
    assert bound == list(region(spec, name)[0])


@each_kernel
def test_every_pointer_has_an_access(spec):
    accessed = re.findall(r"(?:keep_port|read_bursts<PortC>)\((\w+),", source(spec))
    passed = [
        name
        for function, names in region(spec)[1]
        if function[:5] in ("read_", "write")
        for name in names
    ]
    assert set(spec.interface.call_pointers) <= {*accessed, *passed}


@each_spec
def test_pragmas_are_spelt_as_vitis_knows_them(spec):
    for text in kernel(spec).values():
        for found in re.finditer(r"#\s*pragma (?!once)(.*)", text):
            vendor, name, *options = found[1].split()
            assert vendor == "HLS" and re.fullmatch(PRAGMAS[name], " ".join(options)), found[0]
            if variable := re.search(r"variable=(\w+)", found[0]):
                function = re.split(r"\n}\n", text[: found.start()])[-1]
                scope = text if variable[1].endswith("_") else function  # a member may come later
                assert re.search(rf"[\w>] {variable[1]}\b", scope), f"undeclared: {found[0]}"


@each_spec
def test_every_inner_loop_is_unrolled_or_a_flushable_pipeline(spec):
    loops = re.findall(r"^(.*)\n *(?:for|while) \(.*\n(.*)", source(spec), re.MULTILINE)
    assert len(loops) > 20
    outer = ("Await:", "Load:") if spec.is_stream_block else ("Turns:", "Records:", "Wait:")
    for label, pragma in loops:
        if label in outer:
            assert pragma == "#pragma HLS pipeline off"
        elif pragma != "#pragma HLS unroll":
            assert pragma == "#pragma HLS pipeline II=1 style=flp"
            assert re.fullmatch(r" *\w+:", label), "reports name a loop by its label"


@each_spec
def test_the_only_dependence_pragmas_are_those_that_the_simulator_checks(spec):
    checked = ["sums type=inter direction=RAW dependent=true distance=kHazardCycles"]
    if spec.window_lanes:
        checked += ["lines type=intra dependent=false"]
        checked += ["lines type=inter direction=RAW dependent=true distance=kLineCycles"]
    assert re.findall(r"#pragma HLS dependence variable=(.*)", source(spec)) == checked


@each_block
def test_each_port_of_a_block_is_a_stream_with_one_process(spec):
    top, inputs = kernel(spec)["top.cpp"], "a" if spec in HELD else "ab"
    ports = [*(f"s_axis_{name}" for name in inputs), "m_axis_c"]
    assert region(spec, "top.cpp") == ({}, [(f"{spec.name}_block", ports)])
    modes = re.findall(r"interface mode=(\w+) port=(\w+)", top)
    assert modes == [*(("axis", port) for port in ports), ("ap_ctrl_none", "return")]
    streams, calls = region(spec, "block.h")
    passed = [name.partition("[")[0] for _, names in calls for name in names]
    assert [name for name in passed if name not in streams and not name.isdigit()] == [*inputs, "c"]


@each_kernel
def test_the_top_has_every_argument_and_pins_offsets_only_in_an_ip(spec):
    top, arguments = kernel(spec)["top.cpp"], spec.interface.arguments
    is_ip = "flow_target=vivado" in hls.files(spec)["hls_config.cfg"]
    parameters = re.search(rf'extern "C" void {spec.name}\((.*?)\) {{', top, re.DOTALL)[1]
    assert [parameter.split()[-1] for parameter in parameters.split(",")] == list(arguments)
    offsets = re.findall(r"s_axilite port=(?!return)(\w+) bundle=control(?: offset=(\w+))?", top)
    assert offsets == [(a.name, f"0x{a.offset:02X}" if is_ip else "") for a in arguments.values()]
    assert re.findall(r"m_axi port=(\w+)", top) == list(spec.interface.pointers)
    assert "s_axilite port=return bundle=control" in top and "ap_ctrl_hs port=return" in top


@each_spec
def test_the_kernel_needs_only_amd_headers_and_its_own(spec):
    allowed = {"ap_int.h", "hls_stream.h", "cstddef", "cstdint", "type_traits"}
    allowed.add("ap_axi_sdata.h" if spec.is_stream_block else "hls_burst_maxi.h")
    assert set(re.findall(r"#include <(.*)>", source(spec))) <= allowed
    assert set(re.findall(r'#include "(.*)"', source(spec))) <= set(kernel(spec))
    # Synthesis differs only in the flushing of subnormals, which AMD's cores do themselves, and in
    # a block's wait for a frame, which C simulation cannot do.
    found = re.findall(r"#\s*(?:if|define)(?!.*PACKET_H).*|gg_sim", source(spec))
    waits = ["#ifdef __SYNTHESIS__"] * (spec.is_stream_block and spec not in HELD)
    assert sorted(found) in (waits, [*waits, "#ifndef __SYNTHESIS__"])


@pytest.mark.parametrize("a_burst", [1, 3, 4, 40])
def test_readers_keep_128_words_in_flight(a_burst):
    top = kernel(WIDE_FEED.replace(a_burst=a_burst))["top.cpp"]
    burst, requests = re.search(r"port=a .*?read_burst_length=(\d+) \w+=(\d+)", top).groups()
    assert min(int(burst), a_burst) * int(requests) >= 128


def test_what_is_not_built_in_is_not_in_the_source():
    def uses(spec, word):
        return word in "".join(text for name, text in kernel(spec).items() if name[:3] != "top")

    plain = FULL.replace(layouts="TN", epilogue=[])
    for word in ("split_along_k", "plan_inputs", "rescale", "Factors"):
        assert uses(FULL, word) and not uses(plain, word)
    assert not {"fetch.h", "finish.h", "groups.h", "skew.h"} & set(kernel(plain))


@pytest.mark.parametrize(
    ("keys", "add", "multiply"),
    [
        ({}, "op=fadd impl=fulldsp", "op=fmul impl=maxdsp"),
        ({"add_impl": "fabric", "dtype": "float64"}, "op=dadd impl=fabric", "op=dmul impl=maxdsp"),
        ({"add_impl": "none"}, None, "op=fmul impl=maxdsp"),
        ({"dtype": "int8", "add_impl": "none", "mul_impl": "none"}, None, None),
        ({"dtype": "int16"}, "op=add impl=fabric", "op=mul impl=dsp"),
        (
            {"dtype": "int8", "add_impl": "dsp", "mul_impl": "fabric"},
            "op=add impl=dsp",
            "op=mul impl=fabric",
        ),
    ],
)
def test_operators_are_bound_as_the_spec_says(keys, add, multiply):
    text = source(WIDE_FEED.replace(pes=4, **keys))
    assert set(re.findall(r"bind_op variable=\w+ (.*)", text)) == {add, multiply} - {None}


@pytest.mark.parametrize(("dtype", "products"), [("int8", 2), ("int4", 4)])
def test_narrow_products_share_a_27_by_18_multiplier(dtype, products):
    spec = FULL.replace(dtype=dtype)
    assert constant(spec, "kProductsPerDsp") == products
    assert (products - 1) * (2 * spec.a.bits - 1) + spec.b.bits + 1 <= 27


def test_the_block_of_a_that_a_pe_holds_is_partitioned_in_every_dimension():
    """It is an array within an array, and the lanes read all of it in every cycle."""
    files = kernel(Spec(dtype="q8_0", pes=2, lanes=4, tile_n=8, tile_m=64))
    assert "AOperands = Vector<AGroup, 1>" in files["operands.h"]
    assert "array_partition variable=a_.at type=complete dim=0" in files["pe.h"]


def test_deep_storage_is_bound_to_ram_blocks():
    text = source(WIDE_FEED)
    assert "variable=sums type=ram_s2p impl=bram" in text
    assert "variable=drain_queues type=fifo impl=bram" in text
    assert "variable=b_chain type=fifo impl=srl" in text
    deep = WIDE_FEED.replace(pes=8)
    assert "variable=sums type=ram_s2p impl=uram" in source(deep.replace(device="u250"))
    wide = source(WIDE_FEED.replace(pes=16, device="u250"))  # both are 2,048 words deep
    assert "variable=drain_queues type=fifo impl=uram" in wide
    assert "variable=sums type=ram_s2p impl=bram" in wide
    assert "uram" not in source(deep.replace(device="pynq-z2"))


@each_spec
def test_a_design_has_only_the_operators_and_flags_that_it_uses(spec):
    text = source(spec)
    names = set(re.findall(r"\b(?:op_[a-z]+|sort_key|is_zero|Wrapping)\b", text))
    if not spec.epilogue:
        flags = "|".join(map(spelling.constant, FLAG_BITS))
        names |= set(re.findall(rf"\b(?:{flags}|Int32|Int64|Kept)\b", text))
    assert [name for name in names if len(re.findall(rf"\b{name}\b", text)) < 2] == []
