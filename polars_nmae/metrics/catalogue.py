"""Finding metrics by their names, and the `metrics` argument of a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, fields, replace
from typing import Any, TypeAlias

from polars_nmae import metrics
from polars_nmae.core.errors import listed, require, require_distinct, unknown
from polars_nmae.core.metric import Metric

Metrics: TypeAlias = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]

DEFAULT_METRICS = ("mae", "nmae", "rmse", "bias")
METRICS: dict[str, type[Metric]] = {
    cls.name: cls
    for cls in vars(metrics).values()
    if isinstance(cls, type) and issubclass(cls, Metric)
}


def named_metric(name: str, options: Mapping[str, Any] | None = None) -> Metric:
    if name.lower() == "wis":
        raise ValueError("unknown metric 'wis'; the weighted interval score is 'crps' here")
    if name not in METRICS:
        raise ValueError(unknown("metric", name, METRICS))
    cls, options = METRICS[name], options or {}
    known = {option.name: option for option in fields(cls)}
    for option in options.keys() - known.keys():
        raise ValueError(f"{name} has no option {option!r}; it takes {listed(known) or 'none'}")
    if needed := [n for n, o in known.items() if o.default is MISSING and n not in options]:
        call = ", ".join(f"{option}=..." for option in needed)
        raise ValueError(f"{name} needs {listed(needed)}, as in pn.{cls.__name__}({call})")
    return cls(**options)


def to_metric(metric: str | Metric) -> Metric:
    if isinstance(metric, str):
        return named_metric(metric)
    if not isinstance(metric, Metric):
        raise TypeError(f"a metric must be a name or an object such as pn.NMAE(), not {metric!r}")
    return metric


def labelled_metrics(
    metrics: Metrics | None, stored: Mapping[str, Metric] | None = None
) -> dict[str, Metric]:
    """The metrics by label. Those `stored` in a summary are the default, and go by their labels."""
    known = stored or {}

    def labelled(metric: str | Metric) -> tuple[str, Metric]:
        if isinstance(metric, str) and metric in known:
            return metric, known[metric]
        wanted = to_metric(metric)
        # A stored metric names the quantile columns that its rows had, which `wanted` leaves unset.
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
