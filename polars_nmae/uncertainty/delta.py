"""The delta method: from a score's slopes and its statistics' terms to the score's spread."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from polars_nmae.uncertainty.layout import Floats, Layout, Mask, Partition
from polars_nmae.uncertainty.variances import Spread, centred, spread

ROUNDING = 1e-11
"""A variance below this share of its terms' sum of squares is only rounding error."""


def difference(ours: Floats, theirs: Floats) -> Floats:
    """Exactly zero for two sums that differ only by the order in which they were added up."""
    found = ours - theirs
    return np.where(np.abs(found) < 1e-13 * np.abs(theirs), 0.0, found)


def influences(
    slopes: Sequence[Floats], terms: Sequence[Floats], cells: Partition
) -> tuple[Floats, Floats]:
    """What each cell adds to the score, from the slope and the terms of each statistic.

    Also each segment's sum of the squares of the parts, to which rounding error is relative.
    """
    parts = [cells.repeat(slope) * values for slope, values in zip(slopes, terms, strict=True)]
    squares = [cells.sum(part * part) for part in parts]
    return sum(parts[1:], parts[0]), sum(squares[1:], squares[0])


def spread_of_cells(
    layout: Layout,
    influence: Floats,
    scale: Floats,
    weight: Floats,
    size: Floats,
    loss: Floats | None,
) -> Spread:
    """`variances.spread`, with no variance where the influences are only rounding error."""
    cells, floor = layout.cells, ROUNDING * scale
    if (is_flat := cells.sum(influence * influence) <= floor).any():
        influence = np.where(cells.repeat(is_flat), 0.0, influence)
    loss = None if loss is None else centred(loss, weight, cells)
    found = spread(layout, influence, weight, size, loss)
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
    return np.where(total - ROUNDING * scale <= 0, 0.0, total)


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


def terms_of_mean(
    score: Floats,
    has_score: Mask,
    influence: Floats,
    weight: Floats,
    rows: Floats,
    groups: Partition,
) -> tuple[Floats, Floats, Floats]:
    """For a mean of groups' scores: what each cell adds to its total, its weight and its count.

    A group that has a score counts with its mean row weight. Where units such as times cut through
    a group, each cell gets its share of the group's score, plus its own influence on that score.
    """
    all_rows, counts = groups.sum(rows), groups.repeat(has_score) & (rows > 0)
    share = rows / groups.repeat(all_rows)
    mean_weight = groups.repeat(groups.sum(weight) / all_rows)
    of_score = groups.repeat(score) * share
    value = difference(of_score, -np.where(np.isnan(influence), 0, influence))
    terms = np.where(counts, [value * mean_weight, share * mean_weight, share], 0)
    return terms[0], terms[1], terms[2]
