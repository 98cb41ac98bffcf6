"""Merging statistics over trailing windows, at a cost that does not depend on their length.

The times are cut into blocks, so that each window is the end of one block and the start of the
next (van Herk's method). Nothing is ever subtracted, so a value that has left leaves no trace.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_nmae.core.order_statistics import TIE_TOLERANCE
from polars_nmae.core.sketches import BinnedQuantile, without_sketches
from polars_nmae.core.statistics import Comoment, Extreme, Statistic, scored_count, taken_among
from polars_nmae.engine.binned import entries_of, has_nan
from polars_nmae.engine.cells import VALUES_PER_RUN, Column, to_frame
from polars_nmae.uncertainty.layout import Floats, Indices, Partition

_Arrays = dict[str, NDArray[Any]]


@np.errstate(all="ignore")
def slid(
    cells: pl.DataFrame,
    statistics: Mapping[str, Statistic],
    series: Indices,
    time: Indices,
    firsts: Indices,
) -> pl.DataFrame:
    """Each statistic of each cell's window. `firsts` has the first time in each time's window."""
    order = np.argsort(series * len(firsts) + time, kind="stable")
    series, time = series[order] * len(firsts), time[order]
    first = np.searchsorted(series + time, series + firsts[time])
    blocks = Partition.starting_at(np.diff(series + _block_starts(firsts)[time], prepend=-1) != 0)
    numbers = without_sketches(taken_among(statistics))
    values = {name: _neutral_if_null(cells[name], s) for name, s in numbers.items()}

    heads, tails = ({name: np.empty_like(v) for name, v in values.items()} for _ in range(2))
    for _, at in blocks.by_length(order):
        for found, rows in ((heads, at), (tails, at[:, ::-1])):
            for name, running in _running(numbers, {n: v[rows] for n, v in values.items()}).items():
                found[name][rows] = running
    reaches_back = first < blocks.repeat(blocks.starts)
    late, early = order[reaches_back], order[first[reaches_back]]
    ends = {name: tails[name][early] for name in numbers}, {n: heads[n][late] for n in numbers}
    for name, statistic in numbers.items():
        heads[name][late] = _operation(statistic)(ends[0][name], ends[1][name])
        if isinstance(statistic, Comoment):
            heads[name][late] += _between(statistic, *ends)

    columns: dict[str, Column] = {}
    for name, statistic in statistics.items():
        has_rows = heads[scored_count(statistic.scope).name] > 0
        if isinstance(statistic, BinnedQuantile):
            sketches, quantiles = cells[statistic.sketch.name].gather(order), np.empty(len(order))
            quantiles[order] = _quantiles(sketches, statistic.level, series, first)
            columns[name] = quantiles, has_rows
        elif name in numbers:
            columns[name] = (
                (heads[name], has_rows) if isinstance(statistic, Extreme) else heads[name]
            )
    return to_frame(columns)


def _block_starts(firsts: Indices) -> Indices:
    """For each time. A block ends with the last time whose window still holds the block's first."""
    following, starts = np.searchsorted(firsts, np.arange(len(firsts)), "right").tolist(), [0]
    while starts[-1] < len(firsts):
        starts.append(following[starts[-1]])
    return np.repeat(starts[:-1], np.diff(starts))


def _operation(statistic: Statistic) -> np.ufunc:
    if isinstance(statistic, Extreme):
        return np.minimum if statistic.side == "min" else np.maximum
    return np.add


def _neutral_if_null(column: pl.Series, statistic: Statistic) -> NDArray[Any]:
    if isinstance(statistic, Extreme):
        column = column.fill_null(np.inf if statistic.side == "min" else -np.inf)
    return column.to_numpy()


def _running(statistics: Mapping[str, Statistic], values: _Arrays) -> _Arrays:
    """Along each row of the matrices, the statistics of all cells so far."""
    found = {n: _operation(s).accumulate(values[n], axis=1) for n, s in statistics.items()}
    earlier, own = (
        {n: v[:, :-1] for n, v in found.items()},
        {n: v[:, 1:] for n, v in values.items()},
    )
    for name, statistic in statistics.items():
        if isinstance(statistic, Comoment):
            found[name][:, 1:] += _between(statistic, earlier, own).cumsum(axis=1)
    return found


def _between(comoment: Comoment, one: _Arrays, other: _Arrays) -> Floats:
    """What the distance between two parts' means adds to the sum of their comoments."""
    first, second, weight = (statistic.name for statistic in comoment.companions)
    ours, theirs = one[weight], other[weight]
    a, b = (one[name] / ours - other[name] / theirs for name in (first, second))
    return np.where((ours == 0) | (theirs == 0), 0, a * b * ours * (theirs / (ours + theirs)))


def _quantiles(sketches: pl.Series, level: float, series: Indices, first: Indices) -> Floats:
    """Of the sketches from each one's `first` up to itself. They are in order, series by series."""
    bins, values, weights = entries_of(sketches)
    each = Partition.starting_at(np.diff(series, prepend=-1) != 0)
    # A power of two brings each series' weight near 1, and changes no digit.
    weights = np.ldexp(weights, bins.repeat(each.repeat(-np.frexp(each.sum(bins.sum(weights)))[1])))
    weights = np.nan_to_num(weights, posinf=0)  # which makes its windows NaN anyway
    cuts = each.starts[1:][np.diff(bins.starts[each.starts] * 8 // VALUES_PER_RUN) > 0]
    found, ends = np.zeros(len(series)), bins.starts + bins.lengths
    for start, end in pairwise([0, *cuts.tolist(), len(series)] if len(series) else []):
        own = slice(offset := bins.starts[start], ends[end - 1])
        low, high = bins.starts[first[start:end]] - offset, ends[start:end] - offset
        found[start:end] = _of_ranges(values[own], weights[own], low, high, level)
    nans = np.append(0, has_nan(sketches).cumsum())
    return np.where(nans[1:] > nans[first], np.nan, found)


def _of_ranges(
    values: Floats, weights: Floats, low: Indices, high: Indices, level: float
) -> Floats:
    """The weighted quantile of each range of entries, found bit by bit as in a wavelet matrix."""

    def running(terms: NDArray[Any]) -> NDArray[Any]:
        return np.append(0, terms.cumsum())

    distinct = pl.Series(values).unique().sort().to_numpy()
    codes, found = np.searchsorted(distinct, values).astype(np.int32), np.zeros(len(low), np.intp)
    wanted = (level - TIE_TOLERANCE) * np.subtract(*running(weights)[[high, low]])
    for bit in reversed(range(len(distinct).bit_length())):
        is_low = codes & (1 << bit) == 0
        counts, sums = running(is_low), running(weights * is_low)
        count, weight = counts[high] - counts[low], sums[high] - sums[low]
        is_above = (count == 0) | ((weight < wanted) & (count < high - low))
        wanted, found = wanted - weight * is_above, found + (is_above << bit)
        low, high = (np.where(is_above, counts[-1] + e - counts[e], counts[e]) for e in (low, high))
        order = np.argsort(~is_low, kind="stable")
        codes, weights = codes[order], weights[order]
    return np.append(distinct, np.nan)[np.minimum(found, len(distinct))]
