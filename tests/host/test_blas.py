"""The BLAS library on the simulated C++ kernel, under callers that were not written for it."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.failing import link_failing
from support.xclbin import xclbin

import gemmgen
from gemmgen.base import process
from gemmgen.emit import host

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs C and C++ compilers")

#: The tiles are smaller than the reference test's largest matrices.
SPEC = gemmgen.Spec(
    pes=2, lanes=2, tile_n=4, tile_m=4, layouts=["NN", "NT", "TN", "TT"], epilogue=["accumulate"]
)
SPECS = {
    "s": SPEC.replace(dtype="float32", units=2),
    "d": SPEC.replace(dtype="float64", units=3, b_ports=2, device="u55c", bus_bytes=32),
}
COMPLEX = {"s": "c", "d": "z"}
TESTS = next(Path("/usr/lib").glob("*/blas/xscblat3"), Path("missing")).parent
LAPACK = TESTS.parent / "lapack/liblapack.so.3"
BLAS64 = TESTS.parent / "blas64/libblas64.so.3"
ROW_MAJOR, COLUMN_MAJOR, PLAIN = 101, 102, 111
STRICT = "CXXFLAGS=-Wall -Wextra -Werror"
GIVES_UP = "gemm: the device cannot be used, so your BLAS computes every product from here on: "

needs_debian = pytest.mark.skipif(
    not (os.environ.get("CI") or (TESTS.is_absolute() and LAPACK.exists())),
    reason="needs Debian's libblas-test and liblapack3",
)


@pytest.fixture(scope="module", params=["s", pytest.param("d", marks=pytest.mark.slow)])
def built(request, tmp_path_factory):
    """The routine's letter, its type, and the folder of its library."""
    spec = SPECS[request.param]
    folder = gemmgen.generate(spec, tmp_path_factory.mktemp("blas")).output / "host/blas"
    process.run(["make", "sim", f"{STRICT} -Og", "CFLAGS="], cwd=folder)
    return request.param, spec.dtype, folder


def preloaded(built, *command, library="libgemm_blas_sim.so", text=None, **variables):
    """Runs a program that must succeed. By default, every product goes to the kernel."""
    folder = built[2]
    env = {"LD_PRELOAD": str(folder / library), "GEMM_VERBOSE": "1", "GEMM_MIN_WORK": "0"}
    finished = subprocess.run(
        command,
        input=text,
        cwd=folder,
        env=os.environ | env | variables,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr[-2000:]
    return finished


def caller(built, name, *arguments, **options):
    script = Path(__file__).with_name("blas_callers.py")
    return preloaded(built, sys.executable, script, name, built[1], *arguments, **options)


def products(finished):
    """The routine, the shape and the place of each."""
    return re.findall(r"(?m)^gemm: (\w+) (\d+ x \d+ x \d+) (kernel|cpu)$", finished.stderr)


def places(finished):
    return [place for _, _, place in products(finished)]


def other_lines(finished):
    return [line for line in finished.stderr.splitlines() if not re.search(" (kernel|cpu)$", line)]


@needs_debian
@pytest.mark.parametrize("is_complex", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_cblas", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_reference_level_3_program_passes(built, is_cblas, is_complex):
    letter = COMPLEX[built[0]] if is_complex else built[0]
    program = f"x{letter}cblat3" if is_cblas else f"xblat3{letter}"
    settings = (TESTS / (f"{letter}in3" if is_cblas else f"{letter}blat3.in")).read_text()
    settings = re.sub(r"(?mi)^(?!\w+(?:gemm|syrk) )([a-z]\w{4,} +)T", r"\1F", settings)
    finished = preloaded(built, TESTS / program, text=settings)
    report = finished.stdout if is_cblas else (built[2] / f"{letter}blat3.out").read_text()
    report = " ".join(report.lower().split())
    for routine, calls in (("gemm", 17496), ("syrk", 1296 if is_complex else 1944)):
        name = f"cblas_{letter}{routine}" if is_cblas else f"{letter}{routine}"
        assert f"{name} passed the tests of error-exits" in report
        for order in ("column-major ", "row-major ") if is_cblas else ("",):
            assert f"{name} passed the {order}computational tests ( {calls} calls)" in report
        assert (name + "_" * (not is_cblas), "9 x 9 x 9", "kernel") in products(finished)
    assert "cpu" not in places(finished)


@pytest.mark.parametrize(("least", "place"), [("0", "kernel"), ("1e9", "cpu")])
def test_numpy_reaches_the_kernel_or_its_own_blas(built, least, place):
    finished = caller(built, "numpy_products", GEMM_MIN_WORK=least)
    calls = ("gemm", "41 x 23 x 30"), ("gemm", "23 x 41 x 30"), ("syrk", "41 x 41 x 30")
    assert products(finished) == [
        (f"scipy_cblas_{letter}{routine}64_", shape, place)
        for letter in (built[0], COMPLEX[built[0]])
        for routine, shape in calls
    ]


@pytest.mark.slow
def test_a_product_that_is_passed_on_reaches_the_blas_that_numpy_loaded_privately(built):
    finished = caller(built, "sizes", GEMM_MIN_WORK="1e9", LD_DEBUG="bindings")
    assert re.search(
        rf"openblas\S+ \S+ to .+openblas.*`scipy_cblas_{built[0]}gemm64_", finished.stderr
    )


@pytest.mark.slow
@pytest.mark.parametrize(("least", "place"), [("0", "kernel"), ("1e9", "cpu")])
def test_scipy_reaches_the_kernel_or_its_own_blas(built, least, place):
    assert places(caller(built, "scipy_products", GEMM_MIN_WORK=least)) == [place] * 6


@needs_debian
@pytest.mark.slow
def test_an_lu_solve_in_lapack_is_as_accurate_as_without_the_kernel(built):
    alone = caller(built, "lu_solve", LAPACK, LD_PRELOAD="")
    finished = caller(built, "lu_solve", LAPACK)
    assert set(places(finished)) == {"kernel"}
    assert (f"{built[0]}gemm_", "86 x 86 x 64", "kernel") in products(finished)
    assert float(finished.stdout) <= 1.25 * float(alone.stdout) < 2


def test_only_a_product_that_repays_its_transfers_goes_to_the_kernel(built):
    assert places(caller(built, "sizes", GEMM_MIN_WORK="")) == ["cpu", "cpu", "kernel"]
    finished = caller(built, "sizes", GEMM_MIN_WORK="many", GEMM_VERBOSE="0")
    assert re.fullmatch("gemm: GEMM_MIN_WORK is 'many', but .*; it is ignored\n", finished.stderr)


def test_a_product_larger_than_the_banks_is_cut_into_panels(built):
    assert places(caller(built, "panels", GEMM_BANK_BYTES="65536")) == ["kernel"] * 4


@pytest.mark.slow
def test_large_panels_are_copied_whole(built):
    assert places(caller(built, "large_panels")) == ["kernel"] * 2


def test_calls_from_several_threads_are_right(built):
    assert places(caller(built, "threads")) == ["kernel"] * 32


def test_a_forked_process_leaves_the_device_to_its_parent(built):
    assert places(caller(built, "forks")) == ["kernel", "cpu", "kernel"]


@pytest.fixture(scope="module")
def failing(built):
    return link_failing(built[2]).name


@pytest.mark.slow
@pytest.mark.parametrize(("routine", "wait"), [("gemm", 1), ("gemm", 4), ("syrk", 8)])
def test_a_unit_that_fails_midway_leaves_the_rest_to_the_cpu(built, failing, routine, wait):
    settings = {"GEMM_BANK_BYTES": "65536", "FAIL_AT_WAIT": str(wait)}
    finished = caller(built, "updates", routine, library=failing, **settings)
    assert other_lines(finished) == [GIVES_UP + "a planted fault"]
    assert set(places(finished)) == {"cpu"}


@pytest.mark.slow
@pytest.mark.skipif(not (os.environ.get("CI") or BLAS64.exists()), reason="needs libblas64-3")
def test_a_blas_with_64_bit_integers_and_the_usual_names_finishes_a_product(built, failing):
    settings = {"GEMM_BANK_BYTES": "65536", "FAIL_AT_WAIT": "4"}
    finished = caller(built, "wide_integers", LD_PRELOAD=f"./{failing} {BLAS64}", **settings)
    assert other_lines(finished) == [GIVES_UP + "a planted fault"]


@pytest.mark.slow
def test_a_program_with_no_blas_sends_the_kernel_all_that_a_plain_loop_is_slower_at(tmp_path):
    """These multipliers need less time for the product than its launch takes."""
    spec = SPECS["s"].replace(units=4, pes=4, lanes=8, tile_n=32, tile_m=32)
    folder = gemmgen.generate(spec, tmp_path).output / "host/blas"
    process.run(["make", "sim", "CXXFLAGS=", "CFLAGS="], cwd=folder)
    program = (
        "from ctypes import *; a, c = ((c_float * 10000)() for _ in 'ac'); one = c_float(1)\n"
        "gemm = CDLL(None).cblas_sgemm\n"
        "for n in (4, 100): gemm(101, 111, 111, n, n, n, one, a, n, a, n, one, c, n)"
    )
    finished = preloaded((None, None, folder), sys.executable, "-c", program, GEMM_MIN_WORK="")
    assert places(finished) == ["cpu", "kernel"]


@pytest.mark.slow
@pytest.mark.skipif(
    not (os.environ.get("CI") or Path("/usr/include/xrt").is_dir()),
    reason="needs Debian's libxrt-dev",
)
def test_the_library_for_a_card_runs_on_xrt_and_does_without_a_card(built):
    """In noop mode XRT checks the calls, and computes nothing."""
    letter, dtype, folder = built
    process.run(["make", STRICT, "LDFLAGS=-Wl,--no-undefined"], cwd=folder)
    finished = caller(built, "numpy_products", library="libgemm_blas.so", GEMM_DEVICE="77")
    assert places(finished) == ["cpu"] * 6 and finished.stderr.count(GIVES_UP) == 1

    link_cfg = (folder.parent / "link.cfg").read_text()
    (folder / "gemm.xclbin").write_bytes(xclbin(SPECS[letter], link_cfg))
    (folder / "lib").symlink_to(next(Path("/usr/lib").glob("*/libxrt_noop.so.2")).parent)
    noop = {"XCL_EMULATION_MODE": "noop", "XILINX_XRT": str(folder), "GEMM_BANK_BYTES": "1e6"}
    program = f"import numpy as np; np.ones((300, 400), '{dtype}') @ np.ones((400, 500), '{dtype}')"
    finished = preloaded(built, sys.executable, "-c", program, library="libgemm_blas.so", **noop)
    assert places(finished) == ["kernel"]


def gemm(built, order, alpha, a, b, beta, c, lda=None):
    letter, _, folder = built
    routine = ctypes.CDLL(str(folder / "libgemm_blas_sim.so"))[f"cblas_{letter}gemm"]
    real = {"s": ctypes.c_float, "d": ctypes.c_double}[letter]
    (m, k), n = a.shape, b.shape[1]
    pitches = [max(x.strides) // x.itemsize for x in (a, b, c)]
    operands = a.ctypes, lda or pitches[0], b.ctypes, pitches[1], real(beta), c.ctypes, pitches[2]
    routine(order, PLAIN, PLAIN, m, n, k, real(alpha), *operands)
    return c


@pytest.mark.parametrize("order", [ROW_MAJOR, COLUMN_MAJOR])
def test_what_blas_leaves_unread_may_be_nan(built, order):
    def matrix(rows, columns, value):
        whole = np.full((45, 45), value, built[1], order="C" if order == ROW_MAJOR else "F")
        return whole[:rows, :columns]

    a, b = matrix(21, 40, 2), matrix(40, 13, 3)
    assert (gemm(built, order, 0.5, a, b, 0, matrix(21, 13, np.nan)) == 120).all()
    assert (gemm(built, order, 0, matrix(21, 40, np.nan), b, 3, matrix(21, 13, 2)) == 6).all()
    assert (gemm(built, order, 0, a, b, 0, matrix(21, 13, np.nan)) == 0).all()


def test_a_bad_argument_is_named_and_c_is_left_alone(built, capfd):
    a, b, c = (np.ones((3, 3), built[1]) for _ in range(3))
    assert (gemm(built, ROW_MAJOR, 1, a, b, 0, c, lda=2) == 1).all()
    assert re.search("Parameter 9 .* lda is 2, but must be at least 3", capfd.readouterr().err)


@needs_debian
@pytest.mark.parametrize("routine", ["gemv", "gemm"])
def test_bad_arguments_still_go_to_the_handler_of_the_real_blas(built, routine):
    """The reference library's handler ends the program."""
    letter, _, folder = built
    name = f"cblas_{letter}{routine}"
    program = f"import ctypes; ctypes.CDLL(None).{name}({COLUMN_MAJOR}, *[0] * 13); print('on')"
    libraries = f"{folder / 'libgemm_blas_sim.so'} {TESTS / 'libblas.so.3'}"
    finished = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"LD_PRELOAD": libraries},
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stdout) == (255, "")
    assert f"Parameter 2 to routine {name} was incorrect" in finished.stderr


@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_the_library_exports_no_other_name_that_a_program_might_use(built):
    letter, _, folder = built
    listing = process.run(["nm", "-DC", "--defined-only", "libgemm_blas_sim.so"], cwd=folder).output
    names = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
    assert {name for name in names if re.fullmatch(r"[a-z]\w*", name)} == {
        prefix + form.format(kind + routine)
        for prefix in ("", "scipy_")
        for form in ("{}_", "{}_64_", "cblas_{}", "cblas_{}64_")
        for kind in (letter, COMPLEX[letter])
        for routine in ("gemm", "syrk")
    }


@pytest.mark.parametrize("changes", [{"layouts": "NN"}, {"epilogue": "scale"}, {"dtype": "int32"}])
def test_a_design_that_cannot_do_all_of_gemm_has_no_library(changes):
    files = host.files(SPECS["s"].replace(**changes))
    assert not [name for name in files if name.startswith("blas")]
