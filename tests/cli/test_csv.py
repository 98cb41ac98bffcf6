"""A table saved as CSV gives the clean result or exit 2, and never another number."""

import csv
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
