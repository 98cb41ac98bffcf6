"""`sum_to`: adding rows up before they are scored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.tables.grouping import Grouping, aggregate
from polars_nmae.tables.panel import Panel


def require_summable(panel: Panel, metrics: Iterable[Metric]) -> None:
    if panel.weighted:
        raise ValueError("sum_to takes no weight, since a sum of rows has none; leave one out")
    for metric in metrics:
        if not metric.is_summable:
            raise ValueError(
                f"{metric.label} cannot be used with sum_to, since its further inputs "
                f"({', '.join(metric.inputs())}) do not add up; sum the data (and history) first"
            )


def summed(panel: Panel, grouping: Grouping, units: Sequence[str]) -> tuple[Panel, Grouping]:
    """A panel whose rows are, for each level and model, the sums of the complete rows."""
    totals: dict[str, pl.Expr] = {}
    inputs: dict[str, pl.Expr] = {}
    bindings = {}
    for index, binding in enumerate(panel.bindings):
        scope = panel.complete_rows(*binding)
        complete, actuals = f"{index}:complete", "actuals" if binding[1] == "" else None
        totals[complete] = scope.row_weights().sum()
        bindings[binding] = {role: f"{index}:input:{role}" for role in scope.inputs}
        for role, name in bindings[binding].items():
            totals[name] = scope.zeroed(scope.inputs[role]).sum()
            # A sum lacks an actual only if all its rows do, which is what n_missing_actual tells.
            present = actuals if actuals and role == "actual" else complete
            inputs[name] = pl.when(pl.col(present) > 0).then(pl.col(name))
        if actuals:
            totals[actuals] = scope.inputs["actual"].count().cast(pl.Float64)

    sums = aggregate(panel.rows, [*grouping.finest_columns, *units], totals)
    sums = grouping.merge(sums, units, {name: pl.col(name).sum() for name in totals})
    rows = sums.select(*grouping.columns, *units, **inputs)
    return (
        replace(panel, rows=rows, bindings=bindings, never_null=frozenset()),
        replace(grouping, spread=True),
    )
