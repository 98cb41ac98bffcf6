"""Counting rows into bins, so that no single row goes into a page."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from polars_nmae.analyses import spread_sample

_BINS = 40
_TAIL = 0.005
_MOST_PERIODS = 120
_PERIODS = {
    "1s": ("second", timedelta(seconds=1)),
    "1m": ("minute", timedelta(minutes=1)),
    "1h": ("hour", timedelta(hours=1)),
    "1d": ("day", timedelta(days=1)),
    "1w": ("week", timedelta(weeks=1)),
    "1mo": ("month", timedelta(days=30)),
    "1y": ("year", timedelta.max),
}


@dataclass(frozen=True, eq=False)
class Distributions:
    pairs: pl.DataFrame
    """For the first model: the lower corner `actual`, `pred` of each square, and its `rows`."""
    pair_step: float
    pairs_outside: float
    """The share of rows that lie outside the grid."""
    errors: pl.DataFrame
    """`model`, the lower end `error` of each bin, and the `share` of that model's rows in it."""
    error_step: float


def periods(times: pl.Series, name: str) -> tuple[pl.Expr, str]:
    """The start of each row's period, and the period in words."""
    column = pl.col(times.name)
    if not (times.dtype.is_numeric() or times.dtype in (pl.Date, pl.Datetime)):
        raise TypeError(
            f"time column {name!r} has dtype {times.dtype}; "
            "make it a date, datetime or number, for example with .str.to_date()"
        )
    if times.dtype.is_numeric():
        column = pl.when(column.cast(pl.Float64).is_finite()).then(column.cast(pl.Float64))
    known = times.to_frame().select(column.drop_nulls()).to_series()
    if known.head(10 * _MOST_PERIODS).n_unique() <= _MOST_PERIODS >= known.n_unique():
        return column, f"value of {name}"
    first: Any = known.min()
    span = known.max() - first
    if times.dtype.is_numeric():
        step = _round_step(span / _MOST_PERIODS, times.dtype.is_integer())
        return (column / step).floor() * step, f"{step:g} of {name}"
    every = next(key for key, (_, length) in _PERIODS.items() if span / _MOST_PERIODS <= length)
    return column.dt.truncate(every), _PERIODS[every][0]


def distributions(
    rows: pl.DataFrame, actual: pl.Expr, preds: Mapping[str, pl.Expr]
) -> Distributions | None:
    actual = actual.cast(pl.Float64)
    best = next(iter(preds.values())).cast(pl.Float64)
    errors = [pred.cast(pl.Float64) - actual for pred in preds.values()]
    grid = _grid([_sample(rows, values) for values in (actual, best)])
    error_grid = _grid([_without_outliers(_sample(rows, errors[0]))])
    if grid is None or error_grid is None:
        return None

    def count(grid: _Grid, **values: pl.Expr) -> pl.LazyFrame:
        bins = [grid.index(value).alias(name) for name, value in values.items()]
        counts = rows.lazy().group_by(bins).agg(rows=pl.len()).drop_nulls()
        inside = [pl.col(name).is_between(grid.first, grid.last) for name in values]
        shares = counts.with_columns(share=pl.col("rows") / pl.col("rows").sum()).filter(inside)
        return shares.with_columns(pl.col(values) * grid.step).sort(list(values))

    pairs = count(grid, actual=actual, pred=best).collect()
    histograms = [
        count(error_grid, error=error).collect().with_columns(model=pl.lit(name))
        for name, error in zip(preds, errors, strict=True)
    ]
    outside = 1 - float(pairs["share"].sum())
    return Distributions(pairs, grid.step, outside, pl.concat(histograms), error_grid.step)


@dataclass(frozen=True)
class _Grid:
    step: float
    first: int
    last: int

    def index(self, values: pl.Expr) -> pl.Expr:
        """Each value's bin, with one more bin on each side for all that lies beyond."""
        bins = (values / self.step).floor().clip(self.first - 1, self.last + 1)
        return bins.cast(pl.Int64, strict=False)


def _sample(rows: pl.DataFrame, values: pl.Expr) -> pl.Series:
    return spread_sample(rows.with_columns(values.alias("values"))["values"])


def _without_outliers(sample: pl.Series) -> pl.Series:
    """Heavy tails would squeeze nearly all errors into one bin."""
    if sample.is_empty():
        return sample
    low, high = sample[len(sample) // 4], sample[3 * len(sample) // 4]
    reach = 5 * (high - low)
    return sample.filter(sample.is_between(low - reach, high + reach)) if reach else sample


def _grid(samples: list[pl.Series]) -> _Grid | None:
    samples = [sample for sample in samples if len(sample)]
    if not samples:
        return None
    low = min(sample[int(_TAIL * len(sample))] for sample in samples)
    high = max(sample[-1 - int(_TAIL * len(sample))] for sample in samples)
    is_whole = all((sample == sample.floor()).all() for sample in samples)
    span = max(high - low, 1e-9 * abs(high)) or 1.0
    step = _round_step(span / _BINS, is_whole)
    return _Grid(step, math.floor(low / step), math.floor(high / step))


def _round_step(least: float, is_whole: bool) -> float:
    """Whole numbers get whole steps, or some bins would hold more values than others."""
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 3, 5, 10) if power * factor >= least)
    return max(step, 1.0) if is_whole else step
