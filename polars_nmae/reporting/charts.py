"""The report's Altair charts.

Users' text appears only as data, never as a field name or a title, where Vega would parse it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import altair as alt
import polars as pl

from polars_nmae.reporting import wording
from polars_nmae.reporting.analysis import Analysis
from polars_nmae.reporting.binning import Distributions
from polars_nmae.reporting.selection import telling_segments

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"]
_LEVELS_PER_KEY = 24
_HEAT_MAP_SIDE = 24
_GREY = "#667085"


@dataclass(frozen=True)
class Figure:
    section: str
    heading: str
    note: str
    chart: Any


def figures(analysis: Analysis) -> Iterator[Figure]:
    for key in analysis.keys:
        yield _by_key(analysis, key)
    if len(analysis.keys) > 1:
        yield _heat_map(analysis)
    if analysis.over_time is not None:
        yield from _over_time(analysis, analysis.over_time)
    if analysis.distributions is not None:
        yield _pairs(analysis, analysis.distributions)
        yield _errors(analysis, analysis.distributions)


def _chart(data: pl.DataFrame) -> Any:
    floats = pl.col(pl.Float64)
    return alt.Chart(data.with_columns(pl.when(floats.is_finite()).then(floats)))


def _finish(chart: Any, height: int) -> Any:
    return (
        chart.properties(width="container", height=height)
        .configure(font="system-ui, sans-serif", background="transparent")
        .configure_view(stroke=None)
        .configure_axis(
            gridColor="#eaecf0",
            domain=False,
            ticks=False,
            labelPadding=6,
            labelFontSize=11,
            labelColor="#344054",
            titleColor=_GREY,
            titleFontWeight="normal",
            labelLimit=170,
        )
        .configure_legend(
            orient="top", labelFontSize=12, titleColor=_GREY, titleFontWeight="normal"
        )
    )


def _model_colour(analysis: Analysis) -> Any:
    scale = alt.Scale(domain=[_text(name) for name in analysis.charted], range=COLOURS)
    legend = (
        alt.Legend(title=None, columns=2, labelLimit=110, symbolOpacity=1)
        if len(analysis.charted) > 1
        else None
    )
    return alt.Color("model:N", scale=scale, legend=legend)


def _text(value: object) -> str:
    # Vega keys plain objects by these values, where a name such as "constructor" is taken.
    return wording.key(value) + "\u200b"


def _texts(values: pl.Series) -> pl.Series:
    return pl.Series([_text(value) for value in values], dtype=pl.String)


def _points(table: pl.DataFrame, label: str) -> pl.DataFrame:
    shown = pl.Series([wording.number(value) for value in table[label]], dtype=pl.String)
    columns = {"score": label, "low": f"{label}_low", "high": f"{label}_high", "rows": "n"}
    return table.select(**columns, model=_texts(table["pred"]), value=shown)


def _by_key(analysis: Analysis, key: str) -> Figure:
    table, left_out = telling_segments(analysis, [key], _LEVELS_PER_KEY, by_score=True)
    models = len(analysis.charted)
    best = table.filter(pl.col("pred") == analysis.best)
    labels = [
        f"{_shortened(wording.key(value))} · n {n:,}" for value, n in best.select(key, "n").rows()
    ]
    # Shortened labels may coincide, so each gets a different number of invisible marks.
    labels = [label + "\u200b" * at for at, label in enumerate(labels) for _ in range(models)]
    data = _points(table, analysis.lead).with_columns(
        label=pl.Series(labels, dtype=pl.String),
        segment=_texts(table[key]),
        is_best=table["pred"] == analysis.best,
    )
    base = _chart(data).encode(
        y=alt.Y("label:N", sort=None, title=None, axis=alt.Axis(grid=True)),
        yOffset=alt.YOffset("model:N", sort=None, scale=alt.Scale(paddingOuter=0.8)),
        color=_model_colour(analysis),
        tooltip=["segment:N", "model:N", "value:N", alt.Tooltip("rows:Q", format=",")],
    )
    # A tiny segment's interval would otherwise squeeze all scores into a corner.
    finite = data.filter(pl.col("score").is_finite())["score"]
    reach = 1.5 * max(finite, default=0) or 1.0
    x = alt.X("score:Q", title=None, axis=alt.Axis(tickCount=5))
    bars = base.transform_filter("isValid(datum.low) && isValid(datum.high)").transform_calculate(
        end=f"min(datum.high, {reach})"
    )
    layers = (
        base.mark_point(opacity=0)  # keeps a row for each segment, in order, even without a score
        + base.mark_circle(size=55, opacity=1).encode(x=x)
        + base.transform_filter("!isValid(datum.score) && (datum.rows > 0 || datum.is_best)")
        .mark_text(align="left", dx=4, fontSize=10, fontStyle="italic")
        .encode(x=alt.value(0), text="value:N")
    )
    note = "Worst first. No segment has enough independent units for an interval."
    if data["low"].is_finite().any():
        layers += bars.mark_rule(strokeWidth=2, opacity=0.55).encode(x="low:Q", x2="end:Q")
        note = f"Worst first, with {analysis.intervals}."
    if left_out:
        note += f" The {best.height} that stand out most are shown; {left_out:,} are left out."
    height = max(best.height, 1) * (15 + 4 * models)
    return Figure("Scores by key", f"{analysis.lead} by {key}", note, _finish(layers, height))


def _shortened(text: str) -> str:
    return text if len(text) <= 16 else f"{text[:9]}…{text[-6:]}"


def _heat_map(analysis: Analysis) -> Figure:
    keys = analysis.keys[:2]
    cells = analysis.level(*keys).filter(pl.col("pred") == analysis.best)
    sides, cuts = [], []
    for key in keys:
        table, left_out = telling_segments(analysis, [key], _HEAT_MAP_SIDE, by_score=False)
        kept = table.filter(pl.col("pred") == analysis.best).select(key)
        cells = cells.join(kept, on=key, how="semi", nulls_equal=True)
        sides.append(_texts(kept[key].sort(nulls_last=True)).to_list())
        cuts += [f"{left_out:,} values of {key}"] if left_out else []
    data = _points(cells, analysis.lead).with_columns(
        row=_texts(cells[keys[0]]), column=_texts(cells[keys[1]])
    )
    # The few rows of the smallest cells should not set the colours of all the others.
    finite = data.filter(pl.col("score").is_finite())
    solid = finite.filter(pl.col("rows") >= pl.col("rows").median().clip(upper_bound=30))["score"]
    ends = [min(solid, default=0), max(solid, default=1)]
    scale = alt.Scale(scheme="oranges", domain=ends, clamp=True)
    base = _chart(data).encode(
        y=alt.Y("row:N", scale=alt.Scale(domain=sides[0]), title=None),
        x=alt.X(
            "column:N",
            scale=alt.Scale(domain=sides[1]),
            title=None,
            axis=alt.Axis(
                labelAngle=-40 if max(map(len, sides[1]), default=0) > 4 else 0, labelOverlap=True
            ),
        ),
        tooltip=["row:N", "column:N", "value:N", alt.Tooltip("rows:Q", format=",")],
    )
    chart = base.mark_rect(color="#d0d5dd", stroke="white") + base.mark_rect(stroke="white").encode(
        color=alt.Color("score:Q", scale=scale, title=None)
    )
    note = f"For {analysis.best}. Darker is worse, grey is undefined, and blank has no rows."
    if cuts:
        note += f" Left out, as they stand out least: {' and '.join(cuts)}."
    heading = f"{analysis.lead} by {keys[0]} (down) and {keys[1]} (across)"
    return Figure("Scores by key", heading, note, _finish(chart, max(22 * len(sides[0]), 80)))


def _over_time(analysis: Analysis, table: pl.DataFrame) -> Iterator[Figure]:
    table = table.drop_nulls("period")
    period = table["period"]
    x = alt.X("period:Q", title=None, scale=alt.Scale(zero=False, nice=False))
    if period.dtype.is_temporal():
        axis = alt.Axis(tickCount=6)
        if period.dtype == pl.Date and len(period) and period.diff().abs().sum() < timedelta(14):  # type: ignore[operator]
            axis = alt.Axis(tickCount="day", format="%b %d")
        # Wall-clock time on a UTC scale reads the same in every viewer's time zone.
        period = period if period.dtype == pl.Date else period.dt.replace_time_zone(None)
        period = period.dt.epoch("ms")
        x = alt.X("period:T", title=None, scale=alt.Scale(type="utc"), axis=axis)
    views = {
        "score": (analysis.lead, "Lower is better."),
        "bias": ("bias", "Above zero, predictions were too high."),
    }
    for column in filter(table.columns.__contains__, views):
        label, reading = views[column]
        data = _points(table, column).with_columns(period=period, start=_texts(table["period"]))
        base = _chart(data).encode(x=x, color=_model_colour(analysis))
        tooltip = ["start:N", "model:N", "value:N", alt.Tooltip("rows:Q", format=",")]
        chart = (
            base.mark_area(opacity=0.12).encode(y=alt.Y("low:Q", title=None), y2="high:Q")
            + base.mark_line(strokeWidth=1.5).encode(y="score:Q")
            + base.mark_circle(size=14).encode(y="score:Q", tooltip=tooltip)
            + alt.Chart(pl.DataFrame({"zero": [0]})).mark_rule(color=_GREY).encode(y="zero:Q")
        )
        note = f"Per {analysis.period}, with {analysis.intervals}. {reading}"
        yield Figure("Over time", f"{label} over time", note, _finish(chart, 220))


def _pairs(analysis: Analysis, bins: Distributions) -> Figure:
    step, corners = bins.pair_step, pl.concat([bins.pairs["actual"], bins.pairs["pred"]])
    ends = [min(corners, default=0), max(corners, default=0) + step]
    scale = alt.Scale(domain=ends, nice=False, zero=False)
    data = bins.pairs.with_columns(right=pl.col("actual") + step, top=pl.col("pred") + step)
    colour = alt.Scale(type="log", range=["#deebf7", "#08306b"])
    squares = (
        _chart(data)
        .mark_rect()
        .encode(
            x=alt.X("actual:Q", scale=scale, title="actual", axis=alt.Axis(tickCount=6)),
            x2="right:Q",
            y=alt.Y("pred:Q", scale=scale, title="predicted", axis=alt.Axis(tickCount=6)),
            y2="top:Q",
            color=alt.Color(
                "rows:Q", scale=colour, legend=alt.Legend(format="~s", titleOrient="left")
            ),
            tooltip=[alt.Tooltip("rows:Q", format=",")],
        )
    )
    diagonal = _chart(pl.DataFrame({"end": ends})).mark_line(color="#d55e00", strokeWidth=1)
    note = f"For {analysis.best}. On the line, the prediction is exact."
    if bins.pairs_outside > 1e-9:
        note += f" {wording.percent(bins.pairs_outside)} of the rows lie outside the plot."
    chart = _finish(squares + diagonal.encode(x="end:Q", y="end:Q"), 300)
    return Figure("Shape of the errors", "Predicted against actual", note, chart)


def _errors(analysis: Analysis, bins: Distributions) -> Figure:
    middle = pl.col("error") + bins.error_step / 2
    data = bins.errors.select(middle, "share", model=_texts(bins.errors["model"]))
    lines = (
        _chart(data)
        .mark_line(interpolate="step", strokeWidth=1.5)
        .encode(
            x=alt.X("error:Q", title="prediction − actual", axis=alt.Axis(tickCount=6)),
            y=alt.Y(
                "share:Q",
                title="share of rows",
                axis=alt.Axis(format="%", tickCount=5),
                impute=alt.ImputeParams(value=0),
            ),
            color=_model_colour(analysis),
        )
    )
    zero = alt.Chart(pl.DataFrame({"zero": [0]})).mark_rule(color=_GREY).encode(x="zero:Q")
    note = f"In bins of {bins.error_step:g}."
    if (outside := 1 - bins.errors.filter(model=analysis.best)["share"].sum()) > 1e-9:
        note += f" For {analysis.best}, {wording.percent(float(outside))} lie outside the plot."
    return Figure(
        "Shape of the errors", "Distribution of the errors", note, _finish(lines + zero, 300)
    )
