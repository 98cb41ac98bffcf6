"""When a score began to rise, and when predictions or rows stopped.

Arrays are of model × time, where each segment's times follow those of another. A start is given as
a position among all the times of the data.
"""

from typing import NamedTuple

import numpy as np

from polars_nmae.uncertainty.layout import Floats, Indices, Mask, Partition
from polars_nmae.uncertainty.periods import Timeline
from polars_nmae.uncertainty.verdicts import is_gross

SPAN = 182
"""The search looks back over this many times or, if that is longer, days."""
_LEAST_HISTORY = 14
"""A test needs this many times before the start."""
_HIGH = 1.5
"""Times the median, above which a time may be part of an incident."""
_HABIT = 3
"""So many incidents are a segment's habit, such as its Saturdays, and are kept."""
_BEYOND_CHANCE = np.log(1e6)
"""A log likelihood ratio that chance reaches about once in a million days."""
_NOTICED_ROWS = 20
"""An absence counts once it has cost about this many rows."""


def past_incidents(line: Timeline) -> Mask:
    """The runs of high times that were gross together, and are over.

    They would keep the alarm on, and then hide the next break behind a high baseline.
    """
    found = np.zeros(line.rows.size, bool)
    scores = line.score(line.numerator, line.denominator)
    for _, at in line.times.matrices(np.isfinite(scores)):
        own = scores.ravel()[at]
        limit = _HIGH * np.partition(own, middle := at.shape[1] // 2)[:, middle]
        series, time = np.nonzero((own > limit[:, None]) & (limit[:, None] > 0))
        high = at[series, time]
        runs = Partition.starting_at(np.diff(series * (at.shape[1] + 1) + time, prepend=-2) > 1)
        numerator, denominator, rows = (runs.sum(values.ravel()[high]) for values in line[:3])
        owner = series[runs.starts]
        is_incident = is_gross(line.score(numerator, denominator), limit[owner], rows)
        is_rare = np.bincount(owner, is_incident)[owner] < _HABIT
        is_over = time[runs.starts] + runs.lengths < at.shape[1]
        found[high] = runs.repeat(is_incident & is_rare & is_over)
    return found.reshape(line.rows.shape)


def start_of_rise(line: Timeline, positions: Indices, direction: str, is_positive: bool) -> Indices:
    """The split, in the second half of the span, at which the mean gets worse most clearly.

    It is -1 for a series of under two times. Cube roots make a time's score nearly normal.
    """
    scores = line.score(line.numerator, line.denominator)
    values = np.cbrt(np.maximum(scores, 0)) if is_positive else scores
    found = np.full(len(scores) * len(line.times.lengths), -1)
    for series, at in line.times.matrices(np.isfinite(scores) & (line.rows > 0)):
        if (count := at.shape[1]) < 2:
            continue
        first = max(count - max(count, SPAN) // 2, _LEAST_HISTORY)
        first = first if first < count else (count + 1) // 2
        rows = line.rows.ravel()[at]
        # A time that has few rows, such as today's first, says less.
        weight = np.minimum(rows / rows.mean(axis=1, keepdims=True), 1)
        sizes, sums = weight.cumsum(axis=1), (weight * values.ravel()[at]).cumsum(axis=1)
        early, late = sizes[:, first - 1 : -1], sizes[:, -1:] - sizes[:, first - 1 : -1]
        expected = early * sums[:, -1:] / sizes[:, -1:]
        rise = (expected - sums[:, first - 1 : -1]) / np.sqrt(early * late)
        worse = {"lower": rise, "higher": -rise}.get(direction, np.abs(rise))
        split = at[np.arange(len(at)), first + worse.argmax(axis=1)]
        found[series] = positions[split % len(positions)]
    return found.reshape(len(scores), -1)


def after_search(degrees: Floats, before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """The degrees of freedom of a split with so many times, and the factor for its p-value.

    The search finds the one wild row in a year, so a few times have heavier tails than earlier
    ones show.
    """
    degrees = np.where(before < _LEAST_HISTORY, np.nan, np.minimum(degrees, 10 * after))
    return degrees, 2 * np.log2(np.maximum(before + after, 2))


class Gaps(NamedTuple):
    """Arrays of model × segment, on the rows that have an actual and no score."""

    share: Floats
    """Their share of late. It is never above that of the last time, so a closed gap is none."""
    start: Indices
    """When their share rose clearly; -1 if it did not."""
    stop: Indices
    """The first of the last times, if nothing is scored in those; otherwise -1."""


def gaps(
    times: Partition, positions: Indices, actuals: Floats, scored: Floats, is_spoilt: Mask
) -> Gaps:
    """`is_spoilt` marks the times whose score is not finite, of which no row counts as scored."""
    shape = len(actuals), len(times.lengths)
    share, (start, stop) = np.zeros(shape).ravel(), np.full((2, shape[0] * shape[1]), -1)
    has_gaps = times.sum(scored < actuals) > 0
    # A model that is new to a segment has missed nothing before its first prediction.
    predicted = ((scored > 0) | is_spoilt).cumsum(axis=1)
    earlier = np.pad(predicted, ((0, 0), (1, 0)))[:, times.starts]
    has_begun = (predicted > times.repeat(earlier)) | times.repeat(times.sum(scored) == 0)
    for series, at in times.matrices((actuals > 0) & has_begun & times.repeat(has_gaps)):
        index, own = np.arange(len(at)), actuals.ravel()[at]
        # From each time to the end.
        rows, lost = (v[:, ::-1].cumsum(axis=1)[:, ::-1] for v in (own, own - scored.ravel()[at]))
        later, usual = lost / rows, (lost[:, :1] - lost) / (rows[:, :1] - rows)
        evidence = np.where(later > usual, _log_likelihood_ratio(rows, lost), 0)
        split = evidence.argmax(axis=1)
        is_clear = evidence[index, split] > _BEYOND_CHANCE
        share[series] = np.minimum(later[index, split * is_clear], later[:, -1])
        start[series] = np.where(is_clear, positions[at[index, split] % len(positions)], -1)
        first = (lost == rows).argmax(axis=1)
        surprise = -rows[index, first] * np.log(usual[index, first])
        has_stopped = (later[:, -1] == 1) & ~(surprise < _BEYOND_CHANCE)
        has_stopped |= is_spoilt.ravel()[at[:, -1]]
        stop[series] = np.where(has_stopped, positions[at[index, first] % len(positions)], -1)
    return Gaps(*(values.reshape(shape) for values in (share, start, stop)))  # type: ignore[arg-type]


def _log_likelihood_ratio(rows: Floats, lost: Floats) -> Floats:
    """Of one share of lost rows before each time and another from it on, against a single one."""

    def fit(lost: Floats, rows: Floats) -> Floats:
        return sum(np.where(n > 0, n * np.log(n / rows), 0) for n in (lost, rows - lost))  # type: ignore[return-value]

    whole = lost[:, :1], rows[:, :1]
    return fit(lost, rows) + fit(whole[0] - lost, whole[1] - rows) - fit(*whole)


def start_of_absence(times: Partition, positions: Indices, rows: Floats, count: int) -> Indices:
    """The time after a segment's last row, where it has been away far longer than ever before.

    It is -1 for the others. `count` is the number of times in the data.
    """
    found = np.full(len(rows) * len(times.lengths), -1)
    is_there = rows > 0
    is_away = times.sum(is_there & (positions == count - 1)) == 0
    for series, at in times.matrices(is_there & (positions < count) & times.repeat(is_away)):
        seen = positions[at % len(positions)]
        away, longest = count - 1 - seen[:, -1], np.diff(seen).max(axis=1, initial=1) - 1
        usual = rows.ravel()[at].sum(axis=1) / np.maximum(
            seen[:, -1] - seen[:, 0] + 1, _LEAST_HISTORY
        )
        is_gone = (away > 2 * longest) & (away * usual >= _NOTICED_ROWS)
        found[series] = np.where(is_gone, seen[:, -1] + 1, -1)
    return found.reshape(len(rows), -1)
