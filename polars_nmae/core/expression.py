"""A metric as one expression, put together when Polars knows the dtypes of its inputs."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_nmae.core.columns import (
    Input,
    for_prediction,
    is_template,
    require_numeric,
    to_expr,
    to_single_expr,
    to_weight_expr,
)
from polars_nmae.core.metric import Metric
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, narrowed, placeholder_scope, score_rows

_Typed = list[tuple[pl.Expr, pl.DataType]]


def metric_expression(
    metric: Metric, actual: Input, pred: Input | Sequence[str], weight: Input | None
) -> pl.Expr:
    if not isinstance(metric, Metric):
        raise TypeError(f"metric must be a pn.Metric object such as pn.NMAE(), not {metric!r}")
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


def _fill_templates(metric: Metric, inputs: dict[str, pl.Expr], typed: _Typed) -> pl.Expr:
    [(pred, _)] = typed
    return _when_typed(metric, {**inputs, "pred": pred}, pred.meta.output_name())


def _when_typed(metric: Metric, inputs: dict[str, pl.Expr], pred_name: str) -> pl.Expr:
    inputs = inputs | {
        role: to_expr(for_prediction(value, pred_name), role)
        for role, value in metric.inputs().items()
    }
    return pl.pipe_with_dtype(list(inputs.values()), partial(_score, metric, list(inputs)))


def _score(metric: Metric, roles: list[str], typed: _Typed) -> pl.Expr:
    inputs, names = {}, {}
    for role, (values, dtype) in zip(roles, typed, strict=True):
        names[role] = values.meta.output_name()
        require_numeric(names[role], dtype, role)
        inputs[role] = values if dtype == pl.Float64 else values.cast(pl.Float64)
    scope = Scope.of_complete_rows(inputs, weight_name=names.get("weight", ""))
    return score_rows(metric, narrowed(metric, scope)).alias(f"{names['pred']}_{metric.label}")
