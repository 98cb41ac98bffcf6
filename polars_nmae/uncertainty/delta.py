"""The delta method: from a score's slopes and its statistics' terms to the score's spread."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from polars_nmae.uncertainty.layout import Floats, Layout, Mask, Partition
from polars_nmae.uncertainty.variances import Spread, centred, spread

_ROUNDING = 1e-11
"""A variance below this share of its terms' sum of squares is only rounding error."""


class Terms(NamedTuple):
    """What each cell adds to the quantities behind a score."""

    influence: Floats
    """To the score itself, to first order. Over a segment, these add up to zero."""
    loss: Floats
    weight: Floats
    size: Floats
    """To the score's denominator."""
    rows: Floats
    scale: Floats
    """Per segment: the sum of squares of the influences' parts, to which rounding is relative."""


def difference(ours: Floats, theirs: Floats) -> Floats:
    """Exactly zero for two sums that differ only by the order in which they were added up."""
    found = ours - theirs
    return np.where(np.abs(found) < 1e-14 * np.abs(theirs), 0.0, found)


def weight_slope(slopes: Sequence[Floats], totals: Sequence[Floats], weight: Floats) -> Floats:
    """The slope for the total weight that makes the influences of a segment add up to zero."""
    parts = (slope * total for slope, total in zip(slopes, totals, strict=True))
    return -sum(parts, np.zeros_like(weight)) / weight


def influences(
    slopes: Sequence[Floats], terms: Sequence[Floats], cells: Partition
) -> tuple[Floats, Floats]:
    """`Terms.influence` and `Terms.scale`, from the slope and the terms of each statistic."""
    parts = [cells.repeat(slope) * values for slope, values in zip(slopes, terms, strict=True)]
    squares = [cells.sum(part * part) for part in parts]
    return sum(parts[1:], parts[0]), sum(squares[1:], squares[0])


def spread_of_cells(layout: Layout, terms: Terms, *, with_skew: bool) -> Spread:
    cells, influence, floor = layout.cells, terms.influence, _ROUNDING * terms.scale
    if (is_flat := cells.sum(influence * influence) <= floor).any():
        influence = np.where(cells.repeat(is_flat), 0.0, influence)
    loss = centred(terms.loss, terms.weight, cells) if with_skew else None
    found = spread(layout, influence, terms.weight, terms.size, loss)
    return found._replace(variance=np.where(found.variance <= floor, 0.0, found.variance))


def squared_influences(slopes: Sequence[Floats], products: Sequence[Floats]) -> Floats:
    """The sum over rows, as the quadratic form of the slopes and the sums of products of terms.

    `products` is the upper triangle of that matrix, row by row.
    """
    total, scale = np.zeros_like(slopes[0]), np.zeros_like(slopes[0])
    pairs = combinations_with_replacement(range(len(slopes)), 2)
    for (i, j), product in zip(pairs, products, strict=True):
        part = slopes[i] * slopes[j] * product
        total += part if i == j else 2 * part
        scale += part if i == j else 0
    return np.where(total - _ROUNDING * scale <= 0, 0.0, total)


def skewness(mean: Floats, second: Sequence[Floats], third: Sequence[Floats]) -> Floats:
    """The skewness of a total of losses x with weights w, from sums over rows.

    `second` has the sums of x², xw and w², and `third` those of x³, x²w, xw² and w³.
    """

    def central(sums: Sequence[Floats]) -> Floats:
        order = len(sums) - 1
        return np.sum([math.comb(order, k) * (-mean) ** k * s for k, s in enumerate(sums)], axis=0)  # type: ignore[no-any-return]

    # Where losses hardly vary, the third moment is lost to rounding.
    variance = central(second)
    return np.where(variance > 1e-8 * second[0], central(third) / variance**1.5, 0.0)


def mean_of_groups(
    score: Floats, is_defined: Mask, mean_weight: Floats, groups: Partition
) -> Floats:
    """Each segment's mean of the scores of its groups, which count with their mean row weight."""
    total = groups.sum(np.where(is_defined, score * mean_weight, 0))
    return total / groups.sum(np.where(is_defined, mean_weight, 0))


def terms_of_mean(
    score: Floats, is_defined: Mask, terms: Terms, in_groups: Partition, in_segments: Partition
) -> Terms:
    """The terms of `mean_of_groups`, from those of the groups' own scores.

    Where units such as times cut through a group, each cell gets its share of the group's score,
    plus its own influence on that score.
    """
    rows, counts = in_groups.sum(terms.rows), in_groups.repeat(is_defined)
    mean_weight = in_groups.repeat(in_groups.sum(terms.weight) / rows)
    share = np.where(counts, terms.rows / in_groups.repeat(rows), 0)
    own = np.where(np.isnan(terms.influence), 0, terms.influence)
    of_score = in_groups.repeat(score) * share
    is_tie = np.abs(of_score + own) < 1e-12 * np.abs(of_score)  # what is left is rounding error
    loss = np.where(counts & ~is_tie, (of_score + own) * mean_weight, 0)
    weight = np.where(counts, share * mean_weight, 0)
    total = in_segments.sum(weight)
    slopes = [1 / total, weight_slope([1 / total], [in_segments.sum(loss)], total)]
    influence, scale = influences(slopes, [loss, weight], in_segments)
    return Terms(influence, loss, weight, weight, share, scale)
