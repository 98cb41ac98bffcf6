"""Overriding a group's score.

No aggregation stands in a branch of a `when` here: Polars 2.0 can then repeat the result of a
`select` once for each row.
"""

import math

import polars as pl


def null_if(condition: pl.Expr, score: pl.Expr) -> pl.Expr:
    return score * pl.when(condition).then(None).otherwise(1.0)


def nan_if(condition: pl.Expr, score: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(math.nan).fill_null(score)
