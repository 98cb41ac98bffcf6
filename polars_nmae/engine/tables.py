"""The plain table of scores, as one lazy query that needs no NumPy."""

from collections.abc import Iterable

import polars as pl

from polars_nmae.core.algebra import null_if
from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import by_name
from polars_nmae.core.statistics import Statistic
from polars_nmae.engine.bound import Bound, Source
from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, PRED, SCORED_ROWS


def statistics_of(
    source: Source, pred: str, metrics: Iterable[Metric], further: Iterable[Statistic] = ()
) -> dict[str, Statistic]:
    """One prediction's row counts, the statistics that the metrics read, and any `further`."""
    read = (s for metric in metrics for s in source.trace(metric, pred).statistics.values())
    return by_name([*source.row_counts(pred), *read, *further])


def score_table(bound: Bound) -> tuple[pl.LazyFrame, dict[str, tuple[pl.Expr, pl.Expr]]]:
    """A sorted row for each segment and prediction, with the row counts.

    Also, for each label, the expressions on that table for its score and its number of rows.
    """
    bound = bound.summed()
    source, segments = bound.source, bound.segments
    preds = source.preds or [""]  # a summary of no rows has no prediction, but has its columns
    wanted = [statistics_of(source, pred, bound.metrics.values()) for pred in preds]
    table = source.statistics(wanted, segments.split(bound.average_over))
    traces = {label: source.trace(metric) for label, metric in bound.metrics.items()}
    if not bound.average_over:
        return table, {label: (trace.score, trace.count.column) for label, trace in traces.items()}

    means = {name: pl.col(name).sum() for name in (ALL_ROWS, SCORED_ROWS, NO_ACTUAL)}
    table = table.with_columns(t.score.alias(f"score:{label}") for label, t in traces.items())
    for label, trace in traces.items():
        score, rows = pl.col(f"score:{label}"), trace.count.column
        # Each group that has a score counts with its mean row weight.
        weight = pl.when(score.is_not_null()).then(trace.weight.column / rows)
        means[f"total:{label}"], means[f"weight:{label}"] = (score * weight).sum(), weight.sum()
        means[f"rows:{label}"] = pl.when(score.is_not_null()).then(rows).sum()
    table = segments.sorted(table.group_by(*segments.columns, PRED).agg(**means), [PRED])
    return table, {
        label: (null_if(weight == 0, pl.col(f"total:{label}") / weight), pl.col(f"rows:{label}"))
        for label in traces
        for weight in [pl.col(f"weight:{label}")]
    }
