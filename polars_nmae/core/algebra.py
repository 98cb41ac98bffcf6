"""Taking expressions apart, and rewriting them to change their cost but not their value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from inspect import signature
from typing import Any

import polars as pl

Step = Callable[[pl.Expr], pl.Expr]
_SHAPE_NEEDS_SCHEMA = "schema" in signature(pl.all().meta.is_scalar).parameters  # not in Polars 2.0


def schema_argument(schema: Mapping[str, pl.DataType]) -> dict[str, Any]:
    """For the methods of `Expr.meta` that tell an expression's shape."""
    return {"schema": schema} if _SHAPE_NEEDS_SCHEMA else {}


def is_row_wise(expr: pl.Expr, schema: pl.Schema) -> bool:
    """Whether each row's value is known to depend on that row alone."""
    if expr.meta.is_literal(allow_aliasing=True):
        return True
    if _SHAPE_NEEDS_SCHEMA:
        return expr.meta.is_row_separable(schema=schema)
    # Polars 2.0 overlooks the mean in `x - x.mean()`, and cannot judge a Python function.
    with suppress(pl.exceptions.PolarsError):
        return expr.meta.is_row_separable() and all(is_row_wise(e, schema) for e in expr.meta.pop())
    return False


def squared(values: pl.Expr) -> pl.Expr:
    """The square, spelled so that Polars sees that of |x| and that of x as one."""
    step, inner = peeled(values)
    return (inner if step is pl.Expr.abs else values).pow(2)


def peeled(values: pl.Expr) -> tuple[Step | None, pl.Expr]:
    """The last step and its input, if that step is one that keeps zero at zero."""
    for inner in values.meta.pop():
        if values.meta.eq(inner.abs()):
            return pl.Expr.abs, inner
        if values.meta.eq(inner.pow(2)):
            return squared, inner
        if values.meta.eq(inner.sign()):
            return pl.Expr.sign, inner
    return None, values


def subtracted(values: pl.Expr) -> tuple[pl.Expr, ...]:
    """The two sides, if it is a difference."""
    match values.meta.pop():
        case [right, left] if values.meta.eq(left - right):
            return left, right
    return ()


def is_nonzero(values: pl.Expr) -> pl.Expr:
    """`values != 0`, without computing the values where their inputs can tell."""
    step, inner = peeled(values)
    if step is not None:
        return is_nonzero(inner)
    if sides := subtracted(values):
        return sides[0] != sides[1]
    match values.meta.pop():
        case [right, left] if values.meta.eq(left / right):
            return is_nonzero(left)
    return values != 0


def over(values: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """Polars' `over`, where no keys make one group."""
    return values.over(keys) if keys else values


def changes_in(keys: Iterable[str]) -> list[pl.Expr]:
    """For each key, whether a row's value differs from that of the row above. Null is a value."""
    return [pl.col(key).ne_missing(pl.col(key).shift()) for key in keys]


def folded(combine: Callable[[pl.Expr, pl.Expr], pl.Expr], exprs: Iterable[pl.Expr]) -> pl.Expr:
    """Combine in a balanced tree; a chain of a thousand overflows Polars' stack."""
    items = list(exprs)
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return combine(folded(combine, items[:half]), folded(combine, items[half:]))
