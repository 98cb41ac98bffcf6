"""Metrics of forecast quantiles and intervals."""

import operator
from collections.abc import Mapping

import polars as pl

from polars_nmae.core.algebra import folded
from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_fraction
from polars_nmae.core.metric import Metric, column, describe
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.base import ErrorLoss
from polars_nmae.metrics.normalizers import normalize


def _pinball(error: pl.Expr, quantile: float) -> pl.Expr:
    return error * pl.when(error > 0).then(1.0 - quantile).otherwise(-float(quantile))


class Pinball(ErrorLoss):
    """Pinball loss: the error of a forecast quantile, with each side priced by the quantile."""

    equation = "mean((1 − quantile) × e if e > 0, else quantile × |e|)"
    source = "scikit-learn `mean_pinball_loss`"
    quantile: float
    """The quantile that the prediction forecasts, from 0 to 1."""

    def check(self) -> None:
        require_fraction("quantile", self.quantile, closed=True)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return f"pinball_{describe(self.quantile)}", _pinball(rows.error, self.quantile)


class _OfInterval(Metric):
    lower: Input = column(kw_only=False)
    """The lower end of each interval."""
    upper: Input = column(kw_only=False)
    """The upper end."""


class Coverage(_OfInterval):
    """Coverage: the share of actuals inside the interval, which should match its level.

    Both ends belong to the interval. One whose lower end is above its upper covers nothing.
    """

    equation = "mean(lower ≤ y ≤ upper)"
    source = "utilsforecast `coverage`"
    direction = "none"
    bounds = (0.0, 1.0)
    is_proportion = True

    def formula(self, rows: Rows) -> pl.Expr:
        inside = (rows["lower"] <= rows.actual) & (rows.actual <= rows["upper"])
        return rows.mean("covered", inside.cast(pl.Float64))


class IntervalWidth(_OfInterval):
    """Interval width: how wide the intervals are on average; narrow is good at equal coverage.

    An interval whose lower end is above its upper has a negative width.
    """

    equation = "mean(upper − lower)"
    source = "defined here"

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("width", rows["upper"] - rows["lower"])


class IntervalScore(_OfInterval, ErrorLoss):
    """Interval (Winkler) score: the width, plus a penalty for how far actuals fall outside."""

    equation = "mean(upper − lower + 2 / (1 − level) × distance of y from the interval)"
    source = "scores `continuous.interval_score`"
    carries_nan = False
    level: float
    """The share of actuals that the interval is meant to hold, such as 0.8."""

    def check(self) -> None:
        require_fraction("level", self.level)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        lower, upper = rows["lower"], rows["upper"]
        outside = (lower - rows.actual).clip(0) + (rows.actual - upper).clip(0)
        loss = upper - lower + 2 / (1 - self.level) * outside
        return f"interval_score_{describe(self.level)}", loss


class CRPS(ErrorLoss):
    """Continuous ranked probability score, from quantiles: the MAE of a whole distribution.

    It is the weighted interval score (WIS) of forecast hubs. Compare models on the same quantiles.
    """

    equation = "2 × the mean of the pinball losses of the quantiles"
    source = "utilsforecast `mqloss`, doubled"
    carries_nan = False
    quantiles: Mapping[float, Input] = column(kw_only=False)
    """The forecast of each quantile, as in `{0.1: "low", 0.5: "median", 0.9: "high"}`."""

    def check(self) -> None:
        holds = isinstance(self.quantiles, Mapping) and len(self.quantiles) > 0
        require(holds, "quantiles", self.quantiles, "a mapping such as {0.1: 'q10', 0.9: 'q90'}")
        for quantile in self.quantiles:
            require_fraction("each key of quantiles", quantile, closed=True)
        object.__setattr__(self, "quantiles", dict(sorted(self.quantiles.items())))

    def inputs(self) -> dict[str, Input]:
        return {f"q{describe(quantile)}": value for quantile, value in self.quantiles.items()}

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        pairs = zip(self.inputs(), self.quantiles, strict=True)
        losses = [_pinball(rows[role] - rows.actual, quantile) for role, quantile in pairs]
        return "crps", folded(operator.add, losses) * (2 / len(losses))


class ScaledCRPS(CRPS):
    """Scaled CRPS: the CRPS as a fraction of the mean size of the actuals.

    Null where all actuals are zero.
    """

    equation = "crps / mean(|y|)"
    source = "utilsforecast `scaled_crps`"

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return normalize(total_loss, rows, "mean_abs")
