"""Pairing each past value with the one a season earlier, by time rather than by position."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta

import polars as pl

from polars_nmae.core.errors import require, require_count

RUN = "history:run"
TIME = "history:time"
ACTUAL = "history:actual"
_START = "history:start"
_WANTED = "history:wanted"
_EARLIER = "history:earlier"
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Season:
    length: int | str
    time_name: str

    @classmethod
    def of(cls, season: int | str | timedelta, name: str, dtype: pl.DataType) -> "Season":
        if dtype.is_integer():
            if isinstance(season, str | timedelta):
                raise ValueError(f"time column {name!r} holds integers, so season must be one too")
            require_count("season", season)
            return cls(int(season), name)
        if dtype not in (pl.Date, pl.Datetime):
            raise TypeError(
                f"time column {name!r} has dtype {dtype}; make it an integer, Date or Datetime"
            )
        if isinstance(season, timedelta):
            season = f"{season // timedelta(microseconds=1)}us"
        if not isinstance(season, str):
            raise ValueError(
                f"time column {name!r} holds dates, so season must be a duration such as '24h', "
                f"'7d' or '1mo', not {season!r}: it is a distance in time, not a number of rows"
            )
        is_duration = re.fullmatch(r"(0*[1-9]\d*(ns|us|ms|s|m|h|d|w|mo|q|y))+", season)
        require(bool(is_duration), "season", season, "a duration such as '24h', '7d' or '1mo'")
        if dtype == pl.Date:
            later = pl.Series([datetime(2000, 1, 1)]).dt.offset_by(season).item()
            require(later.time() == time(), "season", season, "whole days for a Date column")
        return cls(season, name)

    def earlier(self) -> pl.Expr:
        """The time one season before each row's."""
        times = pl.col(TIME)
        if isinstance(self.length, int):
            return times - self.length
        earlier = times.dt.offset_by(f"-{self.length}")
        if not re.fullmatch(r"(\d+(mo|q|y))+", self.length):
            return earlier
        # In a series stamped at month ends, a month before 28 February is 31 January.
        at_month_ends = (times == times.dt.month_end()).all().over(RUN)
        return pl.when(at_month_ends).then(earlier.dt.month_end()).otherwise(earlier)


def naive_errors(
    history: pl.DataFrame,
    series: list[str],
    season: Season,
    rounding: float,
    *,
    skip_leading_zeros: bool,
) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """Each row's change since a season earlier, by run and time; and the keys of each run."""
    rows, heads = _in_runs(history.drop_nulls(TIME), series, season.time_name)
    if isinstance(season.length, int):
        rows = rows.with_columns(pl.col(TIME).cast(pl.Int64))
    if skip_leading_zeros:
        has_begun = (pl.col(ACTUAL) != 0).fill_null(False).cum_sum().over(RUN) > 0
        rows = rows.with_columns(pl.when(has_begun).then(ACTUAL))
    rows = rows.with_columns(season.earlier().alias(_WANTED))
    errors = pl.col(ACTUAL) - _earlier_values(rows)
    if rounding:
        is_noise = errors.abs() - rounding * pl.col(ACTUAL).abs() <= 0
        errors = pl.when(is_noise).then(0.0).otherwise(errors).alias(ACTUAL)
    return rows.lazy().select(RUN, pl.col(TIME).cast(history.schema[TIME]), errors), heads


def _in_runs(
    rows: pl.DataFrame, series: list[str], time_name: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each series as one numbered run of rising times, with no more reordering than it needs."""
    changes = [pl.col(key).ne_missing(pl.col(key).shift()) for key in series]
    starts = pl.any_horizontal(*changes, pl.col(TIME).shift().is_null())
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
    where = ", ".join(f"{name}={value}" for name, value in twice.items())
    raise ValueError(
        f"the history has more than one row for {where}; remove the duplicates, "
        "or add the key that tells them apart to series="
    )


def _earlier_values(rows: pl.DataFrame) -> pl.Series:
    """A shift finds nearly all partners in regular data; a join finds those that it missed."""
    lag = _usual_lag(rows.head(_SAMPLE_ROWS))
    is_hit = (pl.col(TIME).shift(lag) == pl.col(_WANTED)) & (pl.col(RUN).shift(lag) == pl.col(RUN))
    first_time = pl.when(_START).then(TIME).forward_fill()
    found = rows.select(
        pl.when(is_hit).then(pl.col(ACTUAL).shift(lag)).alias(_EARLIER),
        (~is_hit.fill_null(False) & (pl.col(_WANTED) >= first_time)).alias("missed"),
    )
    missed = found["missed"].arg_true()
    if missed.is_empty():
        return found[_EARLIER]
    return found[_EARLIER].scatter(missed, _partners(rows[missed], rows, ACTUAL))


def _usual_lag(sample: pl.DataFrame) -> int:
    sample = sample.with_row_index("row")
    lags = (sample["row"] - _partners(sample, sample, "row")).drop_nulls()
    return 1 if lags.is_empty() else int(lags.mode()[0])


def _partners(seekers: pl.DataFrame, rows: pl.DataFrame, column: str) -> pl.Series:
    wanted = seekers.lazy().select(RUN, pl.col(_WANTED).alias(TIME))
    offered = rows.lazy().select(RUN, TIME, column)
    return wanted.join(offered, on=[RUN, TIME], how="left", maintain_order="left").collect()[column]
