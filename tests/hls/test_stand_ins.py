"""Our stand-ins behave as AMD's headers do.

Those cannot be installed from a registry. Name their folder in the environment variable
AMD_HEADERS, and the same expectations are held against them too, and each example runs on them.
"""

import os
import shlex
from importlib import resources
from pathlib import Path

import pytest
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


@pytest.fixture(scope="module", params=["ours", pytest.param("AMD's", marks=needs_amd)])
def program(request, tmp_path_factory):
    ours = resources.files("gemmgen.templates") / "hls/sim"
    flags = ["-I", ours] if request.param == "ours" else ["-I", AMD_HEADERS, "-O1", "-pthread"]
    source, built = Path(__file__).with_name("stand_ins.cpp"), tmp_path_factory.mktemp("h") / "use"
    compiler = [*toolchain.compiler().command, "-std=c++14", "-DHLS_NO_XIL_FPO_LIB"]
    process.run([*compiler, *flags, source, "-o", built])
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


@needs_amd
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_example_passes_on_amd_headers(tmp_path, example):
    compiler = shlex.join(toolchain.compiler().command)
    command = ["make", f"CXX={compiler}", "CXXFLAGS=", f"AMD_HEADERS={AMD_HEADERS}"]
    output = process.run(command, cwd=write_project(tmp_path, load(example))).output
    assert "\nPASSED\n" in output and "INFO [HLS SIM]" in output
