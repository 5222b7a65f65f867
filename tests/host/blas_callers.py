"""Programs that test_blas.py runs under LD_PRELOAD. Each checks its own results."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

REAL = np.dtype(sys.argv[2])
COMPLEX = np.result_type(REAL, 1j)
RNG = np.random.default_rng(0)


def matrix(rows, columns, dtype=REAL):
    """Small whole numbers, whose sums are exact in any order."""
    re, im = RNG.integers(-4, 5, (2, rows, columns))
    return (re + 1j * im if dtype == COMPLEX else re).astype(dtype)


def exact(a, b):
    """einsum calls no BLAS."""
    return np.einsum("ik,kj->ij", a, b)


def check(a, b):
    assert np.array_equal(a @ b, exact(a, b))


def numpy_products():
    for dtype in (REAL, COMPLEX):
        a, b = matrix(41, 30, dtype), matrix(30, 23, dtype)
        check(a, b)
        check(b.T, a.T)
        check(a, a.T)


def scipy_products():
    from scipy.linalg import get_blas_funcs

    for dtype, alpha, beta in ((REAL, 2, -3), (COMPLEX, 2 - 1j, 1 + 2j)):
        a, b, c = matrix(30, 41, dtype), matrix(23, 30, dtype), matrix(41, 23, dtype)
        gemm, syrk = get_blas_funcs(("gemm", "syrk"), (a,))
        result = gemm(alpha, a, b, beta, c, trans_a=2, trans_b=2)
        assert np.array_equal(result, alpha * exact(a.conj().T, b.conj().T) + beta * c)
        old = matrix(41, 41, dtype)
        for lower, part in enumerate((np.triu, np.tril)):
            new = np.where(part(np.ones((41, 41))), alpha * exact(a.T, a) + beta * old, old)
            assert np.array_equal(syrk(alpha, a, beta, old, trans=1, lower=lower), new)


def sizes():
    for n, k, m in ((4, 4, 4), (2, 3000, 2), (90, 80, 70)):
        check(matrix(n, k), matrix(k, m))


def panels():
    """In banks of 64 KiB, each of N, K and M is too long."""
    for n, k, m in ((130, 70, 150), (3, 9000, 2), (900, 20, 3)):
        check(matrix(n, k), matrix(k, m))
    check(matrix(1100, 5, COMPLEX).T, matrix(1100, 7, COMPLEX))


def large_panels():
    """Panels of A and of C that are copied past the caches, with rows that start anywhere."""
    check(matrix(3000, 301)[:, 1:], matrix(300, 2))
    check(matrix(1100, 2), matrix(2, 701))


def threads():
    pairs = [(matrix(9 + i, 20), matrix(20, 40 - i)) for i in range(32)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, *zip(*pairs, strict=True)))


def forks():
    a, b = matrix(9, 8), matrix(8, 7)
    check(a, b)
    if (child := os.fork()) == 0:
        os._exit(not np.array_equal(a @ b, exact(a, b)))
    assert os.waitpid(child, 0)[1] == 0
    check(a, b)


def updates():
    """An update of C in many blocks: one that is computed twice or never is wrong."""
    from scipy.linalg import get_blas_funcs

    a, b, c = (matrix(*shape, COMPLEX) for shape in ((90, 30), (30, 80), (90, 80)))
    gemm, syrk = get_blas_funcs(("gemm", "syrk"), (a,))
    if sys.argv[3] == "syrk":
        old = matrix(90, 90, COMPLEX)
        assert np.array_equal(syrk(1j, a, 2, old), np.triu(1j * exact(a, a.T) + old) + old)
    for _ in range(2):
        assert np.array_equal(gemm(1j, a, b, 2, c), 1j * exact(a, b) + 2 * c)


def wide_integers():
    """An update in many blocks, by a program whose BLAS has the usual names but 64-bit integers."""
    a, b, c = matrix(150, 70), matrix(70, 130), matrix(150, 130)
    letter, real = ("s", ctypes.c_float) if np.float32 == REAL else ("d", ctypes.c_double)
    gemm, (m, n, k) = ctypes.CDLL(None)[f"cblas_{letter}gemm"], map(ctypes.c_int64, (150, 130, 70))
    for _ in range(2):
        expected = exact(a, b) + 2 * c
        gemm(101, 111, 111, m, n, k, real(1), a.ctypes, k, b.ctypes, n, real(2), c.ctypes, n)
        assert np.array_equal(c, expected)


def lu_solve():
    """Prints the residual of LAPACK's gesv, in units of rounding."""
    n = 150
    a, b = RNG.normal(size=(n, n)).astype(REAL), RNG.normal(size=n).astype(REAL)
    factors, x, pivots = np.array(a, order="F"), b.copy(), np.zeros(n, np.int32)
    size, one, info = (np.array([value], np.int32) for value in (n, 1, -1))
    gesv = ctypes.CDLL(sys.argv[3])["sgesv_" if np.float32 == REAL else "dgesv_"]
    gesv(*(array.ctypes for array in (size, one, factors, size, pivots, x, size, info)))
    assert info == 0
    residual = (a.astype(np.longdouble) * x).sum(1) - b
    print(np.linalg.norm(residual) / np.linalg.norm(a) / np.linalg.norm(x) / np.finfo(REAL).eps)


globals()[sys.argv[1]]()
