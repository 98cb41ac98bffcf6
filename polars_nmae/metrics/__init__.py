"""The built-in metrics, one module per family."""

from polars_nmae.metrics.absolute import MAE, NMAE, WAPE, ErrorQuantile, MaxError, MedAE, Within
from polars_nmae.metrics.agreement import CCC, KGE, Pearson, Spearman
from polars_nmae.metrics.deviance import TweedieDeviance
from polars_nmae.metrics.percentage import MAAPE, MAPE, MPE, SMAPE, MdAPE
from polars_nmae.metrics.probabilistic import (
    CRPS,
    Below,
    Coverage,
    IntervalScore,
    IntervalWidth,
    Pinball,
    ScaledCRPS,
    ScaledPinball,
)
from polars_nmae.metrics.scaled import MASE, MSSE, RMAE, RMSSE
from polars_nmae.metrics.signed import Bias, NBias, TotalError
from polars_nmae.metrics.squared import (
    MSE,
    MSLE,
    NRMSE,
    R2,
    RMSE,
    RMSLE,
    ExplainedVariance,
    Huber,
    LogCosh,
)
from polars_nmae.metrics.volume import MeanActual, MeanPred

__all__ = [
    "CCC",
    "CRPS",
    "KGE",
    "MAAPE",
    "MAE",
    "MAPE",
    "MASE",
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
    "Huber",
    "IntervalScore",
    "IntervalWidth",
    "LogCosh",
    "MaxError",
    "MdAPE",
    "MeanActual",
    "MeanPred",
    "MedAE",
    "NBias",
    "Pearson",
    "Pinball",
    "ScaledCRPS",
    "ScaledPinball",
    "Spearman",
    "TotalError",
    "TweedieDeviance",
    "Within",
]
