"""The further statistics that a scan takes for intervals and tests."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from statistics import NormalDist

import polars as pl

from polars_nmae.core.algebra import over, squared
from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.scope import Scope
from polars_nmae.core.statistics import Statistic, Sum, total_weight
from polars_nmae.engine.segments import SIGNED_ERROR

# How far a quantile's interval reaches is known only after the scan, so the scan keeps a ladder
# of order statistics, each this much further from the quantile than the last.
RUNG_RATIO = 1.05
_RUNGS = 100


@dataclass(frozen=True, eq=False)
class _Product(Statistic):
    """The sum over rows of the product of the factors' terms."""

    factors: tuple[Statistic, ...]

    @property
    def mergeable(self) -> bool:
        # A row's term of a comoment or a quantile depends on the whole segment.
        return all(factor.is_additive for factor in self.factors)

    @property
    def is_sum_of_terms(self) -> bool:
        return True

    def aggregate(self) -> pl.Expr:
        return self.row_terms().sum()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        first, second, *others = (factor.row_terms(keys) for factor in self.factors)
        pair = squared(first) if self.factors[0].key == self.factors[1].key else first * second
        return reduce(operator.mul, others, pair)


def product(*factors: Statistic) -> Statistic:
    """The statistic whose terms are the products of the factors' terms."""
    scope = factors[0].scope
    if scope.weight is None:  # each row then adds 1 to the weight
        factors = tuple(factor for factor in factors if factor.key != "n")
    if len(factors) < 2:
        return factors[0] if factors else total_weight(scope)
    factors = tuple(sorted(factors, key=lambda factor: factor.key))
    return _Product(scope, " * ".join(factor.key for factor in factors), factors)


def products(factors: Sequence[Statistic], order: int) -> Iterator[Statistic]:
    """The products of each choice of `order` factors, with repeats."""
    return (product(*chosen) for chosen in combinations_with_replacement(factors, order))


@dataclass(frozen=True, eq=False)
class Difference(Statistic):
    """One model's statistic less another's. The scan takes only products of its terms."""

    ours: Statistic
    theirs: Statistic

    @classmethod
    def of(cls, ours: Statistic, theirs: Statistic) -> "Difference":
        return cls(theirs.scope, f"difference of {theirs.key}", ours, theirs)

    @property
    def is_additive(self) -> bool:
        return self.theirs.is_additive

    @property
    def is_sum_of_terms(self) -> bool:
        return self.theirs.is_sum_of_terms

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        if self.ours is self.theirs:
            return pl.lit(0.0)
        return self.ours.row_terms(keys) - self.theirs.row_terms(keys)


@dataclass(frozen=True, eq=False)
class Signs(Statistic):
    """The weight of the rows where our loss is the larger, less that where theirs is."""

    ours: Statistic
    theirs: Statistic

    def aggregate(self) -> pl.Expr:
        if self.ours is self.theirs:
            return pl.lit(0.0).sum()
        ours, theirs = (
            s.scope.zeroed(s.scope.operand(*s.operands)) for s in (self.ours, self.theirs)
        )
        signs = (ours - theirs).sign()
        return (signs if self.scope.weight is None else signs * self.scope.row_weights()).sum()


def signed_error(scope: Scope) -> Statistic:
    """The same statistic as that of the bias, which every summary stores."""
    return Sum(scope, SIGNED_ERROR, scope.inputs["pred"] - scope.inputs["actual"])


@dataclass(frozen=True, eq=False)
class LevelError(Statistic):
    """The standard error of the share of rows under a quantile, if they are independent.

    Its terms are the rows' influences on that share.
    """

    quantile: Quantile

    @classmethod
    def of(cls, quantile: Quantile) -> "LevelError":
        return cls(quantile.scope, f"{quantile.key} level", quantile)

    @property
    def operands(self) -> tuple[pl.Expr, ...]:
        return self.quantile.operands

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        return self.quantile.level_error()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        return over(self.quantile.level_terms(), keys)


@dataclass(frozen=True, eq=False)
class Ladder(Statistic):
    """Order statistics ever further below a quantile, then above; null where the rows end."""

    quantile: Quantile
    normal: float
    """The number of `LevelError`s by which the first rung's level is off the quantile's."""
    rungs: int

    @classmethod
    def of(cls, quantile: Quantile, confidence: float, *, has_units: bool) -> "Ladder":
        normal = NormalDist().inv_cdf((1 + confidence) / 2)
        rungs = _RUNGS if has_units else 1
        return cls(quantile.scope, f"{quantile.key} ladder", quantile, normal, rungs)

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        reach = [self.normal * RUNG_RATIO**rung for rung in range(self.rungs)]
        signed = pl.lit(pl.Series([side * value for side in (-1, 1) for value in reach]))
        half_a_row = 0.5 * self.scope.weight_sum(2) / self.scope.weight_sum().pow(2)
        levels = (
            self.quantile.level + signed * self.quantile.level_error() + signed.sign() * half_a_row
        )
        values = pl.when(levels.is_between(0, 1)).then(self.quantile.at(levels))
        # Outside a struct, stacking the models' columns would join their arrays into one.
        return pl.struct(rungs=values.implode().list.to_array(2 * self.rungs))
