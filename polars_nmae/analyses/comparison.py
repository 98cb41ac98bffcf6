"""`compare`: each model against a baseline."""

from functools import partial
from typing import Any, Unpack, overload

import polars as pl

from polars_nmae.analyses.options import TableOptions
from polars_nmae.analyses.pairs import loss_metric, pair_table
from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_fraction
from polars_nmae.core.metric import Metric
from polars_nmae.engine import ALL_ROWS, Bound, Subtotals, bind
from polars_nmae.inputs import Columns, History, StorageOptions
from polars_nmae.uncertainty import holm, n_units


class _Options(TableOptions, total=False):
    metric: str | Metric
    ci: float
    horizon: int | None


@overload
def compare(  # type: ignore[overload-overlap]
    data: pl.LazyFrame,
    actual: str | pl.Expr,
    pred: Columns,
    *,
    baseline: Input,
    **options: Unpack[_Options],
) -> pl.LazyFrame: ...
@overload
def compare(
    data: object,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    *,
    baseline: Input,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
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
    require_fraction("ci", ci)
    require(baseline is not None, "baseline", baseline, "a prediction")
    bound = bind(
        data,
        actual,
        pred,
        {"": metric},
        baseline=baseline,
        by=by,
        subtotals=subtotals,
        weight=weight,
        sum_to=sum_to,
        average_over=average_over,
        history=history,
        cluster=cluster,
        time=time,
        storage_options=storage_options,
        horizon=horizon,
    )
    return bound.result(partial(comparison_table, ci=ci))


def comparison_table(bound: Bound, ci: float) -> pl.LazyFrame:
    metric, baseline = loss_metric(bound, "compare"), str(bound.baseline)
    others = [pred for pred in bound.preds if pred != baseline] or [baseline]
    pairs = {pred: (pred, baseline) for pred in others}
    table, ours, theirs, test = pair_table(bound.with_units(for_tests=True), pairs, metric, ci)
    unscored = pl.col(ALL_ROWS) - ours.column("n")
    named = {
        "n": ours.column("n"),
        "n_missing": unscored,
        "score": ours.column(),
        "baseline_score": theirs.column(),
        "difference": test.column(),
        "difference_low": test.column("low"),
        "difference_high": test.column("high"),
        "skill": pl.when(theirs.column() > 0).then(1 - ours.column() / theirs.column()),
        "win_rate": test.column("wins"),
        "statistic": test.column("statistic"),
        "p_value": test.column("p_value"),
        "p_adjusted": holm(test.column("p_value")),
    }
    outputs = [expr.alias(name) for name, expr in named.items()]
    return bound.segments.present(table, [*outputs, n_units([test])])
