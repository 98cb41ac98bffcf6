"""Whether predictions, or their quantiles, are right on average."""

import re
from typing import Any

import altair as alt
import polars as pl

from polars_nmae.engine.segments import PRED
from polars_nmae.plot import parts
from polars_nmae.plot.tables import Keys, Level, Table


def calibration(table: Table, *, by: Keys = None) -> alt.LayerChart:
    """What was observed against what was predicted. A calibrated model lies on the diagonal.

    Parameters
    ----------
    table
        From `evaluate`, in one of two forms. For point predictions, it has the metrics
        "mean_pred" and "mean_actual", by a bin of the prediction. For quantiles, it has no keys
        and the metric `pn.Below(quantile=q)` for each quantile.
    by
        In a table with subtotals, the keys of the level to show; by default all of them.

    Returns
    -------
    An Altair chart, with a bar for each interval that the table has.

    Examples
    --------
    >>> rows = {"y": [1, 3, 9, 8], "p": [2, 2, 7, 7], "p-q0.9": [2, 4, 9, 9]}
    >>> bins = (pl.col("p") // 5).alias("bin")
    >>> table = pn.evaluate(rows, "y", "p", ["mean_pred", "mean_actual"], by=bins)
    >>> pn.plot.calibration(table).title["text"]
    'Calibration'
    >>> pn.plot.calibration(pn.evaluate(rows, "y", "p", pn.Below(quantile=0.9))).title["text"]
    'Calibration of the quantiles'
    """
    level = Level.of(table, by, "evaluate")
    below = [name for name in level.table.columns if re.fullmatch(r"below_[\d.e-]+", name)]
    if below and not level.keys:
        points = pl.concat(
            level.points(name).with_columns(x=float(name.removeprefix("below_"))) for name in below
        )
        chart = _curves(level, points, [0, 1], "quantile", "share of actuals at or below it")
        note = "Above the diagonal, a quantile is too high; below it, too low."
        heading = "Calibration of the quantiles"
    elif "mean_pred" in level.table and "mean_actual" in level.table:
        points = level.points("mean_actual").with_columns(x=level.table["mean_pred"])
        points = points.filter(pl.col("x").is_finite(), pl.col("score").is_finite())
        values = pl.concat([points["x"], points["score"]])
        ends = [min(values, default=0), max(values, default=1)]
        chart = _curves(level, points, ends, "mean prediction", "mean actual")
        note = "Each point is a bin of rows. Above the diagonal, predictions are too low."
        heading = "Calibration"
    else:
        raise ValueError(
            "a calibration plot needs the metrics 'mean_pred' and 'mean_actual' by a bin of the "
            "prediction, or pn.Below(quantile=...) without keys"
        )
    return parts.titled(chart, heading, [note, parts.on_intervals(points, "Bars")])


def _curves(
    level: Level, points: pl.DataFrame, ends: list[Any], x_title: str, y_title: str
) -> alt.LayerChart:
    points = points.sort(PRED, "x")
    data = parts.for_drawing(points, level.models).with_columns(
        x=points["x"], predicted=parts.spelled(points["x"])
    )
    scale = {"scale": {"zero": False}}
    x, y = parts.quantity("x", x_title) | scale, parts.quantity("score", y_title) | scale
    shared = {"x": x, "color": parts.by_model(level.models)}
    return parts.layered(
        data,
        parts.diagonal(ends),
        parts.Mark("rule", "isValid(datum.low)", style=parts.INTERVAL, opacity=0.55).encode(
            **shared, y=parts.quantity("low", y_title), y2={"field": "high"}
        ),
        parts.Mark("line", strokeWidth=1.5).encode(**shared, y=y),
        parts.Mark("circle", size=40, opacity=1).encode(
            **shared, y=y, tooltip=parts.tooltip("model", "predicted", "value")
        ),
        height=280,
    )
