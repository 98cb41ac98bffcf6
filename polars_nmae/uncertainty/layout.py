"""Which cells make up each segment and each unit. A cell is one cluster at one time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
_Kind = TypeVar("_Kind", bound=np.generic)

MIN_UNITS = 3


@dataclass(frozen=True)
class Partition:
    """The last axis of an array, cut into consecutive segments of units."""

    lengths: Indices
    """The number of units in each segment."""
    of_cell: Indices | None = None
    """Each cell's unit; None where each cell is one."""

    @classmethod
    def starting_at(cls, is_first: Mask) -> "Partition":
        return cls(np.diff(np.flatnonzero(is_first), append=len(is_first)))

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def of_cells(self) -> Indices | slice:
        """Picks each cell's unit from an array of units."""
        return slice(None) if self.of_cell is None else self.of_cell

    def by_length(
        self, of_units: NDArray[_Kind], least: int = 1
    ) -> Iterator[tuple[Indices, NDArray[_Kind]]]:
        """For each length from `least` on, the segments that have it and a row of values for each."""
        for length in np.unique(self.lengths[self.lengths >= least]):
            segments = np.flatnonzero(self.lengths == length)
            yield segments, sliding_window_view(of_units, length)[self.starts[segments]]

    def matrices(self, is_used: Mask) -> Iterator[tuple[Indices, Indices]]:
        """The series that have equally many used units, and a row of those units for each.

        A series is one model's segment. Both are given as positions in the flattened arrays.
        """
        series = Partition(self.sum(is_used).astype(np.intp).ravel())
        return series.by_length(np.flatnonzero(is_used))

    def totals(self, of_cells: Floats) -> Floats:
        """Add the cells of each unit up."""
        if self.of_cell is None:
            return of_cells
        units, rows = int(self.lengths.sum()), np.atleast_2d(of_cells)
        totals = [np.bincount(self.of_cell, row, units) for row in rows]
        return np.array(totals, np.float64).reshape(*of_cells.shape[:-1], units)

    def sum(self, of_units: NDArray[Any]) -> Floats:
        """Add the units of each segment up."""
        if self._all_have_units:
            if of_units.shape[-1] == len(self.lengths):  # one each
                return of_units.astype(np.float64, copy=False)
            return np.add.reduceat(of_units, self.starts, -1, np.float64)
        sums, is_filled = np.zeros((*of_units.shape[:-1], len(self.lengths))), self.lengths > 0
        sums[..., is_filled] = np.add.reduceat(of_units, self.starts[is_filled], -1, np.float64)
        return sums

    def repeat(self, of_segments: NDArray[_Kind]) -> NDArray[_Kind]:
        """Each segment's value, for each of its units."""
        return np.repeat(of_segments, self.lengths, axis=-1)

    def by(self, codes: Indices) -> "Partition":
        """Join the cells of a segment that have the same code, into units in the codes' order."""
        span, segments = int(codes.max(initial=0)) + 1, len(self.lengths)
        keys = self.repeat(np.arange(segments)) * span + codes
        if (keys[1:] > keys[:-1]).all():
            return self
        if segments * span > 8 * len(keys):
            distinct, of_cell = np.unique(keys, return_inverse=True)
        else:  # counting is several times quicker than sorting
            is_used = np.bincount(keys) > 0
            distinct, of_cell = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[keys]
        return Partition(np.bincount(distinct // span, minlength=segments), of_cell)

    @cached_property
    def _all_have_units(self) -> bool:
        return bool(self.lengths.all())


@dataclass(frozen=True)
class Layout:
    """The units whose errors move together: clusters, times, both, or blocks of rows."""

    cells: Partition
    clusters: tuple[Partition, ...] = ()
    """One for each way of clustering, such as by user and by item."""
    times: Partition | None = None
    crossed: Partition | None = None
    """With several ways, each combination of them."""
    blocks: Partition | None = None
    horizon: int | None = None
    is_time_spare: bool = False
    """Whether the times count only in segments that have too few clusters."""
    has_verdicts: bool = False
    """Whether the lack of a test can fail a segment."""

    @property
    def leading(self) -> Partition:
        """The units that a win rate counts."""
        return self.clusters[0] if self.clusters else self.times or self.blocks or self.cells

    def has_clusters(self, weight: Floats) -> Mask:
        """For each segment, whether one of its ways has enough clusters to give a variance."""
        counts = [way.sum(way.totals(weight) != 0) for way in self.clusters]
        return np.asarray(np.max(counts, axis=0, initial=0) >= MIN_UNITS)

    def ways(self, weight: Floats) -> list["Layout"]:
        """For a single segment, a layout for each way of clustering alone, and for the times."""
        alone = replace(self, crossed=None, is_time_spare=False)
        found = [replace(alone, clusters=(way,), times=None) for way in self.clusters]
        if found and (self.times is None or (self.is_time_spare and self.has_clusters(weight))):
            return found
        return [*found, replace(alone, clusters=())]
