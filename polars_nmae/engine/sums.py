"""`sum_to`: adding rows up before they are scored."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_nmae.engine.rows import Model, RowSource
from polars_nmae.engine.segments import Segments, aggregate
from polars_nmae.engine.source import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, row_counts


def summed(
    source: RowSource, segments: Segments, groups: Sequence[str], time: str | None
) -> RowSource:
    """Rows that are, for each level and prediction, the sums of its complete rows.

    A sum that spans several times takes the first of them.
    """
    totals: dict[object, tuple[str, pl.Expr]] = {}

    def total(expr: pl.Expr) -> pl.Expr:
        return pl.col(totals.setdefault(expr.meta, (f"total:{len(totals)}", expr))[0])

    columns: dict[str, pl.Expr] = {}
    models = {}
    for index, (pred, model) in enumerate(source.models.items()):
        inputs = {}
        for suffix, names in model.inputs.items():
            scope = source.complete_rows(pred, suffix)
            has_rows = total(scope.weight_sum()) > 0
            inputs[suffix] = {role: f"{index}:{role}{suffix}" for role in names}
            for role, name in names.items():
                terms = scope.zeroed(scope.inputs[role])
                value = total(terms.sum())
                if rounding := source.rounding.get(name):
                    is_noise = value.abs() - rounding * total(terms.abs().sum()) <= 0
                    value = pl.when(is_noise).then(0.0).otherwise(value)
                columns[inputs[suffix][role]] = pl.when(has_rows).then(value)
        count = {s.name: total(s.aggregate()) for s in row_counts(source.complete_rows(pred))}
        # A sum counts once if it is scored, and the rows that it lacks count as missing.
        missing = count[ALL_ROWS] - count[SCORED_ROWS]
        columns[f"{index}:{ALL_ROWS}"] = missing + (count[SCORED_ROWS] > 0)
        columns[f"{index}:{NO_ACTUAL}"] = count[NO_ACTUAL]
        models[pred] = Model(inputs, {name: f"{index}:{name}" for name in (ALL_ROWS, NO_ACTUAL)})

    aggregations = dict(totals.values())
    merges = {name: pl.col(name).sum() for name in aggregations}
    if time is not None and time not in groups:
        aggregations[time] = merges[time] = pl.col(time).min()
        columns[time] = pl.col(time)
    sums = aggregate(source.rows, [*segments.finest, *groups], aggregations)
    rows = segments.merged(sums, groups, merges).select(*segments.columns, *groups, **columns)
    return replace(source, rows=rows, models=models, never_null=frozenset())
