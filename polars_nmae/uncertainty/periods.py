"""The variance of a score's change between two periods: over clusters, and over time."""

from typing import NamedTuple

import numpy as np

from polars_nmae.uncertainty.delta import ROUNDING
from polars_nmae.uncertainty.layout import Floats, Indices, Mask, Partition
from polars_nmae.uncertainty.significance import log_mean
from polars_nmae.uncertainty.variances import Spread

# With this many windows end to end, their scores show how much one window varies.
_ENOUGH_WINDOWS = 14
# The fifth root of a window's score is about normal, as its log is, and it also takes a zero.
_POWER = 0.2


class Timeline(NamedTuple):
    """Arrays of model × time. The score of any times is the ratio of their two sums, or its root."""

    numerator: Floats
    denominator: Floats
    rows: Floats
    times: Partition
    is_root: bool

    def score(self, numerator: Floats, denominator: Floats) -> Floats:
        ratio = numerator / np.abs(denominator)
        return np.sqrt(np.maximum(ratio, 0)) if self.is_root else ratio

    def rows_with_volume(self, is_in: Mask | bool = True) -> Floats:
        """For each segment. The WAPE of a month with one sale rests on that day alone."""
        return self.times.sum(self.rows * ((self.denominator != 0) & is_in))


class Period(NamedTuple):
    """Arrays of model × segment."""

    score: Floats
    scale: Floats
    """Turns its standard error into that of the change."""

    @classmethod
    def pair(cls, scores: list[Floats], *, is_positive: bool) -> list["Period"]:
        """The variance of an error grows with its size, so positive scores meet on the log scale."""
        is_ratio, between = is_positive & ~(np.fmin(*scores) <= 0), log_mean(*scores)
        return [cls(score, np.where(is_ratio, between / score, 1)) for score in scores]


def welch(periods: list[Period], spreads: list[Spread]) -> Spread:
    """For periods that have no unit in common."""
    before, after = (s.variance * p.scale**2 for p, s in zip(periods, spreads, strict=True))
    old, new = spreads
    share = np.where(before + after == 0, 0.5, before / (before + after))
    degrees = 1 / (share**2 / old.degrees + (1 - share) ** 2 / new.degrees)
    return Spread(before + after, degrees, old.units + new.units, np.zeros_like(share))


def paired(
    periods: list[Period],
    spreads: list[Spread],
    clusters: Partition,
    influences: list[Floats],
    rows: list[Floats],
) -> Spread:
    """A cluster that is in both periods counts with the difference of its two influences."""
    apart = welch(periods, spreads)
    before, after = (
        clusters.totals(influence) * clusters.repeat(period.scale)
        for period, influence in zip(periods, influences, strict=True)
    )
    left = clusters.sum((after - before) ** 2) / clusters.sum(after**2 + before**2)
    was, stays = (clusters.totals(count) > 0 for count in rows)
    in_both = 2 * clusters.sum(was & stays) / (clusters.sum(was) + clusters.sum(stays))
    fewest = np.minimum(spreads[0].degrees, spreads[1].degrees)
    return apart._replace(
        variance=np.where(
            apart.variance == 0, 0, apart.variance * np.where(left < ROUNDING, 0, left)
        ),
        degrees=(1 - in_both) * apart.degrees + in_both * fewest,
        units=apart.units / (1 + in_both),
    )


def over_time(
    periods: list[Period], spreads: list[Spread], timelines: list[Timeline], *, is_positive: bool
) -> Spread:
    """A few times cannot show how much times differ, so a short period borrows that.

    The log of a few rows' score can fall very far by chance, so a fall is tested as a plain
    difference: the variance is never scaled below the long period's own.
    """
    found = welch(periods, spreads)
    lengths = [line.times.sum(line.rows > 0) for line in timelines]
    rows = [line.rows_with_volume() for line in timelines]
    for short, long in ((1, 0), (0, 1)):
        brief, lasting, share = periods[short], periods[long], lengths[short] / lengths[long]
        if not (borrows := (share > 0) & (share <= 0.5)).any():
            continue
        sparsity = np.fmax(share * rows[long] / rows[short], 1)
        own = spreads[long].variance * np.fmax(lasting.scale, 1) ** 2
        variance, degrees = own * (1 + sparsity / share), spreads[long].degrees
        if (has_windows := borrows & (lengths[long] >= _ENOUGH_WINDOWS * lengths[short])).any():
            widths = np.where(has_windows, lengths[short], 0)
            of_one = _variance_of_windows(timelines[long], widths, lasting, brief, is_positive)
            has_windows &= ~np.isnan(of_one + degrees)
            variance = np.where(has_windows, of_one * (sparsity + share), variance)
            of_windows = np.where(widths == 1, lengths[long] - 1, 1.5 * (1 / share - 1))
            degrees = np.where(has_windows, of_windows, degrees)
        borrows &= (variance != 0) | np.isnan(found.degrees)  # times that all agree lend nothing
        found = found._replace(variance=variance, degrees=degrees).where(borrows, found)
    return found


def _window_scores(line: Timeline, at: Indices, widths: Floats) -> Floats:
    """For each row of positions `at`, the scores of all windows of its width, and then NaN."""
    count = at.shape[1]
    ends = np.arange(count) + widths.astype(np.intp)[:, None]
    last = np.minimum(ends, count) + (count + 1) * np.arange(len(at))[:, None]

    def sums(terms: Floats) -> Floats:
        running = np.zeros((len(at), count + 1))
        np.cumsum(terms.ravel()[at], axis=1, out=running[:, 1:])
        return np.asarray(running.ravel()[last] - running[:, :-1])

    scores = line.score(sums(line.numerator), sums(line.denominator))
    return np.where((ends <= count) & np.isfinite(scores), scores, np.nan)


def _variance_of_windows(
    line: Timeline, widths: Floats, long: Period, short: Period, is_positive: bool
) -> Floats:
    """How much a window of the long period varies, on the scale of the difference of the scores."""
    found = np.full(widths.size, np.nan)
    for series, at in line.times.matrices((line.rows > 0) & line.times.repeat(widths > 0)):
        scores = _window_scores(line, at, widths.ravel()[series])
        old, new, slope = long.score.ravel()[series], short.score.ravel()[series], np.ones(1)
        if is_positive:
            scores, ends = np.maximum(scores, 0) ** _POWER, np.array([old, new]) ** _POWER
            is_fall = new - old <= 1e-9 * old
            slope = np.where(
                is_fall, old ** (1 - _POWER) / _POWER, (new - old) / (ends[1] - ends[0])
            )
        is_known = ~np.isnan(scores)
        count, scores = is_known.sum(axis=1), np.where(is_known, scores, 0)
        distances = (scores - (scores.sum(axis=1) / count)[:, None]) * is_known
        variance = (distances * distances).sum(axis=1) / (count - 1) * slope**2
        is_flat: Mask = variance <= 1e-20 * old * old
        found[series] = np.where(count > 2, np.where(is_flat, 0, variance), np.nan)
    return found.reshape(widths.shape)
