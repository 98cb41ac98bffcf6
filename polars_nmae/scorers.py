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
    that is best at zero, such as the bias, gives minus its absolute value. Several outputs
    give the mean of their scores.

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
    try:
        metric([1.0], [1.0], [1.0])
        function = _WeightedScore(metric)
    except ValueError:
        function = _Score(metric)  # type: ignore[assignment]
    return make_scorer(function, greater_is_better=metric.direction == "higher")


class _Score:
    """Has the name that scikit-learn prints, and unlike a closure it can be pickled."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self.__name__ = metric, metric.label

    def __call__(self, y_true: Any, y_pred: Any) -> float:
        return self._mean_over_outputs(y_true, y_pred, None)

    def _mean_over_outputs(self, y_true: Any, y_pred: Any, weight: Any) -> float:
        import numpy as np

        outputs = [(y_true, y_pred)]
        if np.ndim(y_pred) == 2 and np.shape(y_true) == np.shape(y_pred):
            outputs = list(zip(np.asarray(y_true).T, np.asarray(y_pred).T, strict=True))
        values = [self._metric(actual, pred, weight) for actual, pred in outputs]
        return float(np.mean(np.abs(values) if self._metric.direction == "zero" else values))


class _WeightedScore(_Score):
    """Scikit-learn passes weights to a function whose signature has them, and warns of any other."""

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        return self._mean_over_outputs(y_true, y_pred, sample_weight)
