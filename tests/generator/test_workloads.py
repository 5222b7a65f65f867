"""Sizes, and workloads as lists, YAML and spreadsheet exports."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from support.images import BYTES, FLOATS

from gemmgen import InputError, Problem
from gemmgen.base import limits
from gemmgen.inputs import resolve_work, work_for
from gemmgen_runtime.windows import Axis, Windows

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


@pytest.mark.filterwarnings("error", "ignore:.*'Encoder'")
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_tables(read, content):
    assert read(content, letters="gemmgen") == WORK


@pytest.mark.parametrize("name", ["é", "слой", "全結合", "a−b", "→x", "3×3"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_name_in_a_very_short_file(read, name, encoding):
    (problem,) = read(f"name,n,k,m\n{name},1,2,3\n".encode(encoding))
    assert problem == Problem(1, 2, 3, name=name.replace("−", "-"))


@pytest.mark.parametrize(
    ("rows", "names", "said"),
    [
        ("#1 stem,4,4,4\nb,1,2,3", ["#1 stem", "b"], "w.csv:2: read as data; a comment needs"),
        ("# old,4,4,4\nb,1,2,3", ["b"], r"w.csv:2: left out 1 row behind a # \('# old'\)"),
        (
            "q,1,2,3\nk,,,\nv,-,-,-,,n/a",
            ["q"],
            r"w.csv:3, 4: left out 2 rows with no sizes .*merged",
        ),
        ("q,1,2,3\nTotal,1,2,3", ["q"], "w.csv:3: left out 1 row named as a total"),
        ("q,1,2,3,,,12\n,4,5,6", ["q", ""], "w.csv:3: empty cells take their defaults"),
    ],
)
def test_no_row_is_dropped_or_kept_in_silence(read, rows, names, said):
    with pytest.warns(UserWarning, match=said):
        assert [problem.name for problem in read(HEADER + rows)] == names


@pytest.mark.parametrize(
    ("name", "content"), [("w.csv", "M,N,K,\n600,40,80,\n"), ("w.yaml", "- {m: 600, n: 40, k: 80}")]
)
def test_the_letters_of_blas(read, name, content):
    with pytest.warns(UserWarning, match="Pass --letters blas if M is the rows"):
        assert read(content, name) == (Problem(40, 80, 600),)
    with warnings.catch_warnings(action="error"):
        assert read(content, name, letters="BLAS") == (Problem(600, 80, 40),)


def test_transpose_columns(read):
    work = read("n,k,m,A Transpose,transB\n1,2,3,N,T\n1,2,3,true,0\n1,2,3,,\n")
    assert [problem.layout for problem in work] == ["NT", "TN", "NN"]


def test_the_flags_of_blas_are_column_major(read):
    work = read("m,n,k,a_t,b_t\n6,4,8,n,n\n6,4,8,true,false\n6,4,8,,T\n6,4,8,,\n", letters="blas")
    assert work == tuple(Problem(6, 8, 4, layout) for layout in ("TT", "NT", "TN", "TT"))
    assert read("m,n,k,layout\n6,4,8,NT\n", letters="blas") == (Problem(6, 8, 4, "NT"),)


@pytest.mark.parametrize(
    ("row", "has"),
    [("gate,,,,,,3", "count 3"), ("gate,-,-,-,,8", "batch 8"), ("gate,,,,NT", "layout 'NT'")],
)
def test_a_layer_without_sizes_is_refused(read, row, has):
    with pytest.raises(InputError, match=f"^w.csv:4: 'gate' has the {has}, but no sizes"):
        read(CLEAN + row)


@pytest.mark.parametrize("row", [",,,,NT", ",,,,,,x12", "#2 gate,,,,,,3"])
def test_a_row_without_sizes_is_refused_whatever_its_name(read, row):
    with pytest.raises(InputError, match=r"^w\.csv:4: .* but no sizes"):
        read(CLEAN + row)


@pytest.mark.parametrize("row", ["Total calls,,,,,,13", "Total calls,-,-,-,,,13", "#2 is next"])
def test_a_total_or_a_comment_needs_no_sizes(read, row):
    assert read(CLEAN + row) == WORK


def test_a_name_as_json_escapes_it(read):
    entry = {"name": "\U0001f642", "n": 1, "k": 2, "m": 3}
    assert read(json.dumps([entry]), "w.json") == (Problem(**entry),)


def test_convolution_tables(read):
    heading = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, "
    heading += "Num Filter, Strides"
    (first,) = read(f"{heading},\nfirst,10,10,3,3,4,8,1,\n")
    assert first.windows == Windows("convolution", Axis(10, 8, 3), Axis(10, 8, 3), 4)
    # ResNet-50's first layer, and a depthwise one on a batch of two.
    rows = "stem,224,224,7,7,3,64,2,3,,\ndw,14,7,3,3,32,32,1,1,32,2\n"
    work = read(f"{heading},padding,groups,batch\n{rows}")
    assert work_for(BYTES.replace(convolution=False, window_lanes=0), workload=work) == (
        Problem(112 * 112, 147, 64, name="stem"),
        Problem(14 * 7, 9, 1, batch=64, name="dw"),
    )
    stem, depthwise = work_for(BYTES, workload=work)
    assert stem.windows.y == Axis(224, 112, taps=7, stride=2, pad=3)
    assert (depthwise.windows.operation, depthwise.m, depthwise.batch) == ("depthwise", 32, 2)


POOL = "{name: p, pool: average, h: 8, w: 6, kh: 2, kw: 2, stride: 2, channels: 5, table: yes}"


def test_pooling_and_the_steps_that_only_some_layers_have(read):
    pool, product = work = read(f"- {POOL}\n- {{n: 1, k: 2, m: 3, residual: true}}", "w.yaml")
    assert pool.windows == Windows("sum_pool", Axis(8, 4, 2, 2), Axis(6, 3, 2, 2), 5)
    assert (pool.n, pool.m, pool.table, pool.residual) == (12, 5, True, False)
    assert product == Problem(1, 2, 3, residual=True)
    assert work_for(BYTES, workload=work) == work
    assert resolve_work(workload=[vars(problem) for problem in work]) == work
    with pytest.warns(UserWarning, match="left out 1 pooling layer.*takes only int8 and uint8"):
        assert work_for(FLOATS, workload=work) == (Problem(1, 2, 3),)
    with pytest.raises(InputError, match=r"the work is all pooling.*window_lanes is 0"):
        work_for(BYTES.replace(window_lanes=0), workload=[pool])
    with pytest.raises(InputError, match="pooling keeps its channels, so it has no filters"):
        read(f"- {POOL[:-1]}, filters: 3}}", "w.yaml")


def test_a_convolution_past_a_limit_is_timed_as_a_product_with_a_note(read):
    work = read("name,h,w,kh,kw,c,filters,stride\nfar,301,1,1,1,2,3,300\n")
    with pytest.warns(UserWarning, match=r"1 convolution after im2col.*far: the stride"):
        assert work_for(BYTES, workload=work) == (Problem(2, 2, 3, name="far"),)


def test_a_convolution_is_told_what_it_lacks(read):
    with pytest.raises(InputError, match="has no filter_height or filter_width"):
        read("- {height: 8, width: 8, channels: 2, filters: 3}", "w.yaml")


def test_a_column_named_like_one_of_those_keys_is_the_users_own(read):
    with pytest.warns(UserWarning, match="left unread: 'pool', 'residual', 'table'"):
        (layer,) = read("h,w,kh,kw,c,filters,pool,residual,table\n4,4,1,1,2,3,max,yes,7\n")
    assert layer.windows.on_array and not (layer.residual or layer.table)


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
    "two layouts": (
        "n,k,m,layout,transA\n1,2,3,NN,T\n",
        "w.csv:2: layout is NN, but the transposes give TN; keep one of them",
    ),
    "a filter larger than its image": (
        "h,w,r,s,channels,filters\n2,8,3,3,1,1\n",
        "w.csv:2: the filter spans a height of 3, but the padded image has only 2",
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


def test_the_stride_of_pooling_is_not_guessed():
    def pixels(side, **more):
        layer = {"pool": "average", "height": 8, "width": 8, "channels": 4, **more}
        return resolve_work(workload=[layer | {"filter_height": side, "filter_width": side}])[0].n

    assert (pixels(2, stride=2), pixels(2, stride=1), pixels(8)) == (16, 49, 1)
    with pytest.raises(InputError, match=r"pooling needs a stride, .* add stride: 2 or stride: 1"):
        pixels(2)
