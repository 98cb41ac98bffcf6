"""`evaluate`: the table of scores."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack, overload

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require_fraction
from polars_nmae.core.metric import Metric
from polars_nmae.tables.arguments import Columns, Metrics, as_list, labelled_metrics
from polars_nmae.tables.grouping import Subtotals
from polars_nmae.tables.history import History
from polars_nmae.tables.intervals import Estimate
from polars_nmae.tables.request import Request, default_cluster
from polars_nmae.tables.scores import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, Score
from polars_nmae.tables.sources import like_input
from polars_nmae.tables.units import Units


class _Options(TypedDict, total=False):
    by: Columns | None
    subtotals: Subtotals
    weight: Input | None
    common_rows: bool
    sum_to: Columns | None
    average_over: Columns | None
    history: History | None
    ci: float | None
    cluster: Columns | None


@overload
def evaluate(  # type: ignore[overload-overlap]
    data: pl.LazyFrame,
    actual: str | pl.Expr,
    pred: Columns,
    metrics: Metrics | None = None,
    **options: Unpack[_Options],
) -> pl.LazyFrame: ...
@overload
def evaluate(
    data: object,
    actual: str | pl.Expr,
    pred: Columns,
    metrics: Metrics | None = None,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
def evaluate(
    data: Any,
    actual: str | pl.Expr,
    pred: Columns,
    metrics: Metrics | None = None,
    *,
    by: Columns | None = None,
    subtotals: Subtotals = None,
    weight: Input | None = None,
    common_rows: bool = False,
    sum_to: Columns | None = None,
    average_over: Columns | None = None,
    history: History | None = None,
    ci: float | None = None,
    cluster: Columns | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Score every prediction with every metric, per segment and subtotal, in one scan.

    Parameters
    ----------
    data
        A Polars or pandas frame, a dict of arrays, or an Arrow table, dataset or stream.
        A LazyFrame gives a LazyFrame; everything else gives a DataFrame.
    actual
        The actual values.
    pred
        One prediction, a list of them, or a selector.
    metrics
        Names or `Metric` objects, or a dict from column name to either.
        By default MAE, NMAE, RMSE and bias.
    by
        The keys of the segments: names or expressions.
    subtotals
        "rollup", "cube", or exactly the levels to show, each a list of keys.
    weight
        Row weights.
    common_rows
        Score only the rows that every prediction has.
    sum_to
        Add the complete rows up per value of these keys, and score the sums.
    average_over
        Score each group of these keys alone, and average the scores.
    history
        Gives MASE, MSSE and RMSSE each series' scale.
    ci
        A level such as 0.95, which adds `<label>_low` and `<label>_high`.
    cluster
        Keys whose rows move together, for the intervals. By default the series of `history`;
        an empty list treats rows as independent.

    Examples
    --------
    >>> frame = pl.DataFrame({"shop": ["a", "a", "b"], "y": [10, 30, 8], "p": [12, 26, None]})
    >>> pn.evaluate(frame, "y", "p", "nmae", by="shop").drop("n_missing_actual")
    shape: (2, 5)
    ┌──────┬──────┬─────┬───────────┬──────┐
    │ shop ┆ pred ┆ n   ┆ n_missing ┆ nmae │
    │ ---  ┆ ---  ┆ --- ┆ ---       ┆ ---  │
    │ str  ┆ str  ┆ i64 ┆ i64       ┆ f64  │
    ╞══════╪══════╪═════╪═══════════╪══════╡
    │ a    ┆ p    ┆ 2   ┆ 0         ┆ 0.15 │
    │ b    ┆ p    ┆ 0   ┆ 1         ┆ null │
    └──────┴──────┴─────┴───────────┴──────┘
    """
    labelled = labelled_metrics(metrics)
    require_interval_options(ci, cluster)
    if ci is not None:
        cluster = default_cluster(cluster, history, sum_to, average_over)
    request = Request.of_rows(
        data,
        actual,
        pred,
        list(labelled.values()),
        by=by,
        subtotals=subtotals,
        weight=weight,
        common_rows=common_rows,
        sum_to=sum_to,
        average_over=average_over,
        history=history,
        cluster=cluster,
    )
    return like_input(score_table(request, labelled, ci), data)


def require_interval_options(ci: float | None, cluster: Columns | None) -> None:
    if ci is not None:
        require_fraction("ci", ci)
    elif as_list(cluster):
        raise ValueError("cluster only affects intervals; pass ci=0.95 as well")


def score_table(request: Request, metrics: Mapping[str, Metric], ci: float | None) -> pl.LazyFrame:
    scores = [
        Score(label, metric) if ci is None else Estimate(label, metric, ci, Units(request.cluster))
        for label, metric in metrics.items()
    ]
    outputs = [
        pl.col(SCORED_ROWS),
        (pl.col(ALL_ROWS) - pl.col(SCORED_ROWS)).alias("n_missing"),
        pl.col(NO_ACTUAL),
    ]
    for score in scores:
        outputs.append(score.column().alias(score.label))
        trace = request.parts.trace(score)
        extras = ["low", "high"] if ci is not None else []
        if trace.scope.suffix or (request.average_over and trace.findings.can_be_undefined):
            extras.append("n")
        outputs += [score.column(part).alias(f"{score.label}_{part}") for part in extras]
    return request.grouping.present(request.score(scores), outputs)
