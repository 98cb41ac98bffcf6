"""A workbook gives what the same cells give as CSV."""

import csv
import datetime as dt
import json
import zipfile
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.cli.test_cli import run  # noqa: F401
from tests.support import close, examples

SCORE = ["--actual=y", "--pred=p", "--metric=mae", "--format=json"]


def write(name, rows, change=lambda sheet: None):
    with xlsxwriter.Workbook(name, {"default_date_format": "yyyy-mm-dd"}) as book:
        hidden, sheet = book.add_worksheet(), book.add_worksheet()
        hidden.write_row(0, 0, ["y", "p"]), hidden.write_row(1, 0, [0, 999])
        sheet.activate(), hidden.hide()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
        change(sheet)


def scores(result, *keys):
    assert result[0] == 0, result[2]
    return [(*(row[key] for key in keys), row["n"], row["mae"]) for row in json.loads(result[1])]


keys = st.sampled_from(["007", 7, 1.5, "NA", " a ", None, dt.date(2024, 1, 25), "Total", 10**15])
numbers = st.one_of(
    st.floats(-1e9, 1e9, width=32).map(lambda x: float(f"{x:.15g}")),
    st.sampled_from([None, "NA", "12", "x", 3e-8]),
)


@settings(max_examples=examples(60), suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(keys, numbers, numbers), min_size=1, max_size=5),
    top=st.sampled_from([[], [["Scores"], []], [[], []]]),
    options=st.sampled_from([[], ["--total-row=drop", "--missing=x"]]),
)
def test_any_cells(run, rows, top, options):  # noqa: F811
    # Each row is a segment, since the last digit of a sum depends on the order of Polars' threads.
    rows = [(*row, None if {*row} == {None} else at) for at, row in enumerate(rows)]
    rows = [*top, ["K", "y", "p", "row"], *rows]
    write("in.xlsx", rows)
    with Path("in.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    book, text = (
        run("evaluate", name, *SCORE, "--by=k", "--by=row", *options)
        for name in ("in.xlsx", "in.csv")
    )
    assert book[:2] == text[:2]
    assert ("--total-row" in book[2]) == ("--total-row" in text[2])


def test_small_numbers_under_a_title_and_dates_in_a_join(run):  # noqa: F811
    days = [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 12)]
    write("in.xlsx", [["Rates"], ["day", "p"], *zip(days, [3.18e-8, 2.74e-8], strict=True)])
    Path("a.csv").write_text("day,y\n2024-01-01T00:00,3.14e-8\n2024-01-01T12:00,2.71e-8\n")
    [(n, mae)] = scores(run("evaluate", "in.xlsx", "--actuals=a.csv", "--on=day", *SCORE))
    assert (n, mae * 1e10) == (2, close(3.5))


def test_merged_keys_and_keys_of_two_books(run):  # noqa: F811
    rows = [["k", "y", "p"], [None, 0, 1], [None, 0, 2]]
    write("a.xlsx", rows, lambda sheet: sheet.merge_range("A2:A3", 1))
    write("b.xlsx", [rows[0], [1, 0, 6], [1.5, 0, 1]])
    assert scores(run("evaluate", "?.xlsx", *SCORE, "--by=k"), "k") == [("1", 3, 3), ("1.5", 1, 1)]


def test_text_among_numbers(run):  # noqa: F811
    write("in.xlsx", [["y", "p"], [0, "1,234"], [0.5, 0.5], [0, -999]])
    assert "--decimal-comma" in run("evaluate", "in.xlsx", *SCORE)[2]
    found = run("evaluate", "in.xlsx", *SCORE, "--decimal-comma", "--missing=-999")
    assert scores(found) == [(2, close(0.617))]


@pytest.mark.parametrize(
    ("rows", "error", "cause"),
    [
        ([["y", "p", "p"], [0, 1, 2]], None, "'p' is ambiguous"),
        ([["y", "p"], [0, 1]], "#DIV/0!", "holds '#DIV/0!'"),
        ([["y", "p"], [0, dt.date(2024, 1, 1)]], None, "holds '2024-01-01'"),
        ([], None, "empty"),
    ],
)
def test_a_bad_sheet(run, rows, error, cause):  # noqa: F811
    write("in.xlsx", rows, lambda sheet: error and sheet.write_formula("B2", "=1/0", None, error))
    code, _, err = run("evaluate", "in.xlsx", *SCORE)
    assert (code, err.count("\n"), "in.xlsx" in err, cause in err) == (2, 1, True, True)


@pytest.mark.parametrize("span", [1, 2])
def test_an_open_document(run, span):  # noqa: F811
    text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = f'<table:table-cell table:number-rows-spanned="{span}" office:value-type="float" '
    number += 'office:value="{}"/>'
    rows = [text.format("y") + text.format("p"), number.format(0) + number.format(2.5)]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("in.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<a><table:table table:name="s">{body}</table:table></a>')
    result = run("evaluate", "in.ods", *SCORE)
    assert scores(result) == [(1, 2.5)] if span == 1 else "merged" in result[2]
