"""The t test that every analysis uses, Holm's adjustment, and the win rate."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from polars_nmae.uncertainty.layout import Floats, Partition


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
