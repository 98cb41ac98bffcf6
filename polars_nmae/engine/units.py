"""What is independent. Every interval and test takes its units from here."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.core.algebra import changes_in
from polars_nmae.core.errors import listed
from polars_nmae.inputs import SMALL_ROWS, collect, reusable
from polars_nmae.uncertainty import BLOCKS

MOST_TIMES = 65_536
_BLOCK = "unit:block"
_POOLED_TIME = "unit:time"


@dataclass(frozen=True)
class Units:
    """The columns whose values mark the rows that move together. With none, each row is a unit."""

    cluster: tuple[str, ...] = ()
    time: str | None = None
    horizon: int | None = None
    """For the Diebold-Mariano test: times at least this far apart are independent."""
    block: str | None = None
    """Runs of rows, which replace the rows as units if their totals vary too much for chance."""
    is_assumed: bool = False
    """Whether nothing was named, so that the units are the rows or the only column of dates."""
    has_few_times: bool = False
    """Whether the times are known to be few enough to keep a cell for each."""

    @property
    def columns(self) -> list[str]:
        return [*self.cluster, *(key for key in (self.time, self.block) if key is not None)]

    @property
    def are_rows(self) -> bool:
        return not self.cluster and self.time is None


def choose_units(
    *,
    cluster: Sequence[str] | None,
    time: str | None,
    sum_to: Sequence[str],
    average_over: Sequence[str],
    series: Sequence[str],
    history_time: str | None,
    is_date: Callable[[str], bool],
    unnamed_dates: Callable[[], Collection[str]],
    takes_only_date: bool,
) -> Units:
    """The units, by the names of their keys. `cluster` is None where it was not given."""
    role, groups = ("average_over", average_over) if average_over else ("sum_to", sum_to)
    if groups and (splitting := [key for key in cluster or () if key not in {*groups, time}]):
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
    keys = cluster or average_over
    dates = [*keys]
    if cluster is None:
        # The history's series are the clusters, unless summed or averaged groups mix them.
        if series and (not groups or set(series) <= set(groups)):
            keys = series
        dates += sum_to
    if time is None:
        time = next(filter(is_date, dates), None)
    if time is None and cluster is None and (not sum_to or history_time in sum_to):
        time = history_time
    if keys or time is not None or cluster is not None:
        return Units(tuple(key for key in keys if key != time), time)
    unnamed = list(unnamed_dates())
    if takes_only_date and len(unnamed) == 1 and not sum_to:
        return Units(time=unnamed[0], is_assumed=True)
    if unnamed:
        choice = "time= with the key of sum_to that is a time" if sum_to else f"time={unnamed[0]!r}"
        raise ValueError(
            f"the data has dates in {listed(unnamed)}, and errors that are close in time are "
            f"seldom independent; pass {choice} to allow for that, or cluster=[] to "
            f"take each {'sum' if sum_to else 'row'} as independent"
        )
    return Units(is_assumed=True)


def pooled_times(
    rows: pl.LazyFrame, units: Units, height: int | None
) -> tuple[pl.LazyFrame, Units]:
    """Join consecutive times until there are few enough to keep a cell for each."""
    if units.time is None or units.horizon is not None or units.has_few_times:
        return rows, units
    time, units = pl.col(units.time).to_physical(), replace(units, has_few_times=True)
    if height is not None and height <= MOST_TIMES:
        return rows, units
    rows = reusable(rows)
    if collect(rows.select(time.approx_n_unique())).item() <= MOST_TIMES:
        return rows, units
    times = collect(rows.select(time.drop_nulls())).to_series().sort()
    edges = times.gather_every(len(times) // MOST_TIMES + 1)
    pooled = time.map_batches(
        lambda part: edges.search_sorted(part, "right"), pl.UInt32, is_elementwise=True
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
