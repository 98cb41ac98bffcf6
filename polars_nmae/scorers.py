"""Metrics for scikit-learn's `scoring=`."""

from typing import Any

from polars_nmae.core.errors import needs_extra
from polars_nmae.core.metric import Metric
from polars_nmae.metrics.catalogue import to_metric


def scorer(metric: str | Metric) -> Any:
    """A scorer for `GridSearchCV`, `cross_val_score` and the like. Needs the extra `[sklearn]`.

    Parameters
    ----------
    metric
        A metric's name, or an object such as `pn.NMAE(normalizer="range")`.

    Returns
    -------
    A scikit-learn scorer. Greater is better for those, so an error is negated, and a metric
    that is best at zero, such as the bias, gives minus its absolute value.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> features, y = [[0], [0]], [10, 30]
    >>> pn.scorer("nmae")(DummyRegressor().fit(features, y), features, y)
    -0.5
    """
    metric = to_metric(metric)
    if metric.direction == "none":
        raise ValueError(f"{metric.label} cannot pick a model: neither higher nor lower is better")
    metric([1.0], [1.0])  # a search would turn an error of the metric into scores of NaN
    with needs_extra("sklearn"):
        from sklearn.metrics import make_scorer
    return make_scorer(_ScoreFunction(metric), greater_is_better=metric.direction == "higher")


class _ScoreFunction:
    """Has the name that scikit-learn prints, and unlike a closure it can be pickled."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self.__name__ = metric, metric.label

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        value = self._metric(y_true, y_pred, sample_weight)
        return abs(value) if self._metric.direction == "zero" else value
