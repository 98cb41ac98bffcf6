"""Error metrics for Polars. Importing this package registers `Expr.metrics`."""

from polars_nmae.core.metric import LossMetric as LossMetric
from polars_nmae.core.metric import Metric as Metric
from polars_nmae.core.metric import column as column
from polars_nmae.core.rows import Rows as Rows
from polars_nmae.inference.compare import compare as compare
from polars_nmae.inference.worst import worst_segments as worst_segments
from polars_nmae.metrics import *  # noqa: F403
from polars_nmae.metrics.catalogue import METRICS as METRICS
from polars_nmae.namespace import MetricsNamespace as MetricsNamespace
from polars_nmae.namespace import actual as actual
from polars_nmae.reporting.report import Report as Report
from polars_nmae.reporting.report import report as report
from polars_nmae.summaries.reading import read_summary as read_summary
from polars_nmae.summaries.summary import Summary as Summary
from polars_nmae.summaries.summary import merge as merge
from polars_nmae.summaries.summary import summarize as summarize
from polars_nmae.tables.evaluate import evaluate as evaluate
from polars_nmae.tables.history import History as History
