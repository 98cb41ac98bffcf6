"""Scores with a standard error and an interval, for any formula and any units."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_nmae.core.algebra import tree_reduce
from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.statistics import Statistic
from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import Cells, flat_frame, joined, scan, to_array, to_series
from polars_nmae.engine.moments import (
    RUNG_RATIO,
    Ladder,
    LevelError,
    product,
    products,
    signed_error,
)
from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, SCORED_ROWS
from polars_nmae.engine.tables import statistics_of
from polars_nmae.inputs import SMALL_ROWS
from polars_nmae.uncertainty import delta, variances
from polars_nmae.uncertainty.delta import Terms
from polars_nmae.uncertainty.intervals import critical_value, interval
from polars_nmae.uncertainty.layout import Floats, Mask, Partition
from polars_nmae.uncertainty.variances import Spread

# The step of a numerical derivative, as a share of how much the statistic varies.
_STEP = 1e-4


class Counts(NamedTuple):
    all_rows: Floats
    scored: Floats
    no_actual: Floats


class Estimate(NamedTuple):
    """Arrays of model × segment. Each mask says where a value is not null; it may still be NaN."""

    score: Floats
    has_score: Mask
    rows: Floats
    numerator: Floats
    """As `Trace.numerator`; NaN for a metric that has none."""
    size: Floats
    """The score's denominator."""
    error: Floats
    degrees: Floats
    """NaN where the units are too few for a standard error."""
    units: Floats
    times: Floats
    low: Floats
    high: Floats
    has_interval: Mask


class Linear(NamedTuple):
    """A score to first order. With `average_over`, the mean of its groups' scores."""

    score: Floats
    has_score: Mask
    rows: Floats
    terms: Terms | None
    """None where the rows are the units."""


@np.errstate(all="ignore")
def estimates(bound: Bound) -> tuple[pl.DataFrame, Counts, dict[str, Estimate]]:
    """The keys of the segments, the row counts, and the estimate for each metric's label."""
    with_signed = checks_persistence(bound)
    bound = bound.summed()
    traces = {label: bound.source.trace(metric) for label, metric in bound.metrics.items()}
    wanted = [_wanted(bound, pred, with_signed=with_signed) for pred in bound.preds or [""]]
    with_terms = {s.name for trace in traces.values() for s in _drivers(trace, bound)}
    keys, counts, found = [], [], {label: list[Estimate]() for label in traces}
    for run in scan(bound, wanted, with_terms):
        cells = run.cells(range(len(wanted)))
        totals = (cells.totals[name] for name in (ALL_ROWS, SCORED_ROWS, NO_ACTUAL))
        keys.append(run.keys)
        counts.append(Counts(*(map(cells.groups.sum, totals) if cells.groups else totals)))
        for label, trace in traces.items():
            found[label].append(estimate(trace, cells, bound.confidence))
    by_label = {label: joined(runs, axis=1) for label, runs in found.items()}
    return pl.concat(keys), joined(counts, axis=1), by_label


def lazy_estimates(bound: Bound) -> tuple[pl.LazyFrame, dict[str, tuple[pl.Expr, pl.Expr]]]:
    """As `score_table`, with "low:<label>", "high:<label>" and "n_units", for independent rows.

    Each interval then follows from its own row of the table, so filters still reach the scan.
    """
    bound = bound.summed()
    traces = {label: bound.source.trace(metric) for label, metric in bound.metrics.items()}
    wanted = [_wanted(bound, pred, with_signed=False) for pred in bound.preds]
    names = [*(f"{end}:{label}" for label in traces for end in ("low", "high")), "n_units"]
    intervals = pl.struct(list(wanted[0])).map_batches(
        partial(_intervals_of_totals, traces, bound.confidence),
        pl.Struct(dict.fromkeys(names, pl.Float64)),
        is_elementwise=True,
    )
    table = bound.source.statistics(wanted, bound.segments).with_columns(intervals=intervals)
    scores = {label: (trace.score, trace.count.column) for label, trace in traces.items()}
    return table.unnest("intervals"), scores


@np.errstate(all="ignore")
def _intervals_of_totals(
    traces: Mapping[str, Trace], confidence: float, statistics: pl.Series
) -> pl.Series:
    totals = {column.name: to_array(column)[None] for column in statistics.struct.unnest()}
    cells = Cells({}, totals, Partition(np.ones(len(statistics), np.intp)))
    found = {label: estimate(trace, cells, confidence) for label, trace in traces.items()}
    columns = [
        to_series(f"{name}:{label}", end[0], e.has_interval[0])
        for label, e in found.items()
        for name, end in (("low", e.low), ("high", e.high))
    ]
    units, has_units = fewest_units(found.values())
    return pl.DataFrame([*columns, to_series("n_units", units[0], has_units[0])]).to_struct()


def fewest_units(found: Iterable[Estimate]) -> tuple[Floats, Mask]:
    """The column `n_units`: the least effective number of units behind any of the scores."""
    return rounded_units(np.fmin.reduce([np.where(e.has_score, e.units, np.nan) for e in found]))


def rounded_units(units: Floats) -> tuple[Floats, Mask]:
    return units.round(1), ~np.isnan(units)


def checks_persistence(bound: Bound) -> bool:
    """Whether a segment may be a short single series, so that the scan needs signed errors."""
    source, units = bound.source, bound.units
    if units.time is None or units.cluster or units.horizon or bound.average_over:
        return False
    if bound.segments.columns or bound.sum_to or not bound.has_rows:
        return True
    if source.height is None or source.height <= SMALL_ROWS:
        return True
    # They would add half to the scan, and for a large total the first rows can rule that case out.
    scopes = (source.trace(m, pred).scope for m in bound.metrics.values() for pred in bound.preds)
    tests = [scope.scored for scope in scopes if scope.scored is not None]
    head = source.frame.head(10_000).filter(tree_reduce(operator.and_, [pl.lit(True), *tests]))
    return bool(bound.collect(head.select(pl.len())).item() < 2 * variances.SHORT_SERIES)


def _wanted(bound: Bound, pred: str, *, with_signed: bool) -> dict[str, Statistic]:
    further: list[Statistic] = []
    for trace in (bound.source.trace(metric, pred) for metric in bound.metrics.values()):
        if bound.average_over or not (drivers := _drivers(trace, bound)):
            continue
        if quantile := _sole_quantile(trace):
            has_units = bool(bound.units.columns)
            further += [*drivers, Ladder.of(quantile, bound.confidence, has_units=has_units)]
        elif bound.units.are_rows:
            further += products([*drivers, trace.weight], 2)
            if trace.metric.is_mean_loss:
                further += products([drivers[0], trace.weight], 3)
        if with_signed:
            further.append(signed_error(trace.scope))
    return statistics_of(bound.source, pred, bound.metrics.values(), further)


def _drivers(trace: Trace, bound: Bound) -> list[Statistic]:
    """The statistics whose terms set the standard error."""
    if (quantile := _sole_quantile(trace)) and not bound.average_over:
        return [LevelError.of(quantile)]
    return trace.drivers if trace.is_smooth else []


def _sole_quantile(trace: Trace) -> Quantile | None:
    match trace.drivers:
        case [Quantile() as quantile]:
            return quantile
    return None


def estimate(trace: Trace, cells: Cells, confidence: float) -> Estimate:
    metric, is_mean = trace.metric, cells.groups is not None
    quantile = None if is_mean else _sole_quantile(trace)
    drivers = trace.drivers if trace.is_smooth and not quantile else []
    further = {"cancels": trace.mostly_cancels, "numerator": trace.numerator}
    squares = {driver: sum_of_squares(cells, driver) for driver in drivers}
    values, has_score, slopes = apply_formula(trace, cells.totals, squares, further)
    if quantile:
        slopes = {LevelError.of(quantile): np.ones(has_score.shape)}
    linear = linearise(trace, cells, values["score"], has_score, slopes)
    score, has_score, unknown = linear.score, linear.has_score, np.full_like(linear.score, np.nan)

    size, numerator = cells.totals[trace.denominator.name], values.get("numerator", unknown)
    cancels, times = values["cancels"] > 0, unknown
    if cells.layout is not None and linear.terms is not None:
        if is_mean:
            size, cancels = cells.layout.cells.sum(linear.terms.size), np.zeros_like(has_score)
            numerator = np.where(has_score, score * size, 0)
        if (of_times := cells.layout.times) and (slopes or is_mean):
            times = of_times.sum(of_times.totals(linear.terms.rows) > 0)

    if quantile:
        error, spread, low, high = _of_quantile(trace, quantile, cells, linear, confidence)
        has_error = ~np.isnan(spread.degrees)
    elif slopes or is_mean:
        spread = spread_of(trace, cells, linear, slopes, with_skew=metric.is_mean_loss)
        spread = unless_too_persistent(spread, trace, [cells])
        variance = spread.variance
        # Units that all agree say nothing on how far the next one may lie, except for a share.
        has_error = ~np.isnan(spread.degrees) & ((variance != 0) | metric.is_proportion)
        if metric.is_proportion:
            variance = np.maximum(variance, score * (1 - score) / linear.rows)
        error, (least, most) = np.sqrt(variance), metric.bounds
        is_skewed = metric.is_mean_loss
        low, high = interval(
            score,
            error,
            spread,
            confidence,
            metric.bounds,
            is_skewed=is_skewed,
            mostly_cancels=cancels,
        )
        # A score outside its metric's declared range has no place on the interval's scale.
        has_error &= (score >= least - 1e-9) & (score <= most + 1e-9)
    else:  # the score rests on an extreme, which has no standard error
        error = low = high = unknown
        spread, has_error = Spread(*[unknown] * 4), np.zeros_like(has_score)
    is_nan = np.isnan(score) & bool(slopes or is_mean)
    low, high = np.where(is_nan, np.nan, (low, high))
    return Estimate(
        *(score, has_score, linear.rows, numerator, size),
        *(error, spread.degrees, spread.units, times),
        *(low, high, has_score & (has_error | is_nan)),
    )


def apply_formula(
    trace: Trace,
    totals: Mapping[str, Floats],
    squares: Mapping[Statistic, Floats],
    further: Mapping[str, pl.Expr | None],
) -> tuple[dict[str, Floats], Mask, dict[Statistic, Floats]]:
    """The "score" and the `further` values, where there is a score, and the slopes.

    `squares` has the drivers whose slopes are wanted, each with the sum of its squared terms.
    """
    steps = {f"step:{s.name}": _STEP * np.sqrt(np.abs(total)) for s, total in squares.items()}
    exprs = {name: e for name, e in {"score": trace.score, **further}.items() if e is not None}
    exprs |= {f"slope:{s.name}": trace.slopes[s.name] for s in squares}
    frame = flat_frame({name: totals[name] for name in trace.statistics} | steps)
    frame, rows = frame.with_columns(**exprs), totals[trace.count.name]
    values = {name: to_array(frame[name]).reshape(rows.shape) for name in exprs}
    has_score = rows > 0
    if frame["score"].has_nulls():
        has_score &= frame["score"].is_not_null().to_numpy().reshape(rows.shape)
    return values, has_score, {s: values[f"slope:{s.name}"] for s in squares}


def sum_of_squares(cells: Cells, statistic: Statistic) -> Floats:
    """Of its terms: by row where the scan took that sum, and otherwise by cell."""
    if (of_rows := cells.totals.get(product(statistic, statistic).name)) is not None:
        return of_rows
    return cells.partition.sum(cells.terms[statistic.name] ** 2)


def linearise(
    trace: Trace, cells: Cells, score: Floats, has_score: Mask, slopes: Mapping[Statistic, Floats]
) -> Linear:
    """`slopes` has the loss first."""
    rows = cells.totals[trace.count.name]
    if cells.layout is None:
        return Linear(score, has_score, rows, None)
    slopes = _with_weight(trace, cells, slopes)
    terms = [cells.terms[statistic.name] for statistic in slopes]
    influence, scale = delta.influences(list(slopes.values()), terms, cells.partition)
    weight, size, count = (
        cells.terms[s.name] for s in (trace.weight, trace.denominator, trace.count)
    )
    own = Terms(influence, terms[0], weight, size, count, scale)
    if cells.groups is None:
        return Linear(score, has_score, rows, own)
    rows = cells.groups.sum(np.where(has_score, rows, 0))
    of_mean = delta.terms_of_mean(score, has_score, own, cells.partition, cells.layout.cells)
    return Linear(averaged(trace, cells, score, has_score), rows > 0, rows, of_mean)


def averaged(trace: Trace, cells: Cells, score: Floats, has_score: Mask) -> Floats:
    """The score of each segment, which with `average_over` is the mean of its groups' scores."""
    if cells.groups is None:
        return score
    mean_weight = cells.totals[trace.weight.name] / cells.totals[trace.count.name]
    return delta.mean_of_groups(score, has_score, mean_weight, cells.groups)


def spread_of(
    trace: Trace,
    cells: Cells,
    linear: Linear,
    slopes: Mapping[Statistic, Floats],
    *,
    with_skew: bool,
) -> Spread:
    layout = cells.layout
    if layout is None or linear.terms is None:
        return _spread_of_rows(trace, cells, slopes, with_skew=with_skew)
    of_cells = delta.spread_of_cells(layout, linear.terms, with_skew=with_skew)
    if layout.blocks is None:
        return of_cells
    of_rows = _spread_of_rows(trace, cells, slopes, with_skew=with_skew)
    return variances.rows_unless_blocks_differ(of_rows, of_cells)


def unless_too_persistent(spread: Spread, trace: Trace, sides: Sequence[Cells]) -> Spread:
    """Without degrees of freedom where the signed errors of any of the `sides` last too long."""
    layout, error = sides[0].layout, signed_error(trace.scope).name
    if layout is None or layout.times is None or layout.clusters or layout.horizon:
        return spread
    for cells in (cells for cells in sides if error in cells.terms and cells.groups is None):
        terms = (cells.terms[name] for name in (error, trace.weight.name, trace.count.name))
        is_lasting = variances.is_too_persistent(layout.times, *terms)
        spread = spread._replace(degrees=np.where(is_lasting, np.nan, spread.degrees))
    return spread


def _with_weight(
    trace: Trace, cells: Cells, slopes: Mapping[Statistic, Floats]
) -> dict[Statistic, Floats]:
    sums = [_sum_of_terms(cells, statistic) for statistic in slopes]
    weight = cells.totals[trace.weight.name]
    return {**slopes, trace.weight: delta.weight_slope(list(slopes.values()), sums, weight)}


def _sum_of_terms(cells: Cells, statistic: Statistic) -> Floats:
    total = cells.totals[statistic.name]
    return total if statistic.is_sum_of_terms else np.zeros_like(total)


def _spread_of_rows(
    trace: Trace, cells: Cells, slopes: Mapping[Statistic, Floats], *, with_skew: bool
) -> Spread:
    def sums(factors: Sequence[Statistic], order: int) -> list[Floats]:
        return [_sum_of_terms(cells, moment) for moment in products(factors, order)]

    slopes, size = _with_weight(trace, cells, slopes), trace.denominator
    squares = delta.squared_influences(list(slopes.values()), sums(list(slopes), 2))
    kish = np.maximum(cells.totals[size.name] ** 2 / sums([size], 2)[0], 1)
    skew = np.zeros_like(kish)
    if with_skew:
        both = [trace.drivers[0], trace.weight]
        loss, weight = (cells.totals[statistic.name] for statistic in both)
        skew = delta.skewness(loss / weight, sums(both, 2), sums(both, 3))
    return variances.independent(squares, kish, cells.totals[trace.count.name], skew)


def _of_quantile(
    trace: Trace, quantile: Quantile, cells: Cells, linear: Linear, confidence: float
) -> tuple[Floats, Spread, Floats, Floats]:
    """The order statistics at the ends of an interval for the quantile's level."""
    layout, level_error = cells.layout, cells.totals[LevelError.of(quantile).name]
    ladder = Ladder.of(quantile, confidence, has_units=layout is not None)
    units = quantile.level * (1 - quantile.level) / level_error**2
    spread = Spread(level_error**2, units - 1, units, np.zeros_like(units))
    critical, rung = np.full_like(units, ladder.normal), np.zeros_like(units)
    if layout is not None and linear.terms is not None:
        of_cells = delta.spread_of_cells(layout, linear.terms, with_skew=False)
        spread = (
            variances.rows_unless_blocks_differ(spread, of_cells) if layout.blocks else of_cells
        )
        spread = unless_too_persistent(spread, trace, [cells])
        critical = critical_value(confidence, spread.degrees)
        widening = critical / ladder.normal * np.fmax(np.sqrt(spread.variance) / level_error, 1)
        rung = np.maximum(np.ceil(np.log(widening) / math.log(RUNG_RATIO)), 0)
    is_reached = rung < ladder.rungs
    at = (np.where(is_reached, rung, 0)[..., None] + [0, ladder.rungs]).astype(np.intp)
    below, above = np.moveaxis(np.take_along_axis(cells.totals[ladder.name], at, -1), -1, 0)
    ends = {end: trace.formula_at(quantile, pl.col(f"end:{end}")) for end in ("below", "above")}
    columns = {name: cells.totals[name] for name in trace.statistics}
    frame = flat_frame(columns | {"end:below": below, "end:above": above}).select(**ends)
    low, high = np.sort([to_array(column).reshape(units.shape) for column in frame], axis=0)
    is_known = is_reached & linear.has_score & ~np.isnan(below) & ~np.isnan(above)
    spread = spread._replace(degrees=np.where(is_known, spread.degrees, np.nan))
    return (high - low) / (2 * critical), spread, low, high
