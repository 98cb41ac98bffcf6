"""The test of a score in one period against that in another."""

from collections.abc import Callable

import polars as pl

from polars_nmae.core.scoring import Step
from polars_nmae.uncertainty.student import critical_value, two_sided_p_value

# Fewer times than this say too little about how much times differ.
_SHORT = 14

Period = Callable[[str], pl.Expr]
"""Gives the columns of an `Estimate` for one period."""


def two_periods(old: Period, new: Period, confidence: float, *, is_positive: bool) -> Step:
    """Welch's test. An error's variance grows with it, so positive scores are compared as a ratio."""
    difference = new("score") - old("score")
    is_ratio = pl.lit(is_positive) & (old("score") > 0) & (new("score") > 0)
    # The difference is the log of the ratio times this mean.
    log_ratio = (new("score") / old("score")).log()
    level = pl.when(log_ratio.abs() > 1e-9).then(difference / log_ratio).otherwise(old("score"))

    def variance(period: Period, at: pl.Expr = level) -> pl.Expr:
        # Where enough units all agree, the other period's variance is all there is.
        error = pl.when(period("degrees").is_not_null()).then(period("error").fill_null(0))
        return (error * pl.when(is_ratio).then(at / period("score")).otherwise(1.0)).pow(2)

    total = variance(old) + variance(new)
    parts = (variance(p).pow(2) / p("degrees") for p in (old, new))
    degrees = total.pow(2) / pl.sum_horizontal(parts, ignore_nulls=False)
    units = old("units") + new("units")
    for short, long in ((new, old), (old, new)):
        borrows = (short("times") < _SHORT) & (long("times") >= 2 * short("times"))
        ratio = pl.max_horizontal(long("times") / short("times"), long("n") / short("n"))
        # The log of a few rows' score can fall very far by chance, so a fall counts as it is.
        borrowed = variance(long, pl.max_horizontal(level, long("score"))) * (1 + ratio)
        total = pl.when(borrows).then(borrowed).otherwise(total)
        degrees = pl.when(borrows).then(long("degrees")).otherwise(degrees)

    error = pl.when(total > 0).then(total.sqrt())
    degrees = pl.when(error.is_finite()).then(degrees)
    margin = critical_value(confidence, degrees) * error
    return {
        "difference": difference,
        "difference_low": difference - margin,
        "difference_high": difference + margin,
        "p_value": two_sided_p_value(difference / error, degrees),
        "n_units": pl.when(difference.is_not_null()).then(units).fill_nan(None).round(1),
    }
