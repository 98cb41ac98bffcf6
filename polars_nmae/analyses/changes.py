"""The table of `change`: what got worse between two periods, and why."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_nmae.analyses.margins import verdict_columns, verdict_outputs
from polars_nmae.core.errors import require
from polars_nmae.core.metric import Metric
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, Output, count_outputs, outputs
from polars_nmae.engine.cells import Column, starts, to_table
from polars_nmae.engine.estimates import Estimate, estimates, n_units
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import (
    ALL_ROWS,
    GROUPING,
    NO_ACTUAL,
    SCORED_ROWS,
    SUMMED_ROWS,
    group_column,
)
from polars_nmae.inputs.columns import Columns
from polars_nmae.uncertainty.intervals import critical_value
from polars_nmae.uncertainty.layout import Floats, Mask, Partition
from polars_nmae.uncertainty.significance import Period, holm, t_test, two_periods
from polars_nmae.uncertainty.verdicts import verdicts

_PERIODS = ("before", "after")
_PERIOD = "change:period"
_OUTPUTS = [
    *outputs(pl.Float64, "before", "after", "difference", "difference_low", "difference_high"),
    *outputs(pl.Float64, "rate_effect", "mix_effect", "p_value", "p_adjusted", "n_units"),
]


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
    if bound.margin is not None and bound.metric.direction != "lower":
        raise ValueError(
            f"a margin needs a metric of which lower is better, not {bound.metric.label}"
        )
    return change_table(bound, *map(pl.col, columns))


def change_outputs(bound: Bound) -> list[Output]:
    """The scored rows come first, and the counts that only a gate needs come last."""
    old, new = (count_outputs(bound, f"_{period}") for period in _PERIODS)
    return [old[0], new[0], *_OUTPUTS, *verdict_outputs(bound), *old[1:], *new[1:]]


def change_table(bound: Bound, before: pl.Expr, after: pl.Expr) -> Frame:
    # 1 is before, 2 is after and 3 is both.
    number = before.fill_null(False).cast(pl.UInt8) + 2 * after.fill_null(False).cast(pl.UInt8)
    rows = bound.source.frame.with_columns(number.alias(_PERIOD)).filter(pl.col(_PERIOD) > 0)
    return bound.result(change_outputs(bound), partial(_table, bound.on(rows), bound.confidence))


@np.errstate(all="ignore")
def _table(bound: Bound, confidence: float) -> pl.DataFrame:
    keys, counts, (old, new) = _by_period(bound)
    periods = (Period(e.score, e.error, e.degrees, e.times, e.rows) for e in (old, new))
    error, degrees, has_error = two_periods(*periods, is_positive=bound.metric.bounds[0] == 0)
    difference, has_scores = new.score - old.score, old.has_score & new.has_score
    has_test, degrees = has_scores & has_error, np.where(np.isfinite(error), degrees, np.nan)
    reach = critical_value(confidence, degrees) * error
    has_interval = has_test & ~np.isnan(degrees)
    p_value = np.where(has_test, t_test(difference, error, degrees).p_value, np.nan)
    level = keys[GROUPING].to_numpy() if bound.segments.levels else np.zeros(keys.height, np.intp)
    rate, mix, has_effects = _effects(bound, old, new, Partition(np.bincount(level)))
    columns: dict[str, Column] = {
        **counts,
        "before": (old.score, old.has_score),
        "after": (new.score, new.has_score),
        "difference": (difference, has_scores),
        "difference_low": (difference - reach, has_interval),
        "difference_high": (difference + reach, has_interval),
        "rate_effect": (rate, has_effects),
        "mix_effect": (mix, has_effects),
        "p_value": (p_value, has_test),
        "p_adjusted": (holm(p_value), has_test),
        "n_units": n_units(np.where(has_scores, old.units + new.units, np.nan)),
    }
    if bound.margin is not None:
        before, after = (np.where(e.has_score, e.score, np.nan) for e in (old, new))
        error, rows = np.where(has_test, error, np.nan), np.minimum(old.rows, new.rows)
        has_actuals = counts[f"{ALL_ROWS}_after"] > counts[f"{NO_ACTUAL}_after"]
        found = verdicts(before, after, error, degrees, rows, has_actuals, bound.margin, confidence)
        columns |= verdict_columns(found)
    model, segment = np.indices(rate.shape).reshape(2, -1)
    order = np.lexsort((-np.where(has_effects, rate, np.nan).ravel(), model, level[segment]))
    return to_table(bound, keys, bound.preds, columns, order)


def _by_period(bound: Bound) -> tuple[pl.DataFrame, dict[str, Floats], list[Estimate]]:
    """The keys of the segments that are in either period, and each period's counts and estimate."""
    split = replace(bound, segments=bound.segments.split([_PERIOD])).with_units()
    keys, counts, found = estimates(split)
    period, [estimate] = keys[_PERIOD].to_numpy(), found.values()
    if 3 in period:
        raise ValueError(
            "some rows are in both periods; make before= and after= exclude each other"
        )
    counts |= {SCORED_ROWS: estimate.rows, SUMMED_ROWS: estimate.summed_rows}
    is_first, sides, of_periods = starts(keys, bound.segments.columns), [], dict[str, Floats]()
    segment, firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)

    def widened(values: NDArray[Any], is_in: Mask) -> NDArray[Any]:
        wide = np.zeros((len(values), len(firsts)), values.dtype)
        wide[:, segment[is_in]] = values[:, is_in]
        return wide

    for number, name in enumerate(_PERIODS, start=1):
        if not (is_in := period == number).any():
            raise ValueError(f"no row is in the period {name}=")
        sides.append(Estimate._make(widened(values, is_in) for values in estimate))
        of_periods |= {f"{count}_{name}": widened(counts[count], is_in) for count in bound.counts}
    return keys[firsts], of_periods, sides


def _effects(
    bound: Bound, old: Estimate, new: Estimate, levels: Partition
) -> tuple[Floats, Floats, Mask]:
    """The rate and mix effects, and where they are defined. Over a level they add up to its change."""
    metric, trace = bound.metric, bound.source.trace(bound.metric)
    is_ratio = bool(bound.average_over) or trace.numerator is not None
    is_root = getattr(metric, "root", False) and not bound.average_over
    is_mean = trace.denominator is trace.weight

    def of_level(values: Floats | Mask) -> Floats:
        return levels.repeat(levels.sum(values))

    is_defined = np.full_like(old.has_score, is_ratio)
    shares, rates, contributions, pooled = [], [], [], []
    for period in (old, new):
        size = period.denominator
        loss, total = np.where(is_mean & (size == 0), 0, period.numerator), of_level(size)
        is_defined &= total != 0
        if is_mean:  # rows without a score, as for a MAPE with a missed zero, spoil the total too
            is_defined &= of_level(~period.has_score & (size != 0)) == 0
        shares.append(size / total)
        rates.append(loss / (size * np.sign(total)))  # a normalizer counts by its absolute value
        contributions.append(loss / np.abs(total))
        pooled.append(of_level(loss) / np.abs(total))
    shift = (pooled[0] + pooled[1]) / 2 * (shares[1] - shares[0])
    whole = contributions[1] - contributions[0] - shift
    # A segment that is new, gone or has no volume has no rate to compare.
    has_rates = old.has_score & new.has_score
    rate = np.where(has_rates, (shares[0] + shares[1]) / 2 * (rates[1] - rates[0]), 0)
    roots = np.sqrt(pooled[0]) + np.sqrt(pooled[1])
    scale = np.where(roots == 0, 1, roots) if is_root else 1
    return rate / scale, (whole - rate) / scale, is_defined
