"""The plots on their own."""

import datetime as dt
import json

import altair as alt
import polars as pl
import pytest
import vl_convert
from hypothesis import given
from hypothesis import strategies as st

import polars_nmae as pn
from polars_nmae.plot.labels import number, shortened, texts
from tests.reporting.data import FRAME

WEEK, IS_LATE = pl.col("day").dt.truncate("1w"), pl.col("day") > dt.date(2024, 6, 1)
CUBE = pn.evaluate(FRAME, "y", ["p", "q"], by=["g", WEEK], subtotals="cube", ci=0.9, cluster=[])
CHANGE = pn.change(FRAME, "y", "p", before=~IS_LATE, after=IS_LATE, by=["g", "h"], time="day")
BINS = pn.evaluate(FRAME, "y", "p", ["mean_pred", "mean_actual"], by=pl.col("p") // 10)
CHARTS = {
    "scores": lambda: pn.plot.scores(CUBE, by="g"),
    "total": lambda: pn.plot.scores(CUBE.lazy(), "bias", by=[]),
    "one level left": lambda: pn.plot.scores(CUBE.filter(grouping="g")),
    "two keys": lambda: pn.plot.scores(CUBE),
    "time": lambda: pn.plot.over_time(CUBE, by="day"),
    "split time": lambda: pn.plot.over_time(CUBE, "rmse"),
    "heat map": lambda: pn.plot.heat_map(CUBE, "bias", pred="q"),
    "calibration": lambda: pn.plot.calibration(BINS),
    "rank": lambda: pn.plot.rank(pn.rank(FRAME, "y", ["p", "q"], time="day")),
    "rank by key": lambda: pn.plot.rank(pn.rank(FRAME, "y", ["p", "q"], by="g", time="day")),
    "change": lambda: pn.plot.change(CHANGE),
}


def points(chart):
    return pl.DataFrame(chart.data["values"], infer_schema_length=None)


@pytest.mark.parametrize("name", CHARTS)
def test_a_chart_is_valid_and_draws(name):
    svg = vl_convert.vegalite_to_svg(CHARTS[name]().to_json())
    assert svg.count("role-axis-title") >= 2
    assert svg.count("<path") > 3


def test_charts_combine_like_any_others():
    both = CHARTS["scores"]().properties(width=200) | CHARTS["split time"]() | CHARTS["change"]()
    assert len(json.loads(both.to_json())["hconcat"]) == 3


def test_the_points_are_the_tables():
    table = CUBE.filter(grouping="g")
    shown = points(pn.plot.scores(CUBE, "nmae", by="g")).sort("segment", "model")
    assert shown.select("score", "low", "high").rows() == table.select("^nmae.*$").rows()


def test_the_worst_comes_first_whichever_way_the_metric_points():
    table = pn.evaluate(FRAME, "y", "p", ["mae", "r2"], by="g")
    for metric in ("mae", "r2"):
        assert points(pn.plot.scores(table, metric))["segment"][0] == "b"
        assert points(pn.plot.scores(table, metric, top=1))["segment"].to_list() == ["b"]


def test_an_enum_keeps_its_order():
    table = pn.evaluate(FRAME, "y", "p", by=pl.col("g").cast(pl.Enum(list("cab"))))
    assert points(pn.plot.scores(table))["segment"].to_list() == list("cab")


def test_months_join_up_and_a_gap_stays():
    months = [dt.date(2024, month, 1) for month in (1, 2, 3, 8, 9, 10)]
    table = pn.evaluate({"month": months, "y": 1, "p": 2}, "y", "p", by="month")
    assert points(pn.plot.over_time(table))["stretch"].to_list() == [0, 0, 0, 1, 1, 1]


def test_many_points_pass_altairs_limit():
    table = pn.evaluate({"t": range(6000), "y": 1, "p": 2}, "y", "p", by="t")
    with alt.data_transformers.enable("default", max_rows=10):
        datasets = pn.plot.over_time(table).to_dict(validate=False)["datasets"]
    assert max(map(len, datasets.values())) == 6000


def test_the_heat_map_keeps_the_worst_values():
    key = pl.format("k{}", pl.col("row") % 100).alias("k")
    frame = FRAME.with_columns(pl.col("p") + 50 * (key == "k99"))
    shown = points(pn.plot.heat_map(pn.evaluate(frame, "y", "p", by=[key, "g"])))
    assert (shown["down"].n_unique(), "k99" in shown["down"]) == (24, True)


def test_the_waterfall_adds_up_to_the_change():
    total = pn.change(FRAME, "y", "p", before=~IS_LATE, after=IS_LATE, time="day")["difference"][0]
    bars = points(pn.plot.change(CHANGE, top=3))
    assert bars["label"].to_list()[3:] == ["9 others", "change of mix", "total change"]
    assert bars["start"].to_list()[1:-1] == pytest.approx(bars["end"].to_list()[:-2])
    assert bars["end"].to_list()[-2:] == pytest.approx([total, total])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: pn.plot.scores(FRAME), "lacks the columns 'pred', 'n'"),
        (lambda: pn.plot.scores(CUBE, "mea"), "did you mean 'mae'"),
        (lambda: pn.plot.scores(CUBE, by="G"), "did you mean 'g'"),
        (lambda: pn.plot.scores(CUBE.clear()), "no rows"),
        (lambda: pn.plot.scores(CUBE.filter(grouping="g"), by=["g", "day"]), "no level 'g, day'"),
        (lambda: pn.plot.scores(CUBE.drop("grouping"), by="g"), "several rows for one model"),
        (lambda: pn.plot.over_time(CUBE, by="g"), "no date or number"),
        (lambda: pn.plot.heat_map(CUBE, by="g"), "two; pass by="),
        (lambda: pn.plot.heat_map(CUBE, pred="z"), "unknown pred"),
        (lambda: pn.plot.calibration(CUBE), "mean_pred"),
        (lambda: pn.plot.rank(CUBE), "pn.rank gives"),
        (lambda: pn.plot.change(CHANGE.with_columns(rate_effect=None)), "cannot be split"),
    ],
)
def test_a_wrong_table_names_the_cause(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


@given(st.lists(st.text("ab (2)…", max_size=4), max_size=8), st.integers(0, 40), st.integers(0, 40))
def test_labels_are_short_and_all_differ(middles, before, after):
    names = ["x" * before + middle + "y" * after for middle in middles]
    labels = shortened(names)
    assert len(set(labels)) == len(names)
    assert all(len(label) <= 22 + 5 * len(names) for label in labels)


def test_the_repeated_hour_has_two_labels():
    hours = pl.datetime_range(
        dt.datetime(2024, 10, 27),
        dt.datetime(2024, 10, 27, 4),
        "1h",
        time_zone="Europe/Berlin",
        eager=True,
    )
    assert texts(hours).n_unique() == 6
    assert texts(hours.head(2)).to_list() == ["2024-10-27 00:00", "2024-10-27 01:00"]


def test_numbers():
    values = [0.5, -12.3456, 999.96, 12345.6, 1.23456e7, 2e15]
    assert [*map(number, values)] == ["0.5000", "−12.35", "1,000", "12,346", "12.35M", "2.000e+15"]
