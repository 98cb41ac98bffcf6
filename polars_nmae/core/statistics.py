"""The statistics that formulas are made of: how each is taken from rows, and merged."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_nmae.core.errors import fail_if
from polars_nmae.core.scope import Scope


@dataclass(frozen=True, eq=False)
class Statistic:
    """One number per group of rows.

    In tables it is a column called `name`. Summary files store that column, so a name may never
    change its meaning.
    """

    scope: Scope
    key: str

    @property
    def name(self) -> str:
        return self.key + self.scope.suffix

    @property
    def column(self) -> pl.Expr:
        return pl.col(self.name)

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        """The row values that it reduces."""
        return ()

    @property
    def mergeable(self) -> bool:
        return True

    @property
    def in_cells(self) -> bool:
        """False for a mergeable statistic that only comes to be in `merge_clusters`."""
        return True

    @property
    def has_terms(self) -> bool:
        """Whether it is near enough a sum over rows to have a standard error."""
        return True

    @property
    def companions(self) -> tuple["Statistic", ...]:
        """Other statistics that `merge` reads."""
        return ()

    def aggregate(self) -> pl.Expr:
        """Take it from the rows of a group."""
        raise NotImplementedError

    def merge(self) -> pl.Expr:
        """Take it from its column, which holds its value for each part of a group."""
        return self.part_terms().sum()

    def merge_clusters(self) -> pl.Expr:
        """Like `merge`, where each part is one whole cluster."""
        return self.merge()

    def part_terms(self) -> pl.Expr:
        """What each part of a group adds to it."""
        return self.column

    def row_terms(self) -> pl.Expr:
        """What each row adds to it, to first order."""
        raise NotImplementedError

    def sum_of_terms(self) -> pl.Expr:
        return self.column


@dataclass(frozen=True, eq=False)
class Count(Statistic):
    """The number of rows where `condition` holds, or of all rows."""

    condition: pl.Expr | None = None

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return () if self.condition is None else (self.condition,)

    def aggregate(self) -> pl.Expr:
        # Polars counts in UInt32, which a merged summary can outgrow.
        return (pl.len() if self.condition is None else self.condition.sum()).cast(pl.Int64)

    def row_terms(self) -> pl.Expr:
        if self.condition is None:
            return self.scope.row_weights()
        return self.condition.fill_null(False).cast(pl.Float64)


@dataclass(frozen=True, eq=False)
class WeightSum(Statistic):
    """The total weight. Every weighted score reads it, so negative weights are refused here."""

    def aggregate(self) -> pl.Expr:
        weights = self.row_terms()
        message = (
            f"weight column {self.scope.weight_name!r} holds a negative value; "
            "weights must be zero or more, so correct those rows or filter them out"
        )
        return fail_if(weights.min() < 0, message, otherwise=weights.sum())

    def row_terms(self) -> pl.Expr:
        return self.scope.row_weights()


def scored_count(scope: Scope) -> Count:
    return Count(scope, "n", scope.scored)


def total_weight(scope: Scope) -> Statistic:
    return scored_count(scope) if scope.weight is None else WeightSum(scope, "sum_weight")


@dataclass(frozen=True, eq=False)
class OfValues(Statistic):
    """A statistic of one value per row."""

    values: pl.Expr

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return (self.values,)


@dataclass(frozen=True, eq=False)
class Sum(OfValues):
    """The weighted sum."""

    def aggregate(self) -> pl.Expr:
        return self.row_terms().sum()

    def row_terms(self) -> pl.Expr:
        return self.scope.weighted(self.values)

    def mean_of_rows(self) -> pl.Expr:
        return self.aggregate() / self.scope.weight_sum()


@dataclass(frozen=True, eq=False)
class Extreme(OfValues):
    """The least or greatest value; NaN if there is one."""

    side: Literal["min", "max"]

    @property
    def has_terms(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        return self._of(self.scope.nulled(self.values))

    def merge(self) -> pl.Expr:
        return self._of(self.column)

    def _of(self, values: pl.Expr) -> pl.Expr:
        return values.nan_min() if self.side == "min" else values.nan_max()


@dataclass(frozen=True, eq=False)
class Comoment(Statistic):
    """The weighted sum of products of two values' distances from their means.

    Raw sums of squares would lose everything for values far from zero.
    """

    first: Sum
    second: Sum

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return (self.first.values, self.second.values)

    @property
    def is_variance(self) -> bool:
        return self.first.key == self.second.key

    @property
    def companions(self) -> tuple[Statistic, ...]:
        return (self.first, self.second, total_weight(self.scope))

    def aggregate(self) -> pl.Expr:
        first, second = map(self.scope.nulled, self.operands)
        if self.scope.weight is None:
            covariance = first.var(ddof=0) if self.is_variance else pl.cov(first, second, ddof=0)
        else:
            # Subtracting the means row by row would nest aggregations, which does not stream.
            weight = self.scope.nulled(self.scope.weight)
            covariance = pl.cov(weight * first, second, ddof=0) - (
                self.first.mean_of_rows() * pl.cov(weight, second, ddof=0)
            )
        return (covariance * scored_count(self.scope).aggregate()).fill_null(0.0)

    def part_terms(self) -> pl.Expr:
        weight = total_weight(self.scope).column
        first, second = (
            total.column / weight - total.column.sum() / weight.sum()
            for total in (self.first, self.second)
        )
        return pl.when(weight != 0).then(self.column + weight * first * second).otherwise(0.0)

    def row_terms(self) -> pl.Expr:
        first, second = (s.values - s.mean_of_rows() for s in (self.first, self.second))
        return self.scope.weighted(first.pow(2) if self.is_variance else first * second)
