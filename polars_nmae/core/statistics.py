"""The statistics that formulas are made of: how each is taken from rows, and merged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, TypeAlias

import polars as pl

from polars_nmae.core.algebra import is_nonzero, over
from polars_nmae.core.errors import fail_if
from polars_nmae.core.scope import Scope

Reader: TypeAlias = Callable[["Statistic"], pl.Expr]
"""Says where a statistic's values are to be found."""
own_column: Reader = attrgetter("column")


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
    def has_terms(self) -> bool:
        """Whether it is, to first order, a sum of `row_terms`. A standard error needs that."""
        return True

    @property
    def is_additive(self) -> bool:
        """Whether its value for a group is the sum of its values for the group's parts."""
        return self.mergeable and self.has_terms and not self.companions

    @property
    def is_sum_of_terms(self) -> bool:
        """Whether its `row_terms` add up to it. If not, they add up to zero."""
        return self.mergeable

    @property
    def companions(self) -> tuple["Statistic", ...]:
        """Other statistics that `merge` reads."""
        return ()

    def aggregate(self) -> pl.Expr:
        """Take it from the rows of a group."""
        raise NotImplementedError

    def derived(self) -> pl.Expr | None:
        """How a table gets it from its companions' columns, if it is not taken or stored itself."""
        return None

    def aggregate_to_zero(self) -> pl.Expr:
        """The same, but exactly zero where all its terms are.

        In overlapping windows Polars adds and subtracts rows, which leaves rounding residue.
        """
        return self.aggregate()

    def aggregate_per_row(self) -> pl.Expr | None:
        """Its ratio to the number of rows, if Polars has one aggregation for that."""
        return None

    def merge(self, read: Reader = own_column) -> pl.Expr:
        """Take it from a column that holds its value for each part of a group."""
        return self.part_terms(read).sum()

    def part_terms(self, read: Reader = own_column) -> pl.Expr:
        """What each part of a group adds to it."""
        return read(self)

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        """What each row adds to it, to first order. `keys` mark the groups, outside a group_by."""
        raise NotImplementedError


def derived_among(statistics: Mapping[str, Statistic]) -> dict[str, pl.Expr]:
    return {name: expr for name, s in statistics.items() if (expr := s.derived()) is not None}


def taken_among(statistics: Mapping[str, Statistic]) -> dict[str, Statistic]:
    return {name: s for name, s in statistics.items() if s.derived() is None}


@dataclass(frozen=True, eq=False)
class Count(Statistic):
    """The number of rows where `condition` holds, or of all rows."""

    condition: pl.Expr | None = None

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return () if self.condition is None else (self.condition,)

    def aggregate(self) -> pl.Expr:
        return self.scope.count(self.condition)

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        if self.condition is None:
            return self.scope.row_weights()
        return self.condition.fill_null(False).cast(pl.Float64)


@dataclass(frozen=True, eq=False)
class Tally(Statistic):
    """A count of the user's rows, of which the column `source` holds each row's part."""

    source: str

    def aggregate(self) -> pl.Expr:
        return pl.col(self.source).sum()


@dataclass(frozen=True, eq=False)
class WeightSum(Statistic):
    """The total weight. Every weighted score reads it, so negative weights are refused here."""

    def aggregate(self) -> pl.Expr:
        message = (
            f"weight column {self.scope.weight_name!r} holds a negative value; "
            "weights must be zero or more, so correct those rows or filter them out"
        )
        return fail_if(self._least() < 0, message, otherwise=self.row_terms().sum())

    def aggregate_to_zero(self) -> pl.Expr:
        return self.aggregate() * self._least().is_not_null()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        return self.scope.row_weights()

    def _least(self) -> pl.Expr:
        return self.scope.nulled(self.scope.inputs["weight"]).min()


def scored_count(scope: Scope) -> Count:
    return Count(scope, "n", scope.scored)


def total_weight(scope: Scope) -> Statistic:
    return scored_count(scope) if scope.weight is None else WeightSum(scope, "sum_weight")


@dataclass(frozen=True, eq=False)
class OfValues(Statistic):
    """A statistic of one value per row."""

    given: pl.Expr

    @property
    def values(self) -> pl.Expr:
        return self.scope.operand(self.given)

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return (self.given,)


@dataclass(frozen=True, eq=False)
class Sum(OfValues):
    """The weighted sum."""

    def aggregate(self) -> pl.Expr:
        return self.row_terms().sum()

    def aggregate_to_zero(self) -> pl.Expr:
        return self.aggregate() * self.has_nonzero()

    def aggregate_per_row(self) -> pl.Expr:
        return self.scope.nulled(self.values).mean()

    def has_nonzero(self) -> pl.Expr:
        if (test := is_nonzero(self.values)).meta.eq(self.values != 0):
            # The mean uses this same expression, so Polars computes the values once for both.
            return (self.scope.nulled(self.values) != 0).any()
        # In a streaming group_by, this takes less time than `any`.
        return pl.when(self.scope.among(test)).then(True).first(ignore_nulls=True).is_not_null()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        return self.scope.weighted(self.values)

    def mean_of_rows(self) -> pl.Expr:
        return self.aggregate() / self.scope.weight_sum()


@dataclass(frozen=True, eq=False)
class PerRow(Statistic):
    """A total divided by the number of rows, as one aggregation. Only expressions use it."""

    total: Statistic

    def aggregate(self) -> pl.Expr:
        per_row = self.total.aggregate_per_row()
        assert per_row is not None
        return per_row

    def aggregate_to_zero(self) -> pl.Expr:
        if isinstance(self.total, Sum):
            return self.aggregate() * self.total.has_nonzero()
        return self.aggregate()


@dataclass(frozen=True, eq=False)
class Extreme(OfValues):
    """The least or greatest value; NaN if there is one."""

    side: Literal["min", "max"]

    @property
    def has_terms(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        return self._of(self.scope.nulled(self.values))

    def merge(self, read: Reader = own_column) -> pl.Expr:
        return self._of(read(self))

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
        return (self.first.given, self.second.given)

    @property
    def is_variance(self) -> bool:
        return self.first.key == self.second.key

    @property
    def companions(self) -> tuple[Statistic, ...]:
        return (self.first, self.second, total_weight(self.scope))

    def aggregate(self) -> pl.Expr:
        if self.scope.weight is None:
            covariance = self.aggregate_per_row()
        else:
            # Subtracting the means row by row would nest aggregations, which does not stream.
            first, second, weight = map(
                self.scope.nulled, (self.first.values, self.second.values, self.scope.weight)
            )
            covariance = pl.cov(weight * first, second, ddof=0) - (
                self.first.mean_of_rows() * pl.cov(weight, second, ddof=0)
            )
        return (covariance * scored_count(self.scope).aggregate()).fill_null(0.0)

    def aggregate_per_row(self) -> pl.Expr:
        first, second = map(self.scope.nulled, (self.first.values, self.second.values))
        return first.var(ddof=0) if self.is_variance else pl.cov(first, second, ddof=0)

    def part_terms(self, read: Reader = own_column) -> pl.Expr:
        weight = read(total_weight(self.scope))
        first, second = (
            total / weight - total.sum() / weight.sum()
            for total in map(read, (self.first, self.second))
        )
        return pl.when(weight != 0).then(read(self) + weight * first * second).otherwise(0.0)

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        first, second = (s.values - over(s.mean_of_rows(), keys) for s in (self.first, self.second))
        return self.scope.weighted(first.pow(2) if self.is_variance else first * second)
