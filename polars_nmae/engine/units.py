"""What is independent. Every interval and test takes its units from here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from polars_nmae.core.algebra import changes_in
from polars_nmae.core.errors import listed
from polars_nmae.engine.segments import users_name
from polars_nmae.inputs.frames import SMALL_ROWS, collect, reusable
from polars_nmae.uncertainty import BLOCKS

MOST_TIMES = 65_536
_BLOCK = "unit:block"
_POOLED_TIME = "unit:time"


@dataclass(frozen=True)
class Units:
    """The columns whose values mark the rows that move together. With none, each row is a unit."""

    clusters: tuple[tuple[str, ...], ...] = ()
    """The columns of each way of clustering. Several ways are crossed."""
    time: str | None = None
    is_time_spare: bool = False
    """Whether the time counts only in segments that have too few clusters."""
    horizon: int | None = None
    """For the Diebold-Mariano test: times at least this far apart are independent."""
    has_verdicts: bool = False
    """Whether the lack of a test can fail a segment."""
    block: str | None = None
    """Runs of rows, which replace the rows as units if their totals vary too much for chance."""
    is_assumed: bool = False
    """Whether nothing was named, so that the units are the rows or the only column of dates."""
    has_few_times: bool = False
    """Whether the times are known to be few enough to keep a cell for each."""

    @property
    def columns(self) -> list[str]:
        keys = [*chain(*self.clusters), self.time, self.block]
        return [key for key in dict.fromkeys(keys) if key is not None]

    @property
    def are_rows(self) -> bool:
        return not self.clusters and self.time is None


def choose_units(
    *,
    clusters: Sequence[Sequence[str]] | None,
    time: str | None,
    sum_to: Sequence[str],
    average_over: Sequence[str],
    series: Sequence[str],
    history_time: str | None,
    is_date: Callable[[str], bool],
) -> Units:
    """The units, by the names of their keys. `clusters` is None where none were given."""
    role, groups = ("average_over", average_over) if average_over else ("sum_to", sum_to)
    named = [*chain(*clusters or ())]
    if groups and (splitting := [key for key in named if key not in {*groups, time}]):
        raise ValueError(
            f"each group of {role} must lie within one cluster, so add the cluster to it: "
            f"{role}=[{listed([*groups, *splitting])}]"
        )
    if sum_to and time is not None and time not in {*sum_to, *average_over}:
        # Weekly sums of daily rows have the week as their time.
        if (period := next(filter(is_date, sum_to), None)) is None:
            raise ValueError(
                f"each sum adds up several values of time={time!r}, so that cannot be its time; pass a "
                "key of sum_to as the time, as in sum_to='week', time='week', or leave the time out "
                "and pass cluster=[] if the sums are independent"
            )
        time = period
    ways = clusters or [average_over]
    dates = [way[0] for way in clusters if len(way) == 1] if clusters else [*average_over]
    if clusters is None:
        # The history's series are the clusters, unless summed or averaged groups mix them.
        if series and (not groups or set(series) <= set(groups)):
            ways = [series]
        dates += sum_to
    if time is None:
        time = next(filter(is_date, dates), None)
    is_spare, is_unnamed = False, time is None and clusters is None
    if history_time and is_unnamed and (not sum_to or history_time in sum_to):
        # Many series may each count their own steps, so that equal numbers are not one moment.
        time, is_spare = history_time, not is_date(history_time)
    kept = tuple(dict.fromkeys(filter(None, (tuple(k for k in way if k != time) for way in ways))))
    is_assumed = not kept and time is None and clusters is None
    return Units(kept, time, is_spare and bool(kept), is_assumed=is_assumed)


def varying(rows: pl.LazyFrame, columns: Sequence[str]) -> list[str]:
    """Those that hold more than one value. The first rows usually settle that."""
    differs = [(pl.col(name).min() != pl.col(name).max()).fill_null(False) for name in columns]
    found = collect(rows.head(1000).select(differs), 1000).row(0)
    found = found if all(found) else collect(rows.select(differs)).row(0)
    return [name for name, is_varying in zip(columns, found, strict=True) if is_varying]


def assumed_units(dates: Sequence[str], *, takes_only_date: bool, is_summed: bool) -> Units:
    """Where nothing is named: the rows, or the only one of these columns of dates."""
    if takes_only_date and len(dates) == 1 and not is_summed:
        return Units(time=dates[0], is_assumed=True)
    if names := [users_name(column) for column in dates]:
        choice = (
            "time= with the key of sum_to that is a time" if is_summed else f"time={names[0]!r}"
        )
        raise ValueError(
            f"the data has dates in {listed(names)}, and errors that are close in time are "
            f"seldom independent; pass {choice} to allow for that, or cluster=[] to "
            f"take each {'sum' if is_summed else 'row'} as independent"
        )
    return Units(is_assumed=True)


def pooled_times(
    rows: pl.LazyFrame, units: Units, height: int | None
) -> tuple[pl.LazyFrame, Units]:
    """Join consecutive times, under the first of them, until each can have a cell."""
    if units.time is None or units.horizon is not None or units.has_few_times:
        return rows, units
    time, units = pl.col(units.time), replace(units, has_few_times=True)
    if height is not None and height <= MOST_TIMES:
        return rows, units
    rows = reusable(rows)
    if collect(rows.select(time.to_physical().approx_n_unique())).item() <= MOST_TIMES:
        return rows, units
    times = collect(rows.select(time.drop_nulls())).to_series().sort()
    edges = times.gather_every(len(times) // MOST_TIMES + 1)
    pooled = time.map_batches(
        lambda part: edges.gather(
            (edges.search_sorted(part, "right") - 1).set(part.is_null(), None)
        ),
        edges.dtype,
        is_elementwise=True,
    )
    return rows.with_columns(pooled.alias(_POOLED_TIME)), replace(units, time=_POOLED_TIME)


def in_blocks(
    rows: pl.LazyFrame, keys: Sequence[str], height: int | None
) -> tuple[pl.LazyFrame, Units]:
    """Cut the rows into 30 blocks, in the order given.

    If the rows are sorted into long runs of equal `keys`, there are 30 blocks for each run.
    """
    rows = rows if height is not None else reusable(rows)
    runs = (pl.any_horizontal(changes_in(keys)).sum() if keys else pl.lit(1)).alias("runs")
    total = count = 0
    if keys and height is not None and height > SMALL_ROWS:
        # Counting the runs is slow, and in shuffled data the first rows already have too many.
        total = collect(rows.select(pl.len())).item()
        count = collect(rows.head(2 * total // BLOCKS).select(runs)).item()
    if count * BLOCKS <= total:
        total, count = collect(rows.select(pl.len(), runs), height).row(0)
    blocks = BLOCKS * (count if count and count * BLOCKS <= total else 1)
    block = (pl.col(_BLOCK) * (blocks / max(total, 1))).cast(pl.UInt32)
    return rows.with_row_index(_BLOCK).with_columns(block), Units(block=_BLOCK)
