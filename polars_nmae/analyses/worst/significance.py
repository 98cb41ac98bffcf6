"""Whether a segment's excess loss lies above the rest's, or above zero, by more than chance."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from polars_nmae.uncertainty.layout import MIN_UNITS, Floats, Indices, Layout
from polars_nmae.uncertainty.significance import t_test
from polars_nmae.uncertainty.variances import (
    Spread,
    independent,
    rows_unless_blocks_differ,
    spread,
)


@dataclass(frozen=True)
class _Side:
    """The totals of some rows."""

    sums: Floats
    """Of excess x and weight w: x, w, x², xw and w²."""
    cells: Floats
    """x and w for each cell."""

    def __sub__(self, other: "_Side") -> "_Side":
        return _Side(self.sums - other.sums, self.cells - other.cells)

    @property
    def weight(self) -> float:
        return float(self.sums[1])

    @property
    def mean(self) -> float:
        return float(self.sums[0] / self.sums[1])

    def squares_about(self, mean: float) -> float:
        return max(float(self.sums[2:] @ [1, -2 * mean, mean**2]), 0.0)

    def residuals(self) -> Floats:
        return np.asarray(self.cells[0] - self.mean * self.cells[1])


@dataclass(eq=False)
class Sample:
    excess: Floats
    """Each row's weighted loss, less its share of the total or less the baseline's loss."""
    weight: Floats | None
    against_zero: bool
    cell_of_row: Indices | None = None
    layout: Layout | None = None
    _whole: _Side = field(init=False)

    def __post_init__(self) -> None:
        self._whole = self._side(slice(None))

    def copy(self) -> "Sample":
        return replace(self, excess=self.excess.copy())

    def remove_lift(self, rows: Indices) -> tuple[Floats, Floats]:
        """Bring the segment down to the rest's level; returns its rows' old and new excess."""
        inside, before = self._side(rows), self.excess[rows]
        rest = self._whole - inside
        lift = inside.mean - (min(rest.mean, 0) if self.against_zero else rest.mean)
        after = before - lift * (1.0 if self.weight is None else self.weight[rows])
        self.excess[rows] = after
        self._whole -= inside - self._side(rows)
        return before, after

    @np.errstate(all="ignore")
    def test(self, rows: Indices, within: Indices | None = None) -> tuple[float, float]:
        """A one-sided p-value (NaN if there can be none), and the effective number of units behind it.

        The variance is the larger of a pooled one and each side's own (Welch). On skewed losses
        the first is too small for a segment with a few outliers, and the second for one that
        leaves the rest without any. Against a baseline, the test is that of `compare`.
        """
        inside = self._side(rows)
        rest = (self._whole if within is None else self._side(within)) - inside
        if rest.sums[4] <= 0:
            return math.nan, 0.0
        sides = [inside] if self.against_zero and within is None else [inside, rest]
        found = _of_rows(sides)
        if self.layout is not None:
            of_cells = _of_cells(sides, self.layout)
            found = rows_unless_blocks_differ(found, of_cells) if self.layout.blocks else of_cells
        lift = np.array([inside.mean - sum(side.mean for side in sides[1:])])
        p_value = t_test(lift, np.sqrt(found.variance), found.degrees).p_above
        return p_value.item() if found.variance > 0 else math.nan, found.units.item()

    def _side(self, rows: Indices | slice) -> _Side:
        x = self.excess[rows]
        w = None if self.weight is None else self.weight[rows]
        if w is None:
            sums = [x.sum(), len(x), np.einsum("i,i", x, x), x.sum(), len(x)]
        else:
            sums = [
                x.sum(),
                w.sum(),
                *(np.einsum("i,i", *pair) for pair in [(x, x), (x, w), (w, w)]),
            ]
        cells = np.zeros((2, 0))
        if self.layout is not None and self.cell_of_row is not None:
            of_rows, size = self.cell_of_row[rows], self.layout.cells.lengths.item()
            cells = np.array([np.bincount(of_rows, values, size) for values in (x, w)], np.float64)
        return _Side(np.array(sums), cells)


def _of_rows(sides: list[_Side]) -> Spread:
    units = min(side.weight**2 / side.sums[4] for side in sides)
    own = sum(side.squares_about(side.mean) / side.weight**2 for side in sides)
    found = independent(*np.array([[own], [units], [round(units, 6)], [0.0]]))
    if len(sides) == 1:
        return found
    whole = _Side(sides[0].sums + sides[1].sums, sides[0].cells)
    per_row = whole.squares_about(whole.mean) / whole.sums[4]
    pooled = per_row * sum(side.sums[4] / side.weight**2 for side in sides)
    return found._replace(variance=np.maximum(found.variance, pooled))


def _of_cells(sides: list[_Side], layout: Layout) -> Spread:
    """Each side is centred on its own mean, so that a real gap does not count as variance."""
    if len(sides) == 1:
        [inside] = sides
        return spread(layout, inside.residuals() / inside.weight, inside.cells[1], inside.cells[1])
    inside, rest = sides
    weight, residuals = inside.cells[1] + rest.cells[1], inside.residuals() + rest.residuals()
    influence = inside.residuals() / inside.weight - rest.residuals() / rest.weight
    contrast = inside.cells[1] / inside.weight - rest.cells[1] / rest.weight
    variance, degrees, units, skew = spread(layout, influence, weight, weight)
    for way in layout.ways(weight):
        overall = spread(way, residuals, weight, weight)
        if np.isnan(overall.degrees[0]):  # such as a single cluster, which leaves the time
            continue
        totals = (way.leading.totals(values) for values in (residuals, contrast, weight))
        variance = np.maximum(variance, _pooled(overall.variance[0], *totals))
        for side in sides:
            own = way.leading.totals(side.cells[1])
            count = own.sum() ** 2 / (own @ own)
            has_enough = np.count_nonzero(own > 1e-9 * own.max()) >= MIN_UNITS
            degrees = np.minimum(degrees, max(count - 1, 1) if has_enough else math.nan)
            units = np.minimum(units, count)
    return Spread(variance, degrees, units, skew)


def _pooled(total_variance: float, residuals: Floats, contrast: Floats, weight: Floats) -> float:
    """The variance of the contrast, if each unit varies as units do overall.

    Persistent errors inflate it only as far as the segment's own units follow one another.
    """
    squares = np.float64(residuals @ residuals)
    persistence = np.fmax((total_variance - squares) / (total_variance + squares), 0)
    together = persistence * np.fmax(contrast[1:] @ contrast[:-1] / (contrast @ contrast), 0)
    inflation = (1 + together) / (1 - together)
    return float(np.nan_to_num(squares * inflation * (contrast @ contrast) / (weight @ weight)))
