"""Error metrics for Polars. Importing this package registers `Expr.metrics` and `Series.metrics`."""

import importlib as _importlib
import typing as _typing

from polars_nmae.analyses.public import change, compare, evaluate, rank, worst_segments
from polars_nmae.core.metric import LossMetric, Metric, column
from polars_nmae.core.rows import Rows
from polars_nmae.gates import gate
from polars_nmae.inputs.alignment import align
from polars_nmae.inputs.history import History
from polars_nmae.metrics import (
    CCC,
    CRPS,
    KGE,
    MAAPE,
    MAE,
    MAPE,
    MASE,
    MPE,
    MSE,
    MSLE,
    MSSE,
    NMAE,
    NRMSE,
    R2,
    RMAE,
    RMSE,
    RMSLE,
    RMSSE,
    SMAPE,
    WAPE,
    Below,
    Bias,
    Coverage,
    ErrorQuantile,
    ExplainedVariance,
    Huber,
    IntervalScore,
    IntervalWidth,
    LogCosh,
    MaxError,
    MdAPE,
    MeanActual,
    MeanPred,
    MedAE,
    NBias,
    Pearson,
    Pinball,
    ScaledCRPS,
    ScaledPinball,
    Spearman,
    TotalError,
    TweedieDeviance,
    Within,
)
from polars_nmae.metrics.catalogue import METRICS
from polars_nmae.namespace import MetricsNamespace, SeriesMetrics, actual
from polars_nmae.reporting import Report, report
from polars_nmae.scorers import scorer
from polars_nmae.summaries import Summary, merge, read_summary, summarize

if _typing.TYPE_CHECKING:
    from polars_nmae import plot as plot
else:

    def __getattr__(name: str) -> object:
        if name == "plot":  # it loads Altair
            return _importlib.import_module("polars_nmae.plot")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = "0.2.0"

__all__ = [
    "CCC",
    "CRPS",
    "KGE",
    "MAAPE",
    "MAE",
    "MAPE",
    "MASE",
    "METRICS",
    "MPE",
    "MSE",
    "MSLE",
    "MSSE",
    "NMAE",
    "NRMSE",
    "R2",
    "RMAE",
    "RMSE",
    "RMSLE",
    "RMSSE",
    "SMAPE",
    "WAPE",
    "Below",
    "Bias",
    "Coverage",
    "ErrorQuantile",
    "ExplainedVariance",
    "History",
    "Huber",
    "IntervalScore",
    "IntervalWidth",
    "LogCosh",
    "LossMetric",
    "MaxError",
    "MdAPE",
    "MeanActual",
    "MeanPred",
    "MedAE",
    "Metric",
    "MetricsNamespace",
    "NBias",
    "Pearson",
    "Pinball",
    "Report",
    "Rows",
    "ScaledCRPS",
    "ScaledPinball",
    "SeriesMetrics",
    "Spearman",
    "Summary",
    "TotalError",
    "TweedieDeviance",
    "Within",
    "actual",
    "align",
    "change",
    "column",
    "compare",
    "evaluate",
    "gate",
    "merge",
    "rank",
    "read_summary",
    "report",
    "scorer",
    "summarize",
    "worst_segments",
]
