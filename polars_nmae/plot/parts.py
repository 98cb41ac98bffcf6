"""What the charts share.

Users' text is only ever data or the title of an axis. In a field's name or title, Vega would
parse it.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import altair as alt
import polars as pl

from polars_nmae.core.errors import require
from polars_nmae.engine.segments import PRED
from polars_nmae.plot.labels import inert, number, shortened

# Okabe and Ito's colours, which stay apart for colour-blind readers, on light and on dark.
COLOURS = ["#1f83c6", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c7b00"]
GREY = "#8a94a6"
WIDTH = 440
INTERVAL = "interval"
"""The style of the marks that show intervals."""
MOST_POINTS = 100_000

_Chart = TypeVar("_Chart", alt.LayerChart, alt.FacetChart)


def layered(data: pl.DataFrame, *layers: Any, height: int, width: int = WIDTH) -> alt.LayerChart:
    """With its data inside, where no limit or transformer of Altair's reaches it."""
    limit = f"at most {MOST_POINTS:,}; use coarser keys"
    require(data.height <= MOST_POINTS, "the number of points", data.height, limit)
    floats = pl.col(pl.Float64)
    values = data.with_columns(pl.when(floats.is_finite()).then(floats)).to_dicts()
    # Vega warns of a layer that has nothing to draw.
    has_intervals = "low" in data and data["low"].is_finite().any()
    drawn = [layer for layer in layers if has_intervals or layer.mark.get("style") != INTERVAL]
    return alt.LayerChart({"values": values}, drawn, width=width, height=height)  # type: ignore[arg-type]


def titled(chart: _Chart, heading: str, notes: Iterable[str]) -> _Chart:
    chart.title = {"text": heading, "subtitle": [note for note in notes if note], "anchor": "start"}
    return chart


class Mark:
    """Altair's own `encode` validates each channel, which would take most of a report's time."""

    def __init__(self, kind: str, where: str | None = None, /, **style: Any) -> None:
        """It is drawn for the data that meets the condition `where`."""
        self._spec: dict[str, Any] = {"mark": {"type": kind, **style}}
        if where is not None:
            self._spec["transform"] = [{"filter": where}]

    def with_data(self, values: list[dict[str, float]]) -> "Mark":
        self._spec["data"] = {"values": values}
        return self

    def encode(self, **channels: Any) -> Any:
        encoding = alt.FacetedEncoding()
        for name, channel in channels.items():
            encoding[name] = channel
        return alt.Chart(**self._spec, encoding=encoding)


def rule_at(channel: str, value: float) -> Any:
    return Mark("rule", color=GREY).with_data([{}]).encode(**{channel: {"datum": value}})


def diagonal(ends: Sequence[float]) -> Any:
    line = Mark("line", color=GREY, strokeDash=[4, 3]).with_data([{"end": end} for end in ends])
    end = {"field": "end", "type": "quantitative"}
    return line.encode(x=end, y=end)


def text(field: str) -> dict[str, Any]:
    return {"field": field, "type": "nominal"}


def quantity(field: str, title: str, **axis: Any) -> dict[str, Any]:
    return {
        "field": field,
        "type": "quantitative",
        "axis": {"title": inert(title), "tickCount": 5, **axis},
    }


def names(field: str, order: Sequence[str], title: str, **axis: Any) -> dict[str, Any]:
    """An axis on which every label shows whole."""
    settings = {"title": inert(title), "labelLimit": 0, "labelOverlap": False, **axis}
    return {"field": field, "type": "nominal", "scale": {"domain": list(order)}, "axis": settings}


def by_model(models: Sequence[str]) -> dict[str, Any]:
    """The colour of the field that `model_label` gives."""
    colours = {"range": COLOURS} if len(models) <= len(COLOURS) else {"scheme": "tableau20"}
    legend = {
        "title": None,
        "orient": "top",
        "columns": 2 if len("".join(models)) > 30 else 4,
        "labelLimit": 0,
        "symbolOpacity": 1,
    }
    return {
        "field": "label of model",
        "type": "nominal",
        "scale": {"domain": shortened(models), **colours},
        "legend": legend,
    }


def model_label(models: Sequence[str]) -> pl.Expr:
    return pl.col(PRED).replace_strict(list(models), shortened(models)).alias("label of model")


def spelled(values: pl.Series) -> pl.Series:
    return pl.Series([number(value) for value in values], dtype=pl.String)


def for_drawing(points: pl.DataFrame, models: Sequence[str]) -> pl.DataFrame:
    reach = _reach(points)
    return points.select(
        model_label(models),
        "score",
        pl.col("low", "high").clip(-reach, reach),
        model=PRED,
        rows="n",
        value=spelled(points["score"]),
    )


def _reach(points: pl.DataFrame) -> float:
    """Where intervals are cut, or a tiny segment's would squeeze all scores into a corner."""
    finite = points["score"].filter(points["score"].is_finite()).abs()
    return 1.5 * max(finite, default=0) or 1.0


def tooltip(*fields: str) -> list[dict[str, Any]]:
    rows = {"field": "rows", "type": "quantitative", "format": ","}
    return [*map(text, fields), rows]


def on_intervals(points: pl.DataFrame, marks: str) -> str:
    if not points["low"].is_finite().any():
        return ""
    ends = pl.concat([points["low"], points["high"]]).abs().fill_nan(None)
    cut = f", cut off at {number(_reach(points))}" if (ends > _reach(points)).any() else ""
    return f"{marks} are confidence intervals{cut}."


def on_left_out(left_out: int, what: str) -> str:
    return f"Left out, as they stand out least: {left_out:,} {what}." if left_out else ""
