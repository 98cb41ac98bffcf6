"""The inputs and reducers that a metric's formula is written with."""

import math
from dataclasses import dataclass, field

import polars as pl

from polars_nmae.core.algebra import null_if
from polars_nmae.core.order_statistics import Quantile, RankCorrelation
from polars_nmae.core.scope import Scope
from polars_nmae.core.sketches import BinnedQuantile, Sketch
from polars_nmae.core.statistics import (
    Comoment,
    Count,
    Extreme,
    PerRow,
    Reader,
    Statistic,
    Sum,
    own_column,
    total_weight,
)

ROUNDING_NOISE = 1e-6
"""A mean of at most this share of the mean absolute value counts as zero."""


class WeightRefusedError(ValueError):
    """A reducer that has no agreed weighted form met a weight."""


@dataclass
class Usage:
    """The statistics that a formula read, and how it used them."""

    statistics: list[Statistic] = field(default_factory=list)
    tested_for_zero: set[str] = field(default_factory=set)
    """The statistics in which rounding residue would pass for a value."""
    denominator: str | None = None
    """The sum that the score is a ratio to, where that is not the total weight."""
    volume: str | None = None
    """Where that sum's terms can cancel, the sum of their absolute values."""
    accuracy: float = 0.0
    """The relative error that a quantile from a sketch may have."""
    null_when_empty: bool = False
    can_be_undefined: bool = False


@dataclass(frozen=True, eq=False)
class Rows:
    """The scored rows of one group, as a formula sees them.

    Inputs are Float64 expressions. Reducers leave out incomplete rows and apply the weights.
    Each takes `values`, computed from one row at a time, and a `name` for them: metrics that use
    one name share one statistic, so a name must include every option that the values depend on.
    """

    scope: Scope
    read: Reader = own_column
    direct: bool = False
    """Whether the statistics will not be merged, so that a mean need not be kept as a sum."""
    smooth: bool = False
    """Leave the guards out, so that the formula can be differentiated."""
    usage: Usage = field(default_factory=Usage)

    @property
    def actual(self) -> pl.Expr:
        """The actual values."""
        return self["actual"]

    @property
    def pred(self) -> pl.Expr:
        """The predictions."""
        return self["pred"]

    @property
    def error(self) -> pl.Expr:
        """Prediction minus actual."""
        return self.pred - self.actual

    def __getitem__(self, role: str) -> pl.Expr:
        """A further input of the metric, by the name of its field."""
        return self.scope.inputs[role]

    def weight(self) -> pl.Expr:
        """The total weight, or without weights the number of rows."""
        self.usage.null_when_empty = True
        total = self.take(weight := total_weight(self.scope))
        self.usage.tested_for_zero.add(weight.name)
        return null_if(total == 0, total)

    def count(self, name: str, condition: pl.Expr) -> pl.Expr:
        """The number of rows where `condition` holds, whatever their weights."""
        return self.take(Count(self.scope, f"n_{name}", self.scope.among(condition)))

    def sum(self, name: str, values: pl.Expr) -> pl.Expr:
        """The weighted sum."""
        return self.take(self._sum(name, values))

    def mean(self, name: str, values: pl.Expr) -> pl.Expr:
        """The weighted mean."""
        return self.per_weight(self.sum(name, values))

    def per_weight(self, total: pl.Expr) -> pl.Expr:
        """`total / rows.weight()`, in one aggregation where that can be done."""
        if self.direct and self.scope.weight is None:
            for known in self.usage.statistics:
                if total.meta.eq(self.read(known)) and known.aggregate_per_row() is not None:
                    self.usage.null_when_empty = True
                    return self.take(PerRow(known.scope, f"mean of {known.key}", known))
        return total / self.weight()

    def root(self, squares: pl.Expr) -> pl.Expr:
        """The square root of a sum or mean of values that are never negative."""
        self.usage.tested_for_zero.update(squares.meta.root_names())
        return squares.abs().sqrt()

    def min(self, name: str, values: pl.Expr) -> pl.Expr:
        """The least value."""
        return self.take(Extreme(self.scope, f"min_{name}", values, "min"))

    def max(self, name: str, values: pl.Expr) -> pl.Expr:
        """The greatest value."""
        return self.take(Extreme(self.scope, f"max_{name}", values, "max"))

    def variance(self, name: str, values: pl.Expr) -> pl.Expr:
        """The weighted population variance."""
        return self.covariance(name, values, name, values).clip(lower_bound=0)

    def covariance(self, name: str, values: pl.Expr, other_name: str, other: pl.Expr) -> pl.Expr:
        """The weighted population covariance."""
        key = f"comoment_{name}_{other_name}"
        comoment = Comoment(self.scope, key, self._sum(name, values), self._sum(other_name, other))
        return self.per_weight(self.take(comoment))

    def quantile(
        self, name: str, values: pl.Expr, level: float, accuracy: float | None = None
    ) -> pl.Expr:
        """A quantile. An exact one cannot be stored in a summary, and only the median takes weights.

        With a relative `accuracy` it has neither limit, but is NaN if a value is negative.
        """
        self.usage.null_when_empty = True
        key = f"quantile_{level}_{name}"
        if accuracy is not None:
            accuracy = self.usage.accuracy = float(accuracy)
            sketch = Sketch(self.scope, f"sketch_{accuracy}_{name}", values, accuracy)
            return self.take(BinnedQuantile(self.scope, f"{key}_{accuracy}", values, level, sketch))
        if level != 0.5:
            self._refuse_weight("an exact quantile other than the median")
        return self.take(Quantile(self.scope, key, values, level))

    def rank_correlation(self, name: str, values: pl.Expr, other: pl.Expr) -> pl.Expr:
        """The correlation of ranks. It takes no weights and cannot be stored in a summary."""
        self._refuse_weight("a rank")
        key = f"rank_correlation_{name}"
        self.usage.can_be_undefined = self.usage.null_when_empty = True
        correlation = self.take(RankCorrelation(self.scope, key, values, other))
        # Ranks give NaN only where one side is constant.
        return correlation if self.smooth else correlation.replace(math.nan, None).clip(-1, 1)

    def is_constant(self, name: str, values: pl.Expr) -> pl.Expr:
        """Whether all values are equal, which a computed variance cannot tell."""
        return self.max(name, values) - self.min(name, values) == 0

    def divide(
        self, numerator: pl.Expr, denominator: pl.Expr, *, zero_if: pl.Expr | None = None
    ) -> pl.Expr:
        """Divide, giving null where the denominator is zero or `zero_if` says that it is."""
        self.usage.tested_for_zero.update(denominator.meta.root_names())
        is_zero = denominator == 0
        if zero_if is not None:
            # Polars' covariance of a single row can be 0 even where that row is NaN.
            is_zero |= zero_if & denominator.is_not_nan()
        return self.undefined_if(is_zero & numerator.is_finite(), numerator / denominator)

    def per(self, total: pl.Expr, name: str, values: pl.Expr, *, signed: bool = True) -> pl.Expr:
        """Divide `total` by the absolute sum of `values`; null where that is rounding noise.

        Pass `signed=False` for values that are never negative, to save a statistic.
        """
        self.usage.null_when_empty = True
        denominator = self._sum(name, values)
        volume = self._sum(f"abs_{name}", values.abs()) if signed else denominator
        self.usage.denominator = denominator.name
        self.usage.tested_for_zero.add(volume.name)
        size, is_zero = self.take(denominator).abs(), self.take(volume) == 0
        if signed:
            self.usage.volume = volume.name
            # Written as a difference, so that infinite sums give NaN and do not count as zero.
            is_zero |= size - ROUNDING_NOISE * self.take(volume) <= 0
        return self.undefined_if(is_zero & total.is_finite(), total / size)

    def undefined_if(self, condition: pl.Expr, score: pl.Expr) -> pl.Expr:
        """Null where `condition` holds for the group, and `score` elsewhere."""
        self.usage.can_be_undefined = True
        return score if self.smooth else null_if(condition, score)

    @staticmethod
    def in_domain(condition: pl.Expr, values: pl.Expr) -> pl.Expr:
        """`values` for the rows where `condition` holds and NaN for the others."""
        return pl.when(condition).then(values).otherwise(math.nan)

    def take(self, statistic: Statistic) -> pl.Expr:
        self.usage.statistics += (statistic, *statistic.companions)
        return self.read(statistic)

    def _sum(self, name: str, values: pl.Expr) -> Sum:
        return Sum(self.scope, f"sum_{name}", values)

    def _refuse_weight(self, what: str) -> None:
        if self.scope.weight is not None:
            raise WeightRefusedError(f"{what} has no agreed weighted form")
