"""Variances where rows move together. This loads NumPy and SciPy, so import it where it is used."""

from polars_nmae.uncertainty.dependent.unit_totals import UnitTotals, layout_of
from polars_nmae.uncertainty.dependent.variances import (
    Floats,
    Indices,
    Layout,
    Spread,
    Terms,
    rows_unless_blocks_differ,
)

__all__ = [
    "Floats",
    "Indices",
    "Layout",
    "Spread",
    "Terms",
    "UnitTotals",
    "layout_of",
    "rows_unless_blocks_differ",
]
