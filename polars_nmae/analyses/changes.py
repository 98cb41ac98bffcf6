"""The table of `change`: what got worse between two periods and why, or since when."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_nmae.analyses.margins import verdict_columns, verdict_outputs
from polars_nmae.core.errors import require
from polars_nmae.core.metric import Metric
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, Output, count_outputs, outputs
from polars_nmae.engine.breaks import latest_times, search
from polars_nmae.engine.cells import Column, joined, to_table
from polars_nmae.engine.estimates import n_units
from polars_nmae.engine.options import Options
from polars_nmae.engine.periods import PERIOD, Change, between_periods
from polars_nmae.engine.segments import GROUPING, group_column, users_name
from polars_nmae.inputs.columns import Columns
from polars_nmae.uncertainty.intervals import critical_value
from polars_nmae.uncertainty.layout import Floats, Indices, Mask, Partition
from polars_nmae.uncertainty.rises import after_search
from polars_nmae.uncertainty.significance import holm, t_test
from polars_nmae.uncertainty.verdicts import Search, verdicts

_PERIODS = ("before", "after")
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
    before: pl.Expr | None = None,
    after: pl.Expr | None = None,
) -> Frame:
    """`change` with its options gathered. The two conditions are bound as further keys."""
    if (before is None) != (after is None):
        raise ValueError(
            "pass both before= and after=, or neither to search for the start of a rise"
        )
    keys = {}
    for period, condition in zip(_PERIODS, (before, after), strict=True):
        if condition is not None:
            require(isinstance(condition, pl.Expr), period, condition, "a condition on the columns")
            keys[period] = condition.alias(f"is {period}")
    bound = bind(data, actual, pred, {"": metric}, options, further_keys=keys)
    if bound.margin is not None and bound.metric.direction != "lower":
        raise ValueError(
            f"a margin needs a metric of which lower is better, not {bound.metric.label}"
        )
    if not keys:
        return break_table(bound)
    columns = [group_column(f"is {period}") for period in _PERIODS]
    schema = bound.source.frame.collect_schema()
    for period, column in zip(_PERIODS, columns, strict=True):
        if (dtype := schema[column]) != pl.Boolean:
            raise TypeError(f"{period} must be a condition that is true or false, not {dtype}")
    return change_table(bound, *map(pl.col, columns))


def change_outputs(bound: Bound) -> list[Output]:
    """The scored rows come first, and the counts that only a gate needs come last."""
    old, new = (count_outputs(bound, f"_{period}") for period in _PERIODS)
    return [old[0], new[0], *_OUTPUTS, *verdict_outputs(bound), *old[1:], *new[1:]]


def change_table(bound: Bound, before: pl.Expr, after: pl.Expr) -> Frame:
    number = before.fill_null(False).cast(pl.UInt8) + 2 * after.fill_null(False).cast(pl.UInt8)
    rows = bound.source.frame.with_columns(number.alias(PERIOD)).filter(pl.col(PERIOD) > 0)
    return bound.result(change_outputs(bound), partial(_between, bound.on(rows), bound.confidence))


def break_table(bound: Bound) -> Frame:
    """The change of each segment since the start of its most likely lasting rise."""
    if (time := bound.units.time) is None:
        raise ValueError("pass time= to find when a rise began, or before= and after=")
    if users_name(time) in bound.segments.keys:
        raise ValueError(
            f"{users_name(time)!r} is the time that is searched, so leave it out of by"
        )
    if not ((trace := bound.source.trace(bound.metric)).mergeable and trace.is_smooth):
        raise ValueError(
            f"{bound.metric.label} rests on an exact quantile, a rank or an extreme, so its periods "
            "cannot be searched; give a quantile an accuracy=, or pass before= and after="
        )
    dtype = bound.source.frame.collect_schema()[time]
    since, missing_since = ((name, pl.col(name), dtype) for name in ("since", "missing_since"))
    columns = [since, *change_outputs(bound), *outputs(pl.Float64, "missing"), missing_since]
    return bound.result(columns, partial(_since_break, bound, bound.confidence))


@np.errstate(all="ignore")
def _between(bound: Bound, confidence: float) -> pl.DataFrame:
    runs, changes = zip(*between_periods(bound), strict=True)
    keys, change = pl.concat(runs), joined(changes)
    for name, rows in zip(_PERIODS, change.all_rows, strict=True):
        if not rows.any():
            raise ValueError(f"no row is in the period {name}=")
    level = _levels(bound, keys)
    rate, mix, has_effects = _effects(bound, change, Partition(np.bincount(level)))
    columns = _columns(bound, change, confidence, change.rows.min(axis=0))
    columns |= {"rate_effect": (rate, has_effects), "mix_effect": (mix, has_effects)}
    order = _order(level, np.where(has_effects, rate, np.nan))
    return to_table(bound, keys, bound.preds, columns, order)


@np.errstate(all="ignore")
def _since_break(bound: Bound, confidence: float) -> pl.DataFrame:
    bound, times = latest_times(bound)
    runs, changes, searches = zip(*search(bound, times), strict=True)
    keys, change, found = pl.concat(runs), joined(changes), joined(searches)
    degrees, tries = after_search(change.degrees, found.before, found.after)
    columns = _columns(
        bound,
        change._replace(degrees=degrees),
        confidence,
        found.rows,
        Search(tries, 2 * found.after <= found.before),
    )
    nulls = tries, np.zeros(tries.shape, bool)
    columns |= {"rate_effect": nulls, "mix_effect": nulls}
    columns["missing"] = found.missing, (is_current := ~np.isnan(found.missing))
    if bound.margin is not None:  # without actuals, nothing bounds today's score
        at_worst, is_bounded = columns["at_worst"]
        columns["at_worst"] = at_worst, is_bounded & (is_current | columns["fails"])
    starts = {"since": found.since, "missing_since": found.missing_since}
    columns |= {name: (at, at >= 0) for name, at in starts.items()}
    clearness = (change.score[1] - change.score[0]) / change.error
    clearness *= -1 if bound.metric.direction == "higher" else 1
    order = _order(_levels(bound, keys), np.where(found.missing == 1, np.inf, clearness))
    table = to_table(bound, keys, bound.preds, columns, order)
    return table.with_columns(times.gather(table[name]).alias(name) for name in starts)


def _columns(
    bound: Bound,
    change: Change,
    confidence: float,
    rows: Floats,
    searched: Search | None = None,
) -> dict[str, Column]:
    """`rows` are those by which a rise is gross."""
    difference = change.score[1] - change.score[0]
    has_scores = change.has_score[0] & change.has_score[1]
    has_test = ~np.isnan(change.degrees) & (change.error != 0)
    has_test |= has_scores & np.isnan(difference)
    error, degrees = change.error, np.where(np.isfinite(change.error), change.degrees, np.nan)
    reach = critical_value(confidence, degrees) * error
    has_interval = has_test & ~np.isnan(degrees)
    p_value = np.where(has_test, t_test(difference, error, degrees).p_value, np.nan)
    columns: dict[str, Column] = {
        "difference": (difference, has_scores),
        "difference_low": (difference - reach, has_interval),
        "difference_high": (difference + reach, has_interval),
        "p_value": (p_value, has_test),
        "p_adjusted": (holm(p_value if searched is None else p_value * searched.tries), has_test),
        "n_units": n_units(change.units),
    }
    for at, period in enumerate(_PERIODS):
        columns[period] = change.score[at], change.has_score[at]
        columns |= {f"{name}_{period}": count[at] for name, count in change.counts().items()}
    if bound.margin is None:
        return columns
    old, new = np.where(change.has_score, change.score, np.nan)
    tested = old, new, np.where(has_test, error, np.nan), degrees, rows
    has_actuals = change.all_rows[1] > change.no_actual[1]
    found = verdicts(*tested, has_actuals, bound.margin, confidence, searched)
    return columns | verdict_columns(found)


def _levels(bound: Bound, keys: pl.DataFrame) -> Indices:
    return keys[GROUPING].to_numpy() if bound.segments.levels else np.zeros(keys.height, np.intp)


def _order(level: Indices, size: Floats) -> Indices:
    """By level and model, and then the largest first."""
    model, segment = np.indices(size.shape).reshape(2, -1)
    return np.lexsort((-size.ravel(), model, level[segment]))


def _effects(bound: Bound, change: Change, levels: Partition) -> tuple[Floats, Floats, Mask]:
    """The rate and mix effects, and where they are defined. Over a level they add up to its change."""
    trace, size = bound.source.trace(bound.metric), change.denominator
    is_ratio = bool(bound.average_over) or trace.numerator is not None
    is_root, is_mean = trace.is_root and not bound.average_over, trace.denominator is trace.weight

    def of_level(values: Floats | Mask) -> Floats:
        return levels.repeat(levels.sum(values))

    loss, total = np.where(is_mean & (size == 0), 0, change.numerator), of_level(size)
    # Rows without a score, as for a MAPE with a missed zero, spoil the total too.
    is_spoilt = is_mean & (of_level(~change.has_score & (size != 0)) > 0)
    is_defined = is_ratio & ((total != 0) & ~is_spoilt).all(axis=0)
    shares, contributions, pooled = (
        size / total,
        loss / np.abs(total),
        of_level(loss) / np.abs(total),
    )
    rates = loss / (size * np.sign(total))  # a normalizer counts by its absolute value
    shift = (pooled[0] + pooled[1]) / 2 * (shares[1] - shares[0])
    whole = contributions[1] - contributions[0] - shift
    # A segment that is new, gone or has no volume has no rate to compare.
    has_rates = change.has_score.all(axis=0)
    rate = np.where(has_rates, (shares[0] + shares[1]) / 2 * (rates[1] - rates[0]), 0)
    roots = np.sqrt(pooled[0]) + np.sqrt(pooled[1])
    scale = np.where(roots == 0, 1, roots) if is_root else 1
    return rate / scale, (whole - rate) / scale, is_defined
