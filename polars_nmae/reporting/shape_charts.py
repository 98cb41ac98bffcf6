"""The two charts that come from binned rows, and not from the table of an analysis."""

import altair as alt
import polars as pl

from polars_nmae.plot import parts
from polars_nmae.plot.labels import percent
from polars_nmae.reporting.shapes import Shapes


def pairs(shapes: Shapes, best: str) -> alt.LayerChart:
    step, squares = shapes.pair_step, shapes.pairs
    corners = pl.concat([squares["actual"], squares["pred"]])
    ends = [min(corners, default=0), max(corners, default=0) + step]
    scale = {"scale": {"domain": ends, "nice": False, "zero": False}}
    legend = {
        "title": f"share of {shapes.counted}",
        "format": "~p",
        "orient": "top",
        "tickCount": 4,
    }
    share = {"field": "share", "type": "quantitative"}
    layer = parts.Mark("rect", color=parts.COLOURS[0]).encode(
        x=parts.quantity("pred", "prediction") | scale,
        x2={"field": "right"},
        y=parts.quantity("actual", "actual") | scale,
        y2={"field": "top"},
        opacity=share | {"scale": {"type": "log", "range": [0.08, 1]}, "legend": legend},
        tooltip=[share | {"format": ".2p"}],
    )
    data = squares.with_columns(right=pl.col("pred") + step, top=pl.col("actual") + step)
    chart = parts.layered(data, layer, parts.diagonal(ends), height=280)
    notes = [
        f"For {best}. On the line, the prediction is exact.",
        _outside(squares, shapes.counted),
    ]
    return parts.titled(chart, "Predicted against actual", notes)


def errors(shapes: Shapes, models: list[str]) -> alt.LayerChart:
    # A step starts at each bin's lower end, so one more closes the last.
    closing = (
        shapes.errors.sort("error")
        .tail(1)
        .with_columns(pl.col("error") + shapes.error_step, share=0.0)
    )
    lines = parts.Mark("line", interpolate="step-after", strokeWidth=1.5).encode(
        x=parts.quantity("error", "prediction − actual"),
        y=parts.quantity("share", f"share of {shapes.counted}", format="%")
        | {"impute": {"value": 0}},
        color=parts.by_model(models),
    )
    data = pl.concat([shapes.errors, closing]).select("error", "share", parts.model_label(models))
    chart = parts.layered(data, lines, parts.rule_at("x", 0), height=280)
    outside = _outside(shapes.errors.filter(pred=models[0]), f"{shapes.counted} of {models[0]}")
    notes = [f"Each bin is {shapes.error_step:g} wide.", outside]
    return parts.titled(chart, "Distribution of the errors", notes)


def _outside(bins: pl.DataFrame, what: str) -> str:
    share = 1 - float(bins["share"].sum())
    return f"The plot leaves out {percent(share)} of the {what}." if share > 1e-9 else ""
