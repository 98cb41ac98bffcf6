"""`evaluate`: the table of scores."""

from functools import partial
from typing import Any, Unpack, overload

import polars as pl

from polars_nmae.analyses.options import TableOptions
from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require_fraction
from polars_nmae.core.scoring import Score
from polars_nmae.engine import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, Bound, Metrics, Subtotals, bind
from polars_nmae.inputs import Columns, History, StorageOptions, as_list
from polars_nmae.uncertainty import Estimate, n_units


class _Options(TableOptions, total=False):
    common_rows: bool
    ci: float | None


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
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    metrics: Metrics | None = None,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
def evaluate(
    data: Any,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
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
    time: str | pl.Expr | None = None,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Score every prediction with every metric, per segment and subtotal, in one scan.

    Parameters
    ----------
    data
        A Polars or pandas frame, a dict of arrays, an Arrow table, dataset or stream, a DuckDB
        relation, the path, folder or glob of Parquet files, or a `Summary`.
    actual
        The actual values. Leave it out with a `Summary`.
    pred
        One prediction, a list of them, or a selector. With a `Summary`, all by default.
    metrics
        Names or `Metric` objects, or a dict from column name to either.
        By default MAE, NMAE, RMSE and bias, or those of the `Summary`.
    by
        The keys of the segments: names or expressions.
    subtotals
        As in SQL: "rollup", "cube", or the sets of keys to show, such as `[[], ["store"]]`.
    weight
        Row weights.
    common_rows
        Score only the rows that every prediction has.
    sum_to
        Add up actuals and predictions per value of these keys, such as "week", and score the sums.
    average_over
        Score each group of these keys alone, and average the scores.
    history
        Gives MASE, MSSE and RMSSE each series' scale.
    ci
        A confidence level such as 0.95, which adds `<label>_low`, `<label>_high` and `n_units`.
    cluster
        For intervals: the keys of groups whose errors are correlated, such as a customer. By
        default the series of `history`. An empty list takes the rows as independent.
    time
        For intervals: a date, time or number. Errors at nearby times may then be correlated.
    storage_options
        For a URL: credentials, an endpoint and the like, as `pl.scan_parquet` takes them.

    Returns
    -------
    A row for each segment and prediction, with the counts and a column for each metric. It is a
    LazyFrame if `data` is one, and otherwise a DataFrame.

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
    if ci is not None:
        require_fraction("ci", ci)
    elif as_list(cluster) or time is not None:
        raise ValueError("cluster and time only affect intervals; pass ci=0.95 as well")
    bound = bind(
        data,
        actual,
        pred,
        metrics,
        by=by,
        subtotals=subtotals,
        weight=weight,
        common_rows=common_rows,
        sum_to=sum_to,
        average_over=average_over,
        history=history,
        cluster=cluster,
        time=time,
        storage_options=storage_options,
        needs_units=ci is not None,
    )
    return bound.result(partial(evaluation_table, ci=ci), reads=not bound.units.are_rows)


def evaluation_table(bound: Bound, ci: float | None) -> pl.LazyFrame:
    if ci is None:
        scores = [Score(label, metric) for label, metric in bound.metrics.items()]
    else:
        bound = bound.with_units(for_tests=False)
        scores = [Estimate(label, m, ci, bound.units) for label, m in bound.metrics.items()]
    outputs = [
        pl.col(SCORED_ROWS),
        (pl.col(ALL_ROWS) - pl.col(SCORED_ROWS)).alias("n_missing"),
        pl.col(NO_ACTUAL),
    ]
    for score in scores:
        outputs.append(score.column().alias(score.label))
        trace = bound.source.trace(score.metric)
        extras = ["low", "high"] if ci is not None else []
        if trace.scope.suffix or (bound.average_over and trace.findings.can_be_undefined):
            extras.append("n")
        outputs += [score.column(part).alias(f"{score.label}_{part}") for part in extras]
    if ci is not None:
        outputs.append(n_units(scores))
    return bound.segments.present(bound.scores(scores), outputs)
