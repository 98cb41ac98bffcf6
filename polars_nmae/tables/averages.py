"""`average_over`: groups that have been scored become the rows of a second, plain mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.rows import Rows
from polars_nmae.core.scope import Scope
from polars_nmae.core.statistics import OfValues, Statistic, scored_count, total_weight
from polars_nmae.tables.grouping import PRED, aggregate
from polars_nmae.tables.parts import Parts
from polars_nmae.tables.scores import ALL_ROWS, NO_ACTUAL, SCORED_ROWS, Score


class MeanScore(Metric):
    carries_nan = True
    averaged: Metric

    @property
    def bounds(self) -> tuple[float, float]:  # type: ignore[override]
        return self.averaged.bounds

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("score", rows.actual)


@dataclass(frozen=True, eq=False)
class _CarriedCount(OfValues):
    def aggregate(self) -> pl.Expr:
        return self.values.sum()


class ScoredGroups(Parts):
    def __init__(self, groups: pl.LazyFrame, parts: Parts, scores: Sequence[Score]) -> None:
        super().__init__(weighted=parts.weighted)
        self._groups = groups
        self._scopes = {score.label: parts.trace(score).scope for score in scores}

    def scope(self, score: Score) -> Scope:
        inputs = {"actual": score.column()}
        if self.weighted:
            rows = self._scopes[score.label]
            inputs["weight"] = total_weight(rows).column / scored_count(rows).column
        return Scope.of_complete_rows(inputs, suffix=f"[mean of {score.label}]")

    def counts(self, scores: Sequence[Score]) -> list[Statistic]:
        carried = {name: pl.col(name) for name in (ALL_ROWS, SCORED_ROWS, NO_ACTUAL)}
        for score in scores:
            carried[score.name("n")] = score.column("n") * score.column().is_not_null()
        return [_CarriedCount(Scope({}, None), name, values) for name, values in carried.items()]

    def scored_rows(self, score: Score) -> pl.Expr:
        return score.column("n")

    def cells(self, scores: Sequence[Score], by: Sequence[str], *, sort: bool) -> pl.LazyFrame:
        exprs = {name: s.aggregate() for name, s in self.statistics(scores).items() if s.in_cells}
        cells = aggregate(self._groups, [*by, PRED], exprs)
        return cells.sort(*by, PRED, nulls_last=True) if sort else cells
