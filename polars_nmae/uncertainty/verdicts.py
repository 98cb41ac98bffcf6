"""Whether a rise in a loss is within a margin: pass, fail, or unclear where the data cannot tell."""

from typing import NamedTuple

import numpy as np

from polars_nmae.uncertainty.delta import difference
from polars_nmae.uncertainty.intervals import critical_value
from polars_nmae.uncertainty.layout import Floats, Mask
from polars_nmae.uncertainty.significance import holm, log_mean, t_test

FALSE_ALARMS = 0.05
"""The chance that the tests of a table fail any row that is within its margin."""


class Verdicts(NamedTuple):
    at_worst: Floats
    """The one-sided upper bound of the relative rise; NaN without a test."""
    is_over: Mask
    """Whether the scores as they stand are beyond the margin."""
    fails: Mask


class Search(NamedTuple):
    """What a verdict allows for, if the later period was picked for its rise."""

    tries: Floats
    """Multiplies the p-value."""
    is_brief: Mask
    """Whether it has at most half the times of the earlier one, which then sets the variance."""


@np.errstate(all="ignore")
def is_gross(ours: Floats | float, theirs: Floats | float, rows: Floats | float) -> Mask:
    """Whether a loss is too many times another for chance: double on 100 rows, ninefold on 10.

    A test can miss that, since a model's own blow-up widens its interval.
    """
    return np.asarray(np.log2(ours) - np.log2(theirs) > np.maximum(1, 10 / np.sqrt(rows)))


def verdicts(
    old: Floats,
    new: Floats,
    error: Floats,
    degrees: Floats,
    rows: Floats,
    has_actuals: Mask,
    margin: float,
    confidence: float,
    search: Search | None = None,
) -> Verdicts:
    """`error` is that of new − old, and NaN where there is no test. A missing score is NaN.

    The error of a loss grows with its size, so positive scores are compared on the log scale.
    With a margin of zero, the test is then still that of the difference.

    A search always finds some rise. So too few units do not fail it, and a brief gross one must
    be significant on its own.
    """

    def relative(extra: Floats) -> Floats:
        return np.where(extra == 0, 0.0, extra / np.abs(old))

    rise, is_ratio = relative(difference(new, old)), (old > 0) & (new > 0)
    ratio, log_error = (1 + rise) / (1 + margin), error / log_mean(old, new)
    critical = critical_value(2 * confidence - 1, degrees)
    at_worst = np.where(
        is_ratio,
        np.expm1(np.log1p(rise) + critical * log_error),
        relative(new - old + critical * error),
    )
    excess = np.where(is_ratio, np.log(ratio), new - old - margin * np.abs(old))
    has_test = ~np.isnan(error + degrees + rise)
    error = np.where(is_ratio, log_error, error)
    p_value = t_test(excess, error, degrees).p_above
    is_over = ratio > 1 + 1e-12
    p_value = np.where(has_test, p_value if search is None else p_value * search.tries, np.nan)
    is_untested, is_far = ~has_test, is_gross(1 + rise, 1 + margin, rows)
    if search is not None:
        is_untested &= ~np.isnan(degrees)
        # A short history has so few degrees that its test would excuse a tenfold error.
        alone = t_test(excess, error, np.maximum(degrees, 10)).p_above * search.tries
        is_far &= np.where(has_test, (alone < FALSE_ALARMS) | ~search.is_brief, old != 0)
    fails = is_over & ((holm(p_value) < FALSE_ALARMS) | is_untested | is_far)
    fails |= has_actuals & ~np.isfinite(new)
    return Verdicts(np.where(has_test, at_worst, np.nan), is_over, fails)
