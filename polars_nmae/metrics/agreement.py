"""Metrics of how well predictions and actuals move together."""

import math

import polars as pl

from polars_nmae.core.algebra import squared
from polars_nmae.core.metric import Metric
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.signed import Bias, NBias


def _covariance(rows: Rows) -> pl.Expr:
    return rows.covariance("actual", rows.actual, "pred", rows.pred)


def _variances(rows: Rows) -> tuple[pl.Expr, pl.Expr]:
    return rows.variance("actual", rows.actual), rows.variance("pred", rows.pred)


def _either_is_constant(rows: Rows) -> pl.Expr:
    return rows.is_constant("actual", rows.actual) | rows.is_constant("pred", rows.pred)


class _Agreement(Metric):
    direction = "higher"
    bounds = (-1.0, 1.0)
    carries_nan = True


class Pearson(_Agreement):
    """Pearson correlation: how nearly predictions and actuals lie on some straight line.

    Null where the actuals, or the predictions, are all the same.
    """

    equation = "cov(y, p) / (std(y) × std(p))"
    source = "SciPy `stats.pearsonr`"

    def formula(self, rows: Rows) -> pl.Expr:
        actual, pred = _variances(rows)
        spread = actual.sqrt() * pred.sqrt()
        correlation = rows.divide(_covariance(rows), spread, zero_if=_either_is_constant(rows))
        return correlation.clip(-1, 1)


class Spearman(_Agreement):
    """Spearman correlation: how well the predictions put the rows in the right order.

    Null where the actuals, or the predictions, are all the same. It takes no weight.
    """

    equation = "pearson(rank(y), rank(p))"
    source = "SciPy `stats.spearmanr`"
    carries_nan = False

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.rank_correlation("actual_pred", rows.actual, rows.pred)


class CCC(_Agreement):
    """Concordance correlation: how nearly predictions equal actuals, not merely follow them.

    Null where all actuals and predictions are one and the same number.
    """

    equation = "2 × cov(y, p) / (var(y) + var(p) + bias²)"
    source = "yardstick `ccc(bias = TRUE)`"

    def formula(self, rows: Rows) -> pl.Expr:
        actual, pred = _variances(rows)
        bias = Bias().formula(rows)
        all_equal = (
            rows.is_constant("actual", rows.actual)
            & rows.is_constant("pred", rows.pred)
            & (rows.min("actual", rows.actual) == rows.min("pred", rows.pred))
        )
        spread = actual + pred + squared(bias)
        return rows.divide(2 * _covariance(rows), spread, zero_if=all_equal).clip(-1, 1)


class KGE(_Agreement):
    """Kling-Gupta efficiency: 1 means the right correlation, spread and mean all at once.

    This is the form of 2009. Null where the actuals, or the predictions, are all the same, and
    where the mean actual is zero.
    """

    equation = "1 − √((pearson − 1)² + (std(p) / std(y) − 1)² + (mean(p) / mean(y) − 1)²)"
    source = "scores `continuous.kge`"
    bounds = (-math.inf, 1.0)

    def formula(self, rows: Rows) -> pl.Expr:
        actual, pred = _variances(rows)
        correlation_gap = Pearson().formula(rows) - 1
        spread_gap = (pred / actual).sqrt() - 1
        mean_gap = NBias().formula(rows)
        return 1 - (squared(correlation_gap) + squared(spread_gap) + squared(mean_gap)).sqrt()
