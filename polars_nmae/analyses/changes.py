"""`change`: what got worse between two periods, and why."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

import polars as pl

from polars_nmae.analyses.effects import Splittable, effects
from polars_nmae.analyses.options import TableOptions
from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_fraction
from polars_nmae.core.metric import Metric
from polars_nmae.engine import PRED, Bound, Subtotals, bind, group_column
from polars_nmae.inputs import Columns, History, StorageOptions
from polars_nmae.uncertainty import holm, two_periods

_PERIODS = ("before", "after")
_BEFORE, _AFTER = (group_column(f"is {period}") for period in _PERIODS)
_PERIOD = "change:period"


class _Options(TableOptions, total=False):
    metric: str | Metric
    ci: float


@overload
def change(  # type: ignore[overload-overlap]
    data: pl.LazyFrame,
    actual: str | pl.Expr,
    pred: Columns,
    *,
    before: pl.Expr,
    after: pl.Expr,
    **options: Unpack[_Options],
) -> pl.LazyFrame: ...
@overload
def change(
    data: object,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    *,
    before: pl.Expr,
    after: pl.Expr,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
def change(
    data: Any,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    *,
    before: pl.Expr,
    after: pl.Expr,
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
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Test each segment for a change of score, and split the total's change into its causes.

    Parameters
    ----------
    data, actual, pred, by, subtotals, weight, sum_to, average_over, history, cluster, time
        As in `evaluate`.
    before, after
        Conditions that pick the rows of the two periods. Other rows are left out.
    metric
        Any metric. The effects need a mean or a ratio of sums, such as "mae", "nmae" or "rmse".
    ci
        The confidence level of the interval for the difference.
    storage_options
        As in `evaluate`.

    Returns
    -------
    The keys, `pred`, `n_before`, `n_after`, the scores `before` and `after`, their `difference`
    with `difference_low` and `difference_high`, `rate_effect` (the total's change that is due to
    this segment's score), `mix_effect` (that due to its share of the rows or volume), `p_value`, Holm's
    `p_adjusted`, and `n_units`. The largest rate effect comes first.

    Examples
    --------
    >>> rows = {"week": [1, 1, 2, 2], "shop": list("abab"), "y": [10] * 4, "p": [11, 12, 11, 16]}
    >>> periods = {"before": pl.col("week") == 1, "after": pl.col("week") == 2}
    >>> table = pn.change(rows, "y", "p", by="shop", **periods)
    >>> table.select("shop", "before", "after", "rate_effect").rows()
    [('b', 2.0, 6.0, 2.0), ('a', 1.0, 1.0, 0.0)]
    """
    require_fraction("ci", ci)
    conditions = dict(zip(_PERIODS, (before, after), strict=True))
    for period, condition in conditions.items():
        require(isinstance(condition, pl.Expr), period, condition, "a condition on the columns")
    bound = bind(
        data,
        actual,
        pred,
        {"": metric},
        by=by,
        subtotals=subtotals,
        weight=weight,
        sum_to=sum_to,
        average_over=average_over,
        history=history,
        cluster=cluster,
        time=time,
        storage_options=storage_options,
        further_keys={period: is_in.alias(f"is {period}") for period, is_in in conditions.items()},
    )
    for period, column in zip(_PERIODS, (_BEFORE, _AFTER), strict=True):
        if (dtype := bound.source.schema[column]) != pl.Boolean:
            raise TypeError(f"{period} must be a condition that is true or false, not {dtype}")
    return bound.result(partial(change_table, before=pl.col(_BEFORE), after=pl.col(_AFTER), ci=ci))


def change_table(bound: Bound, before: pl.Expr, after: pl.Expr, ci: float) -> pl.LazyFrame:
    [metric], segments = bound.metrics.values(), bound.segments
    # 1 is before, 2 is after and 3 is both.
    number = before.fill_null(False).cast(pl.UInt8) + 2 * after.fill_null(False).cast(pl.UInt8)
    source = bound.source.with_columns(number.alias(_PERIOD)).filter(pl.col(_PERIOD) > 0)
    bound = replace(bound, source=source, segments=segments.split([_PERIOD]))
    bound = bound.with_units(for_tests=True)
    score = Splittable("score", metric, ci, bound.units)
    parts = ("n", "score", "error", "degrees", "units", "times", "loss", "size")
    keys = [*segments.columns, PRED]
    table = source.collect(bound.scores([score]).select(*keys, _PERIOD, *map(score.column, parts)))
    if 3 in table[_PERIOD]:
        raise ValueError(
            "some rows are in both periods; make before= and after= exclude each other"
        )

    sides = []
    for at, period in enumerate(_PERIODS, start=1):
        rows = table.filter(pl.col(_PERIOD) == at)
        if rows.is_empty() and not bound.is_trial:
            raise ValueError(f"no row is in the period {period}=")
        sides.append(rows.lazy().select(*keys, **{f"{period} {p}": score.column(p) for p in parts}))
    both = sides[0].join(sides[1], keys, "full", nulls_equal=True, coalesce=True)

    def old(part: str) -> pl.Expr:
        return pl.col(f"before {part}")

    def new(part: str) -> pl.Expr:
        return pl.col(f"after {part}")

    level = [key for key in keys if key not in segments.finest]
    test = two_periods(old, new, ci, is_positive=metric.bounds[0] == 0)
    split = effects(old, new, level, is_root=score.is_root and not bound.average_over)
    both = both.with_columns(**test, **split).with_columns(p_adjusted=holm(pl.col("p_value")))
    order = [*level, -pl.col("rate_effect").fill_nan(None), *segments.finest]
    outputs = [
        old("n").fill_null(0).alias("n_before"),
        new("n").fill_null(0).alias("n_after"),
        old("score").alias("before"),
        new("score").alias("after"),
        *map(pl.col, ["difference", "difference_low", "difference_high", *split]),
        *map(pl.col, ["p_value", "p_adjusted", "n_units"]),
    ]
    return segments.present(both.sort(order, nulls_last=True), outputs)
