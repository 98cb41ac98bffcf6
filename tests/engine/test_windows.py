"""`window=`: each row of the table is `evaluate` on the rows of its window."""

import datetime as dt
import math

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import ALL_METRICS, MERGEABLE, WEIGHABLE, close, examples, frames, sample

FIRST = dt.date(2024, 1, 1)
ROWS = sample(400).with_columns(date=FIRST + pl.duration(days=pl.int_range(400) * 7 % 61))


def assert_windows(table, rows, window, metrics, key="date", **options):
    for row in table.iter_rows(named=True):
        level = row.get("grouping", f"g, {key}").split(", ")
        own = rows.filter(pl.col("g").eq_missing(row["g"])) if "g" in level and "g" in row else rows
        if key in level and row[key] is None:
            own = own.filter(pl.col(key).is_null())
        elif key in level:
            end = pl.lit(row[key], rows.schema[key])
            own = own.filter(pl.col(key).is_between(end.dt.offset_by(f"-{window}"), end, "right"))
        expected = (
            pn.evaluate(own, "y", row["pred"], metrics, **options).drop("pred").row(0, named=True)
        )
        assert {name: row[name] for name in expected} == {
            n: close(v, 1e-7) for n, v in expected.items()
        }


@settings(max_examples=examples(60))
@given(
    frame=frames(12),
    data=st.data(),
    days=st.integers(1, 6),
    weight=st.sampled_from([None, "w"]),
    subtotals=st.sampled_from([None, "cube"]),
)
def test_each_window_is_scored_on_its_own_rows(frame, data, days, weight, subtotals):
    pool = st.sampled_from(WEIGHABLE if weight else ALL_METRICS)
    metrics = data.draw(st.lists(pool, min_size=1, max_size=4, unique_by=lambda m: m.label))
    dates = st.none() | st.dates(FIRST, dt.date(2024, 1, 12))
    dates = data.draw(st.lists(dates, min_size=frame.height, max_size=frame.height))
    frame = frame.with_columns(date=pl.Series(dates, dtype=pl.Date))
    options = {"by": ["date", "g"], "subtotals": subtotals, "window": f"{days}d"}
    table = pn.evaluate(frame, "y", ["p", "q"], metrics, weight=weight, **options)
    plain = pn.evaluate(
        frame, "y", ["p", "q"], metrics, weight=weight, **options | {"window": None}
    )
    assert_frame_equal(table["date", "g", "pred"], plain["date", "g", "pred"])
    assert_windows(table.filter(pred="q"), frame, f"{days}d", metrics, weight=weight)


@pytest.mark.parametrize("weight", [None, "w"])
def test_every_metric_from_rows_lazily_and_from_summaries(weight):
    options = {"by": ["g", "date"], "subtotals": "cube", "window": dt.timedelta(9)}
    table = pn.evaluate(ROWS, "y", ["p", "q"], MERGEABLE, weight=weight, **options)
    assert_windows(table.gather_every(97), ROWS, "9d", MERGEABLE, weight=weight)
    lazy = pn.evaluate(ROWS.lazy(), "y", ["p", "q"], MERGEABLE, weight=weight, **options)
    assert_frame_equal(lazy.collect(), table)
    parts = (
        pn.summarize(part, "y", ["p", "q"], MERGEABLE, by=["h", "g", "date"], weight=weight)
        for part in ROWS.iter_slices(250)
    )
    assert_frame_equal(pn.merge(parts).evaluate(**options), table)


@pytest.mark.parametrize(
    "options",
    [
        {"ci": 0.9, "time": "date"},
        {"ci": 0.9, "cluster": []},
        {"average_over": "h"},
        {"sum_to": "h"},
    ],
)
def test_with_intervals_averages_and_sums(options):
    table = pn.evaluate(
        ROWS, "y", "p", by=["g", "date"], subtotals="rollup", window="3w", **options
    )
    assert_windows(table.gather_every(23), ROWS, "3w", None, **options)


@pytest.mark.parametrize("passing", [1e150, math.inf, math.nan])
def test_what_has_left_a_window_leaves_no_trace(passing):
    errors = [0.1, passing, 0.3, None, None, None, 0.0, 0.0, 0.0]
    rows = {"date": pl.date_range(FIRST, dt.date(2024, 1, 9), eager=True), "y": 0.0, "p": errors}
    metrics = ["mae", "rmse", "max_error", pn.ErrorQuantile(quantile=1, accuracy=0.01)]
    table = pn.evaluate(rows, "y", "p", metrics, by="date", window="3d")
    assert table["n"].to_list() == [1, 2, 3, 2, 1, 0, 1, 2, 3]
    for scores in table[:, -4:]:
        assert not scores[3] < 1 and scores[4] == pytest.approx(0.3, rel=0.01)
        assert scores[5:].to_list() == [None, 0.0, 0.0, 0.0]


def test_variances_far_from_zero():
    options = {"metrics": ["r2", "pearson"], "by": "date", "window": "10d"}
    far = ROWS.with_columns(pl.col("y", "p") + 1e9)
    assert_frame_equal(
        pn.evaluate(far, "y", "p", **options), pn.evaluate(ROWS, "y", "p", **options)
    )


@pytest.mark.parametrize("window", ["90m", "1d", "1mo", "100y"])
def test_zoned_times_across_a_clock_change(window):
    start = pl.datetime(2024, 3, 25, time_zone="Europe/Berlin")
    rows = ROWS.with_columns(at=start + pl.duration(hours=pl.int_range(400) * 5 % 600))
    table = pn.evaluate(rows, "y", "p", by=["g", "at"], window=window)
    assert_windows(table.gather_every(13), rows, window, None, key="at")


def test_dates_in_folder_names(tmp_path):
    ROWS.write_parquet(tmp_path, partition_by="date")
    options = {"by": ["g", "date"], "window": "7d"}
    table = pn.evaluate(ROWS, "y", "p", **options)
    found = pn.evaluate(tmp_path, "y", "p", **options)
    assert_frame_equal(found.cast({"date": pl.String}), table.cast({"date": pl.String}))
    text = pn.summarize(ROWS.cast({"date": pl.String}), "y", "p", by=["g", "date"])
    assert_frame_equal(text.evaluate(window="7d"), table.cast({"date": pl.String}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "g"}, "one Date or Datetime key of by, but by has none"),
        ({"by": ["date", pl.col("date").alias("too")]}, "by has 'date', 'too'"),
        ({"window": 7}, "window must be a duration such as"),
        ({"window": "-7d"}, "window must be a duration such as"),
        ({"window": "36h"}, "whole days for a Date"),
        ({"ci": 0.9}, "pass time='date'"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        pn.evaluate(ROWS, "y", "p", **{"by": "date", "window": "7d"} | options)


def test_too_many_repeated_rows_are_refused():
    rows = pl.select(t=pl.int_range(20_000).cast(pl.Datetime("ms")), y=0, p=1)
    with pytest.raises(ValueError, match="those are too many"):
        pn.evaluate(rows, "y", "p", "medae", by="t", window="1d")
    assert (
        pn.evaluate(rows, "y", "p", pn.MedAE(accuracy=0.1), by="t", window="1d")["n"][-1] == 20_000
    )
