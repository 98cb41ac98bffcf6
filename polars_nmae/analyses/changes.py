"""`change`: what got worse between two periods, and why."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require
from polars_nmae.core.metric import Metric
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, Outputs, lazy_if_data_is
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import (
    GROUPING,
    Subtotals,
    group_column,
)
from polars_nmae.inputs import Columns, History, StorageOptions

if TYPE_CHECKING:
    from polars_nmae.engine.estimates import Estimate
    from polars_nmae.uncertainty.layout import Floats

_PERIODS = ("before", "after")
_PERIOD = "change:period"
_SCORES = ("before", "after", "difference", "difference_low", "difference_high")
_TESTS = ("rate_effect", "mix_effect", "p_value", "p_adjusted", "n_units")
OUTPUTS: Outputs = [
    ("n_before", pl.Int64),
    ("n_after", pl.Int64),
    *((name, pl.Float64) for name in (*_SCORES, *_TESTS)),
]


@lazy_if_data_is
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
    return change_between(data, actual, pred, metric, Options.among(locals()), before, after)


def change_between(
    data: Any,
    actual: str | pl.Expr | None,
    pred: Columns | None,
    metric: str | Metric,
    options: Options,
    before: pl.Expr,
    after: pl.Expr,
) -> Frame:
    """`change` with its options gathered. The two conditions are bound as further keys."""
    keys = {}
    for period, condition in zip(_PERIODS, (before, after), strict=True):
        require(isinstance(condition, pl.Expr), period, condition, "a condition on the columns")
        keys[period] = condition.alias(f"is {period}")
    bound = bind(data, actual, pred, {"": metric}, options, further_keys=keys)
    columns = [group_column(f"is {period}") for period in _PERIODS]
    schema = bound.source.frame.collect_schema()
    for period, column in zip(_PERIODS, columns, strict=True):
        if (dtype := schema[column]) != pl.Boolean:
            raise TypeError(f"{period} must be a condition that is true or false, not {dtype}")
    return change_table(bound, *map(pl.col, columns))


def change_table(bound: Bound, before: pl.Expr, after: pl.Expr) -> Frame:
    # 1 is before, 2 is after and 3 is both.
    number = before.fill_null(False).cast(pl.UInt8) + 2 * after.fill_null(False).cast(pl.UInt8)
    rows = bound.source.frame.with_columns(number.alias(_PERIOD)).filter(pl.col(_PERIOD) > 0)
    return bound.result(OUTPUTS, lambda: _table(bound.on(rows)))


def _table(bound: Bound) -> pl.DataFrame:
    import numpy as np

    from polars_nmae.engine.cells import to_table
    from polars_nmae.engine.estimates import rounded_units
    from polars_nmae.uncertainty.effects import Part, effects
    from polars_nmae.uncertainty.intervals import critical_value
    from polars_nmae.uncertainty.layout import Partition
    from polars_nmae.uncertainty.significance import Period, holm, t_test, two_periods

    keys, all_rows, (old, new) = _by_period(bound)
    metric, trace = bound.metric, bound.source.trace(bound.metric)
    level = np.zeros(all_rows.shape[1], np.intp)
    if bound.segments.levels is not None:
        level = keys[GROUPING].to_numpy()
    is_ratio = metric.is_built_in if bound.average_over else trace.numerator is not None
    with np.errstate(all="ignore"):
        periods = (Period(e.score, e.error, e.degrees, e.times, e.rows) for e in (old, new))
        error, degrees, has_error = two_periods(*periods, is_positive=metric.bounds[0] == 0)
        difference, has_scores = new.score - old.score, old.has_score & new.has_score
        has_test = has_scores & has_error
        degrees = np.where(np.isfinite(error), degrees, np.nan)
        margin, has_interval = (
            critical_value(bound.confidence, degrees) * error,
            has_test & ~np.isnan(degrees),
        )
        p_value = np.where(has_test, t_test(difference, error, degrees).p_value, np.nan)
        rate, mix, has_effects = effects(
            Part(old.numerator, old.size, old.has_score),
            Part(new.numerator, new.size, new.has_score),
            Partition(np.unique(level, return_counts=True)[1]),
            is_root=getattr(metric, "root", False) and not bound.average_over,
            is_mean=trace.denominator is trace.weight,
        )
    has_effects &= is_ratio
    values = [
        old.rows,
        new.rows,
        (old.score, old.has_score),
        (new.score, new.has_score),
        (difference, has_scores),
        (difference - margin, has_interval),
        (difference + margin, has_interval),
        (rate, has_effects),
        (mix, has_effects),
        (p_value, has_test),
        (holm(p_value), has_test),
        rounded_units(np.where(has_scores, old.units + new.units, np.nan)),
    ]
    model, segment = np.indices(rate.shape).reshape(2, -1)
    order = np.lexsort((-np.where(has_effects, rate, np.nan).ravel(), model, level[segment]))
    return to_table(bound, keys, bound.preds, all_rows, OUTPUTS, values, order)


def _by_period(bound: Bound) -> tuple[pl.DataFrame, "Floats", list["Estimate"]]:
    """The keys and rows of the segments that are in either period, and each period's estimate."""
    import numpy as np

    from polars_nmae.engine.estimates import Estimate, estimates

    split = replace(bound, segments=bound.segments.split([_PERIOD])).with_units(for_tests=True)
    keys, counts, found = estimates(split)
    period, [estimate] = keys[_PERIOD].to_numpy(), found.values()
    if 3 in period:
        raise ValueError(
            "some rows are in both periods; make before= and after= exclude each other"
        )
    segment = np.zeros(len(period), np.intp)
    if columns := bound.segments.columns:
        segment = keys.select(pl.struct(columns).rle_id()).to_series().to_numpy().astype(np.intp)
    _, firsts = np.unique(segment, return_index=True)
    sides = []
    for number, name in enumerate(_PERIODS, start=1):
        if not (is_in := period == number).any():
            raise ValueError(f"no row is in the period {name}=")
        side = Estimate._make(np.zeros((len(v), len(firsts)), v.dtype) for v in estimate)
        for wide, values in zip(side, estimate, strict=True):
            wide[:, segment[is_in]] = values[:, is_in]
        sides.append(side)
    return keys[firsts], np.add.reduceat(counts.all_rows, firsts, axis=1), sides
