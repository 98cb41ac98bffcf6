"""Data bound to its arguments, which scores any metric by any keys. Every analysis rests on it."""

from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import CellSource, Stored
from polars_nmae.engine.keys import require_row_count_free
from polars_nmae.engine.metrics import Metrics, labelled_metrics
from polars_nmae.engine.rows import RowSource
from polars_nmae.engine.segments import (
    GROUPING,
    PRED,
    Segments,
    Subtotals,
    group_column,
    key_column,
    level_label,
    users_name,
)
from polars_nmae.engine.source import ALL_ROWS, BASELINE, BATCH, NO_ACTUAL, SCORED_ROWS, Needs
from polars_nmae.engine.tables import needs

__all__ = [
    "ALL_ROWS",
    "BASELINE",
    "BATCH",
    "GROUPING",
    "NO_ACTUAL",
    "PRED",
    "SCORED_ROWS",
    "Bound",
    "CellSource",
    "Metrics",
    "Needs",
    "RowSource",
    "Segments",
    "Stored",
    "Subtotals",
    "bind",
    "group_column",
    "key_column",
    "labelled_metrics",
    "level_label",
    "needs",
    "require_row_count_free",
    "users_name",
]
