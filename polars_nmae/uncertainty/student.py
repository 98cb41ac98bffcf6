"""Student's t from SciPy. It sees one value per segment, never the rows."""

from functools import partial

import polars as pl


def critical_value(level: float, degrees_of_freedom: pl.Expr) -> pl.Expr:
    """The quantile that a two-sided interval of `level` reaches."""
    return degrees_of_freedom.round(2).map_batches(
        partial(_quantile, (1 + level) / 2), return_dtype=pl.Float64, is_elementwise=True
    )


def two_sided_p_value(statistic: pl.Expr, degrees_of_freedom: pl.Expr) -> pl.Expr:
    pair = pl.struct(t=statistic, df=degrees_of_freedom)
    p_value = pair.map_batches(_tails, return_dtype=pl.Float64, is_elementwise=True)
    return pl.when(statistic.is_not_null()).then(p_value)


def _quantile(probability: float, degrees_of_freedom: pl.Series) -> pl.Series:
    from scipy.special import stdtrit

    distinct = degrees_of_freedom.drop_nulls().unique()
    quantiles = pl.Series(stdtrit(distinct.to_numpy(), probability))
    return degrees_of_freedom.replace_strict(
        distinct, quantiles, default=None, return_dtype=pl.Float64
    )


def _tails(pairs: pl.Series) -> pl.Series:
    from scipy.special import stdtr

    t, df = (pairs.struct.field(name).to_numpy() for name in ("t", "df"))
    return pl.Series(2 * stdtr(df, -abs(t)))


def holm(p_values: pl.Expr) -> pl.Expr:
    """Holm's adjustment for testing all the rows of a table."""
    tests = p_values.fill_nan(None)
    remaining = tests.count() + 1 - tests.rank("min")
    adjusted = (tests * remaining).cum_max().over(order_by=tests).clip(upper_bound=1)
    return adjusted.fill_null(p_values)
