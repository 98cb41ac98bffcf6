"""`Expr.metrics` and `Series.metrics`."""

from polars_nmae.namespace.expressions import MetricsNamespace, actual
from polars_nmae.namespace.series import SeriesMetrics

__all__ = ["MetricsNamespace", "SeriesMetrics", "actual"]
