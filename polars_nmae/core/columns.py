"""How columns are named in arguments and in data, and which of them count as numbers."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import TypeAlias

import polars as pl

Input: TypeAlias = str | pl.Expr | float
"""A column name, an expression or a number."""

PRED_PLACEHOLDER = "{pred}"
OR_POINT = "quantile or point"
"""The role of an input for which the prediction stands in, where its column is absent."""
# Our names for quantile forecasts, and statsforecast's for the ends of a central interval.
_QUANTILE_NAME = re.compile(r"(.+)-(q|lo-|hi-)(\d*\.?\d+(?:e-\d+)?)", re.DOTALL)


def literal_column(name: str) -> pl.Expr:
    """The column of just that name. Polars reads "*" and "^y$" as patterns."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)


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


def quantile_name(pred: str, level: float) -> str:
    return f"{pred}-q{round(level, 10):.10g}"


def quantile_template(level: float) -> str:
    return quantile_name(PRED_PLACEHOLDER, level)


def quantile_columns(names: Iterable[str]) -> dict[str, dict[float, str]]:
    """For each model that has any, its column for each level."""
    found: dict[str, dict[float, str]] = {}
    for match in filter(None, map(_QUANTILE_NAME.fullmatch, names)):
        pred, kind, number = match[1], match[2], float(match[3])
        level = {"q": number, "lo-": 0.5 - number / 200, "hi-": 0.5 + number / 200}[kind]
        if 0 <= level <= 1:
            found.setdefault(pred, {}).setdefault(round(level, 10), match[0])
    return found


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
