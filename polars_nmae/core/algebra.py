"""Rewritings of row expressions that change their cost but not their value."""

from collections.abc import Callable, Iterable, Sequence

import polars as pl

Step = Callable[[pl.Expr], pl.Expr]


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
    return None, values


def is_nonzero(values: pl.Expr) -> pl.Expr:
    """`values != 0`, without computing the values where their inputs can tell."""
    step, inner = peeled(values)
    if step is not None:
        return is_nonzero(inner)
    match values.meta.pop():
        case [right, left] if values.meta.eq(left - right):
            return left != right
        case [right, left] if values.meta.eq(left / right):
            return is_nonzero(left)
    return values != 0


def over(values: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """Polars' `over`, where no keys make one group."""
    return values.over(keys) if keys else values


def folded(combine: Callable[[pl.Expr, pl.Expr], pl.Expr], exprs: Iterable[pl.Expr]) -> pl.Expr:
    """Combine in a balanced tree; a chain of a thousand overflows Polars' stack."""
    items = list(exprs)
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return combine(folded(combine, items[:half]), folded(combine, items[half:]))
