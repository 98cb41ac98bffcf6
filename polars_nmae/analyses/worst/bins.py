"""Round edges that cut a column of numbers or dates into ranges."""

from collections.abc import Iterator, Sequence
from datetime import MAXYEAR, date, datetime, timedelta
from itertools import pairwise
from typing import Any

import polars as pl

SAMPLE_ROWS = 20_000
_PERIODS = ("1y", "1q", "1mo", "1d", "6h", "1h", "10m", "1m", "1s", "1ms")


def spread_sample(values: pl.Series) -> pl.Series:
    """The finite values of a fixed random sample, sorted."""
    sample = values.sample(SAMPLE_ROWS, seed=0) if len(values) > SAMPLE_ROWS else values
    sample = sample.filter(sample.is_finite()) if sample.dtype.is_float() else sample.drop_nulls()
    return sample.sort()


def round_edges(sample: pl.Series, levels: Sequence[float]) -> list[Any]:
    """For each quantile of a sorted sample, the roundest value near it."""
    if sample.is_empty():
        return []
    if sample.dtype == pl.Time:
        since_midnight = round_edges(sample.cast(pl.Duration("ns")), levels)
        return [(datetime.min + edge).time() for edge in since_midnight if edge.days == 0]
    if sample.dtype.is_decimal():
        sample = sample.cast(pl.Float64)
    marks = sample.gather([round(level * (len(sample) - 1)) for level in (0, *levels, 1)])
    top_quantile = marks[-2]
    marks = marks.unique(maintain_order=True)
    gaps = [after - before for before, after in pairwise(marks)]
    edges = set()
    for index, mark in enumerate(marks[1:], start=1):
        # The maximum starts a range only if many rows share it.
        if index < len(gaps) or mark == top_quantile:
            slack = min(gaps[index - 1 : index + 1]) / 3
            near = (v for v in _roundings(mark, marks[index : index + 1]) if abs(v - mark) <= slack)
            edges.add(next(near, mark))
    return sorted(edges)


def _roundings(value: Any, as_series: pl.Series) -> Iterator[Any]:
    """Ever less round versions of `value`."""
    if isinstance(value, date):
        periods = _PERIODS if isinstance(value, datetime) else _PERIODS[:4]
        for rounded in map(as_series.dt.round, periods):
            if rounded.dt.year().item() <= MAXYEAR:  # 9999-12-31 often stands for "never"
                yield rounded.item()
    elif isinstance(value, timedelta):
        units = (timedelta(seconds=seconds) for seconds in (86400, 3600, 600, 60, 1, 0.001))
        yield from (round(value / unit) * unit for unit in units)
    else:
        yield type(value)(0)
        for digits in range(16):
            yield type(value)(float(f"{value:.{digits}e}"))
