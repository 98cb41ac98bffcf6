"""The variance of a sum of influences: over independent units, over time, or both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from polars_nmae.uncertainty import BLOCKS
from polars_nmae.uncertainty.layout import MIN_UNITS, Floats, Layout, Mask, Partition

SHORT_SERIES = 100
"""From this many times on, a series is never too persistent for an interval."""
# Longer series are pooled into blocks, so that dependence over thousands of steps still shows.
_LONGEST_SERIES = 400
_MOST_PERSISTENT = 0.97
# A gain that grows with the horizon looks like endless persistence, so this many times always count.
_LEAST_INDEPENDENT_TIMES = 5
_ENOUGH_INDEPENDENT_TIMES = 10


class Spread(NamedTuple):
    """One value per segment."""

    variance: Floats
    degrees: Floats
    """The degrees of freedom; NaN where the units are too few."""
    units: Floats
    """The effective number of independent units."""
    skew: Floats
    """The skewness of the total loss."""

    def where(self, condition: Mask, other: "Spread") -> "Spread":
        return Spread(*(np.where(condition, *pair) for pair in zip(self, other, strict=True)))


def spread(
    layout: Layout, influence: Floats, weight: Floats, size: Floats, loss: Floats | None = None
) -> Spread:
    """The spread of each segment's score, from four values per cell.

    `influence` is what the cell adds to the score, to first order, and `size` what it adds to the
    score's denominator. `loss` is centred, and given only to allow for its skewness.
    """
    cells = [influence, weight, size, *([] if loss is None else [loss])]
    if layout.blocks is not None:
        blocks, totals = _series(layout.blocks, weight, cells, BLOCKS)
        return _reshaped(_of_units(blocks, *totals), influence)
    ways = [_of_units(clusters, *cells) for clusters in layout.clusters]
    if layout.times is not None:
        most = None if layout.horizon else _LONGEST_SERIES
        times, totals = _series(layout.times, weight, cells, most)
        ways.append(_reshaped(_of_times(times, totals, layout.horizon), influence))
    if layout.crossed is None:
        return multi_way(ways, None)
    return multi_way(ways, _of_units(layout.crossed, influence, weight, size).variance)


def independent(squares: Floats, units: Floats, count: Floats, skew: Floats) -> Spread:
    """The sandwich variance of `count` independent units, from their sum of squared influences.

    `units` is Kish's count, (Σw)² / Σw²: the number of equal units that would be as informative.
    """
    effective = np.fmax(units, 2)
    degrees = np.where(count >= MIN_UNITS, effective - 1, np.nan)
    return Spread(squares * effective / (effective - 1), degrees, units, skew)


def long_run(series: Floats) -> tuple[Floats, float, Floats]:
    """The equal-weighted cosine (HAC) variance of the sum of each row, a centred series.

    Each cosine's power is scaled to frequency zero as if the series were AR(1). Also returns the
    degrees of freedom, and the share of the times that count as independent.
    """
    length = series.shape[1]
    waves = max(2, int(0.35 * length ** (2 / 3)))
    angles = np.pi * np.arange(1, waves + 1) / length
    amplitudes = series @ np.cos(np.outer(np.arange(length) + 0.5, angles))
    _, r = autocorrelation(series)
    gain = (1 + r[:, None] ** 2 - 2 * np.outer(r, np.cos(angles))) / (1 - r[:, None]) ** 2
    return 2 * (amplitudes**2 * gain).mean(axis=1), waves, (1 - r) / (1 + r)


def diebold_mariano(series: Floats, horizon: int) -> tuple[Floats, float, Floats]:
    """As `long_run`, from the autocovariances below `horizon`.

    It has Harvey, Leybourne and Newbold's correction, and Bartlett's weights if it is negative.
    """
    length = series.shape[1]
    if length <= horizon:
        return series[:, 0] * np.nan, np.nan, series[:, 0] * np.nan
    lags = np.arange(1, horizon)
    squares = _lagged(series, 0)
    products = np.array([_lagged(series, int(lag)) for lag in lags]).reshape(len(lags), len(series))
    flat, tapered = (squares + 2 * w @ products for w in (np.ones(len(lags)), 1 - lags / horizon))
    variance = np.where(flat > 0, flat, tapered)
    correction = length / (length + 1 - 2 * horizon + horizon * (horizon - 1) / length)
    return variance * correction, length - 1, np.fmin(squares / variance, 1)


def multi_way(ways: Sequence[Spread], variance_by_all: Floats | None) -> Spread:
    """Crossed clusters, with Satterthwaite's degrees. A way with too few units is left out.

    Ways that are not crossed have no variance by all, and the last is a spare for the first.
    """
    if len(ways) == 1:
        return ways[0]
    if variance_by_all is None:
        return ways[-1].where(np.isnan(ways[0].degrees), ways[0])
    variances, degrees, units, skews = np.swapaxes(ways, 0, 1)
    is_used = ~np.isnan(degrees)
    variances, count = np.where(is_used, variances, 0), is_used.sum(axis=0)
    total = variances.sum(axis=0)
    shares = np.where(total > 0, variances / total, is_used / count)

    def blended(values: Floats) -> Floats:
        return np.asarray(1 / np.where(is_used, shares**2 / values, 0).sum(axis=0))

    together = Spread(
        variance=np.maximum(total - (count - 1) * variance_by_all, variances.max(axis=0)),
        degrees=blended(degrees),
        units=blended(units),
        skew=np.take_along_axis(skews, shares.argmax(axis=0)[None], axis=0)[0],
    )
    return together.where(count > 0, ways[-1])


def rows_unless_blocks_differ(rows: Spread, blocks: Spread) -> Spread:
    """An F test at 1% of whether blocks vary more than independent rows would make them."""
    # The limit is slow to compute, so only variances beyond its least value get their own.
    least = chdtri(BLOCKS - 1, 0.01) / (BLOCKS - 1)
    limit, is_larger = np.full_like(rows.variance, least), blocks.variance > least * rows.variance
    within = np.maximum(rows.degrees - blocks.degrees, 1)
    limit[is_larger] = fdtri(blocks.degrees[is_larger], within[is_larger], 0.99)
    return blocks.where(blocks.variance > limit * rows.variance, rows)


def autocorrelation(series: Floats) -> tuple[Floats, Floats]:
    """At lag 1: as observed, and with its small-sample bias taken out and a cap on it."""
    observed = np.nan_to_num(_lagged(series, 1) / _lagged(series, 0))
    length, least = series.shape[1], _LEAST_INDEPENDENT_TIMES
    most = np.clip((length - least) / (length + least), 0, _MOST_PERSISTENT)
    return observed, np.clip(observed + (1 + 3 * observed) / length, 0, most)


def is_too_persistent(layout: Layout, error: Floats, weight: Floats, rows: Floats) -> Mask:
    """Whether a short single series stays on one side of its forecast for most of its length.

    Its losses need not show that, so this reads the signed `error` of each time. Where a time has
    several rows their errors mostly cancel, and the check does not apply.
    """
    if (times := layout.times) is None or layout.horizon:
        return np.zeros(len(layout.cells.lengths), bool)
    rows = times.totals(rows)
    length = times.sum(rows > 0)
    is_suspect: Mask = (times.sum(rows) < 2 * length) & (length < SHORT_SERIES)
    if not is_suspect.any():
        return is_suspect
    is_suspect &= ~layout.has_clusters(weight)
    # Chance alone would take the test from one series in 200, and so fail most large tables.
    beyond_chance = 0.2 * layout.has_verdicts
    times, error, weight = Partition(times.lengths), times.totals(error), times.totals(weight)
    own, [totals] = _series(times, rows, [centred(error, weight, times)], None)
    is_lasting = np.zeros(len(own.lengths), bool)
    for segments, series in own.by_length(totals, MIN_UNITS):
        count = series.shape[1]
        observed, r = autocorrelation(series)
        is_few = count * (1 - r) / (1 + r) < _ENOUGH_INDEPENDENT_TIMES
        is_lasting[segments] = is_few & (observed > 2 / np.sqrt(count) + beyond_chance)
    return is_suspect & is_lasting.reshape(is_suspect.shape)


def centred(terms: Floats, weight: Floats, cells: Partition) -> Floats:
    """Each cell's term, less its share by weight of the segment's total."""
    return terms - cells.repeat(cells.sum(terms) / cells.sum(weight)) * weight


def _of_units(
    units: Partition, influence: Floats, weight: Floats, size: Floats, loss: Floats | None = None
) -> Spread:
    influence, weight, size = map(units.totals, (influence, weight, size))
    kish = np.fmax(units.sum(size) ** 2 / units.sum(size * size), 1)
    skew = np.zeros_like(kish)
    if loss is not None:
        loss = units.totals(loss)
        squares = loss * loss
        skew = np.nan_to_num(units.sum(squares * loss) / units.sum(squares) ** 1.5)
    return independent(units.sum(influence * influence), kish, units.sum(weight != 0), skew)


def _of_times(times: Partition, totals: Sequence[Floats], horizon: int | None) -> Spread:
    plain = _of_units(times, *totals)
    variance, degrees, share = np.full((3, len(times.lengths)), np.nan)
    for segments, series in times.by_length(totals[0], MIN_UNITS):
        found = diebold_mariano(series, horizon) if horizon else long_run(series)
        variance[segments], degrees[segments], share[segments] = found
    degrees = np.minimum(degrees, plain.degrees)
    return Spread(variance, degrees, np.fmax(plain.units * share, 1), plain.skew)


def _series(
    times: Partition, weight: Floats, cells: Sequence[Floats], most: int | None
) -> tuple[Partition, list[Floats]]:
    """The totals of `cells` at the times that have weight, pooled into at most `most` blocks.

    Models may lack different times, so the result is flat: one model's segments after another's.
    """
    has_weight = times.totals(weight) != 0
    totals = [times.totals(values) for values in cells]
    if has_weight.all():
        totals = [values.ravel() for values in totals]
    else:
        totals = [values[has_weight] for values in totals]
    own = Partition(times.sum(has_weight).astype(np.intp).ravel())
    if most is None or own.lengths.max(initial=0) <= most:
        return own, totals
    position, length = np.arange(len(totals[0])) - own.repeat(own.starts), own.repeat(own.lengths)
    blocks = own.by(position * np.minimum(length, most) // length)
    return Partition(blocks.lengths), [blocks.totals(values) for values in totals]


def _reshaped(flat: Spread, like: Floats) -> Spread:
    """Give the spread of `_series` back its axis of models."""
    return Spread(*(values.reshape(*like.shape[:-1], -1) for values in flat))


def _lagged(series: Floats, lag: int) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", series[:, lag:], series[:, : series.shape[1] - lag]))
