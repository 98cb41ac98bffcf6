"""Metrics of forecast quantiles and intervals."""

import math
import operator
from collections.abc import Mapping
from functools import reduce

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_fraction
from polars_nmae.core.metric import Metric, column, describe
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.base import ErrorLoss
from polars_nmae.metrics.normalizers import normalize

__all__ = ["CRPS", "Coverage", "IntervalScore", "IntervalWidth", "Pinball", "ScaledCRPS"]


def _pinball(error: pl.Expr, quantile: float) -> pl.Expr:
    return error * pl.when(error > 0).then(1.0 - quantile).otherwise(-float(quantile))


class Pinball(ErrorLoss):
    """Pinball loss: the error of a forecast quantile, with each side priced by the quantile."""

    equation = "mean((1 − quantile) × e if e > 0, else quantile × |e|)"
    source = "scikit-learn `mean_pinball_loss`"
    quantile: float

    def check(self) -> None:
        require_fraction("quantile", self.quantile, closed=True)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return f"pinball_{describe(self.quantile)}", _pinball(rows.error, self.quantile)


class _OfInterval(Metric):
    lower: Input = column(kw_only=False)
    upper: Input = column(kw_only=False)

    @staticmethod
    def if_ordered(values: pl.Expr, rows: Rows) -> pl.Expr:
        return rows.in_domain(rows["lower"] <= rows["upper"], values)


class Coverage(_OfInterval):
    """Coverage: the share of actuals inside the interval, which should match its level."""

    equation = "mean(lower ≤ y ≤ upper)"
    source = "utilsforecast `coverage`"
    direction = "none"
    bounds = (0.0, 1.0)

    def formula(self, rows: Rows) -> pl.Expr:
        inside = (rows["lower"] <= rows.actual) & (rows.actual <= rows["upper"])
        return rows.mean("covered", self.if_ordered(inside.cast(pl.Float64), rows))


class IntervalWidth(_OfInterval):
    """Interval width: how wide the intervals are on average; narrow is good at equal coverage."""

    equation = "mean(upper − lower)"
    source = "defined here"
    bounds = (0.0, math.inf)

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("width", self.if_ordered(rows["upper"] - rows["lower"], rows))


class IntervalScore(_OfInterval, ErrorLoss):
    """Interval (Winkler) score: the width, plus a penalty for how far actuals fall outside."""

    equation = "mean(upper − lower + 2 / (1 − level) × distance of y from the interval)"
    source = "scores `continuous.interval_score`"
    carries_nan = False
    level: float

    def check(self) -> None:
        require_fraction("level", self.level)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        lower, upper = rows["lower"], rows["upper"]
        outside = (lower - rows.actual).clip(0) + (rows.actual - upper).clip(0)
        loss = upper - lower + 2 / (1 - self.level) * outside
        return f"interval_score_{describe(self.level)}", self.if_ordered(loss, rows)


class CRPS(ErrorLoss):
    """Continuous ranked probability score, from quantiles: the MAE of a whole distribution."""

    equation = "2 × the mean of the pinball losses of the quantiles"
    source = "utilsforecast `mqloss`, doubled"
    carries_nan = False
    quantiles: Mapping[float, Input] = column(kw_only=False)

    def check(self) -> None:
        holds = isinstance(self.quantiles, Mapping) and len(self.quantiles) > 0
        require(holds, "quantiles", self.quantiles, "a mapping such as {0.1: 'q10', 0.9: 'q90'}")
        for quantile in self.quantiles:
            require_fraction("each key of quantiles", quantile)
        object.__setattr__(self, "quantiles", dict(sorted(self.quantiles.items())))

    def inputs(self) -> dict[str, Input]:
        return {f"q{describe(quantile)}": value for quantile, value in self.quantiles.items()}

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        pairs = zip(self.inputs(), self.quantiles, strict=True)
        losses = [_pinball(rows[role] - rows.actual, quantile) for role, quantile in pairs]
        return "crps", reduce(operator.add, losses) * (2 / len(losses))


class ScaledCRPS(CRPS):
    """Scaled CRPS: the CRPS as a fraction of the mean size of the actuals."""

    equation = "crps / mean(|y|)"
    source = "utilsforecast `scaled_crps`"

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return normalize(total_loss, rows, "mean_abs")
