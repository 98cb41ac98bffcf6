"""Filling the page's template."""

import re
from functools import cache
from itertools import groupby
from typing import Any

import altair as alt
import jinja2
import polars as pl
import vl_convert

from polars_nmae.core.metric import Metric
from polars_nmae.metrics.normalizers import Normalized
from polars_nmae.reporting import wording
from polars_nmae.reporting.analysis import Analysis
from polars_nmae.reporting.charts import COLOURS, figures
from polars_nmae.reporting.selection import telling_segments

# Enough to browse, and few enough to keep the page small.
_TABLE_CELLS = 12_000
_DIRECTIONS = {
    "lower": "Lower is better.",
    "higher": "Higher is better.",
    "zero": "Nearer to zero is better.",
    "none": "",
}


def render(analysis: Analysis, title: str | None) -> tuple[str, dict[str, Any]]:
    """The page, and its charts by heading."""
    drawn = list(figures(analysis))
    # The user's own transformer may write data to files, which a single page cannot refer to.
    with alt.data_transformers.enable("default", max_rows=None):
        specs = [figure.chart.to_dict(validate=False) for figure in drawn]
    totals = {row["pred"]: row for row in analysis.level().iter_rows(named=True)}
    segments, left_out = pl.DataFrame(), 0
    if analysis.keys:
        width = len(analysis.charted) * (len(analysis.keys) + len(analysis.metrics) + 3)
        segments, left_out = telling_segments(
            analysis, analysis.keys, max(_TABLE_CELLS // width, 20), by_score=False
        )
    page = _template().render(
        a=analysis,
        title=title or f"How well {analysis.bound.actual} is predicted",
        verdict=wording.verdict(analysis),
        totals=[totals[name] for name in analysis.ranking],
        against_best=_by_pred(analysis.comparison),
        against_baseline=_by_pred(analysis.baseline_comparison),
        failures=[]
        if analysis.worst is None
        else analysis.worst.filter(pl.col("p_adjusted") < analysis.alpha).to_dicts(),
        sections=[(name, list(group)) for name, group in groupby(drawn, lambda f: f.section)],
        has_nan=analysis.level()[analysis.lead].is_nan().any(),
        unscored_segments=analysis.level(*analysis.keys)
        .filter(pl.col("pred") == analysis.best, pl.col("n") == 0)
        .height
        if analysis.keys
        else 0,
        specs=specs,
        segments=segments.to_dicts(),
        segments_left_out=left_out,
        glossary={label: _explained(metric) for label, metric in analysis.metrics.items()},
        colours=dict(zip(analysis.charted, COLOURS, strict=False)),
        vega=_vega(),
    )
    return page, {figure.heading: figure.chart for figure in drawn}


def _explained(metric: Metric) -> str:
    here = (
        f" Here that is {metric.normalizer_in_words()}." if isinstance(metric, Normalized) else ""
    )
    return f"{metric.summary()}{here} {_DIRECTIONS[metric.direction]}"


def _by_pred(table: pl.DataFrame | None) -> dict[str, dict[str, Any]]:
    return {} if table is None else {row["pred"]: row for row in table.iter_rows(named=True)}


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("polars_nmae.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    filters = (wording.number, wording.percent, wording.p_value, wording.key)
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["count"] = "{:,}".format
    return environment.get_template("report.html")


@cache
def _vega() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script that is safe inside a script element."""
    version = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
    bundle = vl_convert.javascript_bundle(vl_version=version)  # type: ignore[call-arg]
    return re.sub(r"</(?=script)", r"<\\/", bundle, flags=re.IGNORECASE)
