"""`compare`: each model against a baseline."""

from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

import polars as pl

from polars_nmae.core.columns import Input, to_single_expr
from polars_nmae.core.errors import require, require_count, require_fraction
from polars_nmae.core.metric import Metric
from polars_nmae.inference.losses import to_loss_metric
from polars_nmae.inference.paired import Paired, PairedTest
from polars_nmae.tables.arguments import Columns, as_list, plain_names
from polars_nmae.tables.grouping import unit_column
from polars_nmae.tables.history import History
from polars_nmae.tables.intervals import Estimate
from polars_nmae.tables.panel import Panel
from polars_nmae.tables.request import Request, default_cluster
from polars_nmae.tables.scores import Score
from polars_nmae.tables.sources import like_input
from polars_nmae.tables.student import two_sided_p_value
from polars_nmae.tables.units import Units


class _Options(TypedDict, total=False):
    metric: str | Metric
    by: Columns | None
    cluster: Columns | None
    time: str | None
    horizon: int
    ci: float
    weight: Input | None
    sum_to: Columns | None
    average_over: Columns | None
    history: History | None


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
    actual: str | pl.Expr,
    pred: Columns,
    *,
    baseline: Input,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
def compare(
    data: Any,
    actual: str | pl.Expr,
    pred: Columns,
    *,
    baseline: Input,
    metric: str | Metric = "mae",
    by: Columns | None = None,
    cluster: Columns | None = None,
    time: str | None = None,
    horizon: int = 1,
    ci: float = 0.95,
    weight: Input | None = None,
    sum_to: Columns | None = None,
    average_over: Columns | None = None,
    history: History | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Test each prediction against a baseline, per segment, on the rows that both have.

    Parameters
    ----------
    data, actual, pred, by, weight, sum_to, average_over, history
        As in `evaluate`. Among several predictions, the baseline itself is left out.
    baseline
        The prediction to beat.
    metric
        A metric that is built on a loss per row, such as "mae", "nmae", "rmse" or "mase".
    cluster
        Keys whose rows move together; they become the units of the test and of `win_rate`.
        By default the series of `history`.
    time, horizon
        Make it the Diebold-Mariano test for forecasts `horizon` steps ahead. A segment needs one
        row per time, unless `cluster` is the time column too. Any other cluster already allows
        for all correlation within it, and is used instead.
    ci
        The level of the interval for the difference.

    Returns
    -------
    The keys, `pred`, `n`, `score`, `baseline_score`, `difference` with `difference_low` and
    `difference_high`, `skill`, `win_rate`, `statistic`, `p_value` and Holm's `p_adjusted`.
    """
    loss = to_loss_metric(metric, "compare")
    require_fraction("ci", ci)
    require_count("horizon", horizon)
    require(time is None or isinstance(time, str), "time", time, "a column name")
    require(horizon == 1 or time is not None, "horizon", horizon, "1 unless time= is given")
    baseline_name = to_single_expr(baseline, "baseline").meta.output_name()

    is_one_series = isinstance(history, History) and plain_names(by) >= set(history.series)
    if not (time and is_one_series):
        cluster = default_cluster(cluster, history, sum_to, average_over)
    one_row_per_time = None
    if not as_list(cluster) and (average_over is None or time in plain_names(average_over)):
        cluster = one_row_per_time = time

    score, baseline_score, difference, loss_difference = (
        Paired(metric=loss, baseline=baseline, view=view)
        for view in ("score", "baseline_score", "difference", "loss_difference")
    )
    request = Request.of_rows(
        data,
        actual,
        pred,
        [score],
        by=by,
        weight=weight,
        sum_to=sum_to,
        average_over=average_over,
        history=history,
        cluster=cluster,
    )
    panel = request.parts
    if isinstance(panel, Panel) and (others := [p for p in panel.preds if p != baseline_name]):
        request = replace(request, parts=replace(panel, preds=others))

    is_by_time = time is not None and request.cluster == [unit_column(time)]
    if is_by_time and horizon > 1 and isinstance(panel, Panel):
        dtype = panel.rows.collect_schema()[request.cluster[0]]
        if not (dtype.is_numeric() or dtype.is_temporal()):
            raise TypeError(f"time column {time!r} has dtype {dtype}; parse it, so that it sorts")
    units = Units(request.cluster, horizon if is_by_time else 1)
    tested = difference if request.average_over else loss_difference
    scores = [
        Score("score", score),
        Score("baseline_score", baseline_score),
        Estimate("difference", difference, ci, units),
        PairedTest("test", tested, ci, units, one_row_per_time),
    ]
    table = request.grouping.present(request.score(scores), _outputs(*scores))
    return like_input(table.with_columns(p_adjusted=_holm(pl.col("p_value"))), data)


def _outputs(ours: Score, theirs: Score, difference: Score, test: Score) -> list[pl.Expr]:
    is_identical = (test.column() == 0) & test.column("error").is_not_null()
    statistic = pl.when(is_identical).then(0.0).otherwise(test.column() / test.column("error"))
    # Reading the wins keeps their check of the times in a query that selects only p-values.
    statistic = pl.when(test.column("wins").is_not_null()).then(statistic)
    skill = pl.when(theirs.column() > 0).then(1 - ours.column() / theirs.column())
    named = {
        "n": ours.column("n"),
        "score": ours.column(),
        "baseline_score": theirs.column(),
        "difference": difference.column(),
        "difference_low": difference.column("low"),
        "difference_high": difference.column("high"),
        "skill": skill,
        "win_rate": test.column("wins"),
        "statistic": statistic,
        "p_value": two_sided_p_value(statistic, test.column("df")),
        "p_adjusted": pl.lit(None),  # holds the name against the keys'
    }
    return [expr.alias(name) for name, expr in named.items()]


def _holm(p_values: pl.Expr) -> pl.Expr:
    tests = p_values.fill_nan(None)
    remaining = tests.count() + 1 - tests.rank("min")
    adjusted = (tests * remaining).cum_max().over(order_by=tests).clip(upper_bound=1)
    return adjusted.fill_null(p_values)
