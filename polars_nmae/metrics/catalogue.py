"""Finding a built-in metric by its name."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from polars_nmae import metrics
from polars_nmae.core.errors import listed, unknown
from polars_nmae.core.metric import Metric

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
