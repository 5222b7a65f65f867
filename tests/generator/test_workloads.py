"""Sizes, and workloads as lists, YAML and spreadsheet exports."""

from pathlib import Path

import numpy as np
import pytest

from gemmgen import InputError, Problem
from gemmgen.base import limits
from gemmgen.inputs import resolve_work

WORK = (Problem(128, 768, 2304, name="qkv"), Problem(1, 2048, 1000, "NT", 4, 12, "fc"))
HEADER = "name,n,k,m,layout,batch,count\n"
CLEAN = f"{HEADER}qkv,128,768,2304,NN,1,1\nfc,1,2048,1000,NT,4,12\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="w.csv", **options):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return resolve_work(workload=name, **options)

    return read


SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "separator hint": f"sep=;\n{SEMICOLONS}",
    "decimal commas": SEMICOLONS.replace("128", "128,0").replace("1000", "1000,00"),
    "grouped by points": SEMICOLONS.replace("2304", "2.304").replace("1000", "1.000"),
    "grouped by commas": CLEAN.replace("2304", '"2,304"').replace("1000", '"1,000"'),
    "grouped by spaces": SEMICOLONS.replace("2304", "2\u202f304"),
    "numbers as text": CLEAN.replace("128", "'128").replace("768", '"=""768"""'),
    "aligned by spaces": CLEAN.replace(",", "   "),
    "Markdown": "|name|n|k|m|layout|batch|count|\n|---|--:|--:|--:|---|---|---|\n"
    "|qkv|128|768|2304||||\n|fc|1|2048|1000|NT|4|12|\n",
    "a layer table": "BERT, sizes n k m,,,\n,,,\n,Layer,M (cols),K,N,Layout,Batch size,Repeats\n"
    ",Encoder\n,qkv,2304,768,128,,-,\n\n,fc,1000,2048,1,nt,4,12,,\n,Total,3304,,,,,13\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_tables(read, content):
    assert read(content) == WORK


def test_other_columns_are_named_and_left_alone(read):
    with pytest.warns(UserWarning, match=r"^w.csv:1: columns left unread: 'Cout', 'GFLOP'$"):
        assert read("n,k,m,Cout,GFLOP\n1,2,3,64,0.5\n") == (Problem(1, 2, 3),)


@pytest.mark.parametrize("name", ["w.yaml", "w.txt"])
def test_yaml(read, name):
    content = (
        "layers:\n- &first {name: qkv, N: 0128, k: '768', m: 2_304}\n"
        "- {<<: *first, name: fc, N: 1, k: 2048, m: 1e3, layout: nt, batch: 4, count: 12}\n"
    )
    assert read(content, name) == WORK


REFUSED = {
    "every fault": (
        f"{HEADER}a,1,x,3\n\nb,1,2\n",
        "w.csv:2: k is 'x', but it must be a whole number from 0 to 4294967295\n"
        "w.csv:4: a problem needs n, k and m, but this has no m",
    ),
    "ambiguous": (
        "n;k;m\n1;2;1.000\n",
        "w.csv:2: m is 1.000, but that can mean 1000 or 1.0000; write one of those",
    ),
    "a fraction": (
        "n;k;m\n1;2;3,5\n",
        "w.csv:2: m is 3.5, but it must be a whole number from 0 to 4294967295",
    ),
    "unquoted grouping": (
        "n,k,m\n1,024,2,3\n",
        "w.csv:2: 4 cells under 3 headings; give each column a heading, "
        "and quote any cell that holds ','",
    ),
    "a row with another delimiter": (
        "n,k,m\n1;2;3\n",
        "w.csv:2: n is '1;2;3', but it must be a whole number from 0 to 4294967295",
    ),
    "a missing column": (
        "Title\nname,n,k\n",
        "w.csv:2: missing columns: m; a workload table starts with a row such as 'name,n,k,m'",
    ),
    "a column twice": ("n,k,m,N\n", "w.csv:1: columns 1 and 4 both give n; keep one"),
    "a misspelt column": (
        "n,k,m,bacth\n",
        "w.csv:1: unknown column 'bacth'; did you mean 'batch'? "
        "If not, give it a heading less like that",
    ),
    "no rows": (HEADER, "w.csv: no problems in it; each needs n, k and m"),
    "a workbook": (
        b"PK\x03\x04",
        "w.csv: this is a zip archive, such as .xlsx or .npz; "
        "save the one table or array by itself",
    ),
    "too many": (
        "n,k,m\n" + "1,1,1\n" * (limits.PROBLEMS + 1),
        "w.csv: more than 10000 problems, which is the limit; merge equal ones with count",
    ),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_tables(read, content, message):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert str(refusal.value) == message


def test_a_misspelt_yaml_key(read):
    with pytest.raises(InputError) as refusal:
        read("- {n: 1, k: 1, m: 1}\n- {n: 1, k: 1, m: 1, cuont: 2}\n", "w.yaml")
    assert str(refusal.value) == "w.yaml:2: unknown key 'cuont'; did you mean 'count'?"


def test_options_serve_the_entries_without_their_own():
    workload = [{"n": 1, "k": 2, "m": 3}, WORK[1], (4, 5, 6)]
    assert resolve_work(workload=workload, layout="tt", batch=2) == (
        Problem(1, 2, 3, "TT", 2),
        WORK[1],
        Problem(4, 5, 6, "TT", 2),
    )


def test_sizes():
    assert resolve_work() == ()
    assert resolve_work(np.array([0, 2, 3]), default_layout="TN") == (Problem(0, 2, 3, "TN"),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (1, 2)}, "size is [1, 2], but it must be three numbers: N, K and M"),
        ({"size": (1, -2, 3)}, "k is -2, but it must be a whole number from 0 to 4294967295"),
        ({"size": (1, 2, 3), "workload": WORK}, "both a size and a workload are given; keep one"),
        ({"batch": 2}, "batch describes work, but none is given; add --size N K M"),
        (
            {"workload": [Problem(1, 2, 3, "XX")]},
            "workload[0]: layout is 'XX', but it must be one of NN, NT, TN, TT",
        ),
    ],
)
def test_refused_options(options, message):
    with pytest.raises(InputError) as refusal:
        resolve_work(**options)
    assert str(refusal.value) == message
