"""Statistics that need a group's rows in order, and so cannot be merged."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nmae.core.algebra import nan_if, over
from polars_nmae.core.statistics import OfValues, Statistic

# Running sums of weights carry rounding error, which must not decide a tie.
TIE_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Quantile(OfValues):
    """A linearly interpolated quantile or, with weights, the averaged inverted-CDF median."""

    level: float

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        values = self.scope.nulled(self.values)
        if self.scope.weight is None:
            quantile = values.quantile(self.level, "linear")
        else:
            around = pl.Series([self.level - TIE_TOLERANCE, self.level + TIE_TOLERANCE])
            quantile = self.at(pl.lit(around)).mean()
        return nan_if(values.is_nan().any(), quantile)

    def at(self, level: pl.Expr) -> pl.Expr:
        """The least value with at least `level` of the weight at or below it, for each level."""
        values = self.scope.nulled(self.values)
        if self.scope.weight is None:
            position = ((level * self.scope.weight_sum()).ceil() - 1).clip(0)
        else:
            running = self.scope.row_weights().sort_by(values, nulls_last=True).cum_sum()
            position = running.search_sorted(level * running.last())
        index = position.cast(pl.Int64, strict=False).clip(
            upper_bound=values.len().cast(pl.Int64) - 1
        )
        return values.sort(nulls_last=True).gather(index, null_on_oob=True)

    def level_terms(self) -> pl.Expr:
        """Each row's influence on the share of the weight that lies at or below the quantile."""
        total = self.scope.weight_sum()
        is_below = (self.values <= self.aggregate()).cast(pl.Float64)
        share = self.scope.weighted(is_below).sum() / total
        return self.scope.weighted(is_below - share) / total

    def level_error(self) -> pl.Expr:
        """The standard error of that share, for independent rows."""
        variance = self.level * (1 - self.level) * self.scope.weight_sum(2)
        return variance.sqrt() / self.scope.weight_sum()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        # The quantile function's slope is estimated over two standard errors of the level each way.
        low, high = (
            (self.level + 2 * side * self.level_error()).clip(0, 1 - TIE_TOLERANCE)
            for side in (-1, 1)
        )
        slope = (self.at(high) - self.at(low)).first() / (high - low)
        return over(-self.level_terms() * slope, keys)


@dataclass(frozen=True, eq=False)
class RankCorrelation(Statistic):
    """Spearman's correlation; tied values share their mean rank."""

    first: pl.Expr
    second: pl.Expr

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return (self.first, self.second)

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        first, second = map(self.scope.nulled, self.operands)
        return pl.corr(first, second, method="spearman")

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        ranks = (self.scope.nulled(values).rank() for values in self.operands)
        u, v = ((rank - rank.mean()) / rank.std(ddof=0) for rank in ranks)
        terms = (u * v - (u * v).mean() * (u * u + v * v) / 2) / u.count()
        return over(terms.fill_null(0.0), keys)
