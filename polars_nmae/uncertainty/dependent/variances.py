"""The variance of a total whose terms move together in clusters, over time, or both.

It works on many segments at once, and on totals per cell rather than on rows. A cell is one
cluster at one time within one segment.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import fdtri

from polars_nmae.uncertainty.units import BLOCKS, MIN_UNITS, Units

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
_Kind = TypeVar("_Kind", bound=np.generic)

# Longer series are pooled into blocks, so that dependence over thousands of steps still shows.
_LONGEST_SERIES = 400
_MOST_PERSISTENT = 0.97
_SHORT_SERIES = 100
_FEWEST_INDEPENDENT_TIMES = 10


class Spread(NamedTuple):
    """One value per segment. `degrees` is NaN where the units are too few."""

    variance: Floats
    degrees: Floats
    units: Floats
    """The effective number of independent units."""
    skew: Floats
    """The skewness of the total of the losses."""

    def where(self, condition: NDArray[np.bool_], other: "Spread") -> "Spread":
        return Spread(*(np.where(condition, *pair) for pair in zip(self, other, strict=True)))


class Terms(NamedTuple):
    """One value per cell."""

    pull: Floats
    """What it adds to the score, to first order; zero in total over a segment."""
    weight: Floats
    size: Floats
    """Its part of the score's denominator."""
    loss: Floats
    """Its loss less its share of the segment's, or zeros where skew is not allowed for."""


@dataclass(frozen=True)
class Partition:
    """Units of cells. Those of a segment come in the order of their codes."""

    segment: Indices
    """Each unit's segment, in ascending order."""
    segments: int
    of_cell: Indices | None = None
    """Each cell's unit; None where each cell is one."""

    def totals(self, values: Floats) -> Floats:
        if self.of_cell is None:
            return values
        return np.bincount(self.of_cell, values, len(self.segment)).astype(np.float64, copy=False)

    @cached_property
    def lengths(self) -> Indices:
        """The number of units in each segment."""
        return np.diff(np.searchsorted(self.segment, np.arange(self.segments + 1)))

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    def per_segment(self, values: Floats | NDArray[np.bool_]) -> Floats:
        totals, is_filled = np.zeros(self.segments), self.lengths > 0
        totals[is_filled] = np.add.reduceat(values, self.starts[is_filled], dtype=np.float64)
        return totals

    def per_unit(self, values: NDArray[_Kind]) -> NDArray[_Kind]:
        """Each segment's value, for each of its units."""
        return np.repeat(values, self.lengths)

    def by(self, codes: Indices) -> "Partition":
        """Join the cells of a segment that have the same code."""
        span = int(codes.max(initial=0)) + 1
        keys = self.segment * span + codes
        if (keys[1:] > keys[:-1]).all():
            return self
        if self.segments * span > 8 * len(keys):
            distinct, of_cell = np.unique(keys, return_inverse=True)
        else:  # counting is several times quicker than sorting
            is_used = np.bincount(keys) > 0
            distinct, of_cell = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[keys]
        return Partition(distinct // span, self.segments, of_cell)

    def pooled(self, weight: Floats, most: int | None) -> "Partition":
        """At most `most` runs per segment, of the units that have weight. The others add nothing."""
        is_present = self.totals(weight) != 0
        if is_present.all() and (most is None or self.lengths.max(initial=0) <= most):
            return self
        if not is_present.any():
            return Partition(self.segment[:1], self.segments, np.zeros(len(weight), np.intp))
        present = Partition(self.segment[is_present], self.segments)
        position = np.arange(len(present.segment)) - present.per_unit(present.starts)
        length = present.per_unit(present.lengths)
        runs = present.by(
            position if most is None else position * np.minimum(length, most) // length
        )
        run_of_unit = runs.unit_of(np.maximum(np.cumsum(is_present) - 1, 0))
        return Partition(
            runs.segment, self.segments, run_of_unit[self.unit_of(np.arange(len(weight)))]
        )

    def unit_of(self, cells: Indices) -> Indices:
        return cells if self.of_cell is None else self.of_cell[cells]


@dataclass(frozen=True)
class Layout:
    units: Units
    cells: Partition
    clusters: Partition | None
    times: Partition | None
    """Times or, if the units have them, blocks."""

    @property
    def leading(self) -> Partition:
        return self.clusters or self.times or self.cells

    def ways(self) -> list["Layout"]:
        """A layout for the clusters alone and one for the times alone, as far as there are any."""
        if self.clusters is None or self.times is None:
            return [self]
        return [replace(self, times=None), replace(self, clusters=None)]

    @np.errstate(all="ignore")
    def spread(self, terms: Terms) -> Spread:
        # A segment without a score has slopes of NaN, which must not reach the others.
        is_broken = ~np.isfinite(self.cells.per_segment(terms.pull))
        if (is_empty := terms.weight == 0).any():
            terms = Terms(*(np.where(is_empty, 0.0, values) for values in terms))
        spread = self._spread(terms)
        return spread._replace(variance=np.where(is_broken, np.nan, spread.variance))

    def _spread(self, terms: Terms) -> Spread:
        if self.times is None:
            return _of_independent(self.leading, terms)
        if self.units.block is not None:
            return _of_independent(self.times.pooled(terms.weight, BLOCKS), terms)
        by_time = _of_series(self.times, terms, self.units.horizon)
        if self.clusters is None:
            return by_time
        by_cell = _of_independent(self.cells, terms)
        return _two_way(_of_independent(self.clusters, terms), by_time, by_cell.variance)

    def is_too_persistent(self, errors: Sequence[Floats], weight: Floats) -> NDArray[np.bool_]:
        """A short series may stay on one side of its forecast, and its losses not show it."""
        verdict = np.zeros(self.cells.segments, bool)
        if self.times is None or self.clusters is not None:
            return verdict
        times = self.times.pooled(weight, None)
        for signed in errors:
            for segments, series in _series(times, signed):
                length = series.shape[1]
                observed, persistence = _persistence(series)
                is_few = length * (1 - persistence) / (1 + persistence) < _FEWEST_INDEPENDENT_TIMES
                is_clear = observed > 2 / np.sqrt(length)
                verdict[segments] |= is_few & is_clear & (length < _SHORT_SERIES)
        return verdict


def rows_unless_blocks_differ(rows: Spread, blocks: Spread) -> Spread:
    """An F test at 1% of whether blocks vary more than independent rows would make them."""
    limit = fdtri(blocks.degrees, np.maximum(rows.degrees - blocks.degrees, 1), 0.99)
    return blocks.where(blocks.variance > limit * rows.variance, rows)


def _of_independent(units: Partition, terms: Terms) -> Spread:
    pull, weight, size, loss = map(units.totals, terms)
    # Kish's count: the number of equal units that would be as informative as these.
    kish = np.fmax(units.per_segment(size) ** 2 / units.per_segment(size * size), 1)
    count = np.maximum(kish, 2)
    squares = loss * loss
    return Spread(
        variance=units.per_segment(pull * pull) * count / (count - 1),
        degrees=np.where(units.per_segment(weight != 0) >= MIN_UNITS, count - 1, np.nan),
        units=kish,
        skew=np.nan_to_num(units.per_segment(squares * loss) / units.per_segment(squares) ** 1.5),
    )


def _of_series(times: Partition, terms: Terms, horizon: int | None) -> Spread:
    times = times.pooled(terms.weight, None if horizon else _LONGEST_SERIES)
    plain = _of_independent(times, terms)
    variance, degrees, share = np.full((3, times.segments), np.nan)
    for segments, series in _series(times, terms.pull):
        found = _diebold_mariano(series, horizon) if horizon else _long_run(series)
        variance[segments], degrees[segments], share[segments] = found
    degrees = np.minimum(degrees, plain.degrees)
    return Spread(variance, degrees, np.fmax(plain.units * share, 1), plain.skew)


def _series(times: Partition, values: Floats) -> list[tuple[Indices, Floats]]:
    """For each length of series, the segments that have it and a matrix of their series."""
    totals, lengths = times.totals(values), times.lengths
    return [
        (segments, sliding_window_view(totals, length)[times.starts[segments]])
        for length in np.unique(lengths[lengths >= MIN_UNITS])
        for segments in [np.flatnonzero(lengths == length)]
    ]


def _lagged(series: Floats, lag: int) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", series[:, lag:], series[:, : series.shape[1] - lag]))


def _persistence(series: Floats) -> tuple[Floats, Floats]:
    """The lag-1 autocorrelation as observed, and with its small-sample bias taken out."""
    observed = np.nan_to_num(_lagged(series, 1) / _lagged(series, 0))
    unbiased = observed + (1 + 3 * observed) / series.shape[1]
    return observed, np.clip(unbiased, 0, _MOST_PERSISTENT)


def _long_run(series: Floats) -> tuple[Floats, float, Floats]:
    """The variance from the slowest cosine waves, each scaled to frequency zero as if AR(1).

    Also its degrees of freedom, and the share of the times that count as independent.
    """
    length = series.shape[1]
    waves = max(2, int(0.35 * length ** (2 / 3)))
    angles = np.pi * np.arange(1, waves + 1) / length
    amplitudes = series @ np.cos(np.outer(np.arange(length) + 0.5, angles))
    _, r = _persistence(series)
    gain = (1 + r[:, None] ** 2 - 2 * np.outer(r, np.cos(angles))) / (1 - r[:, None]) ** 2
    return 2 * (amplitudes**2 * gain).mean(axis=1), waves, (1 - r) / (1 + r)


def _diebold_mariano(series: Floats, horizon: int) -> tuple[Floats, float, Floats]:
    """With Harvey, Leybourne and Newbold's correction; Bartlett's weights if it is negative."""
    length = series.shape[1]
    if length <= horizon:
        return series[:, 0] * np.nan, np.nan, series[:, 0] * np.nan
    lags = np.arange(1, horizon)
    squares = _lagged(series, 0)
    products = np.array([_lagged(series, int(lag)) for lag in lags]).reshape(len(lags), len(series))
    flat, tapered = (squares + 2 * w @ products for w in (np.ones(len(lags)), 1 - lags / horizon))
    variance = np.where(flat > 0, flat, tapered)
    correction = length / (length + 1 - 2 * horizon + horizon * (horizon - 1) / length)
    return variance * correction, length - 1, np.fmin(squares / variance, 1)


def _two_way(clusters: Spread, times: Spread, of_cells: Floats) -> Spread:
    total = clusters.variance + times.variance
    of_clusters = np.where(total > 0, clusters.variance / total, 0.5)

    def blended(first: Floats, second: Floats) -> Floats:
        return np.asarray(1 / (of_clusters**2 / first + (1 - of_clusters) ** 2 / second))

    both = Spread(
        variance=np.maximum(total - of_cells, np.maximum(clusters.variance, times.variance)),
        degrees=blended(clusters.degrees, times.degrees),
        units=blended(clusters.units, times.units),
        skew=np.where(of_clusters > 0.5, clusters.skew, times.skew),
    )
    return times.where(np.isnan(clusters.degrees), clusters.where(np.isnan(times.degrees), both))
