"""Pairing each past value with the one a season earlier."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import polars as pl

from polars_nmae.core.algebra import changes_in
from polars_nmae.core.errors import require, require_count

KEY = "history:key:"
"""Starts the name of each series key."""
RUN = "history:run"
TIME = "history:time"
ACTUAL = "history:actual"
SLOT = "history:slot"
"""What rows pair by: the time, its month, or the number of the observation."""
EARLIER = "history:earlier"
FOUND = "history:found"
"""Whether there is a row a season earlier; null in the first season, where none can be."""
BEGUN = "history:begun"
"""Whether the series had begun a season earlier."""
_START = "history:start"
_WANTED = "history:wanted"
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Season:
    length: int | str
    time_name: str
    dtype: pl.DataType

    @classmethod
    def of(cls, season: int | str | timedelta, name: str, dtype: pl.DataType) -> "Season":
        if not dtype.is_integer() and dtype not in (pl.Date, pl.Datetime):
            raise TypeError(
                f"time column {name!r} has dtype {dtype}; make it an integer, Date or Datetime"
            )
        if not isinstance(season, str | timedelta):
            require_count("season", season)
            return cls(int(season), name, dtype)
        if dtype.is_integer():
            raise ValueError(f"time column {name!r} holds integers, so season must be one too")
        return cls(duration_of("season", season, dtype), name, dtype)

    def slots(self) -> pl.Expr:
        times = pl.col(TIME)
        if self.dtype.is_integer():
            return times.cast(pl.Int64)
        if isinstance(self.length, int):
            return pl.int_range(pl.len())
        if not re.fullmatch(r"(\d+(mo|q|y))+", self.length):
            return times
        # With one row a month, the day is only a stamp, such as the last working day.
        months = self._on_the_clock(times).dt.truncate("1mo")
        is_monthly = (pl.col(_START) | (months != months.shift())).all().over(RUN)
        return pl.when(is_monthly).then(self._in_the_zone(months)).otherwise(times)

    def earlier(self, slots: pl.Expr) -> pl.Expr:
        if isinstance(self.length, int):
            return slots - self.length
        if not re.search("d|w|mo|q|y", self.length):
            return slots.dt.offset_by(f"-{self.length}")
        return self._in_the_zone(self._on_the_clock(slots).dt.offset_by(f"-{self.length}"))

    def _on_the_clock(self, times: pl.Expr) -> pl.Expr:
        return times.dt.replace_time_zone(None) if getattr(self.dtype, "time_zone", None) else times

    def _in_the_zone(self, times: pl.Expr) -> pl.Expr:
        if zone := getattr(self.dtype, "time_zone", None):
            return times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return times


def duration_of(role: str, value: str | timedelta, dtype: pl.DataType) -> str:
    """A length of time as Polars spells it, which times of this dtype can be moved by."""
    text = duration_text(value) if isinstance(value, timedelta) else value
    is_duration = isinstance(text, str) and re.fullmatch(
        r"(0*[1-9]\d*(ns|us|ms|s|m|h|d|w|mo|q|y))+", text
    )
    require(bool(is_duration), role, text, "a duration such as '24h', '7d' or '1mo'")
    if dtype == pl.Date:
        later = pl.Series([datetime(2000, 1, 1)]).dt.offset_by(text).item()
        require(later.time() == time(), role, text, "whole days for a Date column")
    return text


def duration_text(season: timedelta) -> str:
    """Whole days are calendar days, which a clock change makes longer or shorter."""
    days, rest = divmod(season, timedelta(days=1))
    return f"{season // timedelta(microseconds=1)}us" if rest else f"{days}d"


def seasonal_pairs(
    history: pl.DataFrame, series: list[str], season: Season, *, skip_zeros: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows, by run and time, each with its value a season earlier; and the keys of each run."""
    rows, heads = _in_runs(history.drop_nulls(TIME), series, season.time_name)
    rows = rows.with_columns(season.slots().alias(SLOT))
    rows = rows.with_columns(season.earlier(pl.col(SLOT)).alias(_WANTED))
    rows = rows.hstack(_earlier_values(rows))
    if 2 * (found := rows[FOUND].sum()) < (sought := rows[FOUND].count()):
        raise ValueError(
            f"season={season.length!r} does not fit the history's times: only {found:,} of "
            f"{sought:,} rows have a row one season earlier. Add rows for the times that are left "
            "out, or give a season that the times follow, such as '52w' for a year of weekly "
            "dates. Codes such as 202001 do not count weeks or months; turn them into dates"
        )
    begins = pl.when(pl.col(ACTUAL) != 0).then(SLOT).min().over(RUN)
    begun = [(pl.col(_WANTED) >= begins).alias(BEGUN)] if skip_zeros else []
    # The numbers of observations differ from series to series, so a sum goes by their times.
    slot = pl.col(TIME if isinstance(season.length, int) else SLOT).alias(SLOT)
    return rows.select(RUN, TIME, slot, ACTUAL, EARLIER, FOUND, *begun), heads.drop(TIME)


def stamped_period(rows: pl.DataFrame) -> str | None:
    """The month, quarter or year that each row of `seasonal_pairs` stands for, if it is one."""
    if not rows[TIME].dtype.is_temporal():
        return None
    month = pl.col(TIME).dt.year() * 12 + pl.col(TIME).dt.month()
    for part in (rows.head(100), rows):  # shorter steps give themselves away at once
        steps = part.select(month.diff().filter(pl.col(RUN).diff() == 0)).to_series()
        if steps.min() == 0:
            return None
    return {1: "1mo", 3: "1q", 12: "1y"}.get(steps.min()) if steps.min() == steps.median() else None  # type: ignore[arg-type]


def _in_runs(
    rows: pl.DataFrame, series: list[str], time_name: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each series as one numbered run of rising times, with no more reordering than it needs."""
    starts = pl.any_horizontal(*changes_in(series), pl.col(TIME).shift().is_null())
    runs = rows.select(TIME, ACTUAL, starts.alias(_START))
    heads = rows.filter(runs[_START]).select(*series, TIME)
    # A repeat usually shows early, which saves counting a head for nearly every row.
    early = heads.head(max(heads.height // 20, 1))
    if series and any(part.n_unique(series) < part.height for part in (early, heads)):
        lists = rows.group_by(series).agg(TIME, ACTUAL)
        heads = lists.select(*series, pl.col(TIME).list.first())
        number = pl.int_range(pl.len(), dtype=pl.UInt32).alias(RUN)
        runs = lists.select(number, TIME, ACTUAL).explode(TIME, ACTUAL)
        runs = runs.select(TIME, ACTUAL, pl.col(RUN).ne_missing(pl.col(RUN).shift()).alias(_START))
    runs = runs.with_columns(pl.col(_START).cum_sum().alias(RUN))
    heads = heads.with_row_index(RUN, offset=1)

    is_out_of_step = ~pl.col(_START) & (pl.col(TIME) <= pl.col(TIME).shift())
    if not runs.select(is_out_of_step.any()).item():
        return runs, heads
    runs = runs.drop(_START).sort(RUN, TIME).with_columns(runs[_START])
    out_of_step = runs.filter(is_out_of_step).head(1).join(heads.drop(TIME), on=RUN)
    if out_of_step.is_empty():
        return runs, heads
    twice = out_of_step.select(*series, pl.col(TIME).alias(time_name)).row(0, named=True)
    where = ", ".join(f"{name.removeprefix(KEY)}={value}" for name, value in twice.items())
    raise ValueError(
        f"the history has more than one row for {where}; remove the duplicates, "
        "or add the key that tells them apart to series="
    )


def _earlier_values(rows: pl.DataFrame) -> list[pl.Series]:
    """A shift finds nearly all partners in regular data; a join finds those that it missed."""
    lag = _usual_lag(rows.head(_SAMPLE_ROWS))
    is_hit = (pl.col(SLOT).shift(lag) == pl.col(_WANTED)) & (pl.col(RUN).shift(lag) == pl.col(RUN))
    is_sought = pl.col(_WANTED) >= pl.when(_START).then(SLOT).forward_fill()
    earlier, found = (
        rows.lazy()
        .select(
            pl.when(is_hit).then(pl.col(ACTUAL).shift(lag)).alias(EARLIER),
            pl.when(is_sought).then(is_hit.fill_null(False)).alias(FOUND),
        )
        .collect()
    )
    if (missed := found.not_().arg_true()).is_empty():
        return [earlier, found]
    partners = _partners(rows[missed], rows)
    return [
        earlier.scatter(missed, rows[ACTUAL].gather(partners)),
        found.scatter(missed, partners.is_not_null()),
    ]


def _usual_lag(sample: pl.DataFrame) -> int:
    lags = (pl.int_range(sample.height, eager=True) - _partners(sample, sample)).drop_nulls()
    return 1 if lags.is_empty() else int(lags.mode()[0])


def _partners(seekers: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    wanted = seekers.lazy().select(RUN, pl.col(_WANTED).alias(SLOT))
    offered = rows.lazy().select(RUN, SLOT).with_row_index("row")
    return wanted.join(offered, on=[RUN, SLOT], how="left", maintain_order="left").collect()["row"]
