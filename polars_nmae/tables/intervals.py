"""Confidence intervals for any formula: the delta method, or order statistics for a quantile."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement, starmap

import polars as pl

from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Statistic, total_weight
from polars_nmae.tables.scores import Score
from polars_nmae.tables.student import critical_value
from polars_nmae.tables.units import Units

_SIDES = {"low": -1, "high": 1}
# The step of the numerical derivative, as a share of how much a statistic varies.
_STEP = 1e-4


@dataclass(frozen=True)
class Estimate(Score):
    """A score with its columns "error" (standard error), "df", "low" and "high"."""

    level: float
    units: Units

    def statistics(self, trace: Trace) -> Iterable[Statistic]:
        yield from super().statistics(trace)
        drivers = trace.drivers
        if quantile := _sole_quantile(drivers):
            yield from (self._quantile_bound(quantile, side) for side in _SIDES)
        elif self._has_standard_error(drivers):
            pairs = combinations_with_replacement([*drivers, total_weight(trace.scope)], 2)
            products = [
                *starmap(self.units.product, pairs),
                self.units.squared_weights(trace.scope),
            ]
            yield from (product for product in products if product.known_factor() is None)

    def steps(self, trace: Trace) -> list[dict[str, pl.Expr]]:
        drivers = trace.drivers
        if quantile := _sole_quantile(drivers):
            steps = [self._order_statistic_bounds(trace, quantile)]
        elif self._has_standard_error(drivers):
            steps = self._delta_method(trace, drivers)
        else:
            steps = [dict.fromkeys(map(self.name, [*_SIDES, "error", "df"]), _NULL)]
        return [*super().steps(trace), *steps]

    def _has_standard_error(self, drivers: list[Statistic]) -> bool:
        can_lag = self.units.horizon == 1 or all(s.mergeable for s in drivers)
        return can_lag and all(statistic.has_terms for statistic in drivers)

    def _delta_method(self, trace: Trace, drivers: list[Statistic]) -> list[dict[str, pl.Expr]]:
        weight = total_weight(trace.scope)
        slope = {s.name: self.column(f"slope of {s.name}") for s in drivers}
        # This slope centres each unit's terms on its share of the weight.
        weight_slope = -sum(slope[s.name] * s.sum_of_terms() for s in drivers) / weight.column
        slope[weight.name] = weight_slope
        variance = pl.sum_horizontal(
            (
                (1 if a is b else 2) * slope[a.name] * slope[b.name] * product.value()
                for a, b in combinations_with_replacement([*drivers, weight], 2)
                for product in [self.units.product(a, b)]
            ),
            ignore_nulls=False,
        )
        count = self.units.effective_count(trace.scope)
        # Rounding alone can make a variance negative, but so can autocovariances, and then
        # there is no estimate.
        variance = (
            variance.clip(0) if self.units.horizon == 1 else pl.when(variance >= 0).then(variance)
        )
        error = (variance * self.units.small_sample_factor(count)).sqrt()
        degrees = pl.when(self.units.are_enough(count)).then(count - 1)
        least, most = self.metric.bounds
        # A score outside its metric's declared range has no place on the interval's scale.
        is_in_range = self.column().is_between(least - 1e-9, most + 1e-9) | self.column().is_nan()
        critical = f"critical value{trace.scope.suffix}"
        bounds = _within_range(
            self.column(),
            self.column("error") * pl.col(critical),
            self.metric.bounds,
            unseen_share=1 - ((1 - self.level) / 2) ** (1 / count),
        )
        return [
            {self.name(f"slope of {s.name}"): self._slope(trace, s) for s in drivers},
            {
                self.name("error"): pl.when(degrees.is_not_null()).then(error),
                self.name("df"): degrees,
                critical: critical_value(self.level, degrees),
            },
            {
                self.name(side): pl.when(self.column("error").is_not_null(), is_in_range).then(
                    bound
                )
                for side, bound in zip(_SIDES, bounds, strict=True)
            },
        ]

    def _slope(self, trace: Trace, statistic: Statistic) -> pl.Expr:
        step = _STEP * self.units.product(statistic, statistic).value().abs().sqrt()
        above, below = statistic.column + step, statistic.column - step
        rise = trace.moved(statistic.name, above) - trace.moved(statistic.name, below)
        return pl.when(above == below).then(0.0).otherwise(rise / (above - below))

    def _quantile_bound(self, quantile: Quantile, side: str) -> "_QuantileBound":
        key = f"{quantile.key} {side}"
        return _QuantileBound(quantile.scope, key, quantile, _SIDES[side], self.level, self.units)

    def _order_statistic_bounds(self, trace: Trace, quantile: Quantile) -> dict[str, pl.Expr]:
        ends = [
            trace.moved(quantile.name, self._quantile_bound(quantile, s).column) for s in _SIDES
        ]
        known = pl.all_horizontal(value.is_not_null() for value in (self.column(), *ends))
        bounds = (pl.min_horizontal(ends), pl.max_horizontal(ends))
        return {
            self.name(side): pl.when(self.column().is_nan()).then(math.nan).when(known).then(bound)
            for side, bound in zip(_SIDES, bounds, strict=True)
        }


_NULL = pl.lit(None, pl.Float64)


def _sole_quantile(drivers: list[Statistic]) -> Quantile | None:
    return drivers[0] if len(drivers) == 1 and isinstance(drivers[0], Quantile) else None


@dataclass(frozen=True, eq=False)
class _QuantileBound(Statistic):
    """The order statistic at one end of an interval for the quantile's level (Woodruff)."""

    quantile: Quantile
    side: int
    level: float
    units: Units

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        squared_total = self.scope.weight_sum().pow(2)
        count = rows = squared_total / self.scope.weight_sum(2)
        error, degrees = self.quantile.level_error(), pl.lit(math.inf)
        if self.units.cluster:
            count = squared_total / self.units.sum_of_squares(self.scope.row_weights())
            variance = self.units.sum_of_squares(self.quantile.level_terms())
            clustered = (variance * self.units.small_sample_factor(count)).sqrt()
            error, degrees = pl.max_horizontal(error, clustered), count - 1
        margin = critical_value(self.level, degrees) * error + 0.5 / rows
        level = self.quantile.level + self.side * margin
        is_usable = level.is_between(0, 1) & self.units.are_enough(count)
        return pl.when(is_usable).then(self.quantile.at(level))


def _within_range(
    score: pl.Expr, margin: pl.Expr, bounds: tuple[float, float], unseen_share: pl.Expr
) -> tuple[pl.Expr, pl.Expr]:
    """Lay the margin out on a scale that has no ends: log for one finite bound, logit for two."""
    least, most = bounds
    if math.isinf(least) and math.isinf(most):
        return score - margin, score + margin
    if math.isinf(least):
        high, low = _within_range(-score, margin, (-most, math.inf), unseen_share)
        return -low, -high
    above = (score - least).clip(0)
    if math.isinf(most):
        factor = pl.when(above == 0).then(1.0).otherwise((margin / above).exp())
        return least + above / factor, least + above * factor
    span, below = most - least, (most - score).clip(0)
    factor = (margin * span / (above * below)).exp()
    # At either end all units agree and the margin is zero, yet some may have gone unseen.
    low = pl.when(below == 0).then(1 - unseen_share).when(above == 0).then(0.0)
    high = pl.when(above == 0).then(unseen_share).when(below == 0).then(1.0)
    return (
        least + span * low.otherwise(above / (above + below * factor)),
        least + span * high.otherwise(above / (above + below / factor)),
    )
