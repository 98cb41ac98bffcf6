"""A table saved as CSV gives the clean result or exit 2, and never another number."""

import csv
import gzip
import io
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

import polars_nmae as pn
from tests.cli.test_cli import run, score_text  # noqa: F401
from tests.support import close, examples

keys = st.text(st.sampled_from(list('ab7 ,;|"\té\n')), min_size=1, max_size=4).filter(
    lambda k: k == k.strip()
)
numbers = st.one_of(
    st.none(), st.integers(-5000, 5000), st.integers(-(10**7), 10**7).map(lambda n: n / 1000)
)


@settings(
    max_examples=examples(120),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    rows=st.lists(st.tuples(keys, numbers, numbers), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n"]),
    top=st.sampled_from(["", "\ufeff", "Scores of May\n\n"]),
    missing=st.sampled_from(["", "NA"]),
)
def test_any_dialect(score_text, rows, separator, decimal, quoting, newline, top, missing):  # noqa: F811
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline)
    writer.writerow("gyp")
    for key, *values in rows:
        writer.writerow(
            [key, *(missing if v is None else str(v).replace(".", decimal) for v in values)]
        )
    code, out, _ = score_text(top + text.getvalue(), "--metric=bias")
    event(f"exit {code}")
    assert code in (0, 2)
    if code == 0:
        frame = pl.DataFrame(rows, {"g": pl.String, "y": pl.Float64, "p": pl.Float64}, orient="row")
        expected = pn.evaluate(frame, "y", "p", "bias", by="g")["g", "n", "bias"].rows()
        found = {row["g"]: (row["n"], row["bias"]) for row in json.loads(out)}
        assert found == {g: (n, close(bias)) for g, n, bias in expected}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("g,y,p,note\nN,1,2,\nS,990,1,200,\n", "line 3 has more cells than the header (5, not 4)"),
        ("g,y,p,note\nN,1,2,\nS,990,x\n", "line 3 has fewer cells"),
        ('g\ty\tp\tnote\na\t1\t2\t"\nb\t1\t2\t\nc\t1\t2\t"\n', "line 2 opens a quote"),
        ("r,g,y,p\nN,a,1,2\nN,Total,20,20\nS,a,1,2\nS,Total,20,20\n" + "S,b,1,2\n" * 30, "line 3"),
        ("g,y,p\nN,1,2\nN Total,1,2\n", "'N Total' on line 3"),
    ],
)
def test_what_would_shift_or_double_rows_is_refused(score_text, content, cause):  # noqa: F811
    code, _, err = score_text(content)
    assert code == 2
    assert cause in err


@pytest.mark.parametrize(
    ("content", "options", "keys"),
    [
        ('g\ty\tp\tnote\na\t1\t2\t"\nb\t1\t2\t\nc\t1\t2\t"\n', ["--no-quotes"], ["a", "b", "c"]),
        ('g,y,p,note\na,1,2,"two\nlines"\nb,1,2,\n', [], ["a", "b"]),
        (
            "g,y,p\nN,1,2\nN Total,1,2\nGum Total,1,2\nGrand Total,2,4\n",
            ["--total-row=drop"],
            ["Gum Total", "N"],
        ),
        ("g,y,p\nTotal,1,2\n", ["--total-row=keep"], ["Total"]),
        ("g,y,p,note\na,1,2," + "x" * 200_000 + "\n", [], ["a"]),
    ],
    ids=range(5),
)
def test_what_is_settled_is_read(score_text, content, options, keys):  # noqa: F811
    assert [row["g"] for row in json.loads(score_text(content, *options)[1])] == keys


def test_a_workbook(run):  # noqa: F811
    rows = pl.DataFrame({"g": ["007", "Total"], "y": [1 / 3, 1 / 3], "p": 0})
    rows.write_excel("in.xlsx")
    score = ["evaluate", "in.xlsx", "--actual=y", "--pred=p", "--by=g", "--format=json"]
    assert "--total-row" in run(*score)[2]
    [row] = json.loads(run(*score, "--total-row=drop")[1])
    assert (row["g"], row["mae"]) == ("007", close(1 / 3, 1e-15))


def test_many_small_files(run):  # noqa: F811
    for index in range(60):
        Path(f"{index}.csv").write_text(f"y,p\n0,{index}\n")
    assert (
        json.loads(run("evaluate", "*.csv", "--actual=y", "--pred=p", "--format=json")[1])[0]["mae"]
        == 29.5
    )


LATE_LINES = [
    *(
        "b,1,2,3",
        "b,1,,3",
        "b,1,2,",
        "",
        ",,,",
        ",1,2,3",
        '"",1,2,3',
        '"b","1","2","3"',
        "b,1,nan,3",
    ),
    *(
        " a ,1,2,3",
        "a\u00a0,1 ,2,3",
        "b,1,NA,3",
        'b,1,"1,200.5",3',
        "b,1,x,3",
        "b,1,2,x",
        "b,1,2,3\r",
    ),
    *("b,1,2", "b,1,2,3,", "b,1,2,3,4", "Source: ledger", "Total,1,2,3", "a Total,1,2,3"),
    *(
        "b,1,2,Sum",
        'b",1,2,3\nb,1,2,3\nb",1,2,3',
        '"b,1,2,3\nb,1,2,3\nb",1,2,3',
        '"two\nlines",1,2,3',
    ),
]


@pytest.mark.parametrize("first", ["a,0,1.5,7", "a,0,1.5,", "NA,0,NA,NA"])
@pytest.mark.parametrize("line", LATE_LINES)
def test_a_large_file_that_begins_plainly_reads_as_its_text(score_text, first, line):  # noqa: F811
    content = f"g,y,p,other\n{first}\n" + f"a,0,1.5,{7:040}\n" * 22_000 + f"{line}\na,0,1.5,7\n"
    assert score_text(content) == score_text(content, "--as-text")


def test_a_plain_file_is_read_once_and_typed(score_text, monkeypatch):  # noqa: F811
    for step in ("check_lines", "parse_numbers"):
        monkeypatch.delattr(f"polars_nmae.cli.csv.reader.{step}")
    content = '"g","y","p"\n"NA",NA,1\n' + '"Consumer goods",1e3,-2.5\n' * 50_000 + "\n"
    assert json.loads(score_text(content)[1])[0]["mae"] == 1002.5


def test_json_lines_and_packed_files(run):  # noqa: F811
    score = ["--actual=y", "--pred=p", "--by=k", "--format=json"]
    lines = '{"k":1,"y":0,"p":2,"z":1}\n\n{"k":1,"y":0,"z":[1]}\r\n{"k":2,"y":0,"p":NaN}\n'
    Path("in.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    rows = json.loads(run("evaluate", "in.jsonl.gz", *score)[1])
    assert [(row["n_missing"], row["mae"]) for row in rows] == [(1, 2), (0, "NaN")]
    packed = gzip.compress(b"k,y,p\n" + b"1,2,3\n" * 99)
    for name, content, cause in [
        ("cut.csv.gz", packed[:-12], "ended"),
        ("bad.csv.gz", packed[:12] + b"\xff" * 20, ""),
        ("cut.jsonl", lines[:-9].encode(), "line 4"),
        ("bad.xlsx", b"k,y,p", "not a workbook"),
    ]:
        Path(name).write_bytes(content)
        code, _, err = run("evaluate", name, *score)
        assert (code, err.count("\n"), f": {name}: " in err, cause in err) == (2, 1, True, True)


def test_a_damaged_page_names_its_file(run):  # noqa: F811
    for name in "abc":
        pl.DataFrame({"y": range(9000), "p": 1}).write_parquet(f"d/{name}.parquet", mkdir=True)
    content = Path("d/b.parquet").read_bytes()
    Path("d/b.parquet").write_bytes(content[:4] + b"\xff" * 200 + content[204:])
    assert "d/b.parquet" in run("evaluate", "d", "--actual=y", "--pred=p")[2]
