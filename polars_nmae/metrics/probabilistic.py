"""Metrics of forecast quantiles and intervals."""

import operator
from collections.abc import Collection, Mapping
from dataclasses import field, replace
from typing import Self

import polars as pl

from polars_nmae.core.algebra import tree_reduce
from polars_nmae.core.columns import OR_POINT, Input, quantile_template
from polars_nmae.core.errors import listed, require, require_fraction
from polars_nmae.core.metric import ErrorLoss, Metric, column, describe
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.normalizers import normalize
from polars_nmae.metrics.scaled import MASE_SCALE, Scaled


def _pinball(error: pl.Expr, quantile: float) -> pl.Expr:
    return error * pl.when(error > 0).then(1.0 - quantile).otherwise(-float(quantile))


class Pinball(ErrorLoss):
    """Pinball loss: the error of a forecast quantile, weighted by the side that it falls on."""

    equation = "mean((1 − quantile) × e if e > 0, else quantile × |e|)"
    source = "scikit-learn `mean_pinball_loss`"
    quantile: float
    """The quantile that is forecast, from 0 to 1."""
    forecast: Input | None = column(default=None, kw_only=True)
    """Its forecast. A table takes the model's column for that quantile, or else the prediction."""

    def check(self) -> None:
        require_fraction("quantile", self.quantile, closed=True)

    def inputs(self) -> dict[str, Input]:
        return {OR_POINT if role == "forecast" else role: v for role, v in super().inputs().items()}

    def with_quantiles(self, levels: Mapping[str, Collection[float]]) -> Self:
        has_column = any(round(self.quantile, 10) in own for own in levels.values())
        if self.forecast is not None or not has_column:
            return self
        return replace(self, forecast=quantile_template(self.quantile))

    @property
    def needs_point(self) -> bool:
        return self.forecast is None

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        error = rows.error if self.forecast is None else rows[OR_POINT] - rows.actual
        return f"pinball_{describe(self.quantile)}", _pinball(error, self.quantile)


class ScaledPinball(Scaled, Pinball):
    """Scaled pinball loss: the pinball loss in units of each series' past seasonal changes.

    Rows whose scale is zero or null are left out.
    """

    equation = "mean(pinball loss / scale)"
    source = "utilsforecast `scaled_quantile_loss`"
    scale: Input = column(default=MASE_SCALE, kw_only=True)
    """The mean absolute seasonal change of each row's series. `History` supplies the default."""

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        name, loss = super().loss(rows)
        return f"scaled_{name}", loss / rows["scale"].abs()


class Below(Metric):
    """Share below: the share of actuals at or under the forecast, which should match its quantile."""

    equation = "mean(y ≤ p)"
    source = "utilsforecast `calibration`"
    direction = "none"
    bounds = (0.0, 1.0)
    is_proportion = True
    quantile: float | None = None
    """In a table, take the model's column for this quantile in place of the prediction."""

    def check(self) -> None:
        if self.quantile is not None:
            require_fraction("quantile", self.quantile, closed=True)

    def inputs(self) -> dict[str, Input]:
        return {} if self.quantile is None else {"forecast": quantile_template(self.quantile)}

    @property
    def needs_point(self) -> bool:
        return self.quantile is None

    def formula(self, rows: Rows) -> pl.Expr:
        forecast = rows.pred if self.quantile is None else rows["forecast"]
        return rows.mean("below", (rows.actual <= forecast).cast(pl.Float64))


class _OfInterval(Metric):
    lower: Input | None = column(default=None, kw_only=False)
    """The lower end of each interval."""
    upper: Input | None = column(default=None, kw_only=False)
    """The upper end."""
    level: float | None = None
    """The share of actuals that the interval should hold. A table finds the ends from it."""
    needs_point = False

    def check(self) -> None:
        if self.level is not None:
            require_fraction("level", self.level)
        if (self.lower is None) != (self.upper is None) or (self.lower is None and not self.level):
            call = f"pn.{type(self).__name__}(level=0.8)"
            raise ValueError(f"{self.name} needs level=, as in {call}, or both lower= and upper=")

    def inputs(self) -> dict[str, Input]:
        if self.lower is not None or self.level is None:
            return super().inputs()
        tail = (1 - self.level) / 2
        return {"lower": quantile_template(tail), "upper": quantile_template(1 - tail)}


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
    level: float = field()
    """The share of actuals that the interval is meant to hold, such as 0.8."""

    def check(self) -> None:
        require_fraction("level", self.level)
        super().check()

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
    quantiles: Mapping[float, Input] | None = column(default=None, kw_only=False)
    """The forecast of each quantile, as in `{0.1: "low", 0.5: "median", 0.9: "high"}`."""
    needs_point = False

    def check(self) -> None:
        if self.quantiles is None:
            return
        holds = isinstance(self.quantiles, Mapping) and len(self.quantiles) > 0
        require(holds, "quantiles", self.quantiles, "a mapping such as {0.1: 'q10', 0.9: 'q90'}")
        for quantile in self.quantiles:
            require_fraction("each key of quantiles", quantile, closed=True)
        object.__setattr__(self, "quantiles", dict(sorted(self.quantiles.items())))

    def inputs(self) -> dict[str, Input]:
        return {
            f"q{describe(quantile)}": value for quantile, value in (self.quantiles or {}).items()
        }

    def with_quantiles(self, levels: Mapping[str, Collection[float]]) -> Self:
        found = {pred: sorted(own) for pred, own in levels.items() if own}
        if self.quantiles is not None or not found:
            return self
        (first, shared), *others = found.items()
        for pred, own in others:
            if own != shared:
                raise ValueError(
                    f"{self.label} of different quantiles cannot be compared: {first!r} has "
                    f"{listed(shared)} and {pred!r} has {listed(own)}; drop the extra columns"
                )
        return replace(self, quantiles={level: quantile_template(level) for level in shared})

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        if self.quantiles is None:
            raise ValueError(
                f"{self.label} needs quantile forecasts: in a table, columns such as <pred>-q0.1 or "
                f"<pred>-lo-80, or else pn.{type(self).__name__}({{0.1: 'low', 0.9: 'high'}})"
            )
        pairs = zip(self.inputs(), self.quantiles, strict=True)
        losses = [_pinball(rows[role] - rows.actual, quantile) for role, quantile in pairs]
        return "crps", tree_reduce(operator.add, losses) * (2 / len(losses))


class ScaledCRPS(CRPS):
    """Scaled CRPS: the CRPS as a fraction of the mean absolute actual.

    Null where all actuals are zero.
    """

    equation = "crps / mean(|y|)"
    source = "utilsforecast `scaled_crps`"

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return normalize(total_loss, rows, "mean_abs")
