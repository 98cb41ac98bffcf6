"""Whether a segment's loss lies above the rest's by more than chance."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import stdtr

from polars_nmae.inference.conditions import Floats, Indices
from polars_nmae.tables.units import MIN_UNITS


@dataclass(eq=False)
class Sample:
    excess: Floats
    """Each row's weighted loss, less its share of the total."""
    weight: Floats | None
    cluster: Indices | None
    clusters: int = field(init=False)
    _all_units: Floats = field(init=False)
    """Sums of excess and weight per cluster; for rows, their sums and sums of products."""

    def __post_init__(self) -> None:
        self.clusters = 0 if self.cluster is None else int(self.cluster.max()) + 1
        self._all_units = self._units(slice(None))

    def copy(self) -> "Sample":
        return replace(self, excess=self.excess.copy())

    def lift(self, rows: Indices) -> float:
        """The segment's mean excess minus the rest's."""
        inside = self._units(rows)
        (excess, weight), (rest, rest_weight) = map(
            self._totals, (inside, self._all_units - inside)
        )
        return float(excess / weight - rest / rest_weight)

    def remove_lift(self, rows: Indices) -> tuple[Floats, Floats]:
        """Bring the segment down to the rest's level; returns its rows' old and new excess."""
        before = self.excess[rows]
        after = before - self.lift(rows) * (1.0 if self.weight is None else self.weight[rows])
        self._all_units -= self._units(rows)
        self.excess[rows] = after
        self._all_units += self._units(rows)
        return before, after

    def p_value(self, rows: Indices, within: Indices | None = None) -> float:
        """One-sided, from the larger of a pooled variance and each side's own (Welch).

        On skewed losses the first is too small for a segment with a few outliers, and the second
        for one that leaves the rest without any.
        """
        inside = self._units(rows)
        outside = (self._all_units if within is None else self._units(within)) - inside
        (excess, weight), (rest, rest_weight) = self._totals(inside), self._totals(outside)
        products = self._products(inside, outside)

        def sum_of_squares(*factors: float) -> float:
            """Over units, of a mix of (excess inside, weight inside, excess and weight outside)."""
            return max(float(np.array(factors) @ products @ np.array(factors)), 0.0)

        if products[3, 3] <= 0:
            return 1.0
        units = min(weight**2 / products[1, 1], rest_weight**2 / products[3, 3])
        if round(units, 6) < MIN_UNITS:
            return 1.0
        mean, rest_mean = excess / weight, rest / rest_weight
        overall = (excess + rest) / (weight + rest_weight)
        own = sum_of_squares(1 / weight, -mean / weight, -1 / rest_weight, rest_mean / rest_weight)
        pooled = sum_of_squares(0, 1 / weight, 0, -1 / rest_weight) * (
            sum_of_squares(1, -overall, 1, -overall) / sum_of_squares(0, 1, 0, 1)
        )
        error = math.sqrt(max(own * units / (units - 1), pooled))
        if error == 0:
            return float(mean <= rest_mean)
        return float(stdtr(units - 1, -(mean - rest_mean) / error))

    def _units(self, rows: Indices | slice) -> Floats:
        excess = self.excess[rows]
        weight = None if self.weight is None else self.weight[rows]
        if self.cluster is not None:
            clusters, size = self.cluster[rows], self.clusters
            return np.array([np.bincount(clusters, v, size) for v in (excess, weight)], np.float64)
        total, squares = excess.sum(), np.einsum("i,i", excess, excess)
        if weight is None:
            return np.array([[total, squares, total], [len(excess), total, len(excess)]])
        mixed, weight_squares = np.einsum("i,i", excess, weight), np.einsum("i,i", weight, weight)
        return np.array([[total, squares, mixed], [weight.sum(), mixed, weight_squares]])

    def _totals(self, units: Floats) -> Floats:
        return units[:, 0] if self.cluster is None else units.sum(axis=1)

    def _products(self, inside: Floats, outside: Floats) -> Floats:
        if self.cluster is not None:
            both = np.vstack([inside, outside])
            return both @ both.T
        apart = np.zeros((2, 2))  # no row is on both sides
        return np.block([[inside[:, 1:], apart], [apart, outside[:, 1:]]])
