"""The search for each segment's break, and its test, from one scan of the latest times."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import Run
from polars_nmae.engine.linear import Linear, averaged
from polars_nmae.engine.periods import Change, change_of, linear_of, runs_of, timeline
from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, SUMMED_ROWS, users_name
from polars_nmae.inputs.frames import reusable
from polars_nmae.uncertainty import rises, stops
from polars_nmae.uncertainty.layout import Floats, Indices, Mask


class Breaks(NamedTuple):
    """Arrays of model × segment. A time is its position among those searched, or -1 for none."""

    since: Indices
    before: Floats
    after: Floats
    """The number of scored times in each period."""
    rows: Floats
    """Those behind the score of the smaller period."""
    missing: Floats
    """The share of the rows that now go unscored; NaN where the actuals have stopped."""
    missing_since: Indices


_Found: TypeAlias = tuple[pl.DataFrame, Change, Breaks]


def latest_times(bound: Bound) -> tuple[Bound, pl.Series]:
    """The data from the first time that is searched, and the times that have an actual from there."""
    name = users_name(str(bound.units.time))
    bound = bound.on(reusable(bound.source.frame)).with_pooled_times()
    time, source = pl.col(str(bound.units.time)), bound.source
    query = source.frame.filter(source.has_actual()).select(time.unique())
    if (times := bound.collect(query).to_series().sort()).has_nulls():
        raise ValueError(
            f"some rows have an actual and no {name!r}, so they are in no period; filter them out"
        )
    if times.is_empty():
        raise ValueError("no row has an actual, so there is no period to score")
    count = rises.SPAN
    if times.dtype == pl.Datetime:
        count = max(count, int((times > times.tail(1) - timedelta(rises.SPAN)).sum()))
    times = times.tail(count)
    return bound.on(source.frame.filter(time >= pl.lit(times.head(1)).first())), times


def search(bound: Bound, times: pl.Series) -> list[_Found]:
    """For each run of segments: their keys, their change since the break, and the break."""
    days = np.arange(len(times))
    if times.dtype == pl.Datetime:
        days = times.search_sorted(times - timedelta(1), "right").to_numpy().astype(np.intp)
    trace, runs = runs_of(replace(bound, units=replace(bound.units, is_time_spare=False)))
    # Each thread has its own handling of floating-point errors.
    with ThreadPoolExecutor(
        pl.thread_pool_size(), initializer=partial(np.seterr, "ignore")
    ) as pool:
        return list(pool.map(partial(_search, trace, times, days), runs))


def _search(trace: Trace, every: pl.Series, days: Indices, run: Run) -> _Found:
    """`every` has the times that are searched, and `days` is that of their `Calendar`."""
    of_cells = every.search_sorted(run.rows[every.name]).to_numpy().astype(np.intp)
    assert run.layout is not None and run.layout.times is not None
    segments, times, metric = run.layout.cells, run.layout.times, trace.metric
    is_loss = metric.bounds[0] == 0 and metric.direction == "lower"
    names = run.statistics.keys() - {ALL_ROWS, NO_ACTUAL}
    positions = np.zeros(times.lengths.sum(), np.intp)
    positions[times.of_cells] = of_cells
    calendar = stops.Calendar(positions, days)

    def kept(keep: Mask) -> Linear:
        return linear_of(trace, run.cells(names, slice(None), None if keep.all() else keep))

    rows, no_actual = run.parts[ALL_ROWS], run.parts[NO_ACTUAL]
    is_spoilt = times.totals(run.spoilt(trace).astype(np.float64)) > 0
    keep = ~is_spoilt[:, times.of_cells]
    line = timeline(averaged(kept(keep)), times)
    if is_loss and (past := rises.past_incidents(line, calendar)).any():
        keep &= ~past[:, times.of_cells]
        line = timeline(averaged(kept(keep)), times)
    rise, is_left_out = rises.start_of_rise(line, calendar, metric.direction, is_loss=is_loss)
    keep &= ~is_left_out[:, times.of_cells]

    actuals = times.totals(rows - no_actual)
    scored = run.parts.get(SUMMED_ROWS + trace.scope.suffix, run.parts[trace.count.name])
    gaps = stops.gaps(times, calendar, actuals, times.totals(scored) * ~is_spoilt, is_spoilt)
    gone = stops.start_of_absence(times, calendar, times.totals(rows))
    waiting = stops.start_of_absence(times, calendar, actuals)
    # Today's rows may still be on their way.
    stop = np.where((gaps.stop < 0) & (gone < days[-1]), gone, gaps.stop)
    since = np.where(stop < 0, rise, stop)

    is_after = of_cells >= segments.repeat(since)
    keep |= is_after & segments.repeat(stop >= 0)
    sides = [kept(keep & is_in) for is_in in (~is_after, is_after)]
    counts = [
        [segments.sum(n * is_in) for is_in in (~is_after, is_after)] for n in (rows, no_actual)
    ]
    change = change_of(sides, np.array(counts))

    is_late, has_rows = positions >= times.repeat(since), (line.rows > 0) & ~is_left_out
    is_waiting = (waiting >= 0) & (stop < 0) & (gaps.start < 0)
    return (
        run.keys,
        change,
        Breaks(
            since=since,
            before=times.sum(has_rows & ~is_late),
            after=times.sum(has_rows & is_late),
            rows=np.minimum(
                *(line.rows_with_volume(has_rows & is_in) for is_in in (~is_late, is_late))
            ),
            missing=np.select([stop >= 0, is_waiting], [1, np.nan], gaps.share),
            missing_since=np.select([stop >= 0, is_waiting], [stop, waiting], gaps.start),
        ),
    )
