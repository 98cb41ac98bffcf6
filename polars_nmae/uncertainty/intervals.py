"""From a score and its standard error to the ends of a confidence interval."""

import math
from typing import TypeAlias

import numpy as np
from scipy.special import stdtrit

from polars_nmae.uncertainty.layout import Floats, Mask
from polars_nmae.uncertainty.variances import Spread

Ends: TypeAlias = tuple[Floats, Floats]


def critical_value(confidence: float, degrees: Floats) -> Floats:
    """The quantile of Student's t that a two-sided interval reaches."""
    # The quantile is slow to compute, and many segments share their rounded degrees.
    distinct, position = np.unique(degrees.round(2).ravel(), return_inverse=True)
    return np.asarray(stdtrit(distinct, (1 + confidence) / 2))[position].reshape(degrees.shape)


def unseen_share(confidence: float, units: Floats) -> Floats:
    """The largest share of units that may differ, if none of those that were seen does."""
    return 1 - ((1 - confidence) / 2) ** (1 / units)


def interval(
    score: Floats,
    error: Floats,
    spread: Spread,
    confidence: float,
    bounds: tuple[float, float],
    is_skewed: bool,
    mostly_cancels: Mask | bool,
) -> Ends:
    """`is_skewed` is for a mean loss, and `mostly_cancels` says that of its denominator's terms."""
    least, most = bounds
    critical = critical_value(confidence, spread.degrees)
    unseen = unseen_share(confidence, spread.units)
    low, high = within_bounds(score, error * critical, bounds, unseen)
    if not is_skewed:
        return low, high
    # Hall's interval alone is too short where the tails are heavy on both sides.
    below, above = hall(score, error, critical, _credible_skew(spread, error / (score - least)))
    low, high = np.fmin(low, np.maximum(below, least)), np.fmax(high, np.minimum(above, most))
    # Fieller: a ratio has no upper bound if its denominator may be zero.
    is_unbounded = mostly_cancels & ~(error * critical < score)
    return np.where(is_unbounded, least, low), np.where(is_unbounded, most, high)


def within_bounds(
    score: Floats, margin: Floats, bounds: tuple[float, float], unseen: Floats
) -> Ends:
    """A symmetric interval on the log scale if there is one finite bound, or the logit for two.

    A score at one of two bounds has no margin, as all units agree. It reaches the `unseen_share`
    of the way to the other bound.
    """
    least, most = bounds
    if math.isinf(least) and math.isinf(most):
        return score - margin, score + margin
    if math.isinf(least):
        high, low = within_bounds(-score, margin, (-most, math.inf), unseen)
        return -low, -high
    above = _distance(score - least, least)
    if math.isinf(most):
        factor = np.where(above == 0, 1.0, np.exp(margin / above))
        return least + above / factor, least + above * factor
    span, below = most - least, _distance(most - score, most)
    factor = np.exp(margin * span / (above * below))
    at_bounds = [above == 0, below == 0]
    low = np.select(at_bounds, [0.0, 1 - unseen], above / (above + below * factor))
    high = np.select(at_bounds, [unseen, 1.0], above / (above + below / factor))
    return least + span * low, least + span * high


def _distance(difference: Floats, bound: float) -> Floats:
    """Zero where only rounding parts a score from its bound, as for a perfect correlation."""
    return np.where(difference <= 1e-12 * abs(bound), 0, difference)


def _credible_skew(spread: Spread, relative_error: Floats) -> Floats:
    """A few units are skewed by chance, which Hall's interval would magnify.

    So the skewness is shrunk by its sampling variance, but not below that of lognormal losses
    which vary as much as these.
    """
    size = np.abs(spread.skew)
    shrunk = size - 6 / (spread.units**2 * size)
    return np.asarray(np.sign(spread.skew) * np.fmax(shrunk, np.fmin(size, 3 * relative_error)))


def hall(score: Floats, error: Floats, critical: Floats, skew: Floats) -> Ends:
    """Hall's interval for a skewed mean, whose standard error is small when the score is."""

    def end(t: Floats) -> Floats:
        transformed = 3 / skew * (np.cbrt(1 + skew * (t - skew / 6)) - 1)
        return score - error * np.where(np.abs(skew) > 1e-6, transformed, t)

    return end(critical), end(-critical)
