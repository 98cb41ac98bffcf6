"""The independent units behind a standard error, and sums of products over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.core.algebra import squared
from polars_nmae.core.scope import Scope
from polars_nmae.core.statistics import Comoment, Statistic, Sum, total_weight

MIN_UNITS = 3


@dataclass(frozen=True)
class Units:
    """Rows, or clusters of rows."""

    cluster: Sequence[str] = ()
    horizon: int = 1
    """Above 1, clusters are times, and those fewer than this many apart move together."""

    def product(self, first: Statistic, second: Statistic) -> "Product":
        first, second = sorted((first, second), key=lambda statistic: statistic.key)
        return Product(
            first.scope, f"{first.key} * {second.key} / {self.horizon}", first, second, self
        )

    def product_of_rows(self, first: pl.Expr, second: pl.Expr) -> pl.Expr:
        """The sum over units of the product of two values' unit totals."""
        return (self._unit_totals(first) * self._unit_totals(second)).sum()

    def sum_of_squares(self, terms: pl.Expr) -> pl.Expr:
        return self._unit_totals(terms).pow(2).sum()

    def _unit_totals(self, terms: pl.Expr) -> pl.Expr:
        if not self.cluster:
            return terms
        # Not `.over(cluster)`, which would take the means inside `terms` per cluster as well.
        ends = pl.struct(self.cluster).sort_by(self.cluster).is_last_distinct()
        running = terms.sort_by(self.cluster).cum_sum().filter(ends)
        return running - running.shift(fill_value=0.0)

    def squared_weights(self, scope: Scope) -> "Product":
        weight = total_weight(scope)
        return replace(self, horizon=1).product(weight, weight)

    def effective_count(self, scope: Scope) -> pl.Expr:
        """Kish's count: the number of equal units that would be as informative as these."""
        return total_weight(scope).column.pow(2) / self.squared_weights(scope).value()

    def small_sample_factor(self, count: pl.Expr) -> pl.Expr:
        """Harvey, Leybourne and Newbold's correction of a variance; n / (n − 1) at horizon 1."""
        h = self.horizon
        return count / (count + 1 - 2 * h + h * (h - 1) / count)

    def are_enough(self, count: pl.Expr) -> pl.Expr:
        return count.round(6) >= max(MIN_UNITS, self.horizon + 1)


@dataclass(frozen=True, eq=False)
class Product(Statistic):
    """The sum over units of what each adds to `first` times what it adds to `second`."""

    first: Statistic
    second: Statistic
    units: Units

    @property
    def mergeable(self) -> bool:
        # A row's term of a comoment depends on the means of the whole segment.
        pair = (self.first, self.second)
        needs_means = not self.units.cluster and any(isinstance(s, Comoment) for s in pair)
        return all(statistic.mergeable for statistic in pair) and not needs_means

    @property
    def in_cells(self) -> bool:
        return not self.units.cluster

    def known_factor(self) -> Statistic | None:
        """A product with the count of unweighted rows is just its other factor."""
        if self.units.cluster or self.scope.weight is not None:
            return None
        count = total_weight(self.scope).key
        return {self.first.key: self.second, self.second.key: self.first}.get(count)

    def value(self) -> pl.Expr:
        known = self.known_factor()
        return self.column if known is None else known.sum_of_terms().cast(pl.Float64)

    def aggregate(self) -> pl.Expr:
        if self.first is self.second:
            if isinstance(self.first, Sum) and not self.units.cluster:
                return squared(self.first.row_terms()).sum()
            return self.units.sum_of_squares(self.first.row_terms())
        return self.units.product_of_rows(self.first.row_terms(), self.second.row_terms())

    def merge_clusters(self) -> pl.Expr:
        first, second = (s.part_terms().cast(pl.Float64) for s in (self.first, self.second))
        if self.units.horizon > 1:
            is_scored = total_weight(self.scope).column != 0
            times = [pl.col(name).filter(is_scored) for name in self.units.cluster]
            first, second = (terms.filter(is_scored).sort_by(times) for terms in (first, second))
            second = second.rolling_sum(2 * self.units.horizon - 1, center=True, min_samples=1)
        return (first * second).sum()
