"""Error metrics for Polars. Importing this package registers `Expr.metrics`."""

from polars_nmae.core.metric import LossMetric, Metric, column
from polars_nmae.core.rows import Rows
from polars_nmae.inference.compare import compare
from polars_nmae.inference.worst import worst_segments
from polars_nmae.metrics import *  # noqa: F403
from polars_nmae.metrics.catalogue import METRICS
from polars_nmae.namespace import MetricsNamespace, actual
from polars_nmae.reporting.report import Report, report
from polars_nmae.summaries.reading import read_summary
from polars_nmae.summaries.summary import Summary, merge, summarize
from polars_nmae.tables.evaluate import evaluate
from polars_nmae.tables.history import History

__all__ = [
    "METRICS",
    "History",
    "LossMetric",
    "Metric",
    "MetricsNamespace",
    "Report",
    "Rows",
    "Summary",
    "actual",
    "column",
    "compare",
    "evaluate",
    "merge",
    "read_summary",
    "report",
    "summarize",
    "worst_segments",
]
