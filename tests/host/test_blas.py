"""The generated cblas_?gemm on the simulated C++ kernel, under the reference BLAS's own test."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemmgen
from gemmgen.base import process
from gemmgen.emit import host

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs C and C++ compilers")

#: The tiles are smaller than the reference test's largest matrices.
SPEC = gemmgen.Spec(
    pes=2,
    lanes=2,
    tile_n=4,
    tile_m=4,
    layouts=["NN", "NT", "TN", "TT"],
    epilogue=["scale", "accumulate"],
)
TESTS = next(Path("/usr/lib").glob("*/blas/xscblat3"), Path("missing")).parent
ROW_MAJOR, COLUMN_MAJOR, PLAIN, TRANSPOSED = 101, 102, 111, 112


@pytest.fixture(scope="module", params=["s", pytest.param("d", marks=pytest.mark.slow)])
def built(request, tmp_path_factory):
    """The routine's letter, its type, and the folder of its library."""
    dtype = {"s": "float32", "d": "float64"}[request.param]
    project = gemmgen.generate(SPEC.replace(dtype=dtype), tmp_path_factory.mktemp("blas"))
    folder = project.output / "host/blas"
    process.run(["make", "sim", "CXXFLAGS=-Og -Wall -Wextra -Werror"], cwd=folder)
    return request.param, dtype, folder


@pytest.mark.skipif(not TESTS.is_absolute(), reason="needs Debian's libblas-test")
def test_the_reference_level_3_program_passes(built):
    letter, _, folder = built
    routine = f"cblas_{letter}gemm"
    settings = re.sub(
        rf"(?m)^(?!{routine})(cblas_\w+ +)T", r"\1F", (TESTS / f"{letter}in3").read_text()
    )
    env = {"LD_PRELOAD": str(folder / "libgemm_blas_sim.so"), "LD_DEBUG": "bindings"}
    finished = subprocess.run(
        [TESTS / f"x{letter}cblat3"],
        input=settings,
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
        check=True,
    )
    assert re.search(rf"to \S+libgemm_blas_sim.so .*`{routine}'", finished.stderr)
    report = " ".join(finished.stdout.split())
    assert f"{routine} PASSED THE TESTS OF ERROR-EXITS" in report
    for order in ("COLUMN-MAJOR", "ROW-MAJOR"):
        assert f"{routine} PASSED THE {order} COMPUTATIONAL TESTS ( 17496 CALLS)" in report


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


@pytest.mark.skipif(not TESTS.is_absolute(), reason="needs Debian's libblas-test")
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
    assert [name for name in names if re.fullmatch(r"[a-z]\w*", name)] == [f"cblas_{letter}gemm"]


@pytest.mark.slow
@pytest.mark.skipif(not Path("/usr/include/xrt").is_dir(), reason="needs Debian's libxrt-dev")
def test_the_library_for_a_card_links_against_xrt(built):
    process.run(["make", "CXXFLAGS=-Wall -Wextra -Werror -Wl,--no-undefined"], cwd=built[2])


@pytest.mark.parametrize(
    "changes", [{"layouts": "NN"}, {"epilogue": "scale"}, {"dtype": "int32"}, {"b_ports": 2}]
)
def test_a_design_that_cannot_do_all_of_gemm_has_no_library(changes):
    assert not [name for name in host.files(SPEC.replace(**changes)) if name.startswith("blas")]
