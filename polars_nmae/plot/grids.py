"""One model's scores by two keys."""

import altair as alt
import polars as pl

from polars_nmae.core.errors import require
from polars_nmae.plot import parts
from polars_nmae.plot.axes import is_ordered
from polars_nmae.plot.labels import inert, shortened, texts
from polars_nmae.plot.tables import Keys, Level, Table, most_prominent

_MOST_ORDERED = 64


def heat_map(
    table: Table,
    metric: str | None = None,
    *,
    by: Keys = None,
    pred: str | None = None,
    top: int = 24,
) -> alt.LayerChart:
    """One model's score for each pair of values of two keys.

    Parameters
    ----------
    table
        From `evaluate`, with two keys.
    metric
        The column to show; by default the first metric.
    by
        The key that runs down and the one that runs across; by default the table's two.
    pred
        The model to show; by default the first.
    top
        The most values of a key; numbers and dates may have 64. Those with the scores that are
        worst for their size are kept.

    Returns
    -------
    An Altair chart.

    Examples
    --------
    >>> rows = {"shop": list("aabb"), "week": [1, 2, 1, 2], "y": [10] * 4, "p": [11, 12, 9, 16]}
    >>> pn.plot.heat_map(pn.evaluate(rows, "y", "p", by=["shop", "week"])).title["text"]
    'mae by shop (down) and week (across)'
    """
    level = Level.of(table, by, "evaluate").of_model(pred)
    require(
        len(level.keys) == 2, "the keys of a heat map", level.keys, "two; pass by= to pick them"
    )
    label = level.metric(metric)
    points = everything = level.points(label)
    notes = [f"For {level.models[0]}. Grey is undefined, and blank has no rows."]
    axes = {}
    for field, key, column in zip(("down", "across"), level.keys, level.key_columns, strict=True):
        has_order = is_ordered(points[column].dtype)
        most = max(top, _MOST_ORDERED) if has_order else top
        kept, left_out = most_prominent(everything, [column], most)
        values = kept[column].unique().sort(nulls_last=True)
        labels = shortened(texts(values).to_list())
        named = values.to_frame().with_columns(
            texts(values).alias(field), pl.Series(f"label {field}", labels)
        )
        points = points.join(named, column, nulls_equal=True, maintain_order="left")
        # A reader can tell the value between two labels only where they have an order.
        axes[field] = parts.names(f"label {field}", labels, key, labelOverlap=has_order)
        notes.append(parts.on_left_out(left_out, f"values of {key}"))

    across = axes["across"]["scale"]["domain"]
    room, longest = f"width / {len(across)}", max(map(len, across))
    turn = f"{room} > {7 * longest + 2} ? 0 : {room} > 18 ? -45 : -90"
    axes["across"]["axis"] |= {"labelAngle": 0 if has_order and longest < 4 else {"expr": turn}}
    cell = {"y": axes["down"], "x": axes["across"]}
    colour = {
        "field": "score",
        "type": "quantitative",
        "scale": _colours(points),
        "legend": {
            "title": inert(label),
            "orient": "top",
            "titleOrient": "left",
            "gradientLength": 140,
        },
    }
    tooltip = parts.tooltip("down", "across", "value")
    rows = len(axes["down"]["scale"]["domain"])
    chart = parts.layered(
        parts.for_drawing(points, level.models).hstack(
            points.select("down", "across", "label down", "label across")
        ),
        parts.Mark("rect", "!isValid(datum.score)", color=parts.GREY).encode(
            **cell, tooltip=tooltip
        ),
        parts.Mark("rect", "isValid(datum.score)").encode(**cell, color=colour, tooltip=tooltip),
        height=max(min(20 * rows, 13 * max(top, 36)), 80),
    )
    heading = f"{label} by {level.keys[0]} (down) and {level.keys[1]} (across)"
    return parts.titled(chart, heading, notes)


def _colours(points: pl.DataFrame) -> dict[str, object]:
    """The few rows of the smallest cells should not set the colours of all the others."""
    finite = points.filter(pl.col("score").is_finite())
    solid = finite.filter(pl.col("n") >= pl.col("n").median().clip(upper_bound=30))["score"]
    low, high = min(solid, default=0), max(solid, default=1)
    if low < 0 < high:
        reach = max(-low, high)
        return {"scheme": "blueorange", "domain": [-reach, reach], "clamp": True}
    return {"scheme": "oranges", "domain": [low, high], "clamp": True}
