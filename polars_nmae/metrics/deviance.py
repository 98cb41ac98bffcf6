"""Deviances, which suit counts, amounts and other skewed targets."""

import polars as pl

from polars_nmae.core.errors import is_number, require
from polars_nmae.core.metric import ErrorLoss, describe
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.squared import MSE


class TweedieDeviance(ErrorLoss):
    """Mean Tweedie deviance: squared error at power 0, Poisson at 1 and gamma at 2.

    Unless the power is 0, it is NaN where a prediction is not positive. It is also NaN where an
    actual is negative (from power 1) or zero (from power 2).
    """

    equation = "mean(2 × (y^(2−k) / ((1−k)(2−k)) − y × p^(1−k) / (1−k) + p^(2−k) / (2−k)))"
    source = "scikit-learn `mean_tweedie_deviance`"
    power: float
    """The power k: at most 0, or at least 1. Poisson is 1 and gamma is 2."""

    def check(self) -> None:
        holds = is_number(self.power) and not 0 < self.power < 1
        require(holds, "power", self.power, "at most 0 or at least 1 (1 is Poisson, 2 is gamma)")

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        y, p, k = rows.actual, rows.pred, float(self.power)
        if k == 0:
            return MSE().loss(rows)
        if k == 1:
            half = pl.when(y == 0).then(p).otherwise(y * (y / p).log() + (p - y))
        elif k == 2:
            half = y / p - (y / p).log() - 1
        else:
            from_actual = y.clip(lower_bound=0).pow(2 - k) / ((1 - k) * (2 - k))
            half = from_actual + p.pow(1 - k) * (p / (2 - k) - y / (1 - k))
        valid = p > 0 if k < 0 else (p > 0) & (y >= 0 if k < 2 else y > 0)
        # Rounding can take an exact prediction's deviance just below zero.
        return f"tweedie_{describe(k)}", rows.in_domain(valid, 2 * half.clip(lower_bound=0))
