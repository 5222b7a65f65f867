"""Matrices from .npy files and spreadsheet exports."""

import io
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from gemmgen import InputError
from gemmgen.inputs import load_matrix

MATRIX = np.array([[1.5, -2, 1234.25], [0.125, 5, 6]])


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, dtype=None):
        path = Path("m.npy" if isinstance(content, bytes) else "m.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_matrix(path, dtype)

    return read


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


SAVED = {
    "clean": "1.5,-2,1234.25\n0.125,5,6\n",
    "spaces": "# saved by numpy\n1.5e+00 -2.0e+00  1.23425e+03\n 1.25e-01 5 6\n",
    "decimal commas": "\ufeff1,5;\u22122;1.234,25\r\n0,125;5;6\r\n",
    "decimal commas and tabs": "1,5\t-2\t1 234,25\n0,125\t5\t6\n",
    "decimal commas and spaces": "1,5 -2,0 1234,25\n0,125 5,0 6,0\n",
    "quoted": '"1,5",-2,"1234,25"\n"0,125",5,6\n',
    "grouped": '1.5, -2, "1,234.25"\n0.125, 5, 6\n',
    "title and margins": "Weights; run 3\n;;\n;x;y;z\n;1.5;-2;1234.25;\n\n;0.125;5;6;\n",
    "labelled rows": ",x,y,z\nfirst,1.5,-2,1234.25\nsecond,0.125,5,6\n",
    "pandas": ",0,1,2\n0,1.5,-2.0,1234.25\n1,0.125,5.0,6.0\n",
    "pandas without index": "0,1,2\n1.5,-2.0,1234.25\n0.125,5.0,6.0\n",
    "Fortran order": npy(np.asfortranarray(MATRIX)),
    "big-endian": npy(MATRIX.astype(">f4")),
}


@pytest.mark.filterwarnings("ignore:m.csv")
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_same_as_the_clean_file(read, content):
    matrix = read(content)
    assert matrix.tolist() == MATRIX.tolist()
    assert matrix.dtype.isnative and matrix.flags.c_contiguous


def test_values_that_a_float_or_an_integer_would_change(read):
    assert read(f"{2**53 + 1}.0,1\n").tolist() == [[2**53 + 1, 1]]
    assert read(f"{2**64 - 1}\n1\n").tolist() == [[2**64 - 1], [1]]
    assert str(read("-0,inf,NaN\n").tolist()) == "[[-0.0, inf, nan]]"


SAID = {
    "an index": (
        ",left,right\n0,5,6\n1,8,9\n",
        "m.csv: read as 2 x 2, without the heading on line 1 and the row labels in column 1",
    ),
    "a filtered index": ("index,a,b\n7,5,6\n3,8,9\n", "and the row labels in column 1"),
    "numbers as headings": (
        ",10,20\n0,5,6\n1,8,9\n",
        "without the heading on line 1 and the row labels",
    ),
    "a title with a number": ("Run,3\n,5,6\n,8,9\n", "without the heading on line 1$"),
    "a commented row": ("5,6\n#1,2\n8,9\n", "m.csv:2: '#1,2' is left out"),
    "empty cells": ("5,6\n,\n8,9\n", "m.csv:2: a row of empty cells is left out"),
}


@pytest.mark.parametrize(("content", "said"), SAID.values(), ids=SAID)
def test_what_is_left_out_is_named(read, content, said):
    with pytest.warns(UserWarning, match=said):
        assert read(content).tolist() == [[5, 6], [8, 9]]


@pytest.mark.parametrize(
    ("content", "shape", "said"),
    [
        ("0,1,2\n7,8,9\n", (2, 3), r"1: the row 0, 1, 2... is read as data; remove it if"),
        ("0,1,2\n.5,.5,.5\n", (1, 3), "taken for a heading; if it is data, write .* as 0.0"),
        ("id,x\n1,5\n2,8\n", (2, 2), r"column 1 counts 1, 2... and is read as data"),
        ("a,1,2\nb,3,4\nTotal,4,6\n", (3, 2), "the row 'Total' is read as data"),
    ],
)
def test_a_doubtful_row_or_column_is_named(read, content, shape, said):
    with pytest.warns(UserWarning) as notes:
        assert read(content).shape == shape
    assert any(re.search(said, str(note.message)) for note in notes)


@pytest.mark.filterwarnings("error")
def test_the_way_to_keep_a_first_row_works(read):
    assert read("0.0,1,2\n.5,.5,.5\n").shape == (2, 3)


@pytest.mark.parametrize("last", ["1.5", str(2**63 + 1), "-0"])
def test_one_late_value_decides_the_type_of_a_long_file(read, last):
    matrix = read("3,4\n" * 100_000 + f"{last},7\n")
    assert (matrix.shape, matrix[0].tolist()) == ((100_001, 2), [3, 4])
    assert repr(matrix[-1, 0].item()).removesuffix(".0") == last


def test_a_late_fault_has_its_line(read):
    with pytest.raises(InputError, match=r"^m.csv:100002: 1 value, but line 2 has 2;"):
        read("a,b\n" + "3,4\n" * 100_000 + "5\n")


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_types_that_npy_cannot_name(read, name):
    array = np.array([[1, -2, 3]]).astype(getattr(ml_dtypes, name))
    matrix = read(npy(array), name)
    assert (matrix.dtype, matrix.tobytes()) == (array.dtype, array.tobytes())


REFUSED = {
    "ragged": ("1,2,3\n\n4,5\n", "m.csv:3: 2 values, but line 1 has 3; every row needs as many"),
    "a slip": ("1,x,3\n4,5,6\n", "m.csv:1: value 2 is 'x', but it must be a number"),
    "a gap": ("1,2,3\n4,,6\n", "m.csv:2: value 2 is empty, but it must be a number"),
    "an error cell": ("#REF!,2\n3,4\n", "m.csv:1: value 1 is '#REF!', but it must be a number"),
    "ambiguous": (
        "1;2,500\n3;4\n",
        "m.csv:1: value 2 is '2,500', but that can mean 2500 or 2.5000; write one of those",
    ),
    "empty": ("a,b\n", "m.csv: no numbers in it; a matrix is rows such as '1,2,3'"),
    "cut data": (
        npy(MATRIX)[:-8],
        "m.npy: cut short: shape (2, 3) of float64 needs 48 bytes, but only 40 follow the header; "
        "save or copy it again",
    ),
    "cut header": (
        npy(MATRIX)[:30],
        "m.npy: its .npy header is damaged or cut short; save or copy it again",
    ),
    "objects": (
        npy(MATRIX.astype(object)),
        "m.npy: holds pickled Python objects, which could run code and are never loaded; "
        "save a numeric array",
    ),
    "a pickle": (
        pickle.dumps(MATRIX),
        "m.npy: this is a pickle, which could run code and is never loaded; use numpy.save",
    ),
    "complex": (
        npy(MATRIX.astype(complex)),
        "m.npy: holds complex128 values, but a matrix needs real numbers",
    ),
    "unnamed type": (
        npy(MATRIX.astype(ml_dtypes.bfloat16)),
        "m.npy: holds 2-byte values of a type that .npy cannot name; "
        "save the array as float32 or int8",
    ),
    "text": (b"1,2\n", "m.npy: not a .npy file; write it with numpy.save, or name it .csv"),
    "huge": (
        npy(MATRIX).replace(b"(2, 3), }" + b" " * 8, b"(65536, 65536), }"),
        "m.npy: an array of shape (65536, 65536) takes 32 GiB, but the limit is 2 GiB; "
        "split the problem",
    ),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals(read, content, message):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert str(refusal.value) == message
