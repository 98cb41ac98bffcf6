"""Intervals for a quantile: the order statistics at the ends of an interval for its level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import polars as pl

from polars_nmae.core.algebra import over
from polars_nmae.core.metric import Metric
from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Statistic

# How far the level reaches is known only after the scan, so the scan keeps a ladder of order
# statistics, each this much further out than the last.
_RUNG_RATIO = 1.05
_RUNGS = 100


@dataclass(frozen=True, eq=False)
class _LevelError(Statistic):
    """The standard error of the share of rows under the quantile, if they are independent."""

    quantile: Quantile

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        return self.quantile.level_error()

    def row_terms(self, keys: Sequence[str] = ()) -> pl.Expr:
        return over(self.quantile.level_terms(), keys)

    def sum_of_terms(self) -> pl.Expr:
        return pl.lit(0.0)


class _AsItIs(Metric):
    carries_nan = True
    statistic: Statistic

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.take(self.statistic)


def level_trace(quantile: Quantile) -> Trace:
    """A score whose terms are those of the quantile's level."""
    level = _LevelError(quantile.scope, f"{quantile.key} level", quantile)
    return Trace.of(_AsItIs(statistic=level), quantile.scope)


@dataclass(frozen=True, eq=False)
class Ladder(Statistic):
    """A list of order statistics: first those below the quantile, then those above."""

    quantile: Quantile
    normal: float
    rungs: int

    @classmethod
    def of(cls, quantile: Quantile, confidence: float, *, rows_are_units: bool) -> "Ladder":
        normal = NormalDist().inv_cdf((1 + confidence) / 2)
        rungs = 1 if rows_are_units else _RUNGS
        return cls(quantile.scope, f"{quantile.key} ladder", quantile, normal, rungs)

    @property
    def mergeable(self) -> bool:
        return False

    def aggregate(self) -> pl.Expr:
        reach = [self.normal * _RUNG_RATIO**rung for rung in range(self.rungs)]
        signed = pl.lit(pl.Series([side * value for side in (-1, 1) for value in reach]))
        half_a_row = 0.5 * self.scope.weight_sum(2) / self.scope.weight_sum().pow(2)
        levels = (
            self.quantile.level + signed * self.quantile.level_error() + signed.sign() * half_a_row
        )
        values = pl.when(levels.is_between(0, 1)).then(self.quantile.at(levels))
        return pl.struct(
            rungs=values.implode()
        )  # a bare list would be flattened with other models'

    def ends(self, margin: pl.Expr, level_error: pl.Expr) -> list[pl.Expr]:
        """The first rungs that reach `margin` of the level; null where the rows end before."""
        rung = pl.lit(0)
        if self.rungs > 1:
            needed = (margin / (self.normal * level_error)).fill_nan(1).log() / math.log(
                _RUNG_RATIO
            )
            rung = needed.ceil().clip(0, self.rungs).cast(pl.Int64, strict=False)
        return [
            pl.when(rung < self.rungs).then(
                self.column.struct["rungs"].list.get(start + rung, null_on_oob=True)
            )
            for start in (0, self.rungs)
        ]
