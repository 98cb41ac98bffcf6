"""Filling the page's template."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from polars_nmae.core.metric import Metric
from polars_nmae.engine.segments import users_name
from polars_nmae.metrics.normalizers import Normalized
from polars_nmae.plot import labels
from polars_nmae.plot.parts import COLOURS
from polars_nmae.reporting import findings, verdict
from polars_nmae.reporting.analysis import Analysis, by_model
from polars_nmae.reporting.bundle import vega
from polars_nmae.reporting.figures import Figure
from polars_nmae.reporting.packing import packed

_DIRECTIONS = {
    "lower": "Lower is better.",
    "higher": "Higher is better.",
    "zero": "Nearer to zero is better.",
    "none": "",
}


def render(analysis: Analysis, figures: Mapping[str, list[Figure]], title: str | None) -> str:
    each = [own.causes for own in analysis.unscored.values()]
    page = _template().render(
        a=analysis,
        title=title or f"How well {analysis.bound.actual} is predicted",
        verdict=verdict,
        findings=findings,
        totals=by_model(analysis.totals),
        against_best=by_model(analysis.comparison),
        against_baseline=analysis.against_baseline_tests,
        causes=[cause for cause in each[0] if any(own[cause] for own in each)],
        figures=figures,
        specs=[_spec(figure.chart) for section in figures.values() for figure in section],
        segments=packed(analysis) if analysis.keys else None,
        glossary={label: _explained(metric) for label, metric in analysis.bound.metrics.items()},
        colours=dict(zip(analysis.charted, COLOURS, strict=False)),
        vega=vega(),
    )
    return page.lstrip()


def _spec(chart: Any) -> dict[str, Any]:
    """The page has its own captions and theme, and its own version of Vega-Lite."""
    spec = chart.to_dict(validate=False)
    return {key: value for key, value in spec.items() if key not in ("title", "config", "$schema")}


def _explained(metric: Metric) -> str:
    here = (
        f" Here that is {metric.normalizer_in_words()}." if isinstance(metric, Normalized) else ""
    )
    return f"{metric.summary()}{here} {_DIRECTIONS[metric.direction]}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("polars_nmae.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    filters = (labels.number, labels.percent, labels.counted, findings.p_value)
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters |= {"count": "{:,}".format, "name": users_name}
    return environment.get_template("report.html")
