"""The `metrics` argument."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from polars_nmae.core.errors import require, require_distinct
from polars_nmae.core.metric import Metric
from polars_nmae.metrics.catalogue import to_metric

Metrics: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]

DEFAULT_METRICS = ("mae", "nmae", "rmse", "bias")


def labelled_metrics(
    metrics: Metrics | None, stored: Mapping[str, Metric] | None = None
) -> dict[str, Metric]:
    """The metrics by label. Those `stored` in a summary are the default, and go by their labels."""
    known = stored or {}

    def labelled(metric: str | Metric) -> tuple[str, Metric]:
        if isinstance(metric, str) and metric in known:
            return metric, known[metric]
        wanted = to_metric(metric)
        # The summary's own has the quantile columns filled in that were found in the rows.
        unset = {name: None for name, value in wanted.options().items() if value is None}
        alike = (m for m in known.values() if type(m) is type(wanted) and m.label == wanted.label)
        return wanted.label, next((m for m in alike if replace(m, **unset) == wanted), wanted)

    if isinstance(metrics, Mapping):
        pairs = [(label, labelled(metric)[1]) for label, metric in metrics.items()]
    else:
        chosen = (list(known) or DEFAULT_METRICS) if metrics is None else metrics
        items = chosen if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
        pairs = [labelled(metric) for metric in items]
    require(bool(pairs), "metrics", metrics, "at least one metric")
    advice = "pass a dict to name them, as in metrics={'first': ..., 'second': ...}"
    require_distinct("metrics", (label for label, _ in pairs), advice)
    return dict(pairs)
