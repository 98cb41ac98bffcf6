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

from polars_nmae.inference.cells import Cells
from polars_nmae.inference.conditions import Condition, Encoded, Floats, Indices, Mask
from polars_nmae.inference.significance import Sample

SIGNIFICANCE = 0.05
# The z that chance seldom reaches among the few hundred children of one segment.
_CLEAR_Z = 3.5
# "Everything but the quiet hours" says where a model does well, not where it fails.
_LARGEST_SHARE = 0.75
_LARGEST_SHARE_OF_PARENT = 0.9
_TRIES_PER_FINDING = 4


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
    p_adjusted: float

    def mostly_coincides_with(self, rows: Indices) -> bool:
        return 2 * int(np.count_nonzero(self.mask[rows])) > min(len(rows), self.size)


class Search:
    def __init__(
        self, columns: Sequence[Encoded], sample: Sample, *, depth: int, min_rows: int, top: int
    ) -> None:
        self._columns, self._min_rows, self._top = columns, min_rows, top
        self._depth = depth
        self._original, self._residual = sample, sample.copy()
        self._cells = Cells(columns, depth, sample)

    def findings(self) -> list[Finding]:
        found: list[Finding] = []
        ranked, searched = self._ranked()
        needed_z = -ndtri(SIGNIFICANCE / max(searched, 1))
        tried: list[Candidate] = []
        while len(found) < self._top and len(tried) < _TRIES_PER_FINDING * self._top:
            if (candidate := next(ranked, None)) is None:
                break
            if self._original.cluster is not None:
                candidate = self._without_idle_conditions(candidate)
            stands_out = candidate.z > needed_z
            repeats = any(candidate.shares_a_condition_with(f.candidate) for f in found)
            is_tried = any(candidate.conditions == other.conditions for other in tried)
            if is_tried or (repeats and not stands_out):
                continue
            tried.append(candidate)
            mask = self._mask(candidate)
            rows = np.flatnonzero(mask)
            p_value = self._residual.p_value(rows)
            is_news = stands_out and p_value * searched < SIGNIFICANCE
            if not is_news and (repeats or any(f.mostly_coincides_with(rows) for f in found)):
                continue
            # It must stand out as it is, and also once the earlier findings are allowed for.
            if found and p_value * searched < 1:
                p_value = max(p_value, self._original.p_value(rows))
            p_adjusted = min(1.0, p_value * searched)
            # One that is bad only beside the others' effects should not take a real one's place.
            if p_adjusted < SIGNIFICANCE or not is_news:
                found.append(Finding(candidate, mask, len(rows), p_adjusted))
            if stands_out and len(found) < self._top:
                self._cells.change(rows, *self._residual.remove_lift(rows))
                ranked, _ = self._ranked()
        return found

    def _mask(self, candidate: Candidate) -> Mask:
        holds = (self._columns[index].holds(c) for index, c in candidate.conditions.items())
        return reduce(np.logical_and, holds)

    def _without_idle_conditions(self, child: Candidate) -> Candidate:
        """The ranking takes rows as independent, so by cluster a child may be only its parent."""
        if len(child.conditions) > 1:
            rows = np.flatnonzero(self._mask(child))
            for dropped in child.conditions:
                kept = {index: c for index, c in child.conditions.items() if index != dropped}
                parent = Candidate(kept, child.z)
                within = np.flatnonzero(self._mask(parent))
                if self._residual.p_value(rows, within) > ndtr(-_CLEAR_Z):
                    return self._without_idle_conditions(parent)
        return child

    def _ranked(self) -> tuple[Iterator[Candidate], float]:
        """The best candidates first, and the number of those that the search takes in."""
        best: list[tuple[float, tuple[int, ...], int, tuple[int, ...]]] = []
        totals: dict[tuple[int, ...], Floats] = {(): self._cells.whole()}
        all_rows = totals[()][0]
        searched, most_rows = 0.0, min(all_rows - self._min_rows, _LARGEST_SHARE * all_rows)
        for combination in self._cells.combinations:
            own = self._cells.segment_totals(combination)
            if len(combination) < self._depth:  # only parents are needed again
                totals[combination] = own
            is_sized = (own[0] >= self._min_rows) & (own[0] <= most_rows)
            picks = math.prod(self._columns[index].considered for index in combination)
            searched += picks * np.count_nonzero(is_sized)
            pooled, cautious = _z_scores(own, totals[()].reshape(-1, *[1] * len(combination)))
            # Welch's z keeps a few outliers from leading, but would rather trim a real segment's.
            z = np.where(cautious > _CLEAR_Z, pooled, cautious) * is_sized
            for axis in range(len(combination) if len(combination) > 1 else 0):
                others = combination[:axis] + combination[axis + 1 :]
                parent = np.expand_dims(totals[others], axis + 1)
                is_narrower = own[0] <= _LARGEST_SHARE_OF_PARENT * parent[0]
                z *= is_narrower & (_z_scores(own, parent)[1] > _CLEAR_Z)
            above = np.flatnonzero(z > 0)
            leaders = above[np.argsort(-z.flat[above], kind="stable")[: self._top]]
            best += [(z.flat[at], combination, at, z.shape) for at in leaders]
        best.sort(key=lambda entry: -entry[0])
        return (self._candidate(*entry) for entry in best), searched

    def _candidate(
        self, z: float, combination: tuple[int, ...], at: int, shape: tuple[int, ...]
    ) -> Candidate:
        choices = zip(combination, np.unravel_index(at, shape), strict=True)
        return Candidate({c: self._columns[c].conditions[choice] for c, choice in choices}, z)


def _z_scores(segments: Floats, whole: Floats) -> tuple[Floats, Floats]:
    """Each segment against the rest of `whole`: the pooled z, and the lesser of it and Welch's.

    They only rank the candidates; the test proper sees the rows.
    """
    rest = whole - segments
    weight, rest_weight, all_weight = (
        t[3] if len(t) > 3 else t[0] for t in (segments, rest, whole)
    )
    with np.errstate(all="ignore"):
        spread, rest_spread, all_spread = (t[2] - t[1] ** 2 / t[0] for t in (segments, rest, whole))
        lift = segments[1] / weight - rest[1] / rest_weight
        pooled = all_spread / all_weight * (1 / weight + 1 / rest_weight)
        own = spread / weight**2 + rest_spread / rest_weight**2
        z = lift / np.sqrt([pooled, np.maximum(pooled, own)])
    z[~np.isfinite(z)] = 0.0
    return z[0], z[1]
