"""Round bins for a time, a key that has an order, or the values of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

_PERIODS = {
    "1s": ("second", timedelta(seconds=1)),
    "1m": ("minute", timedelta(minutes=1)),
    "1h": ("hour", timedelta(hours=1)),
    "1d": ("day", timedelta(days=1)),
    "1w": ("week", timedelta(weeks=1)),
    "1mo": ("month", timedelta(days=30)),
    "1y": ("year", timedelta.max),
}


@dataclass(frozen=True)
class Bins:
    start: Callable[[pl.Expr], pl.Expr]
    """Takes a value to the start of its bin."""
    width: str | None = None
    """In words, such as "week" or "bin of 50". None where each value is a bin."""


def bins_of(values: pl.Series, most: int) -> Bins:
    """About `most` bins at the most."""
    dtype = values.dtype

    def finite(column: pl.Expr) -> pl.Expr:
        return pl.when(column.is_finite()).then(column) if dtype.is_float() else column

    known = values.to_frame("values").select(finite(pl.col("values")).drop_nulls()).to_series()
    if known.head(10 * most).n_unique() <= most >= count_distinct(known):
        return Bins(finite)
    if dtype in (pl.Date, pl.Datetime):
        last: Any = known.max()
        least = (last - known.min()) / most
        every = next(key for key, (_, length) in _PERIODS.items() if least <= length)
        return Bins(lambda column: column.dt.truncate(every), _PERIODS[every][0])
    if dtype.is_temporal():
        return _of_durations(known, most)
    numbers: Any = known.cast(pl.Float64)
    step = round_step((numbers.max() - numbers.min()) / most, dtype.is_integer())

    def start(column: pl.Expr) -> pl.Expr:
        lower = ((finite(column).cast(pl.Float64) / step).floor() * step).round_sig_figs(15)
        return lower.cast(pl.Int128) if dtype.is_integer() else lower

    return Bins(start, f"bin of {step:g}")


def _of_durations(values: pl.Series, most: int) -> Bins:
    """A time of day counts as the duration since midnight."""
    dtype = values.dtype
    lengths: Any = values.cast(pl.Duration("us"))
    least = (lengths.max() - lengths.min()) / most
    units = [length for _, length in _PERIODS.values() if length <= min(least, timedelta(days=1))]
    unit = units[-1] if units else timedelta(microseconds=1)
    width = unit * round_step(max(least / unit, 1), is_whole=True)
    step = width // timedelta(microseconds=1)

    def start(column: pl.Expr) -> pl.Expr:
        lower = (column.cast(pl.Duration("us")).to_physical() // step * step).cast(
            pl.Duration("us")
        )
        return (
            lower.cast(pl.Duration("ns")).to_physical().cast(dtype) if dtype == pl.Time else lower
        )

    return Bins(start, f"bin of {pl.Series([width]).dt.to_string('polars').item()}")


def count_distinct(values: pl.Series) -> int:
    """The streaming engine is several times quicker at this than the Series."""
    return pl.LazyFrame({"values": values}).unique().collect().height


def round_step(least: float, is_whole: bool) -> float:
    """Whole numbers get whole steps, or some bins would hold more values than others."""
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 3, 5, 10) if power * factor >= least)
    return max(step, 1.0) if is_whole else step
