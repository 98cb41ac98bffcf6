"""Scores and ranks, with a row for each segment or model."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_nmae.core.errors import require_count
from polars_nmae.engine.segments import PRED
from polars_nmae.plot import parts
from polars_nmae.plot.axes import is_ordered
from polars_nmae.plot.labels import segment_names, shortened
from polars_nmae.plot.lines import along
from polars_nmae.plot.tables import Keys, Level, Table, most_prominent

_HAS_SCORE = "isValid(datum.score)"


def scores(
    table: Table, metric: str | None = None, *, by: Keys = None, top: int = 24
) -> alt.LayerChart:
    """Each model's score in each segment.

    A key that is a number, a date or a duration runs along the horizontal axis, in order. Other
    keys get a row for each value: the worst first, or for an Enum in its own order.

    Parameters
    ----------
    table
        From `evaluate`.
    metric
        The column to show; by default the first metric.
    by
        In a table with subtotals, the keys of the level to show; by default all of them.
    top
        The most rows. The segments whose scores are worst for their size are kept.

    Returns
    -------
    An Altair chart, with a bar for each interval that the table has.

    Examples
    --------
    >>> rows = {"shop": list("aabb"), "y": [10] * 4, "p": [11, 12, 9, 16]}
    >>> pn.plot.scores(pn.evaluate(rows, "y", "p", by="shop"), "rmse").title["text"]
    'rmse by shop'
    """
    level = Level.of(table, by, "evaluate")
    label, keys = level.metric(metric), level.key_columns
    heading = f"{label} by {' and '.join(level.keys) or 'model'}"
    if len(keys) == 1 and is_ordered(level.table[level.keys[0]].dtype):
        chart: alt.LayerChart = along(level, label, level.keys[0], top, heading)
        return chart
    points, left_out = most_prominent(level.points(label), keys, top)
    notes = [parts.on_intervals(points, "Bars"), parts.on_left_out(left_out, "segments")]
    if any(is_ordered(points[key].dtype) or points[key].dtype == pl.Enum for key in keys):
        points = points.sort(keys, nulls_last=True, maintain_order=True)
    elif keys:
        of_first = pl.col("badness").filter(pl.col(PRED) == level.models[0]).first().over(keys)
        points = points.sort(of_first, descending=True, nulls_last=True, maintain_order=True)
        notes.insert(0, f"Worst first{f', for {level.models[0]}' * (len(level.models) > 1)}.")
    return parts.titled(_dots(level, points, label), heading, notes)


def rank(table: Table, *, by: Keys = None, top: int = 24) -> alt.LayerChart:
    """Each model's relative error. Contenders are solid, and beaten models are hollow.

    Parameters
    ----------
    table
        From `rank`.
    by
        In a table with subtotals, the keys of the level to show; by default all of them.
    top
        The most rows: the best models or, in a table with keys, the largest segments.

    Returns
    -------
    An Altair chart.

    Examples
    --------
    >>> rows = {"y": [0, 0, 0, 0], "a": [1, 2, 1, 4], "b": [8, 9, 9, 12]}
    >>> pn.plot.rank(pn.rank(rows, "y", ["a", "b"])).title["text"]
    'Ranking of the models'
    """
    require_count("top", top)
    level = Level.of(table, by, "rank", ["n", "relative", "contender"])
    keys, points = level.key_columns, level.points("relative")
    points = points.with_columns(is_beaten=~level.table["contender"])
    sizes = points.group_by(keys or PRED, maintain_order=True).agg(pl.max("n"))
    kept = sizes.top_k(top, by="n") if keys else sizes.head(top)
    points = points.join(kept, keys or PRED, "semi", nulls_equal=True, maintain_order="left")
    left_out, what = sizes.height - kept.height, "smallest segments" if keys else "last models"
    notes = [
        "Lower is better. 1 is the baseline or, without one, the average model.",
        "A hollow point is beaten by another model; a solid one may be the best.",
        f"The {left_out:,} {what} are left out." if left_out else "",
    ]
    chart = _dots(level, points, "relative error", parts.rule_at("x", 1))
    heading = "Ranking of the models" + (f" by {' and '.join(level.keys)}" if keys else "")
    return parts.titled(chart, heading, notes)


def _dots(level: Level, points: pl.DataFrame, title: str, *further: Any) -> alt.LayerChart:
    keys, models = level.key_columns or [PRED], level.models
    points, order = _with_labels(points, keys)
    data = parts.for_drawing(points, models).hstack(points.select("label", "segment"))
    data = data.with_columns(hollow=points.get_column("is_beaten", default=False))
    colour: dict[str, Any] = parts.by_model(models) if level.keys else {"value": parts.COLOURS[0]}
    y_title = f"{' · '.join(level.keys) or 'model'} (rows)"
    row = {"y": parts.names("label", order, y_title, grid=True), "color": colour}
    if level.keys:
        offsets = {"domain": colour["scale"]["domain"], "paddingOuter": 0.8}
        row["yOffset"] = {"field": colour["field"], "type": "nominal", "scale": offsets}
    x, tooltip = parts.quantity("score", title), parts.tooltip("segment", "model", "value")
    solid = {"condition": {"test": "datum.hollow", "value": 0}, "value": 1}
    layers = [
        *further,
        parts.Mark(
            "rule", "isValid(datum.low)", style=parts.INTERVAL, strokeWidth=2, opacity=0.55
        ).encode(**row, x=parts.quantity("low", title), x2={"field": "high"}),
        parts.Mark("point", _HAS_SCORE, size=40, opacity=1, strokeWidth=1.5).encode(
            **row, x=x, fill=colour, fillOpacity=solid, tooltip=tooltip
        ),
        parts.Mark(
            "text", f"!{_HAS_SCORE} && datum.rows > 0", align="left", dx=4, fontStyle="italic"
        ).encode(**row, x={"value": 0}, text=parts.text("value")),
    ]
    if not level.keys:
        values = parts.Mark("text", _HAS_SCORE, dy=-11, fontSize=11)
        layers.append(values.encode(y=row["y"], x=x, text=parts.text("value")))
    step = 13 + 4 * min(len(models), 8) if level.keys else 34
    return parts.layered(data, *layers, height=step * len(order))


def _with_labels(points: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """With each segment's full name and its label on the axis; also the labels in order."""
    segments = points.group_by(keys, maintain_order=True).agg(pl.max("n"))
    full = segment_names(segments, keys).to_list()
    labels = [f"{name} ({n:,})" for name, n in zip(shortened(full), segments["n"], strict=True)]
    named = segments.select(*keys, segment=pl.Series(full), label=pl.Series(labels))
    return points.join(named, keys, nulls_equal=True, maintain_order="left"), labels
