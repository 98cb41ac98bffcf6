"""`average_over`: groups are scored alone, and their scores become the terms of a plain mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.metric import Wrapper
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Score, inputs_suffix
from polars_nmae.core.statistics import scored_count, total_weight
from polars_nmae.engine.cells import CellSource
from polars_nmae.engine.segments import PRED, Segments
from polars_nmae.engine.source import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, Source
from polars_nmae.engine.tables import score_table, unit_totals, with_scores

if TYPE_CHECKING:
    from polars_nmae.uncertainty.dependent import UnitTotals


class _MeanScore(Wrapper):
    carries_nan = True
    of: str

    def inputs(self) -> dict[str, Input]:
        return {"mean of": self.of}

    def skips(self, rows: Rows) -> None:
        return None

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("score", rows["mean of"])


def averaged(
    source: Source,
    segments: Segments,
    scores: Sequence[Score],
    groups: Sequence[str],
    units: Sequence[str],
) -> tuple[CellSource, list[Score]]:
    """Cells under `segments.flat()`, and the scores that take the means of their groups.

    Where `units` cut through the groups, as times do, each cell gets its share of its group's
    score, plus its own pull on that score. The shares add up to the same mean.
    """
    plain = [Score(score.label, score.metric) for score in scores]
    within, splits = segments.split(groups), [unit for unit in units if unit not in groups]
    means = [
        replace(score, metric=_MeanScore(metric=score.metric, of=score.label), counted="rows")
        for score in scores
    ]
    kept = dict.fromkeys([*within.columns, *splits, PRED, ALL_ROWS, SCORED_ROWS, NO_ACTUAL])

    def as_terms(cells: pl.LazyFrame, totals: "UnitTotals | None" = None) -> pl.LazyFrame:
        columns = (
            term.alias(name + inputs_suffix(mean.metric))
            for score, mean in zip(plain, means, strict=True)
            for name, term in _terms(source, score, totals).items()
        )
        return cells.select(*kept, *columns)

    if splits:
        runs = unit_totals(source, within, plain, splits)
        cells = pl.concat(as_terms(totals.cells.lazy(), totals) for totals in runs)
    else:
        cells = as_terms(score_table(source, within, plain))
    return CellSource(cells, weighted=True), means


def _terms(source: Source, score: Score, totals: "UnitTotals | None") -> dict[str, pl.Expr]:
    """What each group, or each of its cells in `totals`, adds to the statistics of the mean."""
    trace = source.trace(score.metric)
    rows, weight = scored_count(trace.scope).column, total_weight(trace.scope).column
    value, share, mean_weight = score.column(), pl.lit(1.0), weight / rows
    if totals is not None:
        scored = with_scores(totals.segments.lazy(), source, [score]).collect()
        value, all_rows, mean_weight = (
            pl.lit(scored.select(expr).to_series().gather(totals.each.segment))
            for expr in (value, rows, mean_weight)
        )
        share = rows / all_rows
        pull = totals.pulls(trace)[0] if trace.is_smooth else 0.0
        value = value * share + pl.lit(pull).fill_nan(0)
    terms = {
        "n": share,
        "sum_weight": share * mean_weight,
        "sum_score": value * mean_weight,
        "rows": rows,
    }
    return {
        name: pl.when(value.is_not_null()).then(term).otherwise(0) for name, term in terms.items()
    }
