"""A table of statistics per cell, turned into each score's terms and their spread."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Statistic, scored_count, total_weight
from polars_nmae.uncertainty.dependent.variances import (
    Floats,
    Layout,
    Partition,
    Spread,
    Terms,
)
from polars_nmae.uncertainty.linearisation import FLAT, slopes
from polars_nmae.uncertainty.units import Units

_SEGMENT = "unit:segment"


def layout_of(cells: pl.DataFrame, units: Units, each: Partition | None = None) -> Layout:
    """`cells` has one row for each value of the units' columns, in one segment or in `each`."""
    each = each or Partition(np.zeros(cells.height, np.intp), 1)

    def by(columns: Sequence[str]) -> Partition:
        values = pl.struct(columns) if len(columns) > 1 else pl.col(columns[0])
        codes = cells.select(values.rank("dense").fill_null(0).cast(pl.Int64))
        return each.by(codes.to_series().to_numpy())

    time = units.time or units.block
    if time is None:
        return Layout(units, each, None, None)
    return Layout(units, each, by(units.cluster) if units.cluster else None, by([time]))


class UnitTotals:
    """The statistics of each cell, and of the segments that the cells make up.

    A segment here is one row of the final table, so each prediction has its own.
    """

    def __init__(
        self, cells: pl.DataFrame, keys: Sequence[str], pred: str, merges: Mapping[str, pl.Expr]
    ) -> None:
        """`cells` is sorted by `keys`, and `pred` is an Enum."""
        run = pl.struct(keys).rle_id().cast(pl.Int64) if keys else pl.lit(0)
        number = run * len(cells[pred].dtype.categories) + pl.col(pred).to_physical()  # type: ignore[attr-defined]
        numbered = cells.with_columns(number.cast(pl.Int64).alias(_SEGMENT))
        self.cells = numbered.sort(_SEGMENT, maintain_order=True)
        totals = self.cells.lazy().group_by(_SEGMENT).agg(pl.first(*keys, pred), **merges)
        self.segments = totals.sort(_SEGMENT).collect()
        segment = self.cells[_SEGMENT].rle_id().to_numpy().astype(np.intp)
        self.each = Partition(segment, self.segments.height)
        self._terms: dict[str, Floats] = {}
        self._layouts: dict[Units, Layout] = {}

    def layout(self, units: Units) -> Layout:
        if units not in self._layouts:
            self._layouts[units] = layout_of(self.cells, units, self.each)
        return self._layouts[units]

    def terms(self, statistic: Statistic) -> Floats:
        """What each cell adds to a statistic."""
        if statistic.name not in self._terms:
            terms = statistic.part_terms().cast(pl.Float64)
            terms = terms.over(_SEGMENT) if statistic.companions else terms
            self._terms[statistic.name] = self.cells.select(terms).to_series().to_numpy()
        return self._terms[statistic.name]

    @np.errstate(all="ignore")
    def centred(self, statistic: Statistic) -> Floats:
        """The terms, each less its cell's share of their total."""
        terms, weight = self.terms(statistic), self.terms(total_weight(statistic.scope))
        mean = self.each.per_segment(terms) / self.each.per_segment(weight)
        return terms - self.each.per_unit(mean) * weight

    @np.errstate(all="ignore")
    def pulls(self, trace: Trace) -> tuple[Floats, Floats]:
        """What each cell adds to the score, and each segment's sum of squares before centring."""
        weight = total_weight(trace.scope)
        squares = {
            s.name: self.each.per_segment(self.terms(s) ** 2) for s in [*trace.drivers, weight]
        }
        found = slopes(trace, lambda statistic: pl.lit(pl.Series(squares[statistic.name])))
        table = self.segments.select(expr.alias(s.name) for s, expr in found.items())
        pull = sum(self.each.per_unit(table[s.name].to_numpy()) * self.terms(s) for s in found)
        return pull, sum(table[s.name].to_numpy() ** 2 * squares[s.name] for s in found)  # type: ignore[return-value]

    @np.errstate(all="ignore")
    def spread(self, trace: Trace, units: Units, *, with_skew: bool) -> Spread:
        pull, squares = self.pulls(trace)
        pull[self.each.per_unit(self.each.per_segment(pull * pull) <= FLAT * squares)] = 0
        loss = self.centred(trace.drivers[0]) if with_skew else np.zeros_like(pull)
        weight, size = self.terms(total_weight(trace.scope)), self.terms(trace.denominator)
        spread = self.layout(units).spread(Terms(pull, weight, size, loss))
        is_flat = spread.variance <= FLAT * squares
        return spread._replace(variance=np.where(is_flat, 0.0, spread.variance))

    @np.errstate(all="ignore")
    def is_too_persistent(
        self, trace: Trace, units: Units, errors: Sequence[Statistic]
    ) -> NDArray[np.bool_]:
        """Only for single series: where a time has many rows, their errors mostly cancel."""
        rows = self.terms(scored_count(trace.scope))
        is_single = self.each.per_segment(rows) < 2 * self.each.per_segment(np.sign(rows))
        if not is_single.any():
            return is_single
        signed = [self.centred(error) for error in errors if error.name in self.cells]
        return is_single & self.layout(units).is_too_persistent(signed, rows)

    @np.errstate(all="ignore")
    def share_below_zero(self, total: Statistic, units: Units) -> Floats:
        """The share of units with a negative total, each counting with its mean row weight."""
        leading = self.layout(units).leading
        counted = (total, total_weight(total.scope), scored_count(total.scope))
        totals, weight, rows = (leading.totals(self.terms(s)) for s in counted)
        weight = np.where(rows > 0, weight / rows, 0)
        return leading.per_segment(weight * (1 - np.sign(totals)) / 2) / leading.per_segment(weight)

    def times(self, trace: Trace, units: Units) -> Floats:
        """The number of times with a scored row."""
        times = self.layout(units).times
        assert times is not None
        return times.per_segment(np.sign(times.totals(self.terms(scored_count(trace.scope)))))
