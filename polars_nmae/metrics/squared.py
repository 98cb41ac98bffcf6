"""Metrics of the squared error, and those that soften it for outliers."""

import math

import polars as pl

from polars_nmae.core.algebra import squared
from polars_nmae.core.errors import is_number, require
from polars_nmae.core.metric import ErrorLoss, Metric, describe
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.normalizers import Normalized, normalize


class MSE(ErrorLoss):
    """Mean squared error: large errors count much more than small ones."""

    equation = "mean(e²)"
    source = "scikit-learn `mean_squared_error`"

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "squared_error", squared(rows.error)


class RMSE(MSE):
    """Root mean squared error: a typical error in the unit of the data, in which large errors count more."""

    equation = "√mse"
    source = "scikit-learn `root_mean_squared_error`"
    root = True


class NRMSE(Normalized, RMSE):
    """Normalized RMSE: the root mean squared error as a fraction of a normalizer.

    Null where the normalizer is zero.
    """

    equation = "rmse / normalizer"
    source = "defined here"

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return normalize(rows.root(total_loss) * rows.weight().sqrt(), rows, self.normalizer)


class R2(Metric):
    """R²: 1 is perfect, 0 is as good as predicting the mean, and less than 0 is worse.

    It is also known as the Nash-Sutcliffe efficiency. Null where the actuals are all the same.
    """

    equation = "1 − mse / var(y)"
    source = "scikit-learn `r2_score`"
    direction = "higher"
    bounds = (-math.inf, 1.0)
    carries_nan = True

    def unexplained(self, rows: Rows) -> pl.Expr:
        return MSE().formula(rows)

    def formula(self, rows: Rows) -> pl.Expr:
        variance = rows.variance("actual", rows.actual)
        is_constant = rows.is_constant("actual", rows.actual)
        return 1 - rows.divide(self.unexplained(rows), variance, zero_if=is_constant)


class ExplainedVariance(R2):
    """Explained variance: like R², but a constant offset in the predictions costs nothing.

    Null where the actuals are all the same.
    """

    equation = "1 − var(e) / var(y)"
    source = "scikit-learn `explained_variance_score`"

    def unexplained(self, rows: Rows) -> pl.Expr:
        return rows.variance("error", rows.error)


class MSLE(ErrorLoss):
    """Mean squared log error: judges ratios more than differences, for values of 0 or more.

    NaN where an actual or a prediction is negative.
    """

    equation = "mean((log(1 + p) − log(1 + y))²)"
    source = "scikit-learn `mean_squared_log_error`"

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        loss = squared(rows.pred.log1p() - rows.actual.log1p())
        return "squared_log_error", rows.in_domain((rows.actual >= 0) & (rows.pred >= 0), loss)


class RMSLE(MSLE):
    """Root mean squared log error: roughly the typical relative error, for values of 0 or more.

    NaN where an actual or a prediction is negative.
    """

    equation = "√msle"
    source = "scikit-learn `root_mean_squared_log_error`"
    root = True


class Huber(ErrorLoss):
    """Huber loss: squared for errors up to delta and linear beyond, so outliers weigh less."""

    equation = "mean(e² / 2 if |e| ≤ delta, else delta × (|e| − delta / 2))"
    source = "SciPy `special.huber`"
    delta: float = 1.0
    """The absolute error at which the loss turns from squared to linear."""

    def check(self) -> None:
        require(is_number(self.delta) and self.delta > 0, "delta", self.delta, "a positive number")

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        size = rows.error.abs()
        capped = size.clip(upper_bound=float(self.delta))
        return f"huber_{describe(self.delta)}", capped * (size - capped * 0.5)


class LogCosh(ErrorLoss):
    """Log-cosh loss: a smooth blend of the squared error near zero and the absolute far off."""

    equation = "mean(log(cosh(e)))"
    source = "polarbearings `log_cosh_loss`"

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        # Past 20 the curve is a line to Float64 precision, and cosh would soon overflow.
        # The sinh form keeps the digits that log(cosh(e)) loses for tiny errors.
        size = rows.error.abs()
        capped = size.clip(upper_bound=20.0)
        return "log_cosh", (2 * squared((capped * 0.5).sinh())).log1p() + (size - capped)
