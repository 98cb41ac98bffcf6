"""`change` without periods, against planted breaks, stops and gaps."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import MERGEABLE, close, each, examples, frames, sample

DAYS, FIRST = 120, dt.date(2024, 1, 1)
ROWS = sample(DAYS * 90).with_columns(
    g=pl.Series(list("abc") * DAYS * 30),
    date=FIRST + pl.duration(days=pl.int_range(DAYS * 90) // 90),
)
ALERT = {"by": "g", "time": "date", "margin": 0.25}


def day(ago):
    """The last day is 1 ago."""
    return FIRST + dt.timedelta(DAYS - ago)


def last(days, until=0):
    return (pl.col("g") == "b") & pl.col("date").is_between(day(days), day(until), "left")


def scaled(factor, where, rows=ROWS):
    error = (pl.col("p") - pl.col("y")) * pl.when(where).then(factor).otherwise(1)
    return rows.with_columns(p=pl.col("y") + error)


def without(column, where, rows=ROWS, value=None):
    return rows.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


def alert(rows, **options):
    """The table, once it is known to be the same from the rows' summary."""
    table = pn.change(rows, "y", "p", **ALERT | options)
    stored = pn.summarize(rows, "y", "p", options.get("metric", "mae"), by=["date", "g"])
    assert_frame_equal(pn.change(stored, **ALERT | options), table, check_row_order=False)
    return table


def failed(rows, **options):
    """The segments that fail the gate, each with its start and reason."""
    failures = pn.gate(alert(rows), **options).failures.filter(grouping="g")
    return {g: (since, reason) for g, since, reason in failures["g", "since", "reason"].rows()}


def test_nothing_planted_passes():
    assert pn.gate(alert(ROWS)).passed


@pytest.mark.parametrize(("factor", "days"), [(10, 1), (1e30, 1), (3, 5), (2, 42), (2, 60)])
def test_a_break_is_found_and_dated(factor, days):
    [(segment, (since, reason))] = failed(scaled(factor, last(days))).items()
    assert segment == "b" and abs((since - day(days)).days) <= (factor == 2)
    assert f"since {since}" in reason


@pytest.mark.parametrize(
    "metric",
    [
        "nmae",
        "rmse",
        "mape",
        "nrmse",
        pn.MedAE(accuracy=0.01),
        pn.ErrorQuantile(quantile=0.9, accuracy=0.01),
    ],
)
def test_any_loss_finds_it(metric):
    row = alert(scaled(4, last(10)), metric=metric).filter(grouping="g").row(0, named=True)
    assert (row["g"], row["since"], row["verdict"]) == ("b", day(10), "fail")


@pytest.mark.parametrize("metric", ["r2", "bias", pn.Within(tolerance=3)])
def test_other_metrics_are_searched_in_their_own_direction(metric):
    rows = ROWS.with_columns(p=pl.col("p") - 9 * last(10))
    row = alert(rows, metric=metric, margin=None).filter(g="b").row(0, named=True)
    assert row["since"] == day(10) and row["p_adjusted"] < 0.001


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "w"},
        {"cluster": "h"},
        {"sum_to": "date"},
        {"average_over": "h"},
        {"metric": "rmse"},
    ],
)
def test_the_scores_are_those_of_the_periods_that_it_names(options):
    rows, keys = scaled(1.6, last(20)), {"by": "g", "time": "date", **options}
    table = pn.change(rows, "y", ["p", "q"], **keys)
    assert_frame_equal(pn.change(rows.lazy(), "y", ["p", "q"], **keys).collect(), table)
    assert table["rate_effect"].count() == table["mix_effect"].count() == 0
    for row in table.iter_rows(named=True):
        is_late = pl.col("date") >= row["since"]
        named = pn.change(
            rows.filter(g=row["g"]), "y", row["pred"], before=~is_late, after=is_late, **keys
        )
        for column in ("n_before", "n_after", "before", "after"):
            assert row[column] == close(named[column].item())
        assert row["p_value"] >= named["p_value"].item() - 1e-6
        assert row["p_adjusted"] >= min(1, row["p_value"] * 2 * math.log2(DAYS)) - 1e-9


def test_each_model_and_level_has_its_own_start():
    rows = scaled(3, last(30)).with_columns(q=pl.col("q") + 40 * (pl.col("date") >= day(5)))
    table = pn.change(rows, "y", ["p", "q"], **ALERT).filter(verdict="fail")
    assert set(table.filter(pl.col("g").is_not_null())["g", "pred", "since"].rows()) == {
        ("b", "p", day(30)),
        *((g, "q", day(5)) for g in "abc"),
    }
    assert table.filter(grouping="total", pred="q")["since"].item() == day(5)


@pytest.mark.parametrize("days", [1, 9, 100])
@pytest.mark.parametrize("value", [None, math.nan, math.inf])
def test_predictions_that_stop_fail_with_their_date(days, value):
    rows = without("p", last(days), value=value)
    assert alert(rows).filter(g="b")["since", "verdict"].row(0) == (day(days), "fail")
    [(segment, (_, reason))] = failed(rows).items()
    assert segment == "b" and f"no finite score since {day(days)}" in reason


def test_rows_that_vanish_fail_but_a_habitual_absence_does_not():
    assert failed(ROWS.remove(last(3))) == {
        "b": (day(3), f"no rows since {day(3)}, and 3,510 before")
    }
    result = pn.gate(alert(ROWS.remove(last(1))))
    assert result.passed and f"no actuals since {day(1)}" in result.unclear["reason"]
    closed = (pl.col("g") == "b") & (pl.col("date").dt.weekday() == day(1).isoweekday())
    assert failed(ROWS.remove(closed)) == {}


def test_a_part_that_stops_fails_by_max_missing_until_it_is_back():
    some = pl.col("h") == 0
    rows = without("p", last(4) & some)
    [(segment, (_, reason))] = failed(rows).items()
    assert segment == "b" and reason.endswith(f"no score since {day(4)}")
    assert failed(rows, max_missing=0.5) == {}
    assert failed(without("p", last(30, 1))) == {}
    assert "b" in failed(without("p", (pl.col("g") == "b") & some))


def test_a_few_missing_predictions_on_one_day_are_no_alarm():
    is_rare = pl.Series(np.random.default_rng(0).random(ROWS.height) < 0.02)
    assert failed(without("p", is_rare | (pl.int_range(pl.len()) >= ROWS.height - 6))) == {}


def test_late_actuals_are_no_alarm_and_hide_no_break():
    late = pl.col("date") >= day(3)
    assert pn.gate(alert(without("y", late))).passed
    assert failed(without("y", late, scaled(10, last(4))))["b"][0] == day(4)
    table = alert(without("y", last(30)))
    result = pn.gate(table)
    assert result.passed and table.filter(g="b")["verdict"].item() == "unclear"
    assert result.unclear.filter(g="b")["reason"].item() == f"no actuals since {day(30)}"


def test_a_new_model_has_missed_nothing():
    assert pn.gate(alert(without("p", pl.col("date") < day(30)))).passed


@pytest.mark.parametrize(
    "incident", [lambda w: scaled(1000, w), lambda w: without("p", w, value=math.nan)]
)
@pytest.mark.parametrize(("start", "end"), [(100, 99), (40, 25)])
def test_an_incident_that_is_over_neither_alarms_nor_hides_the_next(incident, start, end):
    rows = incident(last(start, end))
    assert failed(rows) == {} == failed(rows.filter(pl.col("date") <= day(end)))
    assert failed(scaled(3, last(8), rows))["b"][0] == day(8)
    assert alert(rows).filter(g="b")["n_missing_before"].item() == 30 * (start - end)


@pytest.mark.parametrize(
    ("ago", "earlier", "factor"), [([30, 70], 100, 10), ([30, 70, 110], 10, 3)]
)
def test_several_past_incidents_hide_no_break(ago, earlier, factor):
    rows = scaled(earlier, pl.any_horizontal(last(days, days - 1) for days in ago))
    assert failed(rows) == {}
    for days in (3, 10, 25):
        assert failed(scaled(factor, last(days), rows))["b"][0] == day(days)
    assert failed(scaled(earlier, last(1), rows))["b"][0] == day(1)


@pytest.mark.parametrize("factor", [2, 10])
def test_a_rise_that_was_fixed_clears_in_the_total_too(factor):
    rows = scaled(factor, last(25, 5))
    assert pn.gate(alert(rows)).passed
    assert failed(scaled(10, last(1), rows))["b"][0] == day(1)


def test_averaged_scores_forget_an_incident_too():
    rows = scaled(3, last(8), scaled(1000, last(90, 89)))
    table = pn.change(rows, "y", "p", average_over="h", **ALERT)
    assert table.filter(g="b")["since", "verdict"].row(0) == (day(8), "fail")


def test_a_better_level_becomes_the_baseline():
    rows = scaled(3, last(DAYS, 60))
    assert failed(rows) == {}
    assert failed(scaled(2.5, last(10), rows))["b"][0] == day(10)
    assert failed(scaled(0.4, last(16, 2))) == {}  # a short lull does not


def test_one_stray_row_ends_no_break():
    stray = ROWS.filter(g="b").head(1).with_columns(date=day(-365), p="y")
    assert failed(pl.concat([scaled(10, last(5)), stray]))["b"][0] == day(5)
    assert "b" in failed(pl.concat([without("p", last(5)), stray]))


def test_by_the_hour_today_is_the_last_24():
    hour = pl.int_range(pl.len()) % 90 // 4
    rows = ROWS.with_columns(
        hour=hour, date=pl.col("date").cast(pl.Datetime) + pl.duration(hours=hour)
    )
    by_day = pl.col("hour").is_between(6, 18) & (pl.col("g") == "b")
    assert failed(rows) == {} == failed(scaled(8, by_day, rows))
    assert "b" in failed(scaled(100, by_day & last(2), rows))
    assert "b" in failed(without("p", by_day & last(30), rows))
    assert failed(rows.remove(last(1))) == {}


def test_gaps_that_keep_coming_back_fail_on_a_good_day_too():
    assert "b" in failed(
        without("p", last(56) & (pl.col("date").dt.weekday() != day(1).isoweekday()))
    )


@pytest.mark.parametrize("days", [2, 14, 60])
def test_a_wape_whose_actuals_fall_to_zero_fails_with_the_date(days):
    table = alert(without("y", last(days), value=0.0), metric="wape")
    assert table.filter(g="b")["since", "verdict"].row(0) == (day(days), "fail")


def test_a_wape_of_intermittent_demand():
    rng = np.random.default_rng(0)
    g, t = np.indices((100, 150)).reshape(2, -1)
    rows = pl.DataFrame({"g": g, "t": t, "y": rng.poisson(0.2, len(t)), "p": 0.2})
    rows = rows.with_columns(p=pl.when(pl.col("g") == 0, pl.col("t") >= 120).then(6).otherwise("p"))
    table = pn.change(rows, "y", "p", metric="wape", by="g", time="t", margin=0.25)
    [(segment, since)] = table.filter(verdict="fail", grouping="g")["g", "since"].rows()
    assert segment == 0 and abs(since - 120) <= 2


def test_a_weekly_peak_is_no_alarm():
    rows = scaled(5, pl.col("date").dt.weekday() == day(1).isoweekday(), pl.concat([ROWS] * 5))
    assert pn.gate(alert(rows)).passed


def test_a_young_store_is_unclear_unless_the_rise_is_gross():
    young = ROWS.filter(pl.col("date") >= day(6))
    assert set(alert(young)["verdict"]) == {"unclear"} and pn.gate(alert(young)).passed
    assert failed(scaled(10, last(1), young))["b"][0] == day(1)
    assert not pn.gate(alert(young.filter(date=day(1)))).passed  # nothing could be judged


@pytest.mark.parametrize("history", [4, 10, 14, 30])
@pytest.mark.parametrize("days", [1, 2, 5, 20, 80])
def test_a_tenfold_error_after_a_short_history_keeps_failing(history, days):
    rows = scaled(10, last(days)).filter(pl.col("date") >= day(history + days))
    assert failed(rows)["b"][0] == day(days)


def test_errors_that_never_varied_fail_when_they_rise():
    steady = ROWS.with_columns(y=0.0, p=1.0)
    assert set(alert(steady)["verdict"]) == {"unclear"}
    assert list(failed(scaled(1.5, last(2), steady))) == ["b"]


def test_it_looks_back_182_times_or_days():
    rng, hours = np.random.default_rng(0), np.arange(300 * 24)
    rows = pl.DataFrame({"hour": hours, "y": 0.0, "p": rng.normal(size=len(hours))}).with_columns(
        time=dt.datetime(2024, 1, 1) + pl.duration(hours="hour"),
        p=pl.col("p") * (1 + (pl.col("hour") >= 270 * 24)),
    )
    scored = pl.col("n_before") + pl.col("n_after")
    assert pn.change(rows, "y", "p", time="hour").select(scored).item() == 182
    table = pn.change(rows, "y", "p", time="time", margin=0.25)
    assert table.select(scored, "verdict").row(0) == (182 * 24, "fail")
    assert abs(table["since"].item() - rows["time"][270 * 24]) < dt.timedelta(1)


@pytest.mark.parametrize("sum_to", [None, "t"])
def test_more_timestamps_than_cells(sum_to):
    seconds = np.arange(100_000)
    errors = np.random.default_rng(0).normal(size=len(seconds)) * (1 + (seconds >= 90_000))
    start = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    rows = pl.DataFrame({"s": seconds, "y": 0.0, "p": errors}).with_columns(
        t=start + pl.duration(seconds="s")
    )
    row = pn.change(rows, "y", "p", time="t", margin=0.25, sum_to=sum_to).row(0, named=True)
    assert row["verdict"] == "fail" and abs((row["since"] - start).total_seconds() - 90_000) < 60


@each([m for m in MERGEABLE if not m.label.endswith(("max_error", "_range", "_max"))][::5])
@settings(max_examples=examples(6))
@given(frame=frames(40), data=st.data())
def test_on_any_rows_each_is_counted_once_and_none_passes_unscored(metric, frame, data):
    times = data.draw(st.lists(st.integers(0, 20), min_size=frame.height, max_size=frame.height))
    frame = frame.with_columns(t=pl.Series(times, dtype=pl.Int8))
    margin = 0.25 if metric.direction == "lower" else None
    if not frame["y"].count():
        with pytest.raises(ValueError, match="no row has an actual"):
            pn.change(frame, "y", "p", metric=metric, time="t")
        return
    table = pn.change(frame, "y", ["p", "q"], metric=metric, by="g", time="t", margin=margin)
    searched = frame.filter(pl.col("t") >= pl.col("t").filter(pl.col("y").is_not_null()).min())
    counted = pl.sum_horizontal("n_before", "n_after", "n_missing_before", "n_missing_after")
    assert table.select(counted.sum()).item() == searched.height * (4 if margin else 2)
    if margin:
        assert pn.gate(table).table.filter(gate="pass")["after"].is_finite().all(ignore_nulls=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": None, "cluster": "h"}, "pass time= to find"),
        ({"by": ["g", "date"]}, "'date' is the time that is searched"),
        ({"metric": "medae"}, "medae rests on an exact quantile.*accuracy="),
        ({"metric": "max_error"}, "cannot be searched"),
        ({"time": pl.when(pl.col("h") > 0).then("date")}, "have an actual and no 'date'"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        pn.change(ROWS, "y", "p", **ALERT | options)
