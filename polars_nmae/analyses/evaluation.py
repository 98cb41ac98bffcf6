"""`evaluate`: the table of scores."""

from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, Outputs, lazy_if_data_is
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import (
    ALL_ROWS,
    NO_ACTUAL,
    PRED,
    SCORED_ROWS,
    Subtotals,
)
from polars_nmae.engine.tables import score_table
from polars_nmae.inputs import Columns, History, StorageOptions
from polars_nmae.metrics.catalogue import Metrics


@lazy_if_data_is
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
    return evaluation_table(bind(data, actual, pred, metrics, Options.among(locals())))


def evaluation_table(bound: Bound) -> Frame:
    outputs: list[tuple[str, type[pl.DataType]]] = [
        (name, pl.Int64) for name in ("n", "n_missing", "n_missing_actual")
    ]
    for label in bound.metrics:
        ends = [] if bound.ci is None else ["_low", "_high"]
        outputs += [(label + end, pl.Float64) for end in ("", *ends)]
        outputs += [(f"{label}_n", pl.Int64)] * _has_own_count(bound, label)
    outputs += [("n_units", pl.Float64)] * (bound.ci is not None)
    if bound.ci is None or bound.units.are_rows:
        reads = bound.summed_history is not None
        return bound.result(outputs, lambda: _query(bound, outputs), reads=reads)
    return bound.result(outputs, lambda: _with_units(bound, outputs))


def _has_own_count(bound: Bound, label: str) -> bool:
    """Whether the metric may score fewer rows than `n`."""
    trace = bound.source.trace(bound.metrics[label])
    return bool(trace.scope.suffix or (bound.average_over and trace.usage.can_be_undefined))


def _query(bound: Bound, outputs: Outputs) -> pl.LazyFrame:
    if bound.ci is None:
        table, scores = score_table(bound)
    else:
        from polars_nmae.engine.estimates import lazy_estimates

        table, scores = lazy_estimates(bound)
    values = [pl.col(SCORED_ROWS), pl.col(ALL_ROWS) - pl.col(SCORED_ROWS), pl.col(NO_ACTUAL)]
    for label, (score, rows) in scores.items():
        ends = [] if bound.ci is None else [pl.col(f"{end}:{label}") for end in ("low", "high")]
        values += [score, *ends, *[rows] * _has_own_count(bound, label)]
    values += [pl.col("n_units")] * (bound.ci is not None)
    named = (value.alias(name) for (name, _), value in zip(outputs, values, strict=True))
    return table.select(*bound.segments.leading(), pl.col(PRED).cast(pl.String), *named)


def _with_units(bound: Bound, outputs: Outputs) -> pl.DataFrame:
    from polars_nmae.engine.cells import to_table
    from polars_nmae.engine.estimates import estimates, fewest_units

    keys, counts, found = estimates(bound.with_units(for_tests=False))
    values: list[Any] = [counts.scored, counts.all_rows - counts.scored, counts.no_actual]
    for label, e in found.items():
        values += [(e.score, e.has_score), (e.low, e.has_interval), (e.high, e.has_interval)]
        values += [e.rows] * _has_own_count(bound, label)
    values.append(fewest_units(found.values()))
    return to_table(bound, keys, bound.preds, counts.all_rows, outputs, values)
