"""`History`: scales by time, whatever the order and the gaps."""

import datetime as dt
import math

import numpy as np
import pandas as pd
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
    min_size=12,
    max_size=28,
)


def as_frame(history):
    schema = {"id": pl.String, "t": pl.UInt8, "y": pl.Int32}
    return pl.DataFrame([(*key, y) for key, y in history.items()], schema, orient="row")


def partners(history, series, season, cutoff=math.inf):
    """For each row past a series' first season, whether there is a row a season earlier."""
    times = {t for s, t in history if s == series and t <= cutoff}
    return [t - season in times for t in times if t - season >= min(times)]


def scale_by_definition(history, series, season, cutoff, skip_zeros, power):
    past = {t: y for (s, t), y in history.items() if s == series and t <= cutoff and y is not None}
    found = partners(history, series, season, cutoff)
    if 2 * sum(found) < len(found):
        return None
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
    found = [hit for series in ("a", "b", None) for hit in partners(history, series, season)]
    if 2 * sum(found) < len(found):
        with pytest.raises(ValueError, match=f"only {sum(found)} of {len(found)} rows"):
            past.scales().collect()
        return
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
    query = pn.evaluate(train.drop("t").lazy(), "y", pl.lit(2), ["mase", "rmsse"], history=history)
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
    test = train.with_columns(c=5, t=6, p=pl.col("y") + 3)
    assert pn.evaluate(test, "y", "p", "mase", history=history)["mase"].item() == 1.5


def test_a_scale_does_not_rest_on_the_scored_rows():
    rows = pl.DataFrame({"t": range(8), "y": [10, 11, 12, 13, 14, 15, 60, 5], "p": 15, "c": 5})

    def mase(train, **options):
        history = pn.History(train, "y", series=[], time="t", season=1, **options)
        return pn.evaluate(rows[6:], "y", "p", "mase", history=history)["mase"].item()

    for options in ({}, {"cutoff": "t"}):
        with pytest.raises(ValueError, match=r"cutoff=.*History\(in_sample=True\)"):
            mase(rows, **options)
    unknown_yet = rows.with_columns(y=pl.when(pl.col("t") < 6).then("y"))
    assert mase(rows[:6]) == mase(rows, cutoff="c") == mase(unknown_yet) == 27.5
    assert round(mase(rows, in_sample=True), 2) == 1.83


def test_on_dates_an_integer_counts_observations():
    weekdays = pd.bdate_range("2024-01-01", periods=10).date
    assert scale_of(list(weekdays), [*range(10, 15), *range(24, 29)], 1) == 2


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2023-01-01", periods=12, freq="BME"),
        pd.date_range("2023-01-01", periods=12, freq="BMS", tz="Asia/Tokyo"),
        pd.date_range("2023-01-01", periods=11, freq="ME").append(pd.DatetimeIndex(["2023-12-14"])),
        pd.period_range("2023-01", periods=12, freq="M"),
    ],
)
def test_one_row_a_month_pairs_by_calendar_month(times):
    train = pd.DataFrame({"t": times, "y": np.arange(12) ** 2})
    scales = pn.History(train, "y", series=[], time="t", season="1mo").scales().collect()
    assert scales["mase_scale", "n_pairs"].row(0) == (11, 11)


def test_a_season_that_finds_few_partners_is_refused():
    codes = [100 * year + week for year in (2020, 2021, 2022) for week in range(1, 53)]
    mondays = pl.date_range(dt.date(2020, 1, 6), dt.date(2022, 12, 26), "1w", eager=True)
    for times, season in ((codes, 52), (mondays, "1y")):
        with pytest.raises(ValueError, match="does not fit the history's times"):
            scale_of(times, range(156), season)
    assert scale_of(mondays, range(156), "52w") == 52


def test_calendar_seasons_in_a_zone():
    span = (dt.datetime(2023, 3, 1), dt.datetime(2024, 5, 1))
    hours = pl.datetime_range(*span, "1h", time_zone="Europe/Berlin", eager=True)
    assert scale_of(hours, 12 * hours.dt.year() + hours.dt.month(), "1mo") == 1
    assert scale_of(hours, hours.dt.year(), "1y") == 1
    days = pl.datetime_range(*span, "1d", time_zone="Europe/Berlin", eager=True)
    values = np.arange(len(days)) ** 2
    assert scale_of(days, values, dt.timedelta(days=7)) == scale_of(days, values, "7d")


def test_the_history_of_a_sum_is_the_sum_of_the_histories():
    train = {"id": [1] * 4 + [2] * 4, "t": [*range(4)] * 2, "y": [1, 3, 5, 7, 20, 14, 12, 4]}
    history = pn.History(train, "y", series="id", time="t", season=1)
    test = pl.DataFrame({"id": [1, 2], "t": 4, "y": [9, 30], "p": [8, 10]})
    assert pn.evaluate(test, "y", "p", "mase", sum_to="t", history=history)["mase"].item() == close(
        6.3
    )
    skipping = test.with_columns(p=pl.when(id=1).then("p"))
    assert (
        pn.evaluate(skipping, "y", "p", "mase", sum_to="t", history=history)["mase_n"].item() == 0
    )
    longer = pl.concat([test, test.with_columns(pl.col("t") + 1)])
    with pytest.raises(ValueError, match="several times of one series"):
        pn.evaluate(longer, "y", "p", "mase", sum_to="id", history=history)


@pytest.mark.parametrize("options", [{}, {"cutoff": "c"}, {"leading_zeros": "skip"}])
def test_every_level_of_a_hierarchy_has_its_own_scale(options):
    rng, (series, t) = np.random.default_rng(0), np.indices((6, 20)).reshape(2, -1)
    y = rng.integers(1, 30, 120) * (t >= series)
    rows = pl.DataFrame(
        {"id": series, "store": series // 3, "t": t, "y": y, "p": 12, "q": 9, "c": 12}
    )
    train, test = rows.filter(pl.col("t") < 16), rows.filter(pl.col("t") >= 16)

    def scores(train, test, series, **how):
        history = pn.History(train, "y", series=series, time="t", season=2, **options)
        return pn.evaluate(test, "y", ["p", "q"], ["mase", "rmsse"], history=history, **how)

    table = scores(
        train, test.lazy(), "id", by=["store", "id"], subtotals="rollup", sum_to="t"
    ).collect()
    for label, keys in {"total": [], "store": ["store"], "store, id": ["store", "id"]}.items():
        summed = (f.group_by(*keys, "t", "c").agg(pl.sum("y", "p", "q")) for f in (train, test))
        expected = scores(*summed, keys, by=keys)["mase", "rmsse"]
        assert table.filter(grouping=label)["mase", "rmsse"].to_numpy() == close(
            expected.to_numpy()
        )
    history = pn.History(train, "y", series="id", time="t", season=2, **options)
    paired = pn.compare(test, "y", "p", baseline="q", metric="mase", sum_to="t", history=history)
    assert paired["score"].item() == close(table["mase"][0])


def test_a_zero_after_the_start_counts_though_the_start_has_no_partner():
    train = {"t": [1, 2, 4], "y": [1, 0, 5]}
    history = pn.History(train, "y", series=[], time="t", season=2, leading_zeros="skip")
    assert history.scales().collect()["mase_scale"].item() == 5


@pytest.mark.parametrize("season", [1, "1d"])
def test_dated_series_are_summed_by_date_however_the_season_is_given(season):
    days = pl.date(2024, 1, pl.col("t")).alias("t")
    train = pl.DataFrame(
        {"id": [*"aaaabbbb"], "t": [1, 2, 3, 4] * 2, "y": [1, 3, 5, 7, 20, 14, 12, 4]}
    )
    test = pl.DataFrame({"id": ["a", "b"], "t": 5, "y": [9, 30], "p": [8, 10]}).with_columns(days)
    history = pn.History(train.with_columns(days), "y", series="id", time="t", season=season)
    table = pn.evaluate(test, "y", "p", "mase", sum_to="t", history=history)
    assert table["mase"].item() == close(6.3)


@pytest.mark.parametrize(("step", "season"), [("1mo", "1mo"), ("1mo", 1), ("3mo", "1q")])
def test_a_stamp_covers_its_whole_month_or_quarter(step, season):
    last = dt.date(2024, 6 if step == "1mo" else 4, 1)
    times = pl.date_range(dt.date(2023, 1, 1), last, step, eager=True)
    train = pl.DataFrame({"t": times, "y": range(len(times))})
    history = pn.History(train, "y", series=[], time="t", season=season)

    def mase(time):
        return pn.evaluate({"t": [time], "y": 0, "p": 2}, "y", "p", "mase", history=history)["mase"]

    for time in (dt.date(2024, 6, 30), dt.datetime(2024, 6, 30, 23)):
        with pytest.raises(ValueError, match="values from the future"):
            mase(time)
    assert mase(dt.date(2024, 7, 1)).item() == 2


@pytest.mark.parametrize("cutoff", [None, "cutoff"])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("k", [{"a": "x,y", "b": "z"}, {"a": "x", "b": "y,z"}]),
        ("k", [dt.timedelta(1), None]),
        ("k", [dt.time(1, 0, 0, 1), dt.time(1, 0, 0, 2)]),
        *((name, ["a", "b"]) for name in ("stretch", "n_pairs", "sum", "change", "mase_scale")),
    ],
)
def test_series_keys_of_any_dtype_and_name(name, keys, cutoff):
    train = pl.DataFrame({name: keys * 2, "t": [1, 1, 2, 2], "y": [0, 0, 1, 4]})
    history = pn.History(train, "y", series=name, time="t", season=1, cutoff=cutoff)
    test = pl.DataFrame({name: keys, "cutoff": 2, "y": 0, "p": 4})
    assert pn.evaluate(test, "y", "p", "mase", history=history)["mase"].item() == 2.5
    if name in ("n_pairs", "mase_scale"):
        with pytest.raises(ValueError, match=name):
            history.scales()
    else:
        assert name in history.scales().collect()
