"""How a score moves with each of its statistics, found numerically so that any formula will do."""

from collections.abc import Callable

import polars as pl

from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Statistic, total_weight

# The step, as a share of how much a statistic varies.
_STEP = 1e-4
FLAT = 1e-11
"""A variance below this share of its terms' sum of squares is only rounding error."""


def slopes(trace: Trace, squares: Callable[[Statistic], pl.Expr]) -> dict[Statistic, pl.Expr]:
    """The slope for each driver, and last for the total weight.

    `squares` gives the sum of a statistic's squared terms. The slope for the weight is the one
    that makes the terms of a group, each times its slope, add up to zero.
    """
    found = {}
    for driver in trace.drivers:
        step = _STEP * squares(driver).abs().sqrt()
        above, below = driver.column + step, driver.column - step
        rise = trace.moved(driver.name, above) - trace.moved(driver.name, below)
        found[driver] = pl.when(above == below).then(0.0).otherwise(rise / (above - below))
    weight = total_weight(trace.scope)
    pull = sum((slope * driver.sum_of_terms() for driver, slope in found.items()), pl.lit(0.0))
    return {**found, weight: -pull / weight.column}
