"""The t test that every analysis uses, Holm's adjustment, and the error of a change over time."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from polars_nmae.uncertainty.layout import Floats, Mask, Partition

# Fewer times than this say too little about how much times differ.
_SHORT_PERIOD = 14


class Test(NamedTuple):
    statistic: Floats
    p_value: Floats
    """Two-sided."""

    @property
    def p_above(self) -> Floats:
        """The one-sided p-value, which is small where the difference is clearly above zero."""
        return np.where(self.statistic > 0, self.p_value / 2, 1 - self.p_value / 2)


def t_test(difference: Floats, error: Floats, degrees: Floats) -> Test:
    """Student's test that a difference is zero. One that is exactly zero has a p-value of 1."""
    statistic = np.where(difference == 0, 0.0, difference / error)
    return Test(statistic, 2 * stdtr(degrees, -np.abs(statistic)))


def holm(p_values: Floats) -> Floats:
    """Holm's adjustment for testing all at once. A NaN is no test, and stays NaN."""
    return holm_by_row(p_values.reshape(1, -1)).reshape(p_values.shape)


def holm_by_row(p_values: Floats) -> Floats:
    """The same for each family of tests, which lies along the last axis."""
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    left = np.count_nonzero(~np.isnan(p_values), -1, keepdims=True) - np.arange(order.shape[-1])
    stepped = np.maximum.accumulate(np.take_along_axis(p_values, order, -1) * left, -1)
    np.put_along_axis(adjusted, order, np.minimum(stepped, 1), -1)
    return adjusted


def win_rate(units: Partition, extra_loss: Floats, weight: Floats, rows: Floats) -> Floats:
    """The share of units with less loss. A tie is half, and a unit has its mean row weight."""
    extra_loss, weight, rows = map(units.totals, (extra_loss, weight, rows))
    weight = np.where(rows > 0, weight / rows, 0)
    return units.sum(weight * (1 - np.sign(extra_loss)) / 2) / units.sum(weight)


def log_mean(old: Floats, new: Floats) -> Floats:
    """The logarithmic mean, which turns a standard error of ln(new / old) into one of new − old."""
    log_ratio = np.log(new / old)
    return np.where(np.abs(log_ratio) <= 1e-9, old, (new - old) / log_ratio)


class Period(NamedTuple):
    """A score in one period."""

    score: Floats
    error: Floats
    """Its standard error; 0 where all units agree."""
    degrees: Floats
    """NaN where the units are too few."""
    times: Floats
    """The number of times with a scored row; NaN without a time."""
    rows: Floats


def two_periods(old: Period, new: Period, *, is_positive: bool) -> tuple[Floats, Floats, Mask]:
    """The standard error of new − old, its degrees of freedom, and where there is any.

    This is Welch's test, except that a short period borrows the variance of a long one. The
    variance of an error grows with its size, so positive scores are compared on the log scale.
    """
    is_ratio = is_positive & ~((old.score <= 0) | (new.score <= 0))
    between = log_mean(old.score, new.score)

    def variance(period: Period, level: Floats) -> Floats:
        return (period.error * np.where(is_ratio, level / period.score, 1)) ** 2

    before, after = variance(old, between), variance(new, between)
    total = before + after
    degrees = total**2 / (before**2 / old.degrees + after**2 / new.degrees)
    has_units = ~np.isnan(old.degrees + new.degrees)
    for short, long in ((new, old), (old, new)):
        borrows = (short.times < _SHORT_PERIOD) & (long.times >= 2 * short.times)
        ratio = np.fmax(long.times / short.times, long.rows / short.rows)
        # The log of a few rows' score can fall very far by chance, so a fall is tested as a plain
        # difference: the variance is never scaled below the long period's own.
        borrowed = variance(long, np.fmax(between, long.score)) * (1 + ratio)
        total = np.where(borrows, borrowed, total)
        degrees = np.where(borrows, long.degrees, degrees)
        has_units = np.where(borrows, ~np.isnan(long.degrees), has_units)
    return np.sqrt(total), degrees, has_units & (total != 0)
