"""The rows to score, and the one scan that takes every model's statistics from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, inputs_suffix, narrowed
from polars_nmae.core.statistics import Statistic
from polars_nmae.tables.grouping import PRED, Grouping, aggregate
from polars_nmae.tables.parts import Parts
from polars_nmae.tables.scores import Score, row_counts, statistics_of
from polars_nmae.tables.sources import collect

Bindings: TypeAlias = Mapping[tuple[str, str], Mapping[str, str]]
"""For a prediction and a metric's `inputs_suffix`, the column that plays each role."""


@dataclass(eq=False)
class Panel(Parts):
    rows: pl.LazyFrame
    preds: list[str]
    bindings: Bindings
    weight_name: str | None = None
    never_null: frozenset[str] = frozenset()
    single_use: bool = False

    def __post_init__(self) -> None:
        super().__init__(weighted=self.weight_name is not None)

    def reusable(self) -> "Panel":
        if not self.single_use:
            return self
        return replace(self, rows=collect(self.rows).lazy(), single_use=False)

    def complete_rows(self, pred: str, suffix: str = "") -> Scope:
        columns = self.bindings[pred, suffix]
        return Scope.of_complete_rows(
            {role: pl.col(name) for role, name in columns.items()},
            never_null=[role for role, name in columns.items() if name in self.never_null],
            suffix=suffix,
            weight_name=self.weight_name or "",
        )

    def trace_for(self, pred: str, score: Score) -> Trace:
        complete = self.complete_rows(pred, inputs_suffix(score.metric))
        return Trace.of(score.metric, narrowed(score.metric, complete))

    def cells(self, scores: Sequence[Score], by: Sequence[str], *, sort: bool) -> pl.LazyFrame:
        exprs, columns = self._aggregations(scores, lambda s: s.mergeable and s.in_cells)
        wide = aggregate(self.rows, by, exprs)
        # Sorting here moves one row per cell rather than one per cell and model.
        return self._stack(wide.sort(by, nulls_last=True) if sort and by else wide, by, columns)

    def unmergeable(
        self, scores: Sequence[Score], grouping: Grouping, units: Sequence[str]
    ) -> pl.LazyFrame:
        exprs, columns = self._aggregations(scores, lambda s: not s.mergeable)
        wide = grouping.aggregate(self.rows, units, exprs)
        return self._stack(wide, [*grouping.columns, *units], columns)

    def _aggregations(
        self, scores: Sequence[Score], is_wanted: Callable[[Statistic], bool]
    ) -> tuple[dict[str, pl.Expr], dict[str, list[str]]]:
        """The distinct aggregations, and for each statistic the one that serves each model."""
        exprs: dict[str, pl.Expr] = {}
        columns: dict[str, list[str]] = {}
        for index, pred in enumerate(self.preds):
            counts = row_counts(self.complete_rows(pred))
            found = statistics_of(scores, counts, lambda s, p=pred: self.trace_for(p, s))  # type: ignore[misc]
            for statistic in filter(is_wanted, found.values()):
                expr, first = statistic.aggregate(), f"0:{statistic.name}"
                is_shared = index > 0 and expr.meta.eq(exprs[first])
                name = first if is_shared else f"{index}:{statistic.name}"
                exprs[name] = expr
                columns.setdefault(statistic.name, []).append(name)
        return exprs, columns

    def _stack(
        self, wide: pl.LazyFrame, by: Sequence[str], columns: Mapping[str, list[str]]
    ) -> pl.LazyFrame:
        """From a column per model and statistic to a row per model."""
        names = pl.Enum(self.preds)
        per_model = {name: each for name, each in columns.items() if len(set(each)) > 1}
        shared = [pl.col(each[0]).alias(n) for n, each in columns.items() if n not in per_model]
        if len(self.preds) == 1:
            return wide.select(*by, *shared, pl.lit(self.preds[0], names).alias(PRED))
        all_names = pl.lit(pl.Series([self.preds], dtype=pl.Array(names, len(self.preds))))
        arrays = [pl.concat_arr(each).alias(name) for name, each in per_model.items()]
        stacked = wide.select(*by, *shared, *arrays, all_names.first().alias(PRED))
        return stacked.explode(PRED, *per_model)
