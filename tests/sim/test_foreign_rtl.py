"""`simulate --rtl DIR`: someone else's Verilog in our bench."""

import json
import re
import shutil
from pathlib import Path

import jinja2
import pytest
from support.outputs import slow

import gemmgen
from gemmgen import InputError, Spec, simulate
from gemmgen.cli import main
from gemmgen.emit import rtl
from gemmgen.emit.rtl.pins import control_pins, master_pins
from gemmgen.sim.foreign import find_kernel

SPEC = Spec(dtype="int32", pes=1, lanes=1, tile_n=4, tile_m=4, bus_bytes=4)
MULTIPLIER = """module gemm_mul (input [31:0] x, y, output [31:0] product);
  assign product = x * y;  // © nobody
endmodule
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="cp1252", newline="\r\n")


@pytest.fixture
def solution(tmp_path):
    """A folder laid out as Vitis's is, with a second copy of the kernel under impl/."""
    template = jinja2.Template(Path(__file__).with_name("plain_kernel.v.j2").read_text())
    top = template.render(
        control=control_pins(), master=master_pins(4), arguments=SPEC.interface.arguments
    )
    files = {"gemm.v": top, "gemm_mul.v": MULTIPLIER, "first_sum.dat": "0\n"}
    folder = tmp_path / "mon projet; é"
    for copy in ("syn", "impl"):
        write(folder / copy / "verilog", {**files, "sizes.vh": "`define ADDRESS_BITS 8\n"})
    return folder


def run(folder, spec=SPEC, **options):
    return simulate(spec, rtl=folder, **{"size": (2, 3, 2), "backend": "rtl", **options})


def test_plain_verilog_without_counters_runs_and_is_timed_by_the_bench(solution, capsys):
    work = [{"n": 2, "k": 3, "m": 2}, {"n": 2, "k": 4, "m": 2}]
    result = run(solution, size=None, workload=work)
    assert result.ok, result.message
    # Each further product is two reads, of a cycle for the address and 64 for the data.
    assert result.runs[1].cycles - result.runs[0].cycles == 2 * 2 * 2 * 65
    assert result.counters == {"total": result.cycles}
    assert "where the cycles went" not in str(result)

    keys = [f"--{key.replace('_', '-')}={value}" for key, value in SPEC.given.items()]
    flags = ["--size", "3", "5", "2", "--backend=rtl", "--memory=hostile", "--seed=4", "--json"]
    assert main(["simulate", *keys, *flags, "--rtl", str(solution)]) == 0
    assert "the RTL is the module gemm in" in json.loads(capsys.readouterr().out)["notes"][-1]

    (solution / "syn/verilog/first_sum.dat").write_text("1\n")
    assert run(solution).mismatches == 4
    with pytest.raises(InputError, match=r"bus_bytes is 8, but gmem0 .* is 4 bytes wide"):
        run(solution, SPEC.replace(bus_bytes=8))


@pytest.mark.slow
def test_a_generated_project_runs_as_ours_does_until_it_is_edited(tmp_path):
    spec = SPEC.replace(name="layer")
    gemmgen.generate(spec, tmp_path / "project")
    options = {"size": (9, 7, 6), "memory": "ddr"}
    result = run(tmp_path / "project", spec, **options)
    assert result.ok, result.message
    assert result.counters == run(None, spec, **options).counters

    drain = tmp_path / "project/rtl/array/layer_gg_drain.sv"
    drain.write_text(re.sub(r"row_drained_o <= .*;", "row_drained_o <= 0;", drain.read_text()))
    assert "hang: nothing has moved" in run(drain.parents[1], spec, **options).message


@pytest.mark.parametrize(
    ("name", "old", "new", "report"),
    [
        (
            "memory/gg_burst_reader.sv",
            "(freed_q)",
            "(r_valid_i || freed_q)",
            "more credits come back",
        ),
        slow(
            "common/gg_fifo.sv", "if (present) out_valid_o", "out_valid_o", "an offer was withdrawn"
        ),
    ],
    ids=["credits", "stream"],
)
def test_a_cells_assertion_fails_the_call_in_which_it_fires(tmp_path, name, old, new, report):
    files = rtl.files(SPEC)
    write(tmp_path, {**files, name: files[name].replace(old, new)})
    message = run(tmp_path, memory="hostile").message
    assert re.search(rf"\.sv:\d+: Assertion failed in u_shell\..*: {report}", message)


def test_without_a_list_each_package_comes_before_its_users(tmp_path):
    files = rtl.files(SPEC)
    del files["files.f"]
    write(tmp_path, {**files, "build/gemm.v": files["gemm.sv"], ".#gemm.sv": files["gemm.sv"]})
    names = [str(path.relative_to(tmp_path)) for path in find_kernel(SPEC, tmp_path).sources]
    assert sorted(names) == sorted(files)
    for package in (name for name in names if name.endswith("_pkg.sv")):
        users = [name for name in names if f"{Path(package).stem}::" in files[name]]
        assert names.index(package) < min(map(names.index, users))


def test_any_change_to_a_source_or_header_needs_a_new_build(solution):
    digests = {find_kernel(SPEC, solution).digest}
    for name in ("sizes.vh", "gemm_mul.v"):
        write(solution / "syn/verilog", {name: "\n"})
        digests.add(find_kernel(SPEC, solution).digest)
    assert len(digests) == 3


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"gemm.v": ""}, {}, r"no \.v or \.sv file there has a module with the ports"),
        ({"files.f": "gemm.v\n// old\ngone.v\n"}, {}, r"files\.f:3: there is no file 'gone\.v'"),
        ({"files.f": "x" * 300}, {}, r"files\.f:1: there is no file 'xxx"),
        ({}, {"b_ports": 2}, "lacks the port m_axi_gmem3_AWVALID"),
        ({"gemm_mul.v": ""}, {}, r"(?s)gemm\.v:\d+.*gemm_mul.*floating-point cores"),
        ({"gemm_mul.v": "module gemm_mul(;"}, {}, r"gemm_mul\.v:1:.*syntax error"),
    ],
    ids=["no-kernel", "stale-list", "long-name", "other-design", "missing-module", "syntax"],
)
def test_a_folder_that_cannot_run_is_refused_with_the_cause(solution, files, keys, message):
    write(solution / "syn/verilog", files)
    with pytest.raises(InputError, match=message):
        run(solution / "syn/verilog", SPEC.replace(**keys))


def test_an_unclear_request_is_refused(solution):
    with pytest.raises(InputError, match="not a folder"):
        run(solution / "syn/verilog/gemm.v")
    with pytest.raises(InputError, match="backend is hls"):
        run(solution, backend="hls")
    shutil.move(solution / "syn", solution / "other")
    with pytest.raises(InputError, match="a kernel in each of impl/verilog, other/verilog"):
        run(solution)
