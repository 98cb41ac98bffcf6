"""The public tables. Each binds its data, and then is a short recipe on the engine."""

from polars_nmae.analyses.changes import change, change_table
from polars_nmae.analyses.comparison import compare, comparison_table
from polars_nmae.analyses.evaluation import evaluate, evaluation_table
from polars_nmae.analyses.ranking import rank, ranking_table
from polars_nmae.analyses.worst import spread_sample, worst_segments, worst_table

__all__ = [
    "change",
    "change_table",
    "compare",
    "comparison_table",
    "evaluate",
    "evaluation_table",
    "rank",
    "ranking_table",
    "spread_sample",
    "worst_segments",
    "worst_table",
]
