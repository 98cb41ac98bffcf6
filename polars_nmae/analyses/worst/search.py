"""Finding the segments with most excess loss, each of which tells something new.

Once a segment is taken, its excess is subtracted from its rows, so that its parents, children and
look-alikes have nothing left to show.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import ndtr, ndtri

from polars_nmae.analyses.worst.conditions import Condition, Encoded
from polars_nmae.analyses.worst.crosstabs import Crosstabs
from polars_nmae.analyses.worst.significance import Sample
from polars_nmae.uncertainty.layout import Floats, Indices, Mask

SIGNIFICANCE = 0.05
# A z-score that chance seldom reaches among the few hundred subsegments of one segment.
_CLEAR_Z = 3.5
# A segment of nearly all rows would only say that the model does well on the few others.
_LARGEST_SHARE = 0.75
_LARGEST_SHARE_OF_PARENT = 0.9
_TRIES_PER_FINDING = 4
# Even a search for one finding must get past some segments that turn out to be chance.
_LEAST_BREADTH = 10


@dataclass(frozen=True)
class Candidate:
    conditions: dict[int, Condition]
    """By the index of their column."""
    z: float

    def shares_a_condition_with(self, other: "Candidate") -> bool:
        return any(
            ours.start < theirs.stop and theirs.start < ours.stop
            for column, ours in self.conditions.items()
            if (theirs := other.conditions.get(column))
        )


@dataclass(frozen=True, eq=False)
class Finding:
    candidate: Candidate
    mask: Mask
    size: int
    p_adjusted: float | None
    units: float

    @property
    def is_significant(self) -> bool:
        return self.p_adjusted is not None and self.p_adjusted < SIGNIFICANCE

    def overlaps(self, other: Candidate, rows: Indices) -> bool:
        """Whether the two share a condition, or most of the smaller one's rows."""
        shared = int(np.count_nonzero(self.mask[rows]))
        is_mostly_shared = 2 * shared > min(len(rows), self.size)
        return is_mostly_shared or other.shares_a_condition_with(self.candidate)


class Search:
    def __init__(
        self, columns: Sequence[Encoded], sample: Sample, *, depth: int, min_rows: int, top: int
    ) -> None:
        self._columns, self._min_rows, self._top = columns, min_rows, top
        self._breadth = max(top, _LEAST_BREADTH)
        self._depth, height = depth, len(sample.excess)
        self._most_rows = min(height - min_rows, _LARGEST_SHARE * height)
        self._original, self._residual = sample, sample.copy()
        self._crosstabs = Crosstabs(columns, depth, sample)

    def findings(self) -> list[Finding]:
        """The segments that would be significant if rows were independent, with their true tests."""
        found: list[Finding] = []
        ranked, counts = self._ranked()
        tried: list[Candidate] = []
        while not self._is_done(found) and len(tried) < _TRIES_PER_FINDING * self._breadth:
            if (candidate := next(ranked, None)) is None:
                break
            if self._original.layout is not None and self._original.layout.blocks is None:
                candidate = self._without_idle_conditions(candidate)
            if any(candidate.conditions == other.conditions for other in tried):
                continue
            tried.append(candidate)
            # Each combination of columns gets an equal share of the chance of a false alarm.
            searched = len(counts) * counts.get(tuple(candidate.conditions), 1)
            if candidate.z <= -ndtri(SIGNIFICANCE / searched):
                continue
            mask = self._mask(candidate)
            rows = np.flatnonzero(mask)
            p_value, units = self._residual.test(rows)
            standing = (f for f in found if f.is_significant or f.p_adjusted is None)
            repeats = any(finding.overlaps(candidate, rows) for finding in standing)
            # A finding must be significant both with and without the earlier findings' excess.
            if found and p_value * searched < 1:
                p_value = float(np.maximum(p_value, self._original.test(rows)[0]))
            if repeats and not p_value * searched < SIGNIFICANCE:
                continue
            p_adjusted = None if math.isnan(p_value) else min(1.0, p_value * searched)
            found.append(Finding(candidate, mask, len(rows), p_adjusted, units))
            if not self._is_done(found):
                self._crosstabs.change(rows, *self._residual.remove_lift(rows))
                ranked, _ = self._ranked()
        return found

    def _is_done(self, found: Sequence[Finding]) -> bool:
        significant = sum(finding.is_significant for finding in found)
        return significant >= self._top or len(found) - significant >= self._breadth

    def _mask(self, candidate: Candidate) -> Mask:
        holds = (self._columns[index].holds(c) for index, c in candidate.conditions.items())
        return reduce(np.logical_and, holds)

    def _without_idle_conditions(self, child: Candidate) -> Candidate:
        """Drop each condition that adds nothing once clusters and times are allowed for."""
        if len(child.conditions) > 1:
            rows = np.flatnonzero(self._mask(child))
            for dropped in child.conditions:
                kept = {index: c for index, c in child.conditions.items() if index != dropped}
                parent = Candidate(kept, child.z)
                within = np.flatnonzero(self._mask(parent))
                is_sized = len(within) <= self._most_rows
                if is_sized and not self._residual.test(rows, within)[0] <= ndtr(-_CLEAR_Z):
                    return self._without_idle_conditions(parent)
        return child

    def _ranked(self) -> tuple[Iterator[Candidate], dict[tuple[int, ...], float]]:
        """The best candidates first, and how many each combination of columns has."""
        best: list[tuple[float, tuple[int, ...], int, tuple[int, ...]]] = []
        totals: dict[tuple[int, ...], Floats] = {(): self._crosstabs.whole()}
        counts = {}
        for combination in self._crosstabs.combinations:
            own = self._crosstabs.segment_totals(combination)
            if len(combination) < self._depth:  # only parents are needed again
                totals[combination] = own
            is_sized = (own[0] >= self._min_rows) & (own[0] <= self._most_rows)
            picks = math.prod(self._columns[index].considered for index in combination)
            if is_sized.any():
                counts[combination] = picks * int(np.count_nonzero(is_sized))
            whole = totals[()].reshape(-1, *[1] * len(combination))
            pooled, cautious = _z_scores(own, whole, against_zero=self._original.against_zero)
            # Welch's z resists outliers but understates a real effect, so clear ones get the pooled z.
            z = np.where(cautious > _CLEAR_Z, pooled, cautious) * is_sized
            for axis in range(len(combination) if len(combination) > 1 else 0):
                others = combination[:axis] + combination[axis + 1 :]
                parent = np.expand_dims(totals[others], axis + 1)
                is_narrower = own[0] <= _LARGEST_SHARE_OF_PARENT * parent[0]
                z *= is_narrower & (_z_scores(own, parent)[1] > _CLEAR_Z)
            above = np.flatnonzero(z > 0)
            leaders = above[np.argsort(-z.flat[above], kind="stable")[: self._breadth]]
            best += [(z.flat[at], combination, at, z.shape) for at in leaders]
        best.sort(key=lambda entry: -entry[0])
        return (self._candidate(*entry) for entry in best), counts

    def _candidate(
        self, z: float, combination: tuple[int, ...], at: int, shape: tuple[int, ...]
    ) -> Candidate:
        choices = zip(combination, np.unravel_index(at, shape), strict=True)
        return Candidate({c: self._columns[c].conditions[choice] for c, choice in choices}, z)


def _z_scores(
    segments: Floats, whole: Floats, *, against_zero: bool = False
) -> tuple[Floats, Floats]:
    """Each segment against the rest of `whole`: the pooled z, and the lesser of it and Welch's.

    They only rank the candidates; the test proper sees the rows.
    """
    rest = whole - segments
    weight, rest_weight, all_weight = (
        t[3] if len(t) > 3 else t[0] for t in (segments, rest, whole)
    )
    with np.errstate(all="ignore"):
        spread, rest_spread, all_spread = (t[2] - t[1] ** 2 / t[0] for t in (segments, rest, whole))
        rest_weight = np.inf if against_zero else rest_weight  # a mean of zero, known for sure
        lift = segments[1] / weight - rest[1] / rest_weight
        pooled = all_spread / all_weight * (1 / weight + 1 / rest_weight)
        own = spread / weight**2 + rest_spread / rest_weight**2
        if against_zero:
            # How much the rest's losses differ from the baseline's is beside the point.
            own = np.where(own > 1e-12 * pooled, own, pooled)
            pooled = np.minimum(pooled, own)
        z = lift / np.sqrt([pooled, np.maximum(pooled, own)])
    z[~np.isfinite(z)] = 0.0
    return z[0], z[1]
