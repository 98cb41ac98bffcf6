"""How sure a score is: what is independent, variances, intervals and tests."""

from polars_nmae.uncertainty.estimates import Estimate, PairedTest, n_units
from polars_nmae.uncertainty.linearisation import slopes
from polars_nmae.uncertainty.periods import Period, two_periods
from polars_nmae.uncertainty.student import holm, two_sided_p_value
from polars_nmae.uncertainty.units import MIN_UNITS, Units, choose_units, in_blocks, pooled_times

__all__ = [
    "MIN_UNITS",
    "Estimate",
    "PairedTest",
    "Period",
    "Units",
    "choose_units",
    "holm",
    "in_blocks",
    "n_units",
    "pooled_times",
    "slopes",
    "two_periods",
    "two_sided_p_value",
]
