"""Quantiles that merge, from the weight in each logarithmic bin (DDSketch's mapping)."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.core.algebra import nan_if
from polars_nmae.core.errors import is_number, require
from polars_nmae.core.order_statistics import TIE_TOLERANCE, Quantile
from polars_nmae.core.statistics import OfValues, Reader, Statistic, own_column

VALUES, WEIGHTS = "values", "weights"
SKETCH = pl.Struct({VALUES: pl.List(pl.Float64), WEIGHTS: pl.List(pl.Float64)})
"""The value and the weight of each bin that holds a row, in rising order with NaN last."""


def require_accuracy(accuracy: float | None) -> None:
    is_valid = accuracy is None or (is_number(accuracy) and 0.0001 <= accuracy < 1)
    require(is_valid, "accuracy", accuracy, "at least 0.0001 and under 1, such as 0.01")


@dataclass(frozen=True, eq=False)
class Sketch(OfValues):
    """Of values that are never negative. A table's scan takes it with the bin as one more key."""

    accuracy: float

    @property
    def has_terms(self) -> bool:
        return False

    @property
    def _width(self) -> float:
        """Of a bin, on the log scale. It is a little narrow, so that rounding keeps the bound."""
        return 2 * math.atanh(self.accuracy) * (1 - 1e-6)

    def row_bins(self) -> pl.Expr:
        """Null for a row that is not scored. As floats, zero, infinity and NaN have their own."""
        return (self.scope.nulled(self.values).log() * (1 / self._width)).ceil().cast(pl.Float32)

    def value_of(self, bins: pl.Expr) -> pl.Expr:
        """The harmonic mean of a bin's ends, which is equally near to both."""
        value = (
            bins.cast(pl.Float64) * self._width + math.log(2 / (1 + math.exp(self._width)))
        ).exp()
        return pl.when(bins.is_finite()).then(value.clip(0, sys.float_info.max)).otherwise(value)

    def merge(self, read: Reader = own_column) -> pl.Expr:
        fields = (read(self).struct.field(name) for name in (VALUES, WEIGHTS))
        stacked = pl.struct(
            field.explode(empty_as_null=False, keep_nulls=False).implode() for field in fields
        )
        return stacked.map_batches(_one_entry_per_bin, SKETCH, is_elementwise=True)


def without_sketches(statistics: Mapping[str, Statistic]) -> dict[str, Statistic]:
    """Those that are one number for each group."""
    return {name: s for name, s in statistics.items() if not isinstance(s, Sketch)}


def _one_entry_per_bin(sketches: pl.Series) -> pl.Series:
    numbered = sketches.struct.unnest().lazy().with_row_index()
    entries = numbered.explode(VALUES, WEIGHTS, empty_as_null=False)
    rises = (pl.col(VALUES) > pl.col(VALUES).shift()) | (pl.col("index") != pl.col("index").shift())
    if entries.select(rises.all()).collect().item():
        return sketches  # as when each group had one part
    bins = entries.group_by("index", VALUES).agg(pl.sum(WEIGHTS)).sort(VALUES)
    lists = numbered.select("index").join(
        bins.group_by("index").agg(VALUES, WEIGHTS), "index", "left", maintain_order="left"
    )
    return lists.drop("index").collect().to_struct()


def value_at(sketch: pl.Expr, level: pl.Expr | float) -> pl.Expr:
    """The least value with at least `level` of the weight at or below it."""
    values, weights = (sketch.struct.field(name) for name in (VALUES, WEIGHTS))
    shares = weights.list.eval(pl.element().cum_sum()) / weights.list.sum()
    below = (shares - (level - TIE_TOLERANCE)).list.eval(pl.element() < 0).list.sum()
    return nan_if(values.list.last().is_nan(), values.list.get(below, null_on_oob=True))


@dataclass(frozen=True, eq=False)
class BinnedQuantile(Quantile):
    """The value of the bin that holds an order statistic. Tables read it from the sketch."""

    sketch: Sketch

    @property
    def mergeable(self) -> bool:
        return True

    @property
    def is_sum_of_terms(self) -> bool:
        return False

    @property
    def companions(self) -> tuple[Statistic, ...]:
        return (self.sketch,)

    def aggregate(self) -> pl.Expr:
        binned = replace(self, given=self.sketch.value_of(self.sketch.row_bins()))
        has_nan = self.scope.nulled(binned.values).is_nan().any()
        return nan_if(has_nan, binned.at(pl.lit(self.level - TIE_TOLERANCE)).first())

    def derived(self) -> pl.Expr:
        return value_at(self.sketch.column, self.level)
