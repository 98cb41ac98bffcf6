"""`average_over`: groups are scored alone, and their scores become the terms of a plain mean."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.metric import Metric, Wrapper
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Score, inputs_suffix
from polars_nmae.core.statistics import scored_count, total_weight
from polars_nmae.engine.cells import CellSource
from polars_nmae.engine.segments import PRED, Segments
from polars_nmae.engine.source import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, Source
from polars_nmae.engine.tables import score_table, unit_totals, with_scores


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
    if splits:
        totals = unit_totals(source, within, plain, splits)
        scored = with_scores(totals.segments.lazy(), source, plain).collect()
        cells = totals.cells.lazy()
    else:
        cells = score_table(source, within, plain)

    columns, means = {}, []
    for score in scores:
        trace = source.trace(score.metric)
        rows, weight = scored_count(trace.scope).column, total_weight(trace.scope).column
        value, share, mean_weight = score.column(), pl.lit(1.0), weight / rows
        if splits:
            value, all_rows, mean_weight = (
                pl.lit(scored.select(expr).to_series().gather(totals.segment_of_cell))
                for expr in (value, rows, mean_weight)
            )
            share = rows / all_rows
            pull = totals.pulls(trace)[0] if trace.is_smooth else 0.0
            value = value * share + pl.lit(pull).fill_nan(0)
        mean: Metric = _MeanScore(metric=score.metric, of=score.label)
        terms = {
            "n": share,
            "sum_weight": share * mean_weight,
            "sum_score": value * mean_weight,
            "rows": rows,
        }
        for name, term in terms.items():
            columns[name + inputs_suffix(mean)] = (
                pl.when(value.is_not_null()).then(term).otherwise(0)
            )
        means.append(replace(score, metric=mean, counted="rows"))
    kept = dict.fromkeys([*within.columns, *splits, PRED, ALL_ROWS, SCORED_ROWS, NO_ACTUAL])
    return CellSource(cells.select(*kept, **columns), weighted=True), means
