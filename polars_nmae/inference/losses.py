"""Which metrics the inference functions take."""

from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.metrics.catalogue import METRICS, to_metric


def to_loss_metric(metric: str | Metric, caller: str) -> LossMetric:
    resolved = to_metric(metric)
    if not isinstance(resolved, LossMetric):
        losses = ", ".join(name for name, cls in METRICS.items() if issubclass(cls, LossMetric))
        raise ValueError(
            f"{caller} cannot use {resolved.label}, which is not built on a loss per row; "
            f"use one of {losses}"
        )
    return resolved
