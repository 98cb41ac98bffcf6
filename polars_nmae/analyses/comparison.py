"""`compare`: each model against a baseline."""

from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require
from polars_nmae.core.metric import Metric
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, Outputs, lazy_if_data_is
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import (
    Subtotals,
)
from polars_nmae.inputs import Columns, History, StorageOptions

_SCORES = ("score", "baseline_score", "difference", "difference_low", "difference_high", "skill")
_TESTS = ("win_rate", "statistic", "p_value", "p_adjusted", "n_units")
_OUTPUTS: Outputs = [
    ("n", pl.Int64),
    ("n_missing", pl.Int64),
    *((name, pl.Float64) for name in (*_SCORES, *_TESTS)),
]


@lazy_if_data_is
def compare(
    data: Any,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    *,
    baseline: Input,
    metric: str | Metric = "mae",
    by: Columns | None = None,
    subtotals: Subtotals = None,
    weight: Input | None = None,
    sum_to: Columns | None = None,
    average_over: Columns | None = None,
    history: History | None = None,
    ci: float = 0.95,
    cluster: Columns | None = None,
    time: str | pl.Expr | None = None,
    horizon: int | None = None,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Test each prediction against a baseline, per segment, on the rows that both have.

    Parameters
    ----------
    data, actual, pred, by, subtotals, weight, sum_to, average_over, history, cluster, time, storage_options
        As in `evaluate`. Among several predictions, the baseline itself is left out.
    baseline
        The prediction to beat.
    metric
        A loss metric, such as "mae", "nmae", "rmse" or "mase". Bias, R² and medians are not.
    ci
        The confidence level of the interval for the difference.
    horizon
        With `time`, makes it the published Diebold-Mariano test for forecasts this many steps
        ahead, which takes errors that are further apart as independent.

    Returns
    -------
    The keys, `pred`, `n`, `n_missing`, `score`, `baseline_score`, `difference` with
    `difference_low` and `difference_high`, `skill`, `win_rate`, `statistic`, `p_value`, Holm's
    `p_adjusted`, and `n_units`.

    Examples
    --------
    >>> rows = {"y": [10, 20, 30, 40], "new": [11, 19, 32, 40], "old": [14, 15, 35, 46]}
    >>> row = pn.compare(rows, "y", "new", baseline="old").row(0, named=True)
    >>> row["difference"], row["skill"], round(row["p_value"], 3)
    (-4.0, 0.8, 0.011)
    """
    require(baseline is not None, "baseline", baseline, "a prediction")
    return comparison_table(bind(data, actual, pred, {"": metric}, Options.among(locals())))


def comparison_table(bound: Bound) -> Frame:
    bound.loss_metric("compare")
    return bound.result(_OUTPUTS, lambda: _table(bound))


def _table(bound: Bound) -> pl.DataFrame:
    import numpy as np

    from polars_nmae.engine.cells import to_table
    from polars_nmae.engine.estimates import rounded_units
    from polars_nmae.engine.pairs import pair_tests
    from polars_nmae.uncertainty.significance import holm

    preds, baseline = bound.preds, bound.preds.index(str(bound.baseline))
    models = [at for at in range(len(preds)) if at != baseline] or [baseline]
    keys, test = pair_tests(bound, [(model, baseline) for model in models])
    has_interval = test.has_test | (test.has_scores & np.isnan(test.difference))
    with np.errstate(all="ignore"):
        values = [
            test.rows,
            test.all_rows - test.rows,
            (test.ours, test.has_scores),
            (test.theirs, test.has_scores),
            (test.difference, test.has_scores),
            (test.difference - test.margin, has_interval),
            (test.difference + test.margin, has_interval),
            (1 - test.ours / test.theirs, test.has_scores & ~(test.theirs <= 0)),
            (test.win_rate, test.has_scores),
            (test.statistic, test.has_test),
            (test.p_value, test.has_test),
            (holm(np.where(test.has_test, test.p_value, np.nan)), test.has_test),
            rounded_units(test.units),
        ]
    return to_table(bound, keys, [preds[at] for at in models], test.all_rows, _OUTPUTS, values)
