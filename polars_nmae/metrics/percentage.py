"""Metrics of each row's error relative to its own actual. All are fractions, not percent."""

import math
from typing import Literal, TypeAlias

import polars as pl

from polars_nmae.core.errors import require_choice
from polars_nmae.core.metric import ErrorLoss, Metric
from polars_nmae.core.rows import Rows
from polars_nmae.core.sketches import require_accuracy

Zeros: TypeAlias = Literal["null", "skip"]


def _error_over(size: pl.Expr, rows: Rows) -> pl.Expr:
    """A row with no error has no relative error, even where `size` is zero."""
    return pl.when(rows.error == 0).then(0.0).otherwise(rows.error / size)


class _RelativeToActual(Metric):
    carries_nan = True
    zeros: Zeros = "null"
    """With "null", a zero actual that was missed makes the score null. With "skip", all rows
    with a zero actual are left out."""

    def check(self) -> None:
        require_choice("zeros", self.zeros, ("null", "skip"))

    def skips(self, rows: Rows) -> tuple[str, pl.Expr] | None:
        return ("zero_actual", rows.actual == 0) if self.zeros == "skip" else None

    def relative_error(self, rows: Rows) -> pl.Expr:
        # At a zero actual the error itself stands in: 0, NaN and infinities come out right,
        # and `unless_missed_zero` discards the rest.
        size = pl.when(rows.actual == 0).then(1.0).otherwise(rows.actual.abs())
        return rows.error / size

    def unless_missed_zero(self, score: pl.Expr, rows: Rows) -> pl.Expr:
        if self.zeros == "skip":
            return score
        missed = rows.count("missed_zero", (rows.actual == 0) & (rows.pred != 0)) > 0
        return rows.undefined_if(missed & score.is_finite(), score)


class MAPE(_RelativeToActual, ErrorLoss):
    """Mean absolute percentage error: the mean of each error as a fraction of its actual.

    Null where an actual is zero and its prediction is not, unless `zeros="skip"`.
    """

    equation = "mean(|e| / |y|)"
    source = "scikit-learn `mean_absolute_percentage_error`"

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "abs_relative_error", self.relative_error(rows).abs()

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return self.unless_missed_zero(super().finish(total_loss, rows), rows)


class MdAPE(_RelativeToActual):
    """Median absolute percentage error: half of the rows are off by a smaller fraction.

    Null where an actual is zero and its prediction is not, unless `zeros="skip"`.
    """

    name = "mdape"
    equation = "median(|e| / |y|)"
    source = "defined here"
    bounds = (0.0, math.inf)
    accuracy: float | None = None
    """A relative error to allow, such as 0.01. It then merges, and takes any weight."""

    def check(self) -> None:
        super().check()
        require_accuracy(self.accuracy)

    def formula(self, rows: Rows) -> pl.Expr:
        sizes = self.relative_error(rows).abs()
        median = rows.quantile("abs_relative_error", sizes, 0.5, self.accuracy)
        return self.unless_missed_zero(median, rows)


class MPE(_RelativeToActual):
    """Mean percentage error: bias row by row, as a fraction of each actual.

    Null where an actual is zero and its prediction is not, unless `zeros="skip"`.
    """

    equation = "mean(e / |y|)"
    source = "defined here"
    direction = "zero"

    def formula(self, rows: Rows) -> pl.Expr:
        return self.unless_missed_zero(rows.mean("relative_error", self.relative_error(rows)), rows)


class SMAPE(ErrorLoss):
    """Symmetric MAPE: each error over the mean of the absolute actual and prediction.

    It runs from 0 to 2. A row where both values are zero has no error.
    """

    equation = "mean(2 × |e| / (|y| + |p|))"
    source = "the M4 competition"
    bounds = (0.0, 2.0)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "symmetric_error", 2 * _error_over(rows.actual.abs() + rows.pred.abs(), rows).abs()


class MAAPE(ErrorLoss):
    """Mean arctangent percentage error: like MAPE, but bounded where actuals are near zero."""

    equation = "mean(arctan(|e| / |y|))"
    source = "sktime `MeanArctangentAbsolutePercentageError`"
    bounds = (0.0, math.pi / 2)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "arctan_relative_error", _error_over(rows.actual, rows).abs().arctan()
