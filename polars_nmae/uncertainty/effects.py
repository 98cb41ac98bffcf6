"""Splitting the change of a pooled score into each segment's rate effect and mix effect."""

from typing import NamedTuple

import numpy as np

from polars_nmae.uncertainty.layout import Floats, Mask, Partition


class Part(NamedTuple):
    """Each segment in one period. The ratio of `loss` to `size` is its score, or the square."""

    loss: Floats
    size: Floats
    has_score: Mask


def effects(
    old: Part, new: Part, levels: Partition, *, is_root: bool, is_mean: bool
) -> tuple[Floats, Floats, Mask]:
    """The two effects, and where they are defined. Over a level they add up to its change.

    `is_mean` says that the size is the total weight.
    """

    def of_level(values: Floats | Mask) -> Floats:
        return levels.repeat(levels.sum(values))

    is_defined = np.ones_like(old.has_score)
    shares, rates, contributions, pooled = [], [], [], []
    for period in (old, new):
        loss, total = np.where(is_mean & (period.size == 0), 0, period.loss), of_level(period.size)
        is_defined &= total != 0
        if is_mean:  # rows without a score, as for a MAPE with a missed zero, spoil the total too
            is_defined &= of_level(~period.has_score & (period.size != 0)) == 0
        shares.append(period.size / total)
        rates.append(loss / (period.size * np.sign(total)))  # a normalizer counts as its size
        contributions.append(loss / np.abs(total))
        pooled.append(of_level(loss) / np.abs(total))
    shift = (pooled[0] + pooled[1]) / 2 * (shares[1] - shares[0])
    whole = contributions[1] - contributions[0] - shift
    # A segment that is new, gone or has no volume has no rate to compare.
    has_rates = old.has_score & new.has_score
    rate = np.where(has_rates, (shares[0] + shares[1]) / 2 * (rates[1] - rates[0]), 0)
    roots = np.sqrt(pooled[0]) + np.sqrt(pooled[1])
    scale = np.where(roots == 0, 1, roots) if is_root else 1
    return rate / scale, (whole - rate) / scale, is_defined
