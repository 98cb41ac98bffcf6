"""The tables that a report presents, all from data that was bound and read once."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl

from polars_nmae.analyses.comparison import comparison_table
from polars_nmae.analyses.ranking import ranking_table
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.core.rows import Rows
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.segments import ALL_ROWS, key_column, users_name
from polars_nmae.metrics.normalizers import Normalized
from polars_nmae.plot.axes import is_ordered
from polars_nmae.reporting.bins import bins_of
from polars_nmae.reporting.failures import Failures, search
from polars_nmae.reporting.levels import Levels, levels_of, table_of, with_intervals
from polars_nmae.reporting.shapes import Shapes, quantile_calibration, shapes
from polars_nmae.reporting.timeline import Timeline, timeline
from polars_nmae.reporting.unscored import Unscored, unscored

MODELS_CHARTED = 4
NET = "polars_nmae_net"
_MOST_KEY_BINS = 60
_MOST_SPLIT_VALUES = 1_000


class _Net(Metric):
    """The share of the actuals' absolute sum that is left when their signs count."""

    carries_nan = True

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.sum("actual", rows.actual).abs() / rows.sum("abs_actual", rows.actual.abs())


@dataclass(frozen=True, eq=False)
class Analysis:
    bound: Bound
    rows: int
    confidence: float
    lead: str
    """The label of the metric that ranks models and segments."""
    ranking: pl.DataFrame
    totals: pl.DataFrame
    """Without keys, and with an interval for each metric."""
    levels: Levels
    """With `NET` if a metric divides by the mean actual."""
    chart_levels: Levels
    """Each key, and the first two. A key with an order and many values is in bins."""
    bins: dict[str, str]
    """The width of the bins, in words, for each such key."""
    unscored: dict[str, Unscored]
    comparison: pl.DataFrame | None
    baseline_comparison: pl.DataFrame | None
    failures: Failures
    against_baseline: Failures | None
    timeline: Timeline | None
    shapes: Shapes | None
    quantiles: pl.DataFrame | None

    @property
    def keys(self) -> list[str]:
        return self.bound.segments.keys

    @property
    def models(self) -> list[str]:
        """The best first."""
        return self.ranking["pred"].to_list()

    @property
    def best(self) -> str:
        return self.models[0]

    @property
    def charted(self) -> list[str]:
        return self.models[:MODELS_CHARTED]

    @property
    def cluster(self) -> list[str]:
        return [users_name(column) for way in self.bound.units.clusters for column in way]

    @property
    def alpha(self) -> float:
        return 1 - self.confidence

    @property
    def percent(self) -> str:
        return f"{100 * self.confidence:g}%"

    @property
    def noun(self) -> str:
        """For what is scored."""
        return "sum" if self.bound.sum_to else "row"

    @property
    def against_baseline_tests(self) -> dict[str, dict[str, Any]]:
        """By model. The best one has the p-value that the baseline's standing rests on."""
        tests, against_best = by_model(self.baseline_comparison), by_model(self.comparison)
        if self.best in tests:
            tests[self.best]["p_adjusted"] = against_best[str(self.bound.baseline)]["p_adjusted"]
        return tests

    def is_clear(self, p_value: float | None) -> bool:
        return p_value is not None and p_value < self.alpha

    def with_all_intervals(self) -> pl.DataFrame:
        return table_of(self.bound.by(self.keys, list(self.levels)), self.confidence)


def by_model(table: pl.DataFrame | None) -> dict[str, dict[str, Any]]:
    return {} if table is None else {row["pred"]: row for row in table.iter_rows(named=True)}


def divided_by_the_mean(bound: Bound) -> list[str]:
    normalized = ((label, m) for label, m in bound.metrics.items() if isinstance(m, Normalized))
    return [label for label, m in normalized if not m.inputs() and m.normalizer == "mean"]


def analyse(bound: Bound) -> Analysis:
    time, bound = bound.units.time, bound.in_memory().with_pooled_times()
    keys, collect = bound.segments.keys, bound.collect
    confidence = bound.confidence
    if not (rows := _row_count(bound)):
        raise ValueError("there are no rows to report on")
    lead = next(label for label, metric in bound.metrics.items() if isinstance(metric, LossMetric))
    leading = replace(bound, metrics={lead: bound.metrics[lead]}, baseline=None)
    ranking = collect(ranking_table(replace(leading.by([]), baseline=bound.baseline)))
    models = ranking["pred"].to_list()
    charted = leading.only(models[:MODELS_CHARTED])

    @cache  # the baseline may be the best model
    def against(name: str | None) -> pl.DataFrame | None:
        if name is None or len(models) < 2:
            return None
        return collect(comparison_table(replace(leading.by([]), baseline=name)))

    against_baseline = None
    if bound.baseline is not None and len(models) > 1:
        pair = [next(name for name in models if name != bound.baseline), bound.baseline]
        paired = replace(leading.only(pair), baseline=bound.baseline)
        against_baseline = search(paired, time)

    sets = list(dict.fromkeys([(), *((key,) for key in keys), tuple(keys[:2]), tuple(keys)]))
    net = {NET: _Net()} if divided_by_the_mean(bound) else {}
    levels = levels_of(replace(bound, metrics={**bound.metrics, **net}), sets)
    levels = with_intervals(levels, leading, rows, confidence)
    bins, chart_levels = _for_charts(levels, charted, rows, confidence)
    values = {key: levels[key,].height // len(models) for key in keys}
    splitting = [
        key
        for key in sorted(keys, key=lambda key: is_ordered(levels[key,][key].dtype))
        if 1 < values[key] <= _MOST_SPLIT_VALUES
    ]
    totals = table_of(bound.by([]), confidence)
    has_points = any(metric.needs_point for metric in bound.metrics.values())
    has_shapes = has_points and bound.has_rows
    return Analysis(
        bound=bound,
        rows=rows,
        confidence=confidence,
        lead=lead,
        ranking=ranking,
        totals=totals,
        levels=levels,
        chart_levels=chart_levels,
        bins=bins,
        unscored=unscored(bound, totals),
        comparison=against(models[0]),
        baseline_comparison=against(bound.baseline),
        timeline=timeline(charted, time, splitting, with_bias=has_points) if time else None,
        shapes=shapes(charted.rows("a distribution")) if has_shapes else None,
        quantiles=quantile_calibration(bound.only(charted.preds)),
        failures=search(leading.only(models[:1]), time),
        against_baseline=against_baseline,
    )


def _row_count(bound: Bound) -> int:
    """All rows, whether they can be scored or not."""
    first = bound.only(bound.preds[:1]).source.frame
    return int(bound.collect(first.select(pl.len() if bound.has_rows else pl.sum(ALL_ROWS))).item())


def _for_charts(
    levels: Levels, bound: Bound, rows: int, confidence: float
) -> tuple[dict[str, str], Levels]:
    keys, widths = bound.segments.keys, {}
    for key in keys:
        values, column = levels[key,][key], key_column(key)
        if is_ordered(values.dtype) and (bins := bins_of(values, _MOST_KEY_BINS)).width:
            starts = bins.start(pl.col(column)).alias(column)
            bound = bound.on(bound.source.frame.with_columns(starts))
            widths[key] = bins.width
    found = {level: table for level, table in levels.items() if 0 < len(level) <= 2}
    if binned := [level for level in found if widths.keys() & set(level)]:
        found |= with_intervals(levels_of(bound, binned), bound, rows, confidence)
    order = pl.col("pred").cast(pl.Enum(bound.preds), strict=False)
    return widths, {
        level: table.filter(order.is_not_null()).sort(order, maintain_order=True)
        for level, table in found.items()
    }
