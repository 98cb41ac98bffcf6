"""A metric as one expression, put together when Polars knows the dtypes of its inputs."""

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from polars_nmae.core.algebra import folded, schema_argument
from polars_nmae.core.columns import (
    Input,
    for_prediction,
    is_template,
    require_numeric,
    to_expr,
    to_single_expr,
    to_weight_expr,
)
from polars_nmae.core.errors import fail_if
from polars_nmae.core.metric import Metric
from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.rows import Rows
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, by_name, narrowed, placeholder_scope, score
from polars_nmae.core.statistics import Extreme, PerRow, Statistic, Sum

_ELEMENT = "element"
_Typed = list[tuple[pl.Expr, pl.DataType]]


def metric_expression(
    metric: Metric, actual: Input, pred: Input | Sequence[str], weight: Input | None
) -> pl.Expr:
    inputs = {
        "actual": to_single_expr(actual, "actual"),
        "pred": pl.col(pred) if isinstance(pred, list | tuple) else to_expr(pred, "pred"),  # type: ignore[arg-type]
    }
    if weight is not None:
        inputs["weight"] = to_weight_expr(weight)
        Trace.of(metric, placeholder_scope(metric, weighted=True))  # refuses a weight right here
    if any(map(is_template, metric.inputs().values())):
        return pl.pipe_with_dtype([inputs["pred"]], partial(_fill_templates, metric, inputs))
    return _when_typed(metric, inputs, pred_name="")


def aggregation(metric: Metric, complete: Scope) -> pl.Expr:
    """The score of the rows of any Polars context, with each statistic computed once."""
    scope = narrowed(metric, complete)
    if (sole := _sole_aggregation(metric, scope)) is not None:
        return sole
    rows = Rows(scope, direct=True)
    needed = set(score(metric, rows).meta.root_names())
    statistics = {
        name: s.aggregate_to_zero() if name in rows.findings.tested_for_zero else s.aggregate()
        for name, s in by_name(rows.findings.statistics).items()
        if name in needed
    }
    if any(_name(values) == _ELEMENT for values in scope.inputs.values()):
        # Polars 2.0 cannot nest the `eval` below within another.
        return score(metric, Rows(scope, lambda s: statistics.get(s.name, s.column), direct=True))
    # The in-memory engine computes an aggregation as often as it is written. This is the one
    # way to name it that also keeps a lazy query on the streaming engine.
    formula = score(metric, Rows(scope, _field, direct=True))
    named = pl.struct(expr.alias(name) for name, expr in statistics.items())
    return pl.concat_list(named).list.eval(formula).list.first()


def _field(statistic: Statistic) -> pl.Expr:
    return pl.element().struct.field(statistic.name)


def _sole_aggregation(metric: Metric, scope: Scope) -> pl.Expr | None:
    """Polars has a much quicker path for an expression that ends in its only aggregation."""
    if scope.weight is not None:
        return None
    rows = Rows(scope, direct=True)
    value = metric.formula(rows)
    statistic = next((s for s in rows.findings.statistics if value.meta.eq(s.column)), None)
    if not isinstance(statistic, PerRow | Extreme | Quantile):  # the others are 0 without rows
        return None
    if metric.carries_nan:
        return statistic.aggregate()
    if isinstance(statistic, PerRow) and isinstance(total := statistic.total, Sum):
        spoiled = pl.when(scope.has_nan()).then(math.nan).otherwise(total.given)
        return replace(total, given=spoiled).aggregate_per_row()
    return None


def _fill_templates(metric: Metric, inputs: dict[str, pl.Expr], typed: _Typed) -> pl.Expr:
    [(pred, _)] = typed
    return _when_typed(metric, {**inputs, "pred": pred}, _name(pred))


def _when_typed(metric: Metric, inputs: dict[str, pl.Expr], pred_name: str) -> pl.Expr:
    inputs = inputs | {
        role: to_expr(for_prediction(value, pred_name), role)
        for role, value in metric.inputs().items()
    }
    return pl.pipe_with_dtype(list(inputs.values()), partial(_score, metric, list(inputs)))


def _score(metric: Metric, roles: list[str], typed: _Typed) -> pl.Expr:
    inputs, names = {}, {}
    for role, (values, dtype) in zip(roles, typed, strict=True):
        names[role] = _name(values)
        require_numeric(names[role], dtype, role)
        inputs[role] = values if dtype == pl.Float64 else values.cast(pl.Float64)
    scope = Scope.of_complete_rows(inputs, weight_name=names.get("weight", ""))
    value = _if_lengths_agree(inputs, aggregation(metric, scope))
    return value.alias(f"{names['pred']}_{metric.label}")


def _name(values: pl.Expr) -> str:
    return values.meta.output_name(raise_if_undetermined=False) or _ELEMENT


def _if_lengths_agree(inputs: Mapping[str, pl.Expr], value: pl.Expr) -> pl.Expr:
    """Polars would stretch an input that was filtered down to one row over all the others."""
    columns, keep_length = [], True
    for values in inputs.values():
        # Polars wants dtypes to tell the shape of some expressions; numbers do for nearly all.
        schema = dict.fromkeys(values.meta.root_names(), pl.Float64())
        typed = schema_argument(schema)
        with suppress(pl.exceptions.PolarsError):
            if not values.meta.is_scalar(**typed):
                keep_length &= values.meta.is_length_preserving(**typed)
                columns.append(values)
    if len(columns) < 2 or keep_length:
        return value
    differ = folded(operator.or_, (values.len() != columns[0].len() for values in columns[1:]))
    message = "the inputs of a metric differ in length; filter the frame, or every input alike"
    return fail_if(differ, message, otherwise=value)
