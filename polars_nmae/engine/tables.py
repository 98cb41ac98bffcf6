"""The plain table of scores, as one lazy query that needs no NumPy."""

from collections.abc import Collection, Iterable

import polars as pl

from polars_nmae.core.algebra import null_if
from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import by_name
from polars_nmae.core.statistics import Statistic
from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound, Source
from polars_nmae.engine.rows import Wanted
from polars_nmae.engine.segments import PRED, ROW_COUNTS


def statistics_of(
    counts: Iterable[Statistic], traces: Iterable[Trace], further: Iterable[Statistic] = ()
) -> dict[str, Statistic]:
    """The row counts, the statistics that the traces read, and any `further` ones, by name."""
    return by_name([*counts, *(s for trace in traces for s in trace.statistics.values()), *further])


def wanted_by(source: Source, metrics: Collection[Metric]) -> Wanted:
    preds = source.preds or [""]  # a summary of no rows has no prediction, but has its columns
    return [
        statistics_of(source.row_counts(pred), (source.trace(metric, pred) for metric in metrics))
        for pred in preds
    ]


def score_table(bound: Bound) -> pl.LazyFrame:
    """A sorted row for each segment and prediction: the counts, "score:<label>" and "rows:<label>"."""
    bound = bound.summed()
    source, segments = bound.source, bound.segments
    wanted = wanted_by(source, bound.metrics.values())
    table = with_scores(source.statistics(wanted, segments.split(bound.average_over)), bound)
    if not bound.average_over:
        return table
    means = {name: pl.col(name).sum() for name in ROW_COUNTS}
    for label, metric in bound.metrics.items():
        score, rows = pl.col(f"score:{label}"), pl.col(f"rows:{label}")
        # Each group that has a score counts with its mean row weight.
        weight = pl.when(score.is_not_null()).then(source.trace(metric).weight.column / rows)
        means[f"score:{label}"] = null_if(weight.sum() == 0, (score * weight).sum() / weight.sum())
        means[f"rows:{label}"] = pl.when(score.is_not_null()).then(rows).sum()
    return segments.sorted(table.group_by(*segments.columns, PRED).agg(**means), [PRED])


def with_scores(statistics: pl.LazyFrame, bound: Bound) -> pl.LazyFrame:
    columns: dict[str, pl.Expr] = {}
    for label, metric in bound.metrics.items():
        trace = bound.source.trace(metric)
        columns |= {f"score:{label}": trace.score, f"rows:{label}": trace.count.column}
    return statistics.with_columns(**columns)
