"""Scores with an interval or a test, for any formula and any units."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.scoring import Score, Step, Trace
from polars_nmae.core.statistics import Statistic, Sum, total_weight
from polars_nmae.uncertainty.intervals import for_skew, within_range
from polars_nmae.uncertainty.moments import moments, spread_of_rows
from polars_nmae.uncertainty.quantiles import Ladder, level_trace
from polars_nmae.uncertainty.student import critical_value, two_sided_p_value
from polars_nmae.uncertainty.units import Units

if TYPE_CHECKING:
    from polars_nmae.uncertainty.dependent import UnitTotals

_SIDES = ("low", "high")
_SPREAD = ("variance", "degrees", "units", "skew")


@dataclass(frozen=True)
class Estimate(Score):
    """A score with the further columns "low", "high", "error", "degrees", "units" and "times".

    The variance comes from the delta method: each unit's terms, times the score's slopes.
    """

    confidence: float
    units: Units

    def statistics(self, trace: Trace) -> Iterable[Statistic]:
        yield from super().statistics(trace)
        if (linear := _linear(trace)) is None:
            return
        yield from linear.statistics.values()
        if ladder := self._ladder(trace):
            yield ladder
        elif self.units.are_rows:
            yield from moments(linear, with_skew=self._is_skewed)
        if self.units.time is not None and not self.units.cluster:
            yield from _signed_errors(trace)

    @property
    def unit_columns(self) -> list[str]:
        return self.units.columns

    def drivers(self, trace: Trace) -> list[Statistic]:
        linear = _linear(trace)
        return [] if linear is None else linear.drivers

    def from_units(self, trace: Trace, totals: "UnitTotals") -> Step:
        from polars_nmae.uncertainty.dependent import Spread, rows_unless_blocks_differ

        if (linear := _linear(trace)) is None:
            return {}
        spread = totals.spread(linear, self.units, with_skew=self._is_skewed)
        if self.units.block is not None:
            table = totals.segments
            for step in spread_of_rows(linear, str, with_skew=self._is_skewed):
                table = table.with_columns(**step)
            of_rows = Spread(*(table[part].to_numpy() for part in _SPREAD))
            spread = rows_unless_blocks_differ(of_rows, spread)
        elif self.units.time is not None and self.units.horizon is None:
            spread.degrees[totals.is_too_persistent(trace, self.units, _signed_errors(trace))] = (
                math.nan
            )
        columns = {self.name(part): pl.lit(pl.Series(getattr(spread, part))) for part in _SPREAD}
        if self.units.time is not None:
            columns[self.name("times")] = pl.lit(pl.Series(totals.times(trace, self.units)))
        return columns | {self.name("degrees"): columns[self.name("degrees")].fill_nan(None)}

    def steps(self, trace: Trace) -> list[Step]:
        steps = super().steps(trace)
        if self.units.time is None or _linear(trace) is None:
            steps[0][self.name("times")] = _NULL
        if (linear := _linear(trace)) is None:
            return [
                *steps,
                dict.fromkeys(map(self.name, [*_SIDES, "error", "degrees", "units"]), _NULL),
            ]
        if ladder := self._ladder(trace):
            return [*steps, self._order_statistics(trace, ladder, linear.drivers[0].column)]
        if not self.units.columns:
            steps += spread_of_rows(trace, self.name, with_skew=self._is_skewed)
        return [*steps, self._standard_error(), self._interval(trace)]

    @property
    def _is_skewed(self) -> bool:
        return self.metric.is_mean_loss

    def _standard_error(self) -> Step:
        variance, score = self.column("variance"), self.column()
        # Units that all agree say nothing on how far the next one may lie.
        is_evidence = (variance > 0) | self._needs_no_variance()
        if self.metric.is_proportion:
            binomial = score * (1 - score) / self.column("n")
            variance = pl.when(variance < binomial).then(binomial).otherwise(variance)
        degrees = self.column("degrees")
        return {
            self.name("error"): pl.when(is_evidence, degrees.is_not_null()).then(variance.sqrt()),
            self.name("critical"): critical_value(self.confidence, degrees),
        }

    def _needs_no_variance(self) -> pl.Expr:
        return pl.lit(self.metric.is_proportion)

    def _interval(self, trace: Trace) -> Step:
        score, error, critical = map(self.column, ("score", "error", "critical"))
        least, most = self.metric.bounds
        unseen_share = 1 - ((1 - self.confidence) / 2) ** (1 / self.column("units"))
        low, high = within_range(score, error * critical, (least, most), unseen_share)
        if self._is_skewed:
            # Hall's interval alone is too short where the tails are heavy on both sides.
            below, above = for_skew(score, error, critical, self.column("skew"))
            low = pl.min_horizontal(low, below.clip(least))
            high = pl.max_horizontal(high, above.clip(upper_bound=most))
            # Fieller: a ratio has no upper bound if its denominator may be zero.
            is_unbounded = trace.mostly_cancels & (error * critical >= score)
            low = pl.when(is_unbounded).then(least).otherwise(low)
            high = pl.when(is_unbounded).then(most).otherwise(high)
        # A score outside its metric's declared range has no place on the interval's scale.
        is_known = error.is_not_null() & score.is_between(least - 1e-9, most + 1e-9)
        return self._ends(is_known, low, high)

    def _ladder(self, trace: Trace) -> Ladder | None:
        if (quantile := _sole_quantile(trace)) is None:
            return None
        return Ladder.of(quantile, self.confidence, rows_are_units=self.units.are_rows)

    def _order_statistics(self, trace: Trace, ladder: Ladder, level_error: pl.Expr) -> Step:
        quantile, is_known = ladder.quantile, self.column().is_not_null()
        if self.units.are_rows:
            margin, units = level_error, quantile.level * (1 - quantile.level) / level_error.pow(2)
            critical, degrees = pl.lit(ladder.normal), units - 1
        else:
            degrees = self.column("degrees")
            critical = critical_value(self.confidence, degrees)
            margin = critical * pl.max_horizontal(self.column("variance").sqrt(), level_error)
            units = self.column("units")
        ends = [trace.moved(quantile.name, end) for end in ladder.ends(margin, level_error)]
        is_known &= ends[0].is_not_null() & ends[1].is_not_null()
        interval = self._ends(is_known, pl.min_horizontal(ends), pl.max_horizontal(ends))
        error = pl.when(is_known).then((ends[1] - ends[0]).abs() / (2 * critical))
        parts = {"units": units, "degrees": pl.when(is_known).then(degrees), "error": error}
        return interval | {self.name(part): value for part, value in parts.items()}

    def _ends(self, is_known: pl.Expr, *ends: pl.Expr) -> Step:
        return {
            self.name(side): pl.when(self.column().is_nan()).then(math.nan).when(is_known).then(end)
            for side, end in zip(_SIDES, ends, strict=True)
        }


@dataclass(frozen=True)
class PairedTest(Estimate):
    """A difference of two models, whose first driver is the sum of the extra loss.

    It adds "statistic" and "p_value", from the same error as the interval, and "wins".
    """

    def statistics(self, trace: Trace) -> Iterable[Statistic]:
        yield from super().statistics(trace)
        if self.units.are_rows:
            yield _signs(trace)

    def from_units(self, trace: Trace, totals: "UnitTotals") -> Step:
        columns = super().from_units(trace, totals)
        if not self.units.are_rows:
            wins = totals.share_below_zero(trace.drivers[0], self.units)
            columns[self.name("wins")] = pl.lit(pl.Series(wins))
        return columns

    def steps(self, trace: Trace) -> list[Step]:
        steps, score, wins = super().steps(trace), self.column(), self.column("wins")
        if self.units.are_rows:
            wins = (1 - _signs(trace).column / total_weight(trace.scope).column) / 2
        error = self.column("error")
        statistic = pl.when(score == 0, error.is_not_null()).then(0.0).otherwise(score / error)
        return [
            *steps,
            {
                self.name("wins"): pl.when(score.is_nan())
                .then(score)
                .when(score.is_not_null())
                .then(wins),
                self.name("statistic"): statistic,
                self.name("p_value"): two_sided_p_value(statistic, self.column("degrees")),
            },
        ]

    def _needs_no_variance(self) -> pl.Expr:
        return self.column() == 0  # identical predictions


_NULL = pl.lit(None, pl.Float64)


def n_units(estimates: Iterable[Score]) -> pl.Expr:
    """The effective number of independent units: the fewest behind any of the estimates."""
    counts = (pl.when(e.column().is_not_null()).then(e.column("units")) for e in estimates)
    return pl.min_horizontal(counts).fill_nan(None).round(1).alias("n_units")


def _sole_quantile(trace: Trace) -> Quantile | None:
    match trace.drivers:
        case [Quantile() as quantile]:
            return quantile
    return None


def _linear(trace: Trace) -> Trace | None:
    """The score whose variance is needed; None if it rests on an extreme, which has none."""
    if quantile := _sole_quantile(trace):
        return level_trace(quantile)
    return trace if trace.is_smooth else None


def _signs(trace: Trace) -> Statistic:
    return Sum(trace.scope, "sum of signs", trace.drivers[0].operands[0].sign())


def _signed_errors(trace: Trace) -> list[Statistic]:
    inputs = trace.scope.inputs
    return [
        Sum(trace.scope, f"sum_{role.removesuffix('pred')}error", values - inputs["actual"])
        for role, values in inputs.items()
        if role.endswith("pred")
    ]
