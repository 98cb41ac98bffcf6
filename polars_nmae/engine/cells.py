"""Statistics that have already been taken: those of a summary, or of groups to be averaged."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, by_name, placeholder_scope
from polars_nmae.core.statistics import Statistic, scored_count, total_weight
from polars_nmae.engine.pairing import paired_cells
from polars_nmae.engine.segments import PRED, Segments, aggregate
from polars_nmae.engine.source import (
    ALL_ROWS,
    BASELINE,
    BATCH,
    NO_ACTUAL,
    SCORED_ROWS,
    Needs,
    Source,
    row_counts,
)
from polars_nmae.inputs import literal_column


class Stored(ABC):
    """What the engine needs of a summary."""

    @property
    @abstractmethod
    def keys(self) -> list[str]: ...

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]: ...

    @property
    @abstractmethod
    def actual(self) -> str: ...

    @property
    @abstractmethod
    def weight(self) -> str | None: ...

    @abstractmethod
    def _source(self) -> "CellSource":
        """Its cells, with the keys under their own names."""


@dataclass(frozen=True, eq=False)
class CellSource(Source):
    cells: pl.LazyFrame
    """Keys, the prediction as an Enum, and a column for each statistic."""
    weighted: bool
    stored: Sequence[str] = ()
    """The columns of statistics."""
    common_rows: bool = False
    is_paired: bool = False

    @property
    def preds(self) -> list[str]:
        return list(self.schema[PRED].categories)  # type: ignore[attr-defined]

    @property
    def schema(self) -> pl.Schema:
        return self.cells.collect_schema()

    def trace(self, metric: Metric) -> Trace:
        scope = placeholder_scope(metric, weighted=self.weighted)
        if self.is_paired:
            theirs = {
                BASELINE + role: pl.col(BASELINE + role) for role in ("pred", *metric.inputs())
            }
            scope = replace(scope, inputs={**scope.inputs, **theirs})
        return Trace.of(metric, scope)

    def needed(self, needs: Needs) -> dict[str, Statistic]:
        roles = ["actual", "pred", *(["weight"] if self.weighted else [])]
        counts = row_counts(Scope.of_complete_rows({role: pl.col(role) for role in roles}))
        return by_name([*counts, *needs(self.trace)])

    def _take(self, needs: Needs, segments: Segments, units: Sequence[str]) -> pl.LazyFrame:
        schema, within = self.schema, [*units, PRED]
        merges = {name: s.merge() for name, s in self.needed(needs).items() if name in schema}
        cells = aggregate(self.cells, [*segments.finest, *within], merges)
        return segments.merged(cells, within, merges).sort(
            *segments.columns, *within, nulls_last=True
        )

    def only(self, preds: Sequence[str]) -> Self:
        kept = self.cells.with_columns(
            pl.col(PRED).cast(pl.String).cast(pl.Enum(preds), strict=False)
        )
        return replace(self, cells=kept.drop_nulls(PRED))

    def paired(self, pairs: Mapping[str, tuple[str, str]], metric: Metric) -> Self:
        trace = self.trace(metric)
        count = scored_count(trace.scope).name
        wanted = {ALL_ROWS, NO_ACTUAL, SCORED_ROWS, count, total_weight(trace.scope).name}
        wanted |= {*trace.statistics, f"sum_error{trace.scope.suffix}"}
        cells = self.collect(self.cells.drop(name for name in self.stored if name not in wanted))
        kept = [name for name in self.stored if name in wanted]
        paired = paired_cells(cells, kept, pairs, count, common_rows=self.common_rows)
        return replace(self, cells=paired, is_paired=True)

    def with_columns(self, *columns: pl.Expr) -> Self:
        return replace(self, cells=self.cells.with_columns(columns))

    def filter(self, condition: pl.Expr) -> Self:
        return replace(self, cells=self.cells.filter(condition))

    def column(self, name: str) -> pl.Series:
        return self.collect(self.cells.select(name)).to_series()

    def count(self) -> int:
        # A model may be absent for some keys, so each counts by the model that has most.
        others = {*self.stored, PRED, BATCH}
        keys = [literal_column(name) for name in self.schema if name not in others]
        each = self.cells.group_by(*keys, PRED).agg(pl.sum(ALL_ROWS))
        most = each.group_by(keys or pl.lit(0)).agg(pl.max(ALL_ROWS))
        return int(self.collect(most)[ALL_ROWS].sum())

    def emptied(self) -> Self:
        return replace(self, cells=self.cells.clear())
