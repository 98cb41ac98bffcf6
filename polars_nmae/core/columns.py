"""What users may pass for a column, and its way to Float64."""

from numbers import Real
from typing import TypeAlias

import polars as pl

Input: TypeAlias = str | pl.Expr | float
"""A column name, an expression or a number."""

PRED_PLACEHOLDER = "{pred}"
OR_POINT = "quantile or point"
"""The role of an input for which the prediction stands in, where its column is absent."""


def to_expr(value: Input, role: str) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    if isinstance(value, str):
        return pl.col(value)
    if isinstance(value, Real):
        return pl.lit(float(value), pl.Float64)
    raise TypeError(
        f"{role} must be a column name, an expression or a number, not {type(value).__name__}"
    )


def to_single_expr(value: Input, role: str) -> pl.Expr:
    expr = to_expr(value, role)
    if expr.meta.has_multiple_outputs():
        raise ValueError(
            f"{role} must be one column, but {expr} can select several; "
            "only the prediction may do that"
        )
    return expr


def to_weight_expr(weight: Input) -> pl.Expr:
    if isinstance(weight, int | float) and weight < 0:
        raise ValueError(f"weight must be zero or more, not {weight}")
    return to_single_expr(weight, "weight")


def is_template(value: Input) -> bool:
    return isinstance(value, str) and PRED_PLACEHOLDER in value


def for_prediction(value: Input, pred: str) -> Input:
    """Fill a template such as "{pred}-lo-80" in; anything else stays as it is."""
    return value.replace(PRED_PLACEHOLDER, pred) if isinstance(value, str) else value


def require_numeric(name: str, dtype: pl.DataType, role: str) -> None:
    """Refuse what a plain cast would silently accept, such as text and dates."""
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return
    column = f"pl.col({name!r})"
    if dtype == pl.Duration:
        way_out = f"to score it in hours, use {column}.dt.total_hours(fractional=True)"
    elif dtype == pl.Time:
        way_out = f"to score it in hours, use {column}.cast(pl.Int64) / 3.6e12"
    elif dtype.is_temporal():
        way_out = f"to score it in hours, use {column}.dt.epoch('us') / 3.6e9"
    elif dtype.is_nested():
        way_out = "give each value its own row or column first, with explode or unnest"
    else:
        way_out = f"if it holds numbers, parse them with {column}.cast(pl.String).cast(pl.Float64)"
    raise TypeError(f"{role} column {name!r} has dtype {dtype}, not a numeric one; {way_out}")
