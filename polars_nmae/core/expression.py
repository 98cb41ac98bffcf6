"""A metric as one expression, put together when Polars knows the dtypes of its inputs."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from polars_nmae.core.algebra import tree_reduce
from polars_nmae.core.columns import (
    Input,
    for_prediction,
    is_template,
    literal_column,
    require_numeric,
    to_expr,
    to_single_expr,
    to_weight_expr,
)
from polars_nmae.core.errors import fail_if
from polars_nmae.core.metric import Metric, cached_if_built_in
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import aggregation
from polars_nmae.core.trace import Inputs, trace_of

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
        trace_of(metric, Inputs.placeholders(metric, weighted=True))  # may refuse the weight
    if any(map(is_template, metric.inputs().values())):
        return pl.pipe_with_dtype([inputs["pred"]], partial(_fill_templates, metric, inputs))
    return _when_typed(metric, inputs, pred_name="")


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
    by_role = list(zip(roles, typed, strict=True))
    if all(values.meta.is_column() for values, _ in typed):
        return _of_columns(metric, tuple((role, _name(v), dtype) for role, (v, dtype) in by_role))
    return _of_inputs(metric, [(role, values, dtype) for role, (values, dtype) in by_role])


@cached_if_built_in
def _of_columns(metric: Metric, columns: tuple[tuple[str, str, pl.DataType], ...]) -> pl.Expr:
    return _of_inputs(metric, [(role, literal_column(n), dtype) for role, n, dtype in columns])


def _of_inputs(metric: Metric, typed: list[tuple[str, pl.Expr, pl.DataType]]) -> pl.Expr:
    inputs, names = {}, {}
    for role, values, dtype in typed:
        names[role] = _name(values)
        require_numeric(names[role], dtype, role)
        inputs[role] = values if dtype == pl.Float64 else values.cast(pl.Float64)
    scope = Scope.of_complete_rows(inputs, weight_name=names.get("weight", ""))
    value = _if_lengths_agree(inputs, aggregation(metric, scope))
    return value.alias(f"{names['pred']}_{metric.label}")


def _name(values: pl.Expr) -> str:
    return values.meta.output_name(raise_if_undetermined=False) or "element"


def _if_lengths_agree(inputs: Mapping[str, pl.Expr], value: pl.Expr) -> pl.Expr:
    """Polars would stretch an input that was filtered down to one row over all the others."""
    columns, keep_length = [], True
    for values in inputs.values():
        # Polars needs a schema to tell an expression's shape, and Float64 fits nearly all.
        schema = dict.fromkeys(values.meta.root_names(), pl.Float64())
        with suppress(pl.exceptions.PolarsError):
            if not values.meta.is_scalar(schema=schema):
                keep_length &= values.meta.is_length_preserving(schema=schema)
                columns.append(values)
    if len(columns) < 2 or keep_length:
        return value
    differ = tree_reduce(operator.or_, (values.len() != columns[0].len() for values in columns[1:]))
    message = "the inputs of a metric differ in length; filter the frame, or every input alike"
    return fail_if(differ, message, otherwise=value)
