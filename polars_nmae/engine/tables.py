"""The plain table of scores, as one lazy query that needs no NumPy."""

from collections.abc import Collection, Iterable

import polars as pl

from polars_nmae.core.algebra import null_if
from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import by_name
from polars_nmae.core.statistics import Statistic
from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound, Source
from polars_nmae.engine.rows import RowSource, Wanted
from polars_nmae.engine.segments import PRED, SUMMED_ROWS


def statistics_of(
    source: Source, pred: str, traces: Collection[Trace], further: Iterable[Statistic] = ()
) -> dict[str, Statistic]:
    """A prediction's row counts, what its traces read, and any `further` statistics, by name."""
    summed = source.summed_rows(traces, pred) if isinstance(source, RowSource) else []
    read = (s for trace in traces for s in trace.statistics.values())
    return by_name([*source.row_counts(pred), *summed, *read, *further])


def wanted_by(source: Source, metrics: Collection[Metric]) -> Wanted:
    preds = source.preds or [""]  # a summary of no rows has no prediction, but has its columns
    return [statistics_of(source, pred, [source.trace(m, pred) for m in metrics]) for pred in preds]


def score_table(bound: Bound) -> pl.LazyFrame:
    """A sorted row for each segment and prediction, with the counts and `with_scores`."""
    bound = bound.summed()
    source, segments = bound.source, bound.segments
    wanted = wanted_by(source, bound.metrics.values())
    table = with_scores(source.statistics(wanted, segments.split(bound.average_over)), bound)
    if not bound.average_over:
        return table
    means = {name: pl.col(name).sum() for name in bound.counts}
    for label, metric in bound.metrics.items():
        score, rows, trace = pl.col(f"score:{label}"), pl.col(f"rows:{label}"), source.trace(metric)
        # Each group that has a score counts with its mean row weight.
        weight = pl.when(score.is_not_null()).then(trace.weight.column / rows)
        is_null = pl.any_horizontal(weight.sum() == 0, *(pl.sum(n) > 0 for n in trace.lacking))
        means[f"score:{label}"] = null_if(is_null, (score * weight).sum() / weight.sum())
        for name in [f"rows:{label}", *[f"summed:{label}"] * bool(bound.sum_to)]:
            means[name] = pl.when(score.is_not_null()).then(name).sum()
    return segments.sorted(table.group_by(*segments.columns, PRED).agg(**means), [PRED])


def with_scores(statistics: pl.LazyFrame, bound: Bound) -> pl.LazyFrame:
    """Adds "score:<label>", "rows:<label>" and, with `sum_to`, "summed:<label>"."""
    columns: dict[str, pl.Expr] = {}
    for label, metric in bound.metrics.items():
        trace = bound.source.trace(metric)
        columns |= {f"score:{label}": trace.score, f"rows:{label}": trace.count.column}
        if bound.sum_to:
            columns[f"summed:{label}"] = pl.col(SUMMED_ROWS + trace.scope.suffix)
    return statistics.with_columns(**columns)
