"""Small builders of expressions, and rewrites that change their cost but not their value."""

import math
from collections.abc import Callable, Iterable, Sequence

import polars as pl


def null_if(condition: pl.Expr, score: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(None).otherwise(score)


def nan_if(condition: pl.Expr, score: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(math.nan).otherwise(score)


def over(values: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """Polars' `over`, where no keys make one group."""
    return values.over(keys) if keys else values


def changes_in(keys: Iterable[str]) -> list[pl.Expr]:
    """For each key, whether a row's value differs from that of the row above. Null is a value."""
    return [pl.col(key).ne_missing(pl.col(key).shift()) for key in keys]


def tree_reduce(
    combine: Callable[[pl.Expr, pl.Expr], pl.Expr], exprs: Iterable[pl.Expr]
) -> pl.Expr:
    """Combine in a balanced tree; a chain of a thousand overflows Polars' stack."""
    items = list(exprs)
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return combine(tree_reduce(combine, items[:half]), tree_reduce(combine, items[half:]))


def squared(values: pl.Expr) -> pl.Expr:
    """The square. That of |x| is written x², so that Polars computes the two only once."""
    outer, inner = peeled(values)
    return (inner if outer is pl.Expr.abs else values).pow(2)


def peeled(values: pl.Expr) -> tuple[Callable[[pl.Expr], pl.Expr] | None, pl.Expr]:
    """Split |x| or x² into the outer function and x. Anything else has no outer function."""
    for inner in values.meta.pop():
        if values.meta.eq(inner.abs()):
            return pl.Expr.abs, inner
        if values.meta.eq(inner.pow(2)):
            return squared, inner
    return None, values


def is_nonzero(values: pl.Expr) -> pl.Expr:
    """`values != 0`, without computing the values where their inputs can tell."""
    outer, inner = peeled(values)
    if outer is not None:
        return is_nonzero(inner)
    match values.meta.pop():
        case [right, left] if values.meta.eq(left - right):
            return left != right
        case [right, left] if values.meta.eq(left / right):
            return is_nonzero(left)
    return values != 0
