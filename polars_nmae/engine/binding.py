"""From a call's data and arguments to a `Bound`. Every check comes before any row is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_choice, require_count, unknown
from polars_nmae.core.metric import Metric
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import Stored
from polars_nmae.engine.keys import Keys, require_row_count_free
from polars_nmae.engine.metrics import Metrics, labelled_metrics
from polars_nmae.engine.numbers import Numbers
from polars_nmae.engine.segments import Segments, Subtotals
from polars_nmae.engine.source import Source
from polars_nmae.inputs import Columns, History, Resolver, StorageOptions, open_data
from polars_nmae.uncertainty import Units


def bind(
    data: Any,
    actual: str | pl.Expr | None,
    pred: Columns | None,
    metrics: Metrics | None,
    *,
    by: Columns | None = None,
    subtotals: Subtotals = None,
    weight: Input | None = None,
    common_rows: bool = False,
    sum_to: Columns | None = None,
    average_over: Columns | None = None,
    history: History | None = None,
    cluster: Columns | None = None,
    time: str | pl.Expr | None = None,
    horizon: int | None = None,
    baseline: Input | None = None,
    storage_options: StorageOptions | None = None,
    further_keys: Mapping[str, pl.Expr] | None = None,
    by_role: str = "by",
    needs_units: bool = True,
    takes_only_date: bool = False,
) -> Bound:
    require_choice("common_rows", common_rows, (False, True))
    if history is not None and not isinstance(history, History):
        raise TypeError(f"history must be a pn.History(...), not {type(history).__name__}")
    groups = {"sum_to": sum_to, "average_over": average_over, "cluster": cluster, "time": time}
    groups |= further_keys or {}
    source: Source
    summed_history = None
    if isinstance(data, Stored):
        given = {"weight": weight, "common_rows": common_rows or None, "history": history}
        for name in (name for name, value in given.items() if value is not None):
            raise ValueError(
                f"{name} cannot be changed once a summary is made; pass it to pn.summarize"
            )
        labelled = labelled_metrics(metrics, data.metrics)
        stored = data._source()
        keys = Keys(Resolver(open_data(stored.cells.select(data.keys))), by, by_role, groups)
        units = (
            keys.units(None, of_summary=True, takes_only_date=takes_only_date)
            if needs_units
            else None
        )
        require_row_count_free(stored.cells.select(data.keys).collect(), keys.exprs())
        source, baseline_name = _picked(stored.with_columns(*keys.exprs()), pred, baseline)
        _require_stored(source, labelled, list(data.metrics))
        names, is_lazy = (data.actual, data.weight), False
        require(actual in (None, names[0]), "actual", actual, f"{names[0]!r}, as in the summary")
    else:
        if actual is None or pred is None:
            raise TypeError("pass the columns of the actual values and of the predictions")
        opened = open_data(data, storage_options)
        resolver = Resolver(opened)
        numbers = Numbers(
            resolver, actual, pred, baseline, weight, labelled_metrics(metrics), history
        )
        labelled = numbers.metrics
        keys = Keys(resolver, by, by_role, groups)
        units = keys.units(history, takes_only_date=takes_only_date) if needs_units else None
        rows = numbers.source(keys.exprs(), is_summed=bool(keys.columns("sum_to")))
        source = rows.on_common_rows() if common_rows else rows
        names, baseline_name, is_lazy = numbers.names, numbers.baseline, opened.is_lazy
        if keys.columns("sum_to"):
            _require_summable(labelled, numbers.scales, weighted=weight is not None)
            summed_history = history if numbers.scales else None
    for metric in labelled.values():
        source.trace(metric)  # refuses a weight that the metric cannot take
    if horizon is not None:
        require_count("horizon", horizon)
        if units is not None and units.time is not None:
            units = replace(units, horizon=horizon)
        else:
            require(horizon == 1, "horizon", horizon, "left out unless time= is given")
    return Bound(
        source,
        *names,
        labelled,
        Segments.of(keys.by, subtotals),
        units or Units(),
        keys.columns("sum_to"),
        keys.columns("average_over"),
        baseline_name,
        is_lazy,
        summed_history,
    )


def _picked(source: Source, pred: Columns | None, baseline: Input | None) -> tuple[Source, Any]:
    """Among stored models, names and selectors work as they do among columns."""
    models = Resolver(open_data(pl.DataFrame(schema=dict.fromkeys(source.preds, pl.Float64))))
    chosen = models.many(source.preds if pred is None else pred, "pred")
    against = models.many(baseline, "baseline")
    for name, expr in (chosen | against).items():
        is_stored = name in source.preds and expr.meta.is_column_selection()
        require(is_stored, "pred", str(expr), "one of the summary's models, not a computation")
    names = list(chosen | against)
    return source if names == source.preds else source.only(names), next(iter(against), None)


def _require_stored(source: Source, metrics: Mapping[str, Metric], labels: Sequence[str]) -> None:
    for label, metric in metrics.items():
        if not source.can_score(metric):
            raise ValueError(
                f"this summary has an {unknown('metric', label or metric.label, labels)}"
            )


def _require_summable(metrics: Mapping[str, Metric], scales: set[str], *, weighted: bool) -> None:
    if weighted:
        raise ValueError("sum_to takes no weight, since a sum of rows has none; leave one out")
    for metric in metrics.values():
        are_scales = all(isinstance(v, str) and v in scales for v in metric.inputs().values())
        if metric.is_summable or are_scales:
            continue
        raise ValueError(
            f"{metric.label} cannot be used with sum_to, since its other columns "
            f"({', '.join(metric.inputs())}) do not add up; sum the data first, or for a scale pass history="
        )
