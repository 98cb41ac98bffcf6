"""The test of a score's change between two periods, whose cells share one layout."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import Cells, Run, scan
from polars_nmae.engine.estimates import checks_persistence
from polars_nmae.engine.linear import (
    Linear,
    averaged,
    least_variance,
    linearise,
    spread,
    unless_too_persistent,
)
from polars_nmae.engine.moments import products, signed_error
from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, ROW_COUNTS, SUMMED_ROWS
from polars_nmae.engine.tables import statistics_of
from polars_nmae.uncertainty.delta import spread_of_cells
from polars_nmae.uncertainty.layout import Floats, Layout, Mask, Partition
from polars_nmae.uncertainty.periods import Period, Timeline, over_time, paired, welch
from polars_nmae.uncertainty.variances import Spread, multi_way

PERIOD = "change:period"
"""1 is before, 2 is after and 3 is both."""


class Change(NamedTuple):
    """Arrays of model × segment. The first eight have one more axis in front, for the period."""

    all_rows: Floats
    rows: Floats
    no_actual: Floats
    summed_rows: Floats
    score: Floats
    has_score: Mask
    numerator: Floats
    """As `Trace.numerator`; NaN for a metric that has none."""
    denominator: Floats
    error: Floats
    """The standard error of the difference; NaN where there is no test."""
    degrees: Floats
    """NaN where the units are too few."""
    units: Floats

    def counts(self) -> dict[str, Floats]:
        return dict(zip([*ROW_COUNTS, SUMMED_ROWS], self[:4], strict=True))


def runs_of(bound: Bound, groups: Sequence[str] = ()) -> tuple[Trace, Iterator[Run]]:
    """Scan for what the test of a change needs. `groups` cut each segment, as `average_over` does."""
    with_signed = checks_persistence(replace(bound, segments=bound.segments.split(groups)))
    wanted = []
    bound = replace(bound, average_over=[*groups, *bound.average_over]).summed()
    trace = bound.source.trace(bound.metric)
    for pred in bound.preds or [""]:
        own = bound.source.trace(bound.metric, pred)
        further = [signed_error(own.scope)] * with_signed
        if bound.units.are_rows and own.is_smooth:
            further += products([*own.drivers, own.weight], 2)
        wanted.append(statistics_of(bound.source, pred, [own], further))
    return trace, scan(bound, wanted, {s.name for s in trace.drivers})


def between_periods(bound: Bound) -> Iterator[tuple[pl.DataFrame, Change]]:
    """For each run of segments, their keys and their change. The source has a `PERIOD`."""
    split = replace(bound, segments=bound.segments.split([PERIOD])).with_units()
    trace, runs = runs_of(replace(split, segments=bound.segments), [PERIOD])
    for run in runs:
        cells, period = run.cells(run.statistics, slice(None)), run.rows[PERIOD].to_numpy()
        if 3 in period:
            raise ValueError(
                "some rows are in both periods; make before= and after= exclude each other"
            )
        sides = [_side(cells, period == at, bool(bound.average_over)) for at in (1, 2)]
        counts = [[side.per_segment(name) for side in sides] for name in (ALL_ROWS, NO_ACTUAL)]
        yield run.keys, change_of([linear_of(trace, side) for side in sides], np.array(counts))


def _side(cells: Cells, is_in: Mask, is_averaged: bool) -> Cells:
    """One period of cells in which each period is a group of its own, or is cut into groups."""
    groups, of_groups = cells.groups, is_in[cells.partition.starts]
    assert groups is not None
    totals = {name: np.where(of_groups, values, 0.0) for name, values in cells.totals.items()}
    terms = {name: np.where(is_in, values, 0.0) for name, values in cells.terms.items()}
    if is_averaged:
        return replace(cells, totals=totals, terms=terms)
    segments = Partition(groups.sum(cells.partition.lengths).astype(np.intp))
    return Cells({n: groups.sum(v) for n, v in totals.items()}, terms, segments, None, cells.layout)


def linear_of(trace: Trace, cells: Cells) -> Linear:
    return linearise(cells, {trace: trace.drivers if trace.is_smooth else []})[trace]


def change_of(periods: list[Linear], counts: Floats) -> Change:
    """`counts` has each period's number of all rows, and then those without an actual."""
    sides = [averaged(linear) for linear in periods]
    score, has_score = np.array([s.score for s in sides]), np.array([s.has_score for s in sides])
    found = Spread(*np.full((4, *sides[0].score.shape), np.nan))
    if sides[0].slopes:  # a score that rests on an extreme has no standard error
        found = _spread_of_change(sides, is_positive=periods[0].trace.metric.bounds[0] == 0)
    variance = np.maximum(found.variance, sum(map(least_variance, periods, sides)))
    has_scores = has_score.all(axis=0)
    return Change(
        all_rows=counts[0],
        rows=np.array([side.total(side.trace.count) for side in sides]),
        no_actual=counts[1],
        summed_rows=np.array([linear.summed_rows() for linear in periods]),
        score=score,
        has_score=has_score,
        numerator=np.array([np.broadcast_to(side.numerator, variance.shape) for side in sides]),
        denominator=np.array([side.total(side.trace.denominator) for side in sides]),
        error=np.sqrt(variance),
        degrees=np.where(has_scores, found.degrees, np.nan),
        units=np.where(has_scores, found.units, np.nan),
    )


def timeline(linear: Linear, times: Partition) -> Timeline:
    """Exact for a ratio of sums or its root, and right to first order for any other score."""
    trace, cells = linear.trace, linear.cells.partition
    size, is_root = linear.terms(trace.denominator), False
    if trace.numerator is None:
        whole = linear.total(trace.denominator)
        terms = cells.repeat(linear.score) * size + cells.repeat(whole) * linear.influences()[0]
    else:
        [loss] = (driver for driver in trace.drivers if driver is not trace.denominator)
        factor = np.nan_to_num(linear.numerator / linear.total(loss), nan=1)
        terms, is_root = cells.repeat(factor) * linear.terms(loss), trace.is_root
    rows = linear.terms(trace.count)
    if linear.is_averaged:  # whose cells count as shares of their groups
        rows = rows * cells.repeat(np.nan_to_num(linear.total(trace.count) / cells.sum(rows)))
    numerator, denominator, rows = map(times.totals, (terms, size, rows))
    return Timeline(numerator, denominator, rows, Partition(times.lengths), is_root)


def _spread_of_change(sides: list[Linear], *, is_positive: bool) -> Spread:
    """Each way of clustering, and the time, has its own rule. They combine as for one score."""
    trace, layout = sides[0].trace, sides[0].cells.layout
    periods = Period.pair([side.score for side in sides], is_positive=is_positive)
    if layout is None or layout.blocks is not None:
        return welch(periods, [spread(s, trace.denominator, with_skew=False) for s in sides])
    influences = [side.influences() for side in sides]

    def spreads(alone: Layout) -> list[Spread]:
        return [
            spread_of_cells(alone, *own, s.terms(trace.weight), s.terms(trace.denominator), None)
            for s, own in zip(sides, influences, strict=True)
        ]

    def of_clusters(clusters: Partition) -> Spread:
        each, counts = (
            spreads(Layout(layout.cells, (clusters,))),
            (s.terms(trace.count) for s in sides),
        )
        return paired(periods, each, clusters, [own for own, _ in influences], list(counts))

    ways = [of_clusters(clusters) for clusters in layout.clusters]
    if layout.times is not None:
        each = spreads(Layout(layout.cells, times=layout.times))
        each = [unless_too_persistent(e, trace, s.cells) for e, s in zip(each, sides, strict=True)]
        lines = [timeline(side, layout.times) for side in sides]
        ways.append(over_time(periods, each, lines, is_positive=is_positive))
    return multi_way(ways, of_clusters(layout.crossed).variance if layout.crossed else None)
