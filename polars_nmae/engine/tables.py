"""The path that every table takes: statistics per segment, then each score's steps."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, zip_longest
from typing import TYPE_CHECKING

import polars as pl

from polars_nmae.core.algebra import changes_in
from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import Score, Trace, by_name
from polars_nmae.core.statistics import Statistic
from polars_nmae.engine.segments import PRED, Segments
from polars_nmae.engine.source import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, Source
from polars_nmae.inputs import collect

if TYPE_CHECKING:
    from polars_nmae.uncertainty.dependent import UnitTotals

_CELLS_PER_RUN = 1_000_000


def score_table(
    source: Source, segments: Segments, scores: Sequence[Score], units: Sequence[str] = ()
) -> pl.LazyFrame:
    """A sorted row per segment and prediction. With `units`, the data is read here and now."""
    if not units:
        return with_scores(source.statistics(partial(needs, scores), segments), source, scores)
    parts = []
    for totals in unit_totals(source, segments, scores, units):
        spreads = [score.from_units(source.trace(score.metric), totals) for score in scores]
        parts.append(totals.segments.with_columns(**{k: v for s in spreads for k, v in s.items()}))
    return with_scores(pl.concat(parts).lazy(), source, scores)


def needs(scores: Sequence[Score], trace: Callable[[Metric], Trace]) -> Iterator[Statistic]:
    for score in scores:
        yield from score.statistics(trace(score.metric))


def with_scores(table: pl.LazyFrame, source: Source, scores: Sequence[Score]) -> pl.LazyFrame:
    for steps in zip_longest(*(score.steps(source.trace(score.metric)) for score in scores)):
        table = table.with_columns(**{k: v for step in steps if step for k, v in step.items()})
    return table


def unit_totals(
    source: Source, segments: Segments, scores: Sequence[Score], units: Sequence[str]
) -> Iterator["UnitTotals"]:
    """The totals for one run of whole segments after another, which bounds the working memory."""
    from polars_nmae.uncertainty.dependent import UnitTotals

    def per_cell(trace: Callable[[Metric], Trace]) -> Iterator[Statistic]:
        yield from (statistic for statistic in needs(scores, trace) if statistic.mergeable)
        for score in scores:
            yield from score.drivers(trace(score.metric))

    def per_segment(trace: Callable[[Metric], Trace]) -> Iterator[Statistic]:
        return (statistic for statistic in needs(scores, trace) if not statistic.mergeable)

    unmergeable = list(by_name(per_segment(source.trace)))
    if unmergeable:
        source = source.in_memory()
    cells = source.collect(source.statistics(per_cell, segments, units))
    wanted = by_name(per_cell(source.trace))
    merges = {name: pl.col(name).sum() for name in (ALL_ROWS, SCORED_ROWS, NO_ACTUAL)}
    merges |= {name: s.merge() for name, s in wanted.items() if s.mergeable and name in cells}
    apart = pl.DataFrame()
    if unmergeable:
        apart = source.collect(source.statistics(per_segment, segments).select(unmergeable))
    for part in _runs(cells, segments.columns):
        totals = UnitTotals(part, segments.columns, PRED, merges)
        height = totals.segments.height
        totals.segments, apart = totals.segments.hstack(apart.head(height)), apart.slice(height)
        yield totals


def _runs(cells: pl.DataFrame, keys: Sequence[str]) -> list[pl.DataFrame]:
    """Cut sorted cells after each segment in which a run's length is reached."""
    if not keys or cells.height <= _CELLS_PER_RUN:
        return [cells]
    is_first = pl.any_horizontal(changes_in(keys))
    starts = collect(cells.lazy().select(is_first)).to_series().arg_true()
    cuts = starts.filter((starts // _CELLS_PER_RUN).is_first_distinct())
    return [cells[start:end] for start, end in pairwise(sorted({0, *cuts, cells.height}))]
