"""`History`: scales by time, whatever the order and the gaps."""

import datetime as dt
import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.io.plugins import register_io_source

import polars_nmae as pn
from tests.support import close

histories = st.dictionaries(
    st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 9)),
    st.sampled_from([None, 0, 0, 1, 2, 5, 9]),
    max_size=25,
)


def as_frame(history):
    schema = {"id": pl.String, "t": pl.UInt8, "y": pl.Int32}
    return pl.DataFrame([(*key, y) for key, y in history.items()], schema, orient="row")


def scale_by_definition(history, series, season, cutoff, skip_zeros, power):
    past = {t: y for (s, t), y in history.items() if s == series and t <= cutoff and y is not None}
    if skip_zeros:
        start = min((t for t, y in past.items() if y), default=math.inf)
        past = {t: y for t, y in past.items() if t >= start}
    changes = [abs(y - past[t - season]) ** power for t, y in past.items() if t - season in past]
    return sum(changes) / len(changes) if changes else None


@given(histories, st.integers(1, 3), st.booleans(), st.booleans(), st.booleans())
def test_scales_follow_the_definition(history, season, in_order, skip_zeros, with_cutoff):
    train = as_frame(history).sort("id", "t") if in_order else as_frame(history)
    options = {
        "leading_zeros": "skip" if skip_zeros else "keep",
        "cutoff": "c" if with_cutoff else None,
    }
    past = pn.History(train, "y", series="id", time="t", season=season, **options)
    test = pl.DataFrame({"id": ["a", "b", "new", None]}).join(
        pl.DataFrame({"c": [-1, 4, 20]}), how="cross"
    )
    table = pn.evaluate(
        test.with_columns(y=0, p=3), "y", "p", ["mase", "msse"], by=["id", "c"], history=past
    )
    assert table.height == 12
    for row in table.iter_rows(named=True):
        for name, power in [("mase", 1), ("msse", 2)]:
            cutoff = row["c"] if with_cutoff else math.inf
            scale = scale_by_definition(history, row["id"], season, cutoff, skip_zeros, power)
            assert row[name] == close(3**power / scale if scale else None)
            assert (row["n"], row[f"{name}_n"]) == (1, 1 if scale else 0)


def scale_of(times, values, season):
    train = pl.DataFrame({"id": 1, "t": times, "y": values})
    history = pn.History(train, "y", series="id", time="t", season=season)
    return history.scales().collect()["mase_scale"].item()


def test_calendar_seasons():
    starts = pl.date_range(dt.date(2023, 1, 1), dt.date(2023, 6, 1), "1mo", eager=True)
    values = [0, 1, 3, 6, 10, 15]
    assert scale_of(starts, values, "1mo") == 3
    assert scale_of(starts.dt.month_end(), values, "1mo") == 3
    days = pl.date_range(dt.date(2023, 1, 1), dt.date(2023, 1, 6), eager=True)
    assert scale_of(days, values, "48h") == scale_of(days, values, dt.timedelta(2)) == 6


def test_a_day_is_a_calendar_day_across_a_clock_change():
    span = (dt.datetime(2023, 3, 24), dt.datetime(2023, 3, 29), "1h")
    hours = pl.datetime_range(*span, time_zone="Europe/Berlin", eager=True)
    assert scale_of(hours, hours.dt.day(), "1d") == 1


def test_several_keys_of_other_dtypes_and_a_date_cutoff():
    train = pl.DataFrame(
        {
            "shop": pl.Series(["x"] * 3, dtype=pl.Categorical),
            "sku": pl.Series([7] * 3, dtype=pl.Int8),
            "t": [dt.datetime(2024, 1, day) for day in (1, 2, 3)],
            "y": [0, 2, 100],
        }
    )
    history = pn.History(train, "y", series=["shop", "sku"], time="t", season="1d", cutoff="c")
    test = pl.DataFrame({"shop": "x", "sku": [7, 700, 7], "y": 0, "p": 4})
    test = test.with_columns(c=pl.Series([dt.date(2024, 1, 2)] * 2 + [None]))
    assert pn.evaluate(test, "y", "p", "mase", history=history).select("mase", "mase_n").row(0) == (
        2,
        1,
    )


def test_one_series_needs_no_key():
    history = pn.History({"t": [1, 2], "y": [0, 2]}, "y", series=[], time="t", season=1)
    assert (
        pn.evaluate({"y": [0], "p": [3]}, "y", "p", "mase", history=history)["mase"].item() == 1.5
    )


def test_scales_join_for_use_in_expressions():
    history = pn.History(
        {"id": [1, 1], "t": [1, 2], "y": [0, 2]}, "y", series="id", time="t", season=1
    )
    joined = pl.LazyFrame({"id": [1], "y": [0], "p": [3]}).join(history.scales(), on="id")
    y = pn.actual("y")
    assert joined.select(y.mase("p"), y.msse("p"), y.rmsse("p")).collect().row(0) == (
        1.5,
        2.25,
        1.5,
    )


def test_it_stays_lazy():
    train, reads = pl.DataFrame({"id": 1, "t": [1, 2], "y": [0, 2]}), []

    def read(*_):
        reads.append(True)
        yield train

    history = pn.History(
        register_io_source(read, schema=train.schema), "y", series="id", time="t", season=1
    )
    query = pn.evaluate(train.lazy(), "y", pl.lit(2), ["mase", "rmsse"], history=history)
    assert not reads
    assert query.collect()["mase"].item() == 0.5
    assert len(reads) == 1


@pytest.mark.parametrize("times", [[1, 2, 2], [2, 1, 2]])
def test_duplicates_raise(times):
    history = pn.History(
        {"id": ["a"] * 3, "t": times, "y": [1, 2, None]}, "y", series="id", time="t", season=1
    )
    with pytest.raises(ValueError, match="more than one row for id=a, t=2"):
        pn.evaluate({"id": ["a"], "y": [1], "p": [1]}, "y", "p", "mase", history=history)


@pytest.mark.parametrize(
    ("time", "season", "message"),
    [
        (dt.date(2024, 1, 1), 7, "not a number of rows"),
        (dt.date(2024, 1, 1), "weekly", "a duration such as"),
        (dt.date(2024, 1, 1), "-7d", "a duration such as"),
        (dt.date(2024, 1, 1), "12h", "whole days"),
        (1, "7d", "holds integers"),
        (1, 0, "at least 1"),
        ("2024-01-01", "7d", "integer, Date or Datetime"),
    ],
)
def test_a_wrong_season_fails_at_the_call(time, season, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pn.History({"id": [1], "t": [time], "y": [1]}, "y", series="id", time="t", season=season)


def test_keys_that_cannot_match_raise():
    history = pn.History({"id": [1], "t": [1], "y": [1]}, "y", series="id", time="t", season=1)
    with pytest.raises(TypeError, match="'id' is String in the scored data but Int64"):
        pn.evaluate({"id": ["1"], "y": [1], "p": [1]}, "y", "p", "mase", history=history)


@pytest.mark.parametrize("series", [["id"], []])
def test_a_null_series_key_has_a_scale_at_a_cutoff(series):
    train = pl.DataFrame({"id": pl.Series([None] * 2, dtype=pl.String), "t": [0, 1], "y": [0, 2]})
    history = pn.History(train, "y", series=series, time="t", season=1, cutoff="c")
    test = train.with_columns(c=5, p=pl.col("y") + 3)
    assert pn.evaluate(test, "y", "p", "mase", history=history)["mase"].item() == 1.5
