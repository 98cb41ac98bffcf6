"""Which plots a page shows, and in which section."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_nmae import plot
from polars_nmae.reporting import shape_charts
from polars_nmae.reporting.analysis import Analysis
from polars_nmae.reporting.shapes import SAMPLE_ROWS
from polars_nmae.reporting.timeline import PERIOD, Timeline


@dataclass(frozen=True)
class Figure:
    chart: Any
    remark: str = ""
    """What the chart's own notes cannot know."""

    @property
    def heading(self) -> str:
        return str(self.chart.title["text"])

    @property
    def note(self) -> str:
        return " ".join([self.remark, *self.chart.title["subtitle"]]).strip()


def figures(analysis: Analysis) -> dict[str, list[Figure]]:
    timeline = analysis.timeline
    return {
        "keys": list(_by_key(analysis)),
        "time": []
        if timeline is None
        else list(_over_time(analysis.lead, analysis.best, timeline)),
        "shape": list(_of_shape(analysis)),
    }


def _by_key(analysis: Analysis) -> Iterator[Figure]:
    for keys, table in analysis.chart_levels.items():
        draw = plot.scores if len(keys) == 1 else plot.heat_map
        binned = (f"{key} per {analysis.bins[key]}." for key in keys if key in analysis.bins)
        yield Figure(draw(table, analysis.lead), " ".join(f"With {text}" for text in binned))
    if len(analysis.models) > 1:
        yield Figure(plot.rank(analysis.ranking))


def _over_time(lead: str, best: str, timeline: Timeline) -> Iterator[Figure]:
    per = f"Per {timeline.width}." if timeline.width else ""
    scores = timeline.scores
    if scores[PERIOD].is_null().all():
        return
    views = {
        "score": (lead, per),
        "bias": ("bias", f"{per} Above zero, predictions were too high."),
    }
    for column, (label, remark) in views.items():
        if column in scores:
            own = {f"{column}{end}": f"{label}{end}" for end in ("", "_low", "_high", "_n")}
            names = {PERIOD: timeline.time, "pred": "pred", "n": "n", **own}
            table = pl.DataFrame(
                [scores[old].alias(new) for old, new in names.items() if old in scores]
            )
            yield Figure(plot.over_time(table, label), remark)
    if timeline.split is not None:
        yield Figure(plot.over_time(timeline.split, lead, time=timeline.time), per)
    if timeline.key is not None and timeline.change is not None:
        with suppress(ValueError):  # the metric has no effects
            yield Figure(
                plot.change(timeline.change, pred=best), "The latest period against all before."
            )


def _of_shape(analysis: Analysis) -> Iterator[Figure]:
    if analysis.quantiles is not None:
        yield Figure(plot.calibration(analysis.quantiles))
    if (shapes := analysis.shapes) is not None:
        remark = f"From a sample of {SAMPLE_ROWS:,} rows." if shapes.is_sample else ""
        remark += " Of single rows, before they are added up." if analysis.bound.sum_to else ""
        yield Figure(plot.calibration(shapes.calibration), remark)
        yield Figure(shape_charts.pairs(shapes, analysis.best), remark)
        yield Figure(shape_charts.errors(shapes, analysis.charted), remark)
