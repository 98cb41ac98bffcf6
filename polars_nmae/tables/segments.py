"""The path that every table takes: statistics per cell, merged per segment, then scored."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

import polars as pl

from polars_nmae.core.statistics import Statistic
from polars_nmae.tables.averages import MeanScore, ScoredGroups
from polars_nmae.tables.grouping import PRED, Grouping, aggregate
from polars_nmae.tables.parts import Parts
from polars_nmae.tables.scores import Score


def score_segments(
    parts: Parts,
    scores: Sequence[Score],
    grouping: Grouping,
    *,
    average_over: Sequence[str] = (),
    cluster: Sequence[str] = (),
) -> pl.LazyFrame:
    """One sorted row per segment and prediction, with the counts and each score's columns."""
    if average_over:
        plain = [Score(score.label, score.metric) for score in scores]
        groups = _statistics(parts, plain, grouping, groups=average_over)
        parts = ScoredGroups(_with_scores(groups, parts, plain), parts, plain)
        scores = [score.with_metric(MeanScore(averaged=score.metric)) for score in scores]
        grouping = replace(grouping, spread=True)
    return _with_scores(_statistics(parts, scores, grouping, cluster=cluster), parts, scores)


def merges(statistics: Iterable[Statistic]) -> dict[str, pl.Expr]:
    return {statistic.name: statistic.merge() for statistic in statistics if statistic.in_cells}


def _statistics(
    parts: Parts,
    scores: Sequence[Score],
    grouping: Grouping,
    *,
    groups: Sequence[str] = (),
    cluster: Sequence[str] = (),
) -> pl.LazyFrame:
    """The statistics of each segment or, with `groups`, of each such group within a segment."""
    statistics = parts.statistics(scores).values()
    mergeable = [statistic for statistic in statistics if statistic.mergeable]
    needs_rows = len(mergeable) < len(statistics)
    # Sorting early is cheaper, but only lasts if nothing regroups or joins afterwards.
    sort_early = not (needs_rows or cluster or groups)
    if needs_rows:
        parts = parts.reusable()

    units = [*groups, *cluster]
    frame = parts.cells(scores, [*grouping.finest_columns, *units], sort=sort_early)
    frame = grouping.merge(
        frame, [*units, PRED], merges(mergeable), is_grouped=parts.already_grouped, sort=sort_early
    )
    segment = [*grouping.columns, *groups, PRED]
    if cluster:
        frame = aggregate(frame, segment, {s.name: s.merge_clusters() for s in mergeable})
    if needs_rows:
        from_rows = parts.unmergeable(scores, grouping, groups)
        frame = frame.join(from_rows, on=segment, how="left", nulls_equal=True)
    return frame if sort_early or groups else frame.sort(segment, nulls_last=True)


def _with_scores(frame: pl.LazyFrame, parts: Parts, scores: Sequence[Score]) -> pl.LazyFrame:
    counts = [{score.name("n"): parts.scored_rows(score) for score in scores}]
    for steps in zip_longest(counts, *(score.steps(parts.trace(score)) for score in scores)):
        frame = frame.with_columns(**{k: v for step in steps if step for k, v in step.items()})
    return frame
