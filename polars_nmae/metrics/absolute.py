"""Metrics of the absolute error."""

import math
import sys

import polars as pl

from polars_nmae.core.errors import is_number, require, require_choice, require_fraction
from polars_nmae.core.metric import ErrorLoss, Metric, describe
from polars_nmae.core.rows import Rows
from polars_nmae.core.sketches import require_accuracy
from polars_nmae.metrics.normalizers import Normalized, normalize


class MAE(ErrorLoss):
    """Mean absolute error: how far off a prediction is on average, in the unit of the data."""

    equation = "mean(|e|)"
    source = "scikit-learn `mean_absolute_error`"

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "abs_error", rows.error.abs()


class NMAE(Normalized, MAE):
    """Normalized MAE: the mean absolute error as a fraction of a normalizer.

    Null where the normalizer is zero.
    """

    equation = "mae / normalizer"
    source = "defined here"

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return normalize(total_loss, rows, self.normalizer)


class WAPE(MAE):
    """Weighted absolute percentage error: all absolute error as a fraction of all volume.

    Null where all actuals are zero.
    """

    equation = "sum(|e|) / sum(|y|)"
    source = "utilsforecast `nd`"

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return normalize(total_loss, rows, "mean_abs")


class _AbsoluteErrorOrder(Metric):
    bounds = (0.0, math.inf)
    carries_nan = True


class MedAE(_AbsoluteErrorOrder):
    """Median absolute error: half of the predictions are closer than this."""

    name = "medae"
    equation = "median(|e|)"
    source = "scikit-learn `median_absolute_error`"
    accuracy: float | None = None
    """A relative error to allow, such as 0.01. It then merges, and takes any weight."""

    def check(self) -> None:
        require_accuracy(self.accuracy)

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.quantile("abs_error", rows.error.abs(), 0.5, self.accuracy)


class MaxError(_AbsoluteErrorOrder):
    """Maximum error: the largest absolute error of any row."""

    equation = "max(|e|)"
    source = "scikit-learn `max_error`"

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.max("abs_error", rows.error.abs())


class ErrorQuantile(_AbsoluteErrorOrder):
    """Error quantile: the absolute error that the given share of the rows stays within."""

    equation = "quantile(|e|)"
    source = "defined here"
    quantile: float
    """The share of the rows, from 0 to 1. Without `accuracy`, only 0.5 takes a weight."""
    accuracy: float | None = None
    """A relative error to allow, such as 0.01. It then merges, and takes any weight."""

    def check(self) -> None:
        require_fraction("quantile", self.quantile, closed=True)
        require_accuracy(self.accuracy)

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.quantile("abs_error", rows.error.abs(), float(self.quantile), self.accuracy)


class Within(Metric):
    """Hit rate: the share of predictions that are within a tolerance of the actual."""

    equation = "mean(|e| ≤ tolerance), or ≤ tolerance × |y| if relative"
    source = "defined here"
    direction = "higher"
    bounds = (0.0, 1.0)
    is_proportion = True
    tolerance: float
    """The largest error that counts as a hit."""
    relative: bool = False
    """Whether the tolerance is a fraction of the absolute actual."""

    def check(self) -> None:
        holds = is_number(self.tolerance) and self.tolerance >= 0
        require(holds, "tolerance", self.tolerance, "a number that is zero or more")
        require_choice("relative", self.relative, (False, True))

    def formula(self, rows: Rows) -> pl.Expr:
        # In Float64, 1.1 − 1.0 is more than 0.1. Allow for as much as rounding can add.
        epsilon = sys.float_info.epsilon
        tolerance = self.tolerance * (1 + 3 * epsilon)
        share, amount = (tolerance + epsilon, 0.0) if self.relative else (epsilon, tolerance)
        # Written as a difference, so that an infinite error misses an infinite actual too.
        is_hit = rows.error.abs() - rows.actual.abs() * share <= amount
        name = f"within_{describe(self.tolerance)}{'_relative' if self.relative else ''}"
        return rows.mean(name, is_hit.cast(pl.Float64))
