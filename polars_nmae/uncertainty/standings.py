"""A ranking of models, from matrices of model × rival × segment."""

from typing import NamedTuple

import numpy as np

from polars_nmae.uncertainty.layout import Floats, Indices, Mask


class Standings(NamedTuple):
    """Arrays of model × segment."""

    relative: Floats
    has_relative: Mask
    win_rate: Floats
    units: Floats
    contender: Mask
    rank: Indices
    order: Indices
    """For each segment, the positions of its models, the best first."""


@np.errstate(all="ignore")
def standings(
    scores: Floats,
    wins: Floats,
    p_beaten: Floats,
    units: Floats,
    confidence: float,
    baseline: int | None,
) -> Standings:
    """`scores` has each model's score on the rows that it shares with the rival, or NaN."""
    models = np.arange(len(scores))
    own, of_rivals = scores[models, models], scores.swapaxes(0, 1)
    has_score, have_met = np.isfinite(own), np.isfinite(scores) & np.isfinite(of_rivals)
    have_met[models, models] = False
    meetings = have_met.sum(axis=1)

    # The geometric mean of its ratios to all models, itself included.
    log_ratios = np.where(have_met & (scores != of_rivals), np.log(scores / of_rivals), 0)
    log_relative = np.where(has_score, log_ratios.sum(axis=1) / (meetings + 1), np.nan)
    relative, has_relative = np.exp(log_relative), has_score
    if baseline is not None:
        relative = relative / relative[baseline]
        has_relative = has_score & np.isfinite(log_relative[baseline])

    # Bonferroni's adjustment, over the rivals that might have beaten it.
    least_p = np.fmin.reduce(np.where(have_met & (p_beaten < 0.5), p_beaten, np.nan), axis=1)
    contender = has_score & ~(least_p * (has_score.sum(axis=0) - 1) < 1 - confidence)
    # Rounded, so that equal models tie. Beside a perfect model, all others are relatively ∞.
    tie_break = np.where(log_relative == np.inf, own, 0)
    rank, order = _ranks(np.array([~contender, log_relative.round(12), tie_break]))
    win_rate = np.where(have_met, wins, 0).sum(axis=1) / meetings
    fewest = np.fmin.reduce(np.where(have_met, units, np.nan), axis=1)
    return Standings(relative, has_relative, win_rate, fewest, contender, rank, order)


def _ranks(keys: Floats) -> tuple[Indices, Indices]:
    """By the first key, then the next. NaN is last, and equal models share the lowest rank."""
    order = np.lexsort(keys[::-1], axis=0)
    ordered = np.take_along_axis(keys, order[None], axis=1)
    above = np.roll(ordered, 1, axis=1)
    is_tied = ((ordered == above) | (np.isnan(ordered) & np.isnan(above))).all(axis=0)
    places = np.where(is_tied, 1, np.arange(1, len(order) + 1)[:, None])
    rank = np.empty_like(order)
    np.put_along_axis(rank, order, np.maximum.accumulate(places, axis=0), axis=0)
    return rank, order
