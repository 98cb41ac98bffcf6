"""A join matches what means the same, or stops and says why."""

import datetime as dt
import json
from pathlib import Path

import polars as pl
import pytest

from tests.cli.test_cli import run  # noqa: F401

DAY = dt.date(2024, 1, 25)
JOIN = ["--actual=y", "--pred=p", "--on=k"]


@pytest.fixture
def score(run):  # noqa: F811
    def saved(stem, content):
        if isinstance(content, str):
            Path(f"{stem}.csv").write_text(content.replace(" / ", "\n"))
            return f"{stem}.csv"
        pl.DataFrame(content).write_parquet(f"{stem}.parquet")
        return f"{stem}.parquet"

    def score(forecasts, actuals, *options, command="evaluate"):
        """Each row's n, n_missing and MAE, or else the error."""
        files = [
            saved("f", forecasts),
            *([f"--actuals={saved('a', actuals)}"] if actuals is not None else []),
        ]
        code, out, err = run(command, *files, *options, "--format=json")
        if code == 2:
            assert (out, err.count("\n")) == ("", 1)
            return err
        return [(row["n"], row["n_missing"], row.get("mae")) for row in json.loads(out)]

    return score


def utc(*hours):
    return [dt.datetime(2024, 1, 1, hour, tzinfo=dt.UTC) for hour in hours]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["25", "48"], ["25", "48", "US"]),
        ([25, 48], ["25", "48", "US"]),
        (["25.0", "48.0"], [25, 48, 50]),
        (["1", "1.5"], [1.0, 1.5, 2.0]),
        ([1, 2], [1.0, 2.0, 2.5]),
        (["2024-01-25", "unknown"], ["2024-01-25", "unknown", "2024-01-26"]),
        (["10.11.12", "10.55.99"], ["10.11.12", "10.55.99", "3.1.4"]),
        (["007", "7"], ["007", "7", "07"]),
        (["25.01.2024", "26.01.2024"], ["2024-01-25", "2024-01-26", "2024-01-27"]),
        (["1/25/2024", "2/1/2024"], ["01/25/2024", "02/01/2024", "02/02/2024"]),
        (["01/02/2024", "02/02/2024"], ["01/02/2024", "02/02/2024", "03/02/2024"]),
        (["2024-01-25 00:00:00", "2024-01-26 00:00:00"], [DAY + dt.timedelta(n) for n in range(3)]),
        (["2024-01-01T00:00Z", "2024-01-01T01:00Z"], [f"2024-01-01T0{h}:00+01:00" for h in "123"]),
        ([f"2024-01-01 0{h}:00:00+01:00" for h in "12"], utc(0, 1, 2)),
        (pl.Series(utc(0, 1)).dt.convert_time_zone("Asia/Tokyo"), utc(0, 1, 2)),
    ],
)
def test_keys_that_mean_the_same_match(score, ours, theirs):
    def side(keys, name, values):
        frame = pl.DataFrame({"k": keys, name: values})
        return frame.write_csv() if frame["k"].dtype == pl.String else frame

    sides = side(ours, "p", [9, 22]), side(theirs, "y", [10, 20, 30])
    assert score(*sides, *JOIN) == [(2, 1, 1.5)]
    assert score(*sides, *JOIN, "--how=left") == [(2, 0, 1.5)]


def test_offsets_are_instants_as_the_time_too(score):
    forecasts = "k,p / 2024-01-01T00:00:00Z,0 / 2024-01-01T01:00:00Z,10"
    actuals = "k,y / 2024-01-01T01:00:00+01:00,0 / 2024-01-01T02:00:00+01:00,10"
    assert score(forecasts, actuals, *JOIN, "--time=k") == [(2, 0, 0)]


def test_a_time_format_settles_one_side(score):
    sides = "k,p / 01/02/2024,1", "k,y / 2024-02-01,3 / 2024-01-02,9"
    assert "--time-format" in score(*sides, *JOIN)
    assert score(*sides, *JOIN, "--time-format=%d/%m/%Y") == [(1, 1, 2)]


@pytest.mark.parametrize(
    ("forecasts", "actuals", "cause"),
    [
        ("k,p / 2024-01-25,1 / 2024-01-26,1", "k,y / 2024-01-25,1 / 26/01/2024,1", "one spelling"),
        ("k,p / 2024-01-25,1", "k,y / 25.01.2024,1 / TBD,1", "'TBD'"),
        ("k,p / a,1", "k,y / A,1", "the forecasts have k='a', the actuals k='A'"),
        ("k,p / 01,1 / 12,1", {"k": [1, 12], "y": 1}, "holds '01', but numbers in a.parquet"),
        ("k,p / 2024-01-01 00:00,1", "k,y / 2024-01-01T00:00Z,1", "UTC"),
        ("k,p / 2024-01-01 00:00,1", {"k": utc(0), "y": 1}, "UTC"),
        ({"k": [2**53 + 1], "p": 1}, {"k": [2.0**53], "y": 1}, "too large"),
        ({"k": pl.Series([0.1], dtype=pl.Float32), "p": 1}, {"k": [0.1], "y": 1}, "Float32"),
    ],
)
def test_keys_that_might_not(score, forecasts, actuals, cause):
    assert cause in score(forecasts, actuals, *JOIN)


def test_actuals_that_have_not_come_yet(score):
    sides = "k,p / 2024-01-26,1", "k,y / 2024-01-25,1"
    assert "no forecast matches" in score(*sides, *JOIN)
    assert score(*sides, *JOIN, "--how=left") == [(0, 1, None)]
    assert score({"k": [DAY], "p": 1}, "k,y", *JOIN) == [(0, 1, None)]
    assert "no forecast matches" in score("k,p / 2024-01-24,1", sides[1], *JOIN, "--how=left")


LOG = "k,model,p,run / 1,a,1,x / 1,b,85,z / 2,a,2,x / 2,b,85,z"
TRUTH = "k,y,Region,run / 1,0,N,0 / 2,0,S,0"


def test_a_column_that_parts_the_models(score):
    options = [*JOIN, "--model=model"]
    complaint = score(LOG, TRUTH, *options, command="rank")
    assert "differ in 'run'" in complaint
    assert "--keep" in complaint
    assert score(LOG, TRUTH, *options, "--keep=k") == [(2, 0, 1.5), (2, 0, 85)]
    assert score(LOG, TRUTH, *options, "--keep=k", "--by=region")[1:3] == [(1, 0, 85), (1, 0, 2)]


def test_two_actuals_in_a_long_table(score):
    log = {"k": 1, "h": [1, 2], "model": "a", "p": 0}
    assert score(log | {"y": [10, 100]}, None, *JOIN, "--model=model") == [(2, 0, 55)]
    conflict = log | {"h": 1, "y": [10, 100]}
    assert "differ only in 'y'" in score(conflict, None, *JOIN, "--model=model")


HORIZONS = "k,h,model,p / 1,1,a,1 / 1,2,a,5 / 2,1,a,3 / 2,2,a,7 / 1,1,b,2 / 2,1,b,2"
VERSIONS = "date,version,Region,y / 1,1,N,9 / 1,2,N,0 / 2,2,S,0"


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("version = 2 AND h = 1", [(2, 0, 2), (2, 0, 2)]),
        ("version = 2 AND h = 2", [(2, 0, 6), (0, 2, None)]),
        ("version = 2 AND region = 'S' AND model = 'a'", [(2, 0, 5)]),
        ("version = 2 AND (region = 'S' OR h = 2) AND model <> 'b'", [(3, 0, 5)]),
        ("version = 2 AND date = 1 AND a > 2", [(1, 0, 5), (0, 1, None)]),
        ("version = 2 AND k = 2 AND h IS NOT NULL", [(2, 0, 5), (1, 1, 2)]),
    ],
)
def test_where_names_a_column_of_either_input(score, where, expected):
    options = ["--actual=y", "--pred=p", "--on=k=date", "--model=model", f"--where={where}"]
    assert score(HORIZONS, VERSIONS, *options) == expected


def test_an_error_of_polars_is_not_taken_for_one_of_ours(score):
    periods = ["--before=k < '2024-02-01'", "--after=k >= '2024-02-01'", "--independent-rows"]
    found = score("k,p / 2024-01-25,1", {"k": [DAY], "y": 1}, *JOIN, *periods, command="change")
    assert "DATE '2024-02-20'" in found


def test_where_with_an_unknown_column(score):
    assert "unknown column 'regio'" in score("k,p / 1,1", TRUTH, *JOIN, "--where=regio = 'N'")


@pytest.mark.parametrize(
    ("forecasts", "is_refused"),
    [
        ("k,h,p / 1,1,1", True),
        ("k,h,p / 1,1,1 / 1,2,1 / 2,2,1", True),
        ("k,h,p / 1,1,1 / 1,2,1 / 2,1,1", False),
        ("k,h,p / 1,1,1 / 2,2,1", False),
    ],
)
def test_a_gate_never_loses_actuals_to_a_condition(score, forecasts, is_refused):
    options = [*JOIN, "--where=h = 1", "--fail-above=mae=5"]
    assert ("--how left" in score(forecasts, TRUTH, *options)) == is_refused
    assert score(forecasts, TRUTH, *options, "--how=left")[0][1:] == (0, 1)


def test_nor_to_a_condition_on_both_sides_or_a_period(score):
    forecasts, options = "k,h,p / 2,1,1", [*JOIN, "--max-missing=0"]
    assert "--how left" in score(forecasts, TRUTH, *options, "--where=h = 1 OR region = 'S'")
    periods = ["--before=h = 0", "--after=h = 1"]
    assert "--how left" in score(forecasts, TRUTH, *options, *periods, command="change")


FLAGS = "f,y,p / True,0,1 / False,0,2 / TRUE,0,4"
DAYS = "d,y,p / 2024-01-02,0,1 / 2024-01-03,0,2"
EIGHT = pl.Series([dt.datetime(2024, 1, day, 8) for day in (1, 2)])
MORNINGS = {"t": EIGHT.dt.replace_time_zone("Australia/Brisbane"), "y": 0, "p": [1, 2]}
PRICES = "price;y;p / 1,50;0;1 / 20,5;0;2 / 30;0;4"


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (PRICES, ["--where=price > 10"], [(2, 0, 3)]),
        (PRICES + " / 1,5;0;9", ["--where=abs(price) / 2 > 5"], [(2, 0, 3)]),
        (PRICES + " / NA;0;9", ["--where=price IS NULL"], [(1, 0, 9)]),
        ("k,y,p / NA,0,1 / 1.10,0,3", ["--where=k IS NOT NULL", "--by=k"], [(1, 0, 3), (1, 0, 1)]),
        ("k,y,p / NA,0,1 / US,0,3", ["--where=k IS NOT NULL"], [(2, 0, 2)]),
        ("k,y,p / 007,0,1 / 12,0,3", ["--where=length(k) = 3"], [(1, 0, 1)]),
        *((FLAGS, [f"--where={sql}"], [(1, 0, 2)]) for sql in ("f <> true", "NOT f", "f IS FALSE")),
        (DAYS, ["--where=d >= '2024-01-03' AND d < '2024-02'"], [(1, 0, 2)]),
        (DAYS, ["--where=extract(day FROM d) = 3"], [(1, 0, 2)]),
        (DAYS, ["--where=d >= TIMESTAMP '2024-01-03 00:00:00'"], [(1, 0, 2)]),
        (MORNINGS, ["--where=t >= DATE '2024-01-02'"], [(1, 0, 2)]),
        (MORNINGS, ["--where=t = TIMESTAMP '2024-01-02 08:00:00'"], [(1, 0, 2)]),
        (PRICES, ["--where=1.5 = price"], [(1, 0, 1)]),
        (PRICES, ["--where=price BETWEEN 2 AND 25", "--by=price"], [(1, 0, 2)]),
        (PRICES, ["--where=price = '30'"], [(1, 0, 4)]),
        ("a,b,y,p / 10,9,0,1 / 9,10,0,2", ["--where=a > b"], [(1, 0, 1)]),
        (f"k,y,p / {2**53},0,1 / {2**53 + 1},0,2", [f"--where=k = {2**53 + 1}"], [(1, 0, 2)]),
        ("d,y,p / 25.01.2024,0,1 / 01.03.2024,0,2", ["--where=d > DATE '2024-02-01'"], [(1, 0, 2)]),
        (
            "t,y,p / 2024.1,0,1 / 2024.10,0,2",
            ["--time=t", "--time-format=%Y.%m", "--by=t"],
            [(1, 0, 1), (1, 0, 2)],
        ),
    ],
)
def test_a_condition_says_how_to_read_its_column(score, rows, options, expected):
    assert score(rows, None, "--actual=y", "--pred=p", *options) == expected


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (MORNINGS, ["--where=t > TIMESTAMP '2024-01-01T22:00:01Z'"], "offset"),
        ("f,y,p / yes,0,1", ["--where=f = true"], "not true or false"),
        (DAYS, ["--where=d >= '2024-01-03 00:00:00'"], "by its letters"),
        (DAYS, ["--where=d IN ('2024-01-02', '03/01/2024')"], "by its letters"),
        ("d,y,p / 01/03/2024,0,1", ["--where=d <> '2024-03-01'"], "by its letters"),
        ("k,y,p / 7,0,1 / US,0,2", ["--where=k > 1"], "'US'"),
        ("k,y,p / 7,0,1 / 007,0,2", ["--where=k > 1", "--by=k"], "would merge"),
        ("t,y,p / 2024.1,0,1 / 2024.10,0,2", ["--time=t"], "f.csv: time column 't'"),
        ("t,y,p / 2024.9,0,1 / 2024.10,0,2", ["--time=t"], "change their order"),
        ("t,y,p / 1,0,1", ["--how=left"], "need --actuals"),
    ],
)
def test_what_a_reading_would_change_is_refused(score, rows, options, cause):
    assert cause in score(rows, None, "--actual=y", "--pred=p", *options)
