"""The arguments that all tables share, checked and resolved against a schema."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

from polars_nmae.core.columns import Input, for_prediction, to_expr
from polars_nmae.core.errors import is_number, require, require_distinct, unknown
from polars_nmae.core.metric import Metric
from polars_nmae.metrics.catalogue import to_metric

Columns: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr]
"""A name, an expression or a selector, or a list of them."""
Metrics: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]

DEFAULT_METRICS = ("mae", "nmae", "rmse", "bias")
_NEVER_CONSTANT = ("actual", "by", "sum_to", "average_over", "cluster", "time")


def labelled_metrics(metrics: Metrics | None) -> dict[str, Metric]:
    if isinstance(metrics, Mapping):
        pairs = [(label, to_metric(metric)) for label, metric in metrics.items()]
    else:
        chosen = DEFAULT_METRICS if metrics is None else metrics
        items = chosen if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
        pairs = [(metric.label, metric) for metric in map(to_metric, items)]
    require(bool(pairs), "metrics", metrics, "at least one metric")
    advice = "pass a dict to name them, as in metrics={'first': ..., 'second': ...}"
    require_distinct("metrics", (label for label, _ in pairs), advice)
    return dict(pairs)


def as_list(columns: Columns | Input | None) -> list[Input]:
    if columns is None:
        return []
    if isinstance(columns, str | pl.Expr) or not isinstance(columns, Iterable):
        return [columns]
    is_values = hasattr(columns, "to_frame")  # a Series
    if is_values or sum(map(is_number, items := list(columns))) > 1:
        raise TypeError("pass the names of columns as text, not their values or numbers")
    return [*items]


def plain_names(columns: Columns | None) -> set[str]:
    exprs = [to_expr(value, "a key") for value in as_list(columns)]
    return {expr.meta.output_name() for expr in exprs if expr.meta.is_column()}


def columns_read(
    preds: list[Input], others: Iterable[Input], metrics: Iterable[Metric]
) -> set[str] | None:
    """The names that these arguments read, or None where a selector leaves that open."""
    exprs = [to_expr(value, "pred") for value in preds]
    if any(expr.meta.has_multiple_outputs() for expr in exprs):
        return None
    names = [expr.meta.output_name() for expr in exprs]
    further = [for_prediction(v, p) for m in metrics for v in m.inputs().values() for p in names]
    exprs += [to_expr(value, "a column") for value in (*others, *further)]
    if any(expr.meta.has_multiple_outputs() for expr in exprs):
        return None
    return {name for expr in exprs for name in expr.meta.root_names()}


class Resolver:
    """Turns names, expressions and selectors into single named expressions."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        self.schema = frame.collect_schema()

    def many(self, columns: Columns | Input | None, role: str) -> dict[str, pl.Expr]:
        pairs = [pair for value in as_list(columns) for pair in self._expand(value, role)]
        advice = "leave one out, or rename an expression with .alias()"
        require_distinct(f"{role} columns", (name for name, _ in pairs), advice)
        return dict(pairs)

    def one(self, value: Input, role: str) -> tuple[str, pl.Expr]:
        found = self._expand(value, role)
        if len(found) != 1:
            raise ValueError(f"{role} must be one column, but {value} selects {len(found)}")
        return found[0]

    def dtype(self, expr: pl.Expr) -> pl.DataType:
        if expr.meta.is_column():
            return self.schema[expr.meta.output_name()]
        return self._frame.select(expr).collect_schema().dtypes()[0]

    def _expand(self, value: Input, role: str) -> list[tuple[str, pl.Expr]]:
        if is_number(value) and (str(value) in self.schema or role in _NEVER_CONSTANT):
            raise TypeError(
                f"{role}={value} would be a constant; write {str(value)!r} for the column of that "
                f"name, or pl.lit({value}) for the number"
            )
        expr = to_expr(value, role)
        for name in expr.meta.root_names():
            if name not in self.schema:
                raise pl.exceptions.ColumnNotFoundError(
                    unknown(f"{role} column", name, self.schema.names())
                )
        if expr.meta.is_column():
            return [(expr.meta.output_name(), expr)]
        names = self._frame.select(expr).collect_schema().names()
        if not expr.meta.has_multiple_outputs():
            return [(names[0], expr)]
        if expr.meta.is_column_selection():
            return [(name, pl.col(name)) for name in names]
        return [(name, pl.struct(expr).struct.field(name)) for name in names]
