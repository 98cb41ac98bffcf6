"""When a segment's predictions or rows stopped.

Arrays are of model × time, where each segment's times follow those of another.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_nmae.uncertainty.layout import Floats, Indices, Mask, Partition

LEAST_HISTORY = 14
"""So many times show what is usual."""
_BEYOND_CHANCE = np.log(1e6)
"""A log likelihood ratio that chance reaches about once in a million days."""
_NOTICED_ROWS = 20
"""An absence counts once it has cost about this many rows."""
_THREE_WEEKS = 21


class Calendar(NamedTuple):
    """A start is given as a position among all the times of the data that have an actual."""

    positions: Indices
    """That of each segment's each time."""
    days: Indices
    """For each position, the first within a day up to it. That is itself, unless times have a clock."""

    def positions_at(self, at: Indices) -> Indices:
        """`at` is a position in a flattened array of model × time."""
        return self.positions[at % len(self.positions)]

    def start_of_today(self, at: Indices, rows: Floats) -> Indices:
        """For each row of `at`, the column from which it has its last day and half a time's rows.

        One good hour, or a stray row, must not make a break look over.
        """
        positions = self.positions_at(at)
        by_clock = (positions < self.days[positions[:, -1:]]).sum(axis=1)
        by_rows = (from_each_on(rows) >= rows.mean(axis=1, keepdims=True) / 2).sum(axis=1) - 1
        return np.asarray(np.minimum(by_clock, by_rows))


def from_each_on(terms: NDArray[Any]) -> Floats:
    """Along each row, the sum from each column to the end."""
    return terms[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]


class Gaps(NamedTuple):
    """Arrays of model × segment, on the rows that have an actual and no score."""

    share: Floats
    """Their share of late. It is at most today's unless gaps keep coming back."""
    start: Indices
    """When their share rose clearly; -1 if it did not."""
    stop: Indices
    """The first of the last times, if nothing is scored in those; otherwise -1."""


def gaps(
    times: Partition, calendar: Calendar, actuals: Floats, scored: Floats, is_spoilt: Mask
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
        rows, lost = from_each_on(own), from_each_on(own - scored.ravel()[at])
        later, usual = lost / rows, (lost[:, :1] - lost) / (rows[:, :1] - rows)
        evidence = np.where(later > usual, _log_likelihood_ratio(rows, lost), 0)
        split = evidence.argmax(axis=1)
        is_clear = evidence[index, split] > _BEYOND_CHANCE
        has_gap = (scored.ravel()[at] < own)[:, -_THREE_WEEKS:]
        recurs = (has_gap[:, 1:] & ~has_gap[:, :-1]).sum(axis=1) + has_gap[:, 0] >= 3
        of_late = later[index, calendar.start_of_today(at, own)]
        of_late = np.maximum(of_late, recurs * later[:, -has_gap.shape[1]])
        share[series] = np.minimum(later[index, split * is_clear], of_late)
        start[series] = np.where(is_clear, calendar.positions_at(at[index, split]), -1)
        first = (lost == rows).argmax(axis=1)
        surprise = -rows[index, first] * np.log(usual[index, first])
        has_stopped = (later[:, -1] == 1) & ~(surprise < _BEYOND_CHANCE)
        has_stopped |= is_spoilt.ravel()[at[:, -1]]
        stop[series] = np.where(has_stopped, calendar.positions_at(at[index, first]), -1)
    return Gaps(*(values.reshape(shape) for values in (share, start, stop)))  # type: ignore[arg-type]


def _log_likelihood_ratio(rows: Floats, lost: Floats) -> Floats:
    """Of one share of lost rows before each time and another from it on, against a single one."""

    def fit(lost: Floats, rows: Floats) -> Floats:
        return sum(np.where(n > 0, n * np.log(n / rows), 0) for n in (lost, rows - lost))  # type: ignore[return-value]

    whole = lost[:, :1], rows[:, :1]
    return fit(lost, rows) + fit(whole[0] - lost, whole[1] - rows) - fit(*whole)


def start_of_absence(times: Partition, calendar: Calendar, rows: Floats) -> Indices:
    """The time after a segment's last row, where it has been away far longer than ever before.

    It is -1 for the others.
    """
    found = np.full(len(rows) * len(times.lengths), -1)
    is_there, positions, count = rows > 0, calendar.positions, len(calendar.days)
    is_away = times.sum(is_there & (positions == count - 1)) == 0
    for series, at in times.matrices(is_there & (positions < count) & times.repeat(is_away)):
        seen = calendar.positions_at(at)
        away, longest = count - 1 - seen[:, -1], np.diff(seen).max(axis=1, initial=1) - 1
        usual = rows.ravel()[at].sum(axis=1) / np.maximum(
            seen[:, -1] - seen[:, 0] + 1, LEAST_HISTORY
        )
        is_gone = (away > 2 * longest) & (away * usual >= _NOTICED_ROWS)
        found[series] = np.where(is_gone, seen[:, -1] + 1, -1)
    return found.reshape(len(rows), -1)
