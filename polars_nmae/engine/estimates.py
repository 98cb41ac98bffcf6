"""Scores with an interval, for any formula and any units."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.sketches import without_sketches
from polars_nmae.core.statistics import Statistic
from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import Cells, Column, joined, scan, to_array, to_frame, to_table
from polars_nmae.engine.linear import Linear, averaged, least_variance, linearise, spread
from polars_nmae.engine.moments import RUNG_RATIO, Ladder, LevelError, products, signed_error
from polars_nmae.engine.rows import RowSource
from polars_nmae.engine.tables import statistics_of, with_scores
from polars_nmae.inputs.frames import SMALL_ROWS
from polars_nmae.uncertainty.intervals import critical_value, interval
from polars_nmae.uncertainty.layout import Floats, Mask
from polars_nmae.uncertainty.variances import SHORT_SERIES, Spread


class Estimate(NamedTuple):
    """Arrays of model × segment. Each mask says where a value is not null; it may still be NaN."""

    score: Floats
    has_score: Mask
    rows: Floats
    summed_rows: Floats
    """With `sum_to`, the rows inside the sums that `rows` counts."""
    units: Floats
    low: Floats
    high: Floats
    has_interval: Mask


def interval_table(bound: Bound) -> pl.LazyFrame:
    """As `score_table`, with "low:<label>", "high:<label>" and "n_units"."""
    if bound.has_cells:
        keys, counts, found = estimates(bound.with_units())
        columns = _intervals(found) | counts
        for label, e in found.items():
            columns |= {f"score:{label}": (e.score, e.has_score), f"rows:{label}": e.rows}
            columns[f"summed:{label}"] = e.summed_rows
        return to_table(bound, keys, bound.preds, columns).lazy()
    # Each interval follows from its own row of the table, so a filter can still reach the scan.
    bound = bound.summed()
    traces = {label: bound.source.trace(metric) for label, metric in bound.metrics.items()}
    wanted = [_wanted(bound, pred, with_signed=False) for pred in bound.preds]
    names = [*(f"{end}:{label}" for label in traces for end in ("low", "high")), "n_units"]
    intervals = pl.struct(list(without_sketches(wanted[0]))).map_batches(
        partial(_intervals_of_totals, traces, bound.confidence),
        pl.Struct(dict.fromkeys(names, pl.Float64)),
        is_elementwise=True,
    )
    table = bound.source.statistics(wanted, bound.segments).with_columns(intervals=intervals)
    return with_scores(table.unnest("intervals"), bound)


@np.errstate(all="ignore")
def estimates(bound: Bound) -> tuple[pl.DataFrame, dict[str, Floats], dict[str, Estimate]]:
    """The keys of the segments, the row counts by name, and each label's estimate."""
    with_signed, bound = checks_persistence(bound), bound.summed()
    traces = {label: bound.source.trace(metric) for label, metric in bound.metrics.items()}
    wanted = [_wanted(bound, pred, with_signed=with_signed) for pred in bound.preds or [""]]
    with_terms = {s.name for trace in traces.values() for s in _drivers(trace, bound)}
    keys, counts, found = [], [], []
    for run in scan(bound, wanted, with_terms):
        cells = run.cells(wanted[0], slice(None))
        keys.append(run.keys)
        counts.append([cells.per_segment(name) for name in bound.counts])
        found.append(_estimates(traces, cells, bound.confidence))
    by_label = {label: joined((run[label] for run in found), axis=1) for label in traces}
    by_name = dict(zip(bound.counts, np.concatenate(counts, axis=2), strict=True))
    return pl.concat(keys), by_name, by_label


def checks_persistence(bound: Bound) -> bool:
    """Whether a segment may be a short single series, so that the scan needs signed errors."""
    source, units = bound.source, bound.units
    if units.time is None or units.horizon or bound.average_over:
        return False
    is_large = (source.height or 0) > SMALL_ROWS
    if bound.segments.columns or bound.sum_to or not (isinstance(source, RowSource) and is_large):
        return True
    # They would add half to the scan, and for a large total the first rows can rule that case out.
    tests = (test for m in bound.metrics.values() for test in source.scored_by_all(m, bound.preds))
    head = source.frame.head(10_000).filter(True, *tests)
    return bool(bound.collect(head.select(pl.len())).item() < 2 * SHORT_SERIES)


def n_units(units: Floats) -> Column:
    return units.round(1), ~np.isnan(units)


@np.errstate(all="ignore")
def _intervals_of_totals(
    traces: Mapping[str, Trace], confidence: float, totals: pl.Series
) -> pl.Series:
    found = _estimates(traces, Cells.of_totals(totals.struct.unnest()), confidence)
    return to_frame(_intervals(found)).to_struct()


def _intervals(found: Mapping[str, Estimate]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for label, e in found.items():
        columns[f"low:{label}"] = e.low, e.has_interval
        columns[f"high:{label}"] = e.high, e.has_interval
    fewest = np.fmin.reduce([np.where(e.has_score, e.units, np.nan) for e in found.values()])
    return columns | {"n_units": n_units(fewest)}


def _wanted(bound: Bound, pred: str, *, with_signed: bool) -> dict[str, Statistic]:
    further: list[Statistic] = []
    traces = [bound.source.trace(metric, pred) for metric in bound.metrics.values()]
    for trace in traces:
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
    return statistics_of(bound.source, pred, traces, further)


def _drivers(trace: Trace, bound: Bound) -> list[Statistic]:
    """The statistics whose terms set the standard error."""
    if (quantile := _sole_quantile(trace)) and not bound.average_over:
        return [LevelError.of(quantile)]
    return trace.drivers if trace.is_smooth else []


def _sole_quantile(trace: Trace) -> Quantile | None:
    match trace.drivers:
        case [Quantile(mergeable=False) as quantile]:
            return quantile
    return None


def _estimates(traces: Mapping[str, Trace], cells: Cells, confidence: float) -> dict[str, Estimate]:
    quantiles = {t: None if cells.groups else _sole_quantile(t) for t in traces.values()}
    drivers = {t: t.drivers if t.is_smooth and not quantiles[t] else [] for t in quantiles}
    found = {}
    for trace, of_groups in linearise(cells, drivers).items():
        linear = averaged(of_groups)
        unknown = np.full_like(linear.score, np.nan)
        if quantile := quantiles[trace]:
            own, ends, is_known = _between_order_statistics(linear, quantile, confidence)
        elif linear.slopes:
            own, ends, is_known = _by_delta_method(of_groups, linear, confidence)
        else:  # the score rests on an extreme, which has no standard error
            own, ends = Spread(*[unknown] * 4), (unknown, unknown)
            is_known = np.zeros_like(linear.has_score)
        is_nan = np.isnan(linear.score) & bool(quantile or linear.slopes)
        found[trace] = Estimate(
            score=linear.score,
            has_score=linear.has_score,
            rows=linear.total(linear.trace.count),
            summed_rows=of_groups.summed_rows(),
            units=own.units,
            low=np.where(is_nan, np.nan, ends[0]),
            high=np.where(is_nan, np.nan, ends[1]),
            has_interval=linear.has_score & (is_known | is_nan),
        )
    return {label: found[trace] for label, trace in traces.items()}


def _by_delta_method(
    of_groups: Linear, linear: Linear, confidence: float
) -> tuple[Spread, tuple[Floats, Floats], Mask]:
    """The spread, the ends of the interval, and where there is one."""
    metric = of_groups.trace.metric
    own = spread(linear, linear.trace.denominator, with_skew=metric.is_mean_loss)
    score, variance, (least, most) = linear.score, own.variance, metric.bounds
    # Units that all agree say nothing on how far the next one may lie, except for a share of rows.
    error = np.sqrt(np.maximum(variance, least_variance(of_groups, linear)))
    is_known = ~np.isnan(own.degrees) & ((error != 0) | metric.is_proportion)
    cancels = linear.mostly_cancels
    ends = interval(score, error, own, confidence, metric.bounds, metric.is_mean_loss, cancels)
    # A score outside its metric's declared range has no place on the interval's scale.
    return own, ends, is_known & (score >= least - 1e-9) & (score <= most + 1e-9)


def _between_order_statistics(
    linear: Linear, quantile: Quantile, confidence: float
) -> tuple[Spread, tuple[Floats, Floats], Mask]:
    """The same for a quantile, whose ends lie at those of an interval for its level."""
    trace, level = linear.trace, LevelError.of(quantile)
    ladder = Ladder.of(quantile, confidence, has_units=linear.cells.layout is not None)
    level_error, zeros = linear.total(level), np.zeros_like(linear.score)
    units = quantile.level * (1 - quantile.level) / level_error**2
    of_rows = Spread(level_error**2, units - 1, units, zeros)
    of_level = replace(linear, slopes={level: zeros + 1})
    own = spread(of_level, trace.denominator, with_skew=False, of_rows=of_rows)
    critical, rung = zeros + ladder.normal, zeros
    if linear.cells.layout is not None:
        are_rows = (linear.cells.layout.blocks is not None) & (own.variance == of_rows.variance)
        critical = np.where(are_rows, critical, critical_value(confidence, own.degrees))
        widening = critical / ladder.normal * np.fmax(np.sqrt(own.variance) / level_error, 1)
        rung = np.maximum(np.ceil(np.log(widening) / math.log(RUNG_RATIO)), 0)
    is_known = linear.has_score & (rung < ladder.rungs)
    columns, ends = {name: linear.cells.totals[name] for name in trace.statistics}, []
    for start in (0, ladder.rungs):
        at = start + np.where(is_known, rung, 0).astype(np.intp)
        value = np.take_along_axis(linear.total(ladder), at[..., None], -1)[..., 0]
        end = to_frame(columns | {"end": value}).select(trace.formula_at(quantile, pl.col("end")))
        ends.append(to_array(end.to_series()).reshape(zeros.shape))
        is_known &= ~np.isnan(value)
    low, high = np.sort(ends, axis=0)
    return own, (low, high), is_known
