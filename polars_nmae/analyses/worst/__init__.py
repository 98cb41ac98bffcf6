"""`worst_segments`: where a model fails."""

from polars_nmae.analyses.worst.analysis import worst_segments, worst_table
from polars_nmae.analyses.worst.bins import spread_sample

__all__ = ["spread_sample", "worst_segments", "worst_table"]
