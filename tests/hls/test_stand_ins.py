"""Our stand-ins behave as AMD's headers do.

Those cannot be installed from a registry. Name their folder in the environment variable
AMD_HEADERS, and the same expectations are held against them too, and each example runs on them.
"""

import os
import shlex
from importlib import resources
from pathlib import Path

import pytest
from support import images
from support.example_specs import EXAMPLES
from support.hls_project import write_project

from gemmgen import load
from gemmgen.base import process, toolchain

AMD_HEADERS = os.environ.get("AMD_HEADERS")
needs_amd = pytest.mark.skipif(not AMD_HEADERS, reason="AMD_HEADERS names no folder")
MISUSES = [
    *("read_unrequested", "write_unrequested", "response_to_nothing", "empty_request"),
    *("unfinished_read", "uncollected_write", "write_over_open_read"),
    "read_over_uncollected_write",
]
IMAGE_DESIGNS = {
    "bytes": images.BYTES,
    "wide": images.WIDE,
    "floats": images.FLOATS,
    "widest": images.BYTES.replace(bus_bytes=128, window_lanes=128, tile_m=256, programs=False),
}


@pytest.fixture(scope="module", params=["ours", pytest.param("AMD's", marks=needs_amd)])
def compiler(request):
    ours = resources.files("gemmgen.templates") / "hls/sim"
    flags = ["-I", ours] if request.param == "ours" else ["-I", AMD_HEADERS, "-O1", "-pthread"]
    return [*toolchain.compiler().command, "-std=c++14", "-DHLS_NO_XIL_FPO_LIB", *flags]


@pytest.fixture(scope="module")
def program(compiler, tmp_path_factory):
    source, built = Path(__file__).with_name("stand_ins.cpp"), tmp_path_factory.mktemp("h") / "use"
    process.run([*compiler, source, "-o", built])
    return built


def test_sizes_alignments_values_and_byte_masks(program):
    assert process.run([program, "values"]).output.splitlines() == [
        *("4: 1 1", "9: 2 2", "27: 4 4", "48: 8 8", "96: 16 16", "512: 64 64", "1024: 128 128"),
        "-5 31 -1000",
        "ff00ff",
    ]


@pytest.mark.parametrize("misuse", MISUSES)
def test_a_misused_port_stops_the_program(program, misuse):
    assert process.run([program, "nothing"], check=False).returncode == 0
    assert process.run([program, misuse], check=False).returncode != 0


def test_an_image_may_span_more_words_than_32_bits_count(compiler, tmp_path):
    """No memory here holds such an image, so only the planners run."""
    source, built = Path(__file__).with_name("far_images.cpp"), tmp_path / "far"
    process.run([*compiler, "-I", write_project(tmp_path, images.WIDE), source, "-o", built])
    lines = [line.split() for line in process.run([built]).output.splitlines()]
    stride, down, across = 2**30 - 1, 2**30 - 3, 2**30 - 5

    places = [254 * result + 255 * tap - 255 for result in range(259) for tap in (0, 1)]
    inside = [place for place in places if 0 <= place < 65535]
    for name, pitch, other in (("down", down, across), ("across", across, down)):
        expected = [i * stride + at * pitch + 254 * other for i in range(5) for at in inside]
        assert sorted(int(line[1]) for line in lines if line[0] == name) == sorted(expected)
    expected = [item * stride + row * down for item in range(5) for row in range(9)]
    assert [int(line[1]) for line in lines if line[0] == "row"] == expected


def passes_on_amd_headers(folder, spec):
    compiler = shlex.join(toolchain.compiler().command)
    command = ["make", f"CXX={compiler}", "CXXFLAGS=", f"AMD_HEADERS={AMD_HEADERS}"]
    output = process.run(command, cwd=write_project(folder, spec)).output
    return "\nPASSED\n" in output and "INFO [HLS SIM]" in output and "leftover" not in output


@needs_amd
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_passes_on_amd_headers(tmp_path, example):
    assert passes_on_amd_headers(tmp_path, load(example))


@needs_amd
@pytest.mark.parametrize("name", IMAGE_DESIGNS)
def test_images_and_byte_steps_pass_on_amd_headers(tmp_path, name):
    assert passes_on_amd_headers(tmp_path, IMAGE_DESIGNS[name])
