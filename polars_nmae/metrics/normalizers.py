"""What NMAE, NRMSE and normalized bias divide by."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import is_number, listed, require
from polars_nmae.core.metric import Metric, describe
from polars_nmae.core.rows import Rows

Normalizer: TypeAlias = (
    Literal["mean", "mean_abs", "range", "std", "iqr", "median", "max"] | float | pl.Expr
)


def _quantile(rows: Rows, level: float) -> pl.Expr:
    return rows.quantile("actual", rows.actual, level)


_SPREADS: dict[str, Callable[[Rows], pl.Expr]] = {
    "range": lambda rows: rows.max("actual", rows.actual) - rows.min("actual", rows.actual),
    "std": lambda rows: rows.variance("actual", rows.actual).sqrt(),
    "iqr": lambda rows: _quantile(rows, 0.75) - _quantile(rows, 0.25),
    "median": lambda rows: _quantile(rows, 0.5).abs(),
    "max": lambda rows: rows.max("abs_actual", rows.actual.abs()),
}
NAMED_NORMALIZERS = ("mean", "mean_abs", *_SPREADS)


def normalize(total: pl.Expr, rows: Rows, normalizer: Normalizer) -> pl.Expr:
    """Divide the mean `total / rows.weight()` by the normalizer.

    Where that is a mean too the total weight cancels, which saves an aggregation.
    """
    if isinstance(normalizer, pl.Expr):
        return rows.per(total, "normalizer", rows["normalizer"])
    if normalizer == "mean":
        return rows.per(total, "actual", rows.actual)
    if normalizer == "mean_abs":
        return rows.per(total, "abs_actual", rows.actual.abs(), signed=False)
    mean = rows.per_weight(total)
    if not isinstance(normalizer, str):
        return mean / float(normalizer)
    is_constant = rows.is_constant("actual", rows.actual) if normalizer == "std" else None
    return rows.divide(mean, _SPREADS[normalizer](rows), zero_if=is_constant)


class Normalized(Metric):
    """Gives a metric the `normalizer` option."""

    inputs_add_up = True
    normalizer: Normalizer = "mean"
    """What to divide by: the actuals' "mean", "mean_abs", "range", "std", "iqr", "median" or
    "max", a positive number, or `pl.col(name)` for the mean of that column."""

    def check(self) -> None:
        value = self.normalizer
        if isinstance(value, pl.Expr):
            if not value.meta.is_column():
                raise ValueError(
                    f"normalizer must be a plain column such as pl.col('capacity'), not {value}; "
                    "add a computed one with with_columns first, or use a named one such as 'max'"
                )
            return
        holds = value in NAMED_NORMALIZERS if isinstance(value, str) else is_number(value)
        require(
            holds and (isinstance(value, str) or value > 0),
            "normalizer",
            value,
            f"one of {listed(NAMED_NORMALIZERS)}, a positive number, or pl.col(name) for a column",
        )

    def inputs(self) -> dict[str, Input]:
        return {"normalizer": self.normalizer} if isinstance(self.normalizer, pl.Expr) else {}

    def normalizer_in_words(self) -> str:
        if isinstance(self.normalizer, pl.Expr):
            return f"the mean of {describe(self.normalizer)}"
        words = {
            "mean_abs": "mean absolute value",
            "std": "standard deviation",
            "iqr": "interquartile range",
            "max": "largest absolute value",
        }
        if isinstance(self.normalizer, str):
            return f"the {words.get(self.normalizer, self.normalizer)} of the actuals"
        return describe(self.normalizer)
