"""Scores along a time, or along any other key that has an order."""

from typing import Any

import altair as alt
import polars as pl

from polars_nmae.core.errors import listed, require
from polars_nmae.engine.segments import PRED, key_column
from polars_nmae.plot import parts
from polars_nmae.plot.axes import is_ordered, positions, stretch_number
from polars_nmae.plot.labels import counted, segment_names, shortened, texts
from polars_nmae.plot.tables import Keys, Level, Table, most_prominent


def over_time(
    table: Table,
    metric: str | None = None,
    *,
    time: str | None = None,
    by: Keys = None,
    top: int = 6,
) -> alt.LayerChart | alt.FacetChart:
    """A line for each model over time. Where times or scores are missing, the line breaks.

    Parameters
    ----------
    table
        From `evaluate`, with a time among its keys. Other keys split the chart into panels.
    metric
        The column to show; by default the first metric.
    time
        The key for the horizontal axis; by default the first date, or else the first number.
    by
        In a table with subtotals, the keys of the level to show; by default all of them.
    top
        The most panels. The segments whose scores are worst for their size are kept.

    Returns
    -------
    An Altair chart, with a band for each interval that the table has.

    Examples
    --------
    >>> rows = {"week": [1, 2, 1, 2], "shop": list("aabb"), "y": [10] * 4, "p": [11, 12, 9, 16]}
    >>> pn.plot.over_time(pn.evaluate(rows, "y", "p", by=["week", "shop"])).title["text"]
    'mae over time, by shop'
    """
    level = Level.of(table, by, "evaluate")
    ordered = [key for key in level.keys if is_ordered(level.table[key].dtype)]
    if not ordered:
        raise ValueError("the table has no date or number among its keys; evaluate it by= a time")
    if time is None:
        time = max(ordered, key=lambda key: level.table[key].dtype in (pl.Date, pl.Datetime))
    require(time in ordered, "time", time, f"one of the keys {listed(ordered)}")
    label, others = level.metric(metric), [key for key in level.keys if key != time]
    heading = f"{label} over time" + (f", by {' and '.join(others)}" if others else "")
    chart: alt.LayerChart | alt.FacetChart = along(level, label, time, top, heading)
    return chart


def along(level: Level, metric: str, key: str, top: int, heading: str) -> Any:
    panels = [column for column in level.key_columns if column != key_column(key)]
    points, left_out = most_prominent(level.points(metric), panels, top)
    places, x = positions(points[key_column(key)], key)
    points = points.with_columns(x=places)
    unplaced = points.filter(pl.col("x").is_null()).group_by(PRED).agg(pl.sum("n"))["n"]
    points = points.drop_nulls("x").sort(*panels, "x", nulls_last=True)
    # Bands that often span the whole chart would only hide the lines.
    widths = (pl.col("high") - pl.col("low")).fill_nan(None)
    if is_too_wide := points.select(widths.quantile(0.9) > pl.col("score").abs().max()).item():
        points = points.with_columns(pl.when(False).then(pl.col("low", "high")))
    if panels:
        x["axis"] |= {"tickCount": 4, "labelOverlap": "greedy", "labelFlush": 30}
    stretch = stretch_number(pl.col("x"), [*panels, PRED])
    data = parts.for_drawing(points, level.models).with_columns(
        x=points["x"], at=texts(points[key_column(key)]), stretch=points.select(stretch).to_series()
    )
    shared = {"x": x, "color": parts.by_model(level.models)}
    y, gaps = parts.quantity("score", metric), parts.text("stretch")
    breaks = {"invalid": "break-paths-filter-domains"}
    layers = [
        parts.rule_at("y", 0),
        parts.Mark("area", style=parts.INTERVAL, opacity=0.13, **breaks).encode(
            **shared, y=parts.quantity("low", metric), y2={"field": "high"}, detail=gaps
        ),
        parts.Mark("line", strokeWidth=1.5, **breaks).encode(**shared, y=y, detail=gaps),
        parts.Mark("circle", size=16, opacity=1).encode(
            **shared, y=y, tooltip=parts.tooltip("at", "model", "value")
        ),
    ]
    lost = max(unplaced, default=0)
    notes = [
        "The confidence intervals are too wide to draw." if is_too_wide else "",
        parts.on_intervals(points, "Bands"),
        parts.on_left_out(left_out, "segments"),
        f"Not shown: {counted(lost, 'scored row')} without a value of {key}." if lost else "",
    ]
    if not panels:
        return parts.titled(parts.layered(data, *layers, height=220), heading, notes)

    spelled = segment_names(points, panels)
    distinct = spelled.unique(maintain_order=True).to_list()
    data = data.with_columns(panel=spelled.replace(distinct, shortened(distinct)))
    panel = parts.text("panel") | {"sort": None, "title": None}
    chart = parts.layered(data, *layers, height=110, width=parts.WIDTH // 2)
    values, chart.data = chart.data, alt.Undefined
    faceted = alt.FacetChart(values, chart, panel, columns=2)
    return parts.titled(faceted, heading, notes)
