"""When a score began to rise, and which earlier times are no part of its baseline.

Each function takes the series of equal length at once, as the rows of a matrix.
"""

import numpy as np

from polars_nmae.uncertainty.layout import Floats, Indices, Mask, Partition
from polars_nmae.uncertainty.periods import Timeline
from polars_nmae.uncertainty.stops import LEAST_HISTORY, Calendar, from_each_on
from polars_nmae.uncertainty.verdicts import is_gross

SPAN = 182
"""The search looks back over this many times or, if that is longer, days."""
_HIGH = 1.5
"""One score is on another level than a second if it is this many times that."""
_CLEAR = 6
"""Standard errors, by which a change of level is beyond doubt."""
_SETTLED = 28
"""After so many times, a better level is the baseline."""


def past_incidents(line: Timeline, calendar: Calendar) -> Mask:
    """The runs of high times that were gross together, and are over.

    They would keep the alarm on, and hide the next break behind a high baseline. They stay if
    today's run is like them, since that is then a habit, such as a shop's Saturday.
    """
    found, scores = np.zeros(line.rows.size, bool), _scores(line)
    for _, at in line.times.matrices(line.rows > 0):
        own, count = scores.ravel()[at], at.shape[1]
        limit = _HIGH * np.partition(own, count // 2)[:, count // 2]
        series, time = np.nonzero((own > limit[:, None]) & (limit[:, None] > 0))
        runs = Partition.starting_at(np.diff(series * (count + 1) + time, prepend=-2) > 1)
        high, owner = at[series, time], series[runs.starts]
        rows = runs.sum(line.rows.ravel()[high])
        level = runs.sum(scores.ravel()[high] * line.rows.ravel()[high]) / rows
        today = calendar.start_of_today(at, line.rows.ravel()[at])[owner]
        is_open = time[runs.starts] + runs.lengths > today
        is_past = is_gross(level, limit[owner], rows) & ~is_open

        # The longest and the highest of each series' past incidents, and then of its open runs.
        most = np.zeros((2, len(at), 2))
        for greatest, is_in in zip(most, (is_past, is_open), strict=True):
            np.maximum.at(greatest, owner[is_in], np.c_[runs.lengths, level][is_in])
        is_habit = ((most[1] > 0) & (most[1] <= 2 * most[0])).all(axis=1)
        is_habit &= np.bincount(owner, is_past, len(at)) >= 2
        found[high] = runs.repeat(is_past & ~is_habit[owner])
    return found.reshape(line.rows.shape)


def start_of_rise(
    line: Timeline, calendar: Calendar, direction: str, *, is_loss: bool
) -> tuple[Indices, Mask]:
    """Where each series gets worse most clearly, or -1 if it has one time; and the times left out.

    For a loss, those are the times before a lasting fall, and a rise that has ended.
    """
    values = np.cbrt(np.maximum(_scores(line), 0)) if is_loss else _scores(line)
    found, is_left_out = (
        np.full(len(values) * len(line.times.lengths), -1),
        np.zeros(values.size, bool),
    )
    for series, at in line.times.matrices(line.rows > 0):
        if at.shape[1] < 2:
            continue
        own, rows, time = values.ravel()[at], line.rows.ravel()[at], np.arange(at.shape[1])
        # A time that has few rows, such as today's first, says less.
        weight = np.minimum(rows / rows.mean(axis=1, keepdims=True), 1)
        may_split = _leaves_a_score(line.numerator.ravel()[at], line.denominator.ravel()[at])
        if is_loss:
            fall = _lasting_fall(own, weight)[:, None]
            weight *= time >= fall
            may_split &= (fall == 0) | (time >= fall + _SETTLED - 1)
        split = _worst_split(own, weight, may_split, direction, is_loss)
        if is_loss:
            end = _end_of_rise(own, weight, split, calendar.start_of_today(at, rows))
            weight *= (time < split[:, None]) | (time >= end[:, None])
            over = end > split
            split[over] = _worst_split(own[over], weight[over], may_split[over], direction, True)
        found[series] = calendar.positions_at(at[np.arange(len(at)), split])
        is_left_out[at] = weight == 0
    return found.reshape(len(values), -1), is_left_out.reshape(values.shape)


def after_search(degrees: Floats, before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """The degrees of freedom of a split with so many times, and the factor for its p-value.

    The search finds the one wild row in a year, so a few times have heavier tails than earlier
    ones show.
    """
    degrees = np.where(before < LEAST_HISTORY, np.nan, np.minimum(degrees, 10 * after))
    return degrees, 2 * np.log2(np.maximum(before + after, 2))


def _scores(line: Timeline) -> Floats:
    """Of single times. One whose denominator is zero, as a WAPE's can be, gets a tenth of the usual."""
    size = np.abs(line.denominator)
    if not (is_zero := (size == 0) & (line.rows > 0)).any():
        return np.nan_to_num(line.score(line.numerator, size))
    usual = line.times.repeat(line.times.sum(size) / line.times.sum(line.rows > 0))
    return np.nan_to_num(line.score(line.numerator, np.where(is_zero, usual / 10, size)))


def _leaves_a_score(numerator: Floats, denominator: Floats) -> Mask:
    """The splits after which the denominator is not zero, or is zero as it never was before."""
    is_there: Mask = denominator != 0
    if is_there.all():
        return is_there
    time = np.arange(is_there.shape[1])
    zeros = time - np.maximum.accumulate(np.where(is_there, time, -1), axis=1)
    found = from_each_on(is_there) > 0
    is_new = zeros[:, -1] > np.maximum(4 * (zeros * found).max(axis=1), 1)
    is_new &= is_there.sum(axis=1) >= LEAST_HISTORY
    return np.asarray(found | (is_new[:, None] & (from_each_on(numerator) > 0)))


def _means(
    values: Floats, weight: Floats, at: tuple[slice, slice]
) -> tuple[Floats, Floats, Floats]:
    """For a split at each of these times: the means before and from it, and √(n₁ n₂ / n)."""
    sizes, sums = from_each_on(weight), from_each_on(weight * values)
    late, early = sizes[at], sizes[:, :1] - sizes[at]
    return (sums[:, :1] - sums[at]) / early, sums[at] / late, np.sqrt(early * late / sizes[:, :1])


def _worst_split(
    values: Floats, weight: Floats, may_split: Mask, direction: str, is_loss: bool
) -> Indices:
    """In the last half of the span. It needs enough history for a test, or a tripled score."""
    count = values.shape[1]
    recent = np.s_[:, -min(max(count, SPAN) // 2, count) :]
    before, after, size = _means(values, weight, recent)
    rise, history = (after - before) * size, (weight > 0).cumsum(axis=1)[recent] - 1
    worse = {"lower": rise, "higher": -rise}.get(direction, np.abs(rise))
    least = np.where(history[:, -1:] < LEAST_HISTORY, (history[:, -1:] + 1) // 2, LEAST_HISTORY)
    is_tripled = is_loss & (history >= 3) & (after > np.cbrt(3) * before)
    is_allowed = ((weight > 0) & may_split)[recent] & ((history >= least) | is_tripled)
    latest = np.where(may_split.any(axis=1), count - 1 - may_split[:, ::-1].argmax(axis=1), 0)
    worst = count - size.shape[1] + np.where(is_allowed, worse, -np.inf).argmax(axis=1)
    return np.where(is_allowed.any(axis=1), worst, latest)


def _lasting_fall(roots: Floats, weight: Floats) -> Indices:
    """The start of a better level that has settled, as after a new model; otherwise 0."""
    before, after, size = _means(roots, weight, np.s_[:, 1 : 1 - _SETTLED])
    if not size.size:
        return np.zeros(len(roots), np.intp)
    best = np.arange(len(roots)), ((before - after) * size).argmax(axis=1)
    noise = np.sqrt((np.diff(roots) ** 2).mean(axis=1) / 2)
    is_clear = (before - after)[best] * size[best] > _CLEAR * noise
    return np.where(is_clear & (before[best] > np.cbrt(_HIGH) * after[best]), best[1] + 1, 0)


def _end_of_rise(roots: Floats, weight: Floats, split: Indices, today: Indices) -> Indices:
    """From where the times are a thousand times likelier at the old level than at the new.

    It is `split` where there is no such time before today, since one good day may be luck.
    """
    earlier = weight * (np.arange(roots.shape[1]) < split[:, None])
    old = ((earlier * roots).sum(axis=1) / earlier.sum(axis=1))[:, None]
    variance = ((earlier * (roots - old) ** 2).sum(axis=1) / (earlier.sum(axis=1) - 1))[:, None]
    time = np.arange(first := split.min(), roots.shape[1])
    late, total = from_each_on(weight[:, first:]), from_each_on((weight * roots)[:, first:])
    start = np.arange(len(roots)), split - first
    length = late[start][:, None] - late
    new = (total[start][:, None] - total) / length
    # The spread of a cube root grows with its level.
    evidence = ((old + new) / 2 * late - total) * (new - old) / (variance * new / old)
    # The ups and downs of ordinary times must stay in the baseline.
    was_clear = (new - old) * np.sqrt(length / variance) > _CLEAR
    is_inside = (time > split[:, None]) & (time < today[:, None]) & was_clear
    evidence = np.where(is_inside & ~np.isnan(evidence), evidence, 0)
    is_over = (evidence.max(axis=1) > np.log(1000)) & (split >= LEAST_HISTORY)
    return np.where(is_over, time[evidence.argmax(axis=1)], split)
