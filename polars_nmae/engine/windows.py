"""Trailing windows along a key: which times each holds, and the table of their scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from polars_nmae.core.statistics import taken_among
from polars_nmae.engine.bound import Bound, Frame
from polars_nmae.engine.cells import numbered
from polars_nmae.engine.segments import PRED
from polars_nmae.engine.sliding import slid
from polars_nmae.engine.tables import wanted_by, with_scores
from polars_nmae.inputs.frames import iso_times, reusable
from polars_nmae.uncertainty.layout import Indices

_MOST_PAIRS, _MOST_ROWS_HELD = 20_000_000, 200_000_000
_END = "window:end"


def window_table(bound: Bound, key: str, length: str, table_of: Callable[[Bound], Frame]) -> Frame:
    """The rows that `table_of` gives, each scored on its window.

    A subtotal that pools all times, and a segment whose time is null, stay as they are.
    """
    source = bound.source
    merges = all(source.trace(metric).mergeable for metric in bound.metrics.values())
    if not merges or bound.ci is not None or bound.sum_to or bound.average_over:
        return _from_repeated_rows(bound.on(reusable(source.frame)), key, length, table_of, merges)
    wanted = wanted_by(source, bound.metrics.values())
    cells = bound.collect(source.statistics([*map(taken_among, wanted)], bound.segments))
    times, firsts = _times(cells[key], length)
    series = numbered(cells, [pl.col(c) for c in (*bound.segments.columns, PRED) if c != key])
    codes = cells[key].replace_strict(times, range(len(times)), default=len(times))
    time = codes.to_numpy().astype(np.intp)
    windows = slid(cells, wanted[0], series, time, np.append(firsts, len(times)))
    return with_scores(cells.with_columns(windows).lazy(), bound)


def _times(key: pl.Series, length: str) -> tuple[pl.Series, Indices]:
    """The key's values in order, and for each the position of the first one in its window."""
    values = key.unique().drop_nulls().to_frame()
    as_time = iso_times(values.to_series())
    values = values.with_columns((pl.nth(0) if as_time is None else as_time).alias(_END)).sort(_END)
    ends = values[_END]
    if ends.is_empty():
        return values[key.name], np.zeros(0, np.intp)
    # Across a clock change or a short month, a window never starts before the last one did.
    starts = ends.dt.offset_by(f"-{length}").cum_max()
    return values[key.name], ends.search_sorted(starts, "right").to_numpy().astype(np.intp)


def _from_repeated_rows(
    bound: Bound, key: str, length: str, table_of: Callable[[Bound], Frame], merges: bool
) -> Frame:
    """For what needs more than merged statistics: each row is repeated for each of its windows."""
    frame, segments = bound.source.frame, bound.segments
    counts = bound.collect(frame.group_by(key).agg(pl.len().cast(pl.Int64).alias(_END)))
    times, firsts = _times(counts[key], length)
    widths = np.arange(1, len(times) + 1) - firsts
    rows = counts[_END].sum() * widths.sum() / max(len(times), 1)
    if widths.sum() > _MOST_PAIRS or (not merges and rows > _MOST_ROWS_HELD):
        raise ValueError(
            f"with intervals, sum_to, average_over, a rank or an exact quantile, window={length!r} "
            "scores each window from its own rows, and those are too many; use coarser times, such "
            "as dates, or give a quantile an accuracy="
        )
    spans = pl.DataFrame({_END: times, "first": firsts, "count": widths})
    members = pl.int_ranges("first", pl.col("first") + pl.col("count"))
    pairs = spans.select(_END, members.alias(key)).explode(key, empty_as_null=False)
    pairs = pairs.with_columns(times.gather(pairs[key]))
    repeated = frame.join(pairs.lazy(), key).drop(key).rename({_END: key})
    source = replace(bound.source, frame=repeated, height=None)
    plain, windows = (bound.collect(table_of(b)) for b in (bound, replace(bound, source=source)))
    names, has_time = [*segments.columns, PRED], pl.col(key).is_not_null()
    placed = plain.with_row_index(_END)
    windows = windows.filter(has_time).join(placed.select(*names, _END), names, nulls_equal=True)
    return pl.concat([placed.filter(~has_time), windows], how="diagonal").sort(_END)
