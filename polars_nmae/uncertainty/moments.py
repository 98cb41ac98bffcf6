"""The variance of a score whose rows are independent, from sums of products taken in the scan."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement

import polars as pl

from polars_nmae.core.algebra import squared
from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Statistic, scored_count, total_weight
from polars_nmae.uncertainty.linearisation import FLAT, slopes
from polars_nmae.uncertainty.units import MIN_UNITS


@dataclass(frozen=True, eq=False)
class _Product(Statistic):
    """The sum over rows of the product of what each adds to the factors."""

    factors: tuple[Statistic, ...]

    @property
    def mergeable(self) -> bool:
        # A row's term of a comoment depends on the means of the whole segment.
        return all(factor.mergeable and not factor.companions for factor in self.factors)

    @property
    def is_sum_of_terms(self) -> bool:
        return True

    def aggregate(self) -> pl.Expr:
        return self.row_terms().sum()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        first, second, *others = (factor.row_terms(keys) for factor in self.factors)
        pair = squared(first) if self.factors[0].key == self.factors[1].key else first * second
        return reduce(operator.mul, others, pair)


def _product(*factors: Statistic) -> Statistic:
    scope = factors[0].scope
    if scope.weight is None:  # each row then adds 1 to the weight
        factors = tuple(factor for factor in factors if factor.key != total_weight(scope).key)
    if len(factors) < 2:
        return factors[0] if factors else total_weight(scope)
    factors = tuple(sorted(factors, key=lambda factor: factor.key))
    return _Product(scope, " * ".join(factor.key for factor in factors), factors)


def _moment(*factors: Statistic) -> pl.Expr:
    return _product(*factors).sum_of_terms().cast(pl.Float64)


def moments(trace: Trace, *, with_skew: bool) -> Iterator[Statistic]:
    weight = total_weight(trace.scope)
    for pair in combinations_with_replacement([*trace.drivers, weight], 2):
        yield _product(*pair)
    if with_skew:
        for triple in combinations_with_replacement([trace.drivers[0], weight], 3):
            yield _product(*triple)


def spread_of_rows(
    trace: Trace, name: Callable[[str], str], *, with_skew: bool
) -> list[dict[str, pl.Expr]]:
    """Steps that add the columns of a `Spread`, each under `name(field)`."""
    found = slopes(trace, lambda statistic: _moment(statistic, statistic))
    slope = {statistic: pl.col(name(f"slope of {statistic.name}")) for statistic in found}
    products = {
        (a, b): (1 if a is b else 2) * slope[a] * slope[b] * _moment(a, b)
        for a, b in combinations_with_replacement(slope, 2)
    }
    squares = pl.sum_horizontal(products.values(), ignore_nulls=False)
    size = pl.sum_horizontal((products[a, a] for a in slope), ignore_nulls=False)
    units = pl.col(name("units"))
    kish = _moment(trace.denominator).pow(2) / _moment(trace.denominator, trace.denominator)
    count = units.clip(lower_bound=2)
    return [
        {name(f"slope of {statistic.name}"): expr for statistic, expr in found.items()}
        | {name("units"): kish.clip(lower_bound=1)},
        {
            name("variance"): pl.when(squares - FLAT * size <= 0)
            .then(0.0)
            .otherwise(squares * count / (count - 1)),
            name("degrees"): pl.when(scored_count(trace.scope).column >= MIN_UNITS).then(count - 1),
            name("skew"): _skew(trace) if with_skew else pl.lit(0.0),
        },
    ]


def _skew(trace: Trace) -> pl.Expr:
    loss, weight = trace.drivers[0], total_weight(trace.scope)
    mean = loss.column / weight.column

    def central(order: int) -> pl.Expr:
        terms = (
            math.comb(order, k) * (-mean).pow(k) * _moment(*[loss] * (order - k), *[weight] * k)
            for k in range(order + 1)
        )
        return reduce(operator.add, terms)

    # Where losses hardly vary, the third moment is lost to rounding.
    varies = central(2) > 1e-8 * _moment(loss, loss)
    return pl.when(varies).then(central(3) / central(2).pow(1.5)).otherwise(0.0)
