"""The rows to score, and the one scan that takes every prediction's statistics from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, by_name, inputs_suffix, narrowed
from polars_nmae.core.statistics import Statistic
from polars_nmae.engine.segments import PRED, Segments, aggregate
from polars_nmae.engine.source import BASELINE, Needs, Source, row_counts
from polars_nmae.inputs import collect, reusable
from polars_nmae.uncertainty import Units, in_blocks, pooled_times

ABSENT = "input:absent"
"""Stands for a column, such as a quantile, that a model does not have."""


@dataclass(frozen=True)
class Model:
    """The columns behind one prediction."""

    inputs: Mapping[str, Mapping[str, str]]
    """For each metric's `inputs_suffix`, the column that plays each role."""
    tallies: Mapping[str, str] = field(default_factory=dict)
    """Counts that a column holds, because each row stands for several."""


@dataclass(frozen=True, eq=False)
class RowSource(Source):
    rows: pl.LazyFrame
    models: Mapping[str, Model]
    weight_name: str | None = None
    height: int | None = None
    never_null: frozenset[str] = frozenset()
    rounding: Mapping[str, float] = field(default_factory=dict)
    """For each input column, `rounding_of` the dtype that it came in."""

    @property
    def preds(self) -> list[str]:
        return list(self.models)

    @property
    def schema(self) -> pl.Schema:
        return self.rows.collect_schema()

    def complete_rows(self, pred: str, suffix: str = "") -> Scope:
        if (pred, suffix) not in self._scopes:
            columns = self.models[pred].inputs[suffix]
            self._scopes[pred, suffix] = Scope.of_complete_rows(
                {role: pl.col(name) for role, name in columns.items()},
                never_null=[role for role, name in columns.items() if name in self.never_null],
                suffix=suffix,
                weight_name=self.weight_name or "",
                is_countable=self.height is not None,
            )
        return self._scopes[pred, suffix]

    def trace(self, metric: Metric, pred: str | None = None) -> Trace:
        pred = self.preds[0] if pred is None else pred
        if (key := (pred, id(metric))) not in self._traces:
            complete = self.complete_rows(pred, inputs_suffix(metric))
            self._traces[key] = Trace.of(metric, narrowed(metric, complete))
        return self._traces[key]

    def _take(self, needs: Needs, segments: Segments, units: Sequence[str]) -> pl.LazyFrame:
        wide = _Wide()
        for pred, model in self.models.items():
            counts = row_counts(self.complete_rows(pred))
            wide.add(by_name([*counts, *needs(partial(self.trace, pred=pred))]), model.tallies)
        # Uncached, a source fed from Python would split its rows between the two readers.
        rows = self.rows.cache() if wide.unmergeable else self.rows
        cells = aggregate(rows, [*segments.finest, *units], wide.aggregations)
        table = segments.merged(cells, units, wide.merges)
        order = [*segments.columns, *units]
        for apart in self._unmergeable(rows, wide.unmergeable, segments, units):
            table = (
                table.join(apart, order, "left", nulls_equal=True)
                if order
                else table.join(apart, how="cross")
            )
        # Merging and sorting move one row per cell here, rather than one per cell and model.
        return wide.stacked(
            table.sort(order, nulls_last=True) if order else table, order, self.preds
        )

    def _unmergeable(
        self,
        rows: pl.LazyFrame,
        statistics: Mapping[str, Statistic],
        segments: Segments,
        units: Sequence[str],
    ) -> Iterator[pl.LazyFrame]:
        """Tables of the statistics that must be taken from the rows anew for each level."""
        summed = {name: s for name, s in statistics.items() if units or s.is_sum_of_terms}
        ordered = {name: s.aggregate() for name, s in statistics.items() if name not in summed}

        def sums(keys: Sequence[str]) -> pl.LazyFrame:
            terms = rows.with_columns(s.row_terms(keys).alias(name) for name, s in summed.items())
            return aggregate(terms, [*keys, *units], {name: pl.col(name).sum() for name in summed})

        if summed:
            yield segments.each(sums, rows)
        if ordered:
            table = segments.each(lambda keys: aggregate(rows, keys, ordered), rows)
            # The streaming engine would hold a copy of the rows for each level, all at once.
            yield table if self.height is None else collect(table, height=0).lazy()

    def only(self, preds: Sequence[str]) -> Self:
        return replace(self, models={pred: self.models[pred] for pred in preds})

    def paired(self, pairs: Mapping[str, tuple[str, str]], metric: Metric) -> Self:
        def pair(ours: Model, theirs: Model) -> Model:
            def roles(suffix: str) -> dict[str, str]:
                others = theirs.inputs[suffix].items()
                own = {BASELINE + r: name for r, name in others if r not in ("actual", "weight")}
                return {**ours.inputs[suffix], **own}

            return Model({suffix: roles(suffix) for suffix in ours.inputs})

        models = {name: pair(self.models[a], self.models[b]) for name, (a, b) in pairs.items()}
        return replace(self, models=models)

    def on_common_rows(self) -> Self:
        """Each prediction is null where any of them lacks its point, or an input of the metric."""
        masks: dict[tuple[str, ...], str] = {}
        masked: dict[str, pl.Expr] = {}
        rounding = dict(self.rounding)
        inputs: dict[str, dict[str, Mapping[str, str]]] = {name: {} for name in self.models}
        for suffix in next(iter(self.models.values())).inputs:
            each = [model.inputs[suffix] for model in self.models.values()]
            roles = [r for r in each[0] if r == "pred" or len({c[r] for c in each}) > 1]
            own = {columns[role] for columns in each for role in roles}
            needed = tuple(sorted(own - self.never_null - {ABSENT}))
            for name, columns in zip(self.models, each, strict=True):
                inputs[name][suffix] = columns
                if needed:
                    mask = masks.setdefault(needed, f"common:{len(masks)}")
                    pred = f"{mask}:{columns['pred']}"
                    masked[pred] = pl.when(mask).then(columns["pred"])
                    rounding[pred] = rounding[columns["pred"]]
                    inputs[name][suffix] = {**columns, "pred": pred}
        tests = {
            mask: pl.all_horizontal(pl.col(needed).is_not_null()) for needed, mask in masks.items()
        }
        rows = self.rows.with_columns(**tests).with_columns(**masked)
        models = {name: Model(columns) for name, columns in inputs.items()}
        return replace(self, rows=rows, models=models, rounding=rounding)

    @property
    def has_rows(self) -> bool:
        return True

    def column(self, name: str) -> pl.Series:
        return self.collect(self.rows.select(name)).to_series()

    def count(self) -> int:
        return int(self.collect(self.rows.select(pl.len())).item())

    def as_rows(self, purpose: str) -> Self:
        return self

    def with_columns(self, *columns: pl.Expr) -> Self:
        return replace(self, rows=self.rows.with_columns(columns))

    def prepared(self, units: Units, keys: Sequence[str] | None) -> tuple[Self, Units]:
        if units.is_assumed and keys is not None:
            rows, units = in_blocks(reusable(self.rows), keys)
        elif units.time is not None:
            rows, units = pooled_times(reusable(self.rows), units)
        else:
            return self, units
        return replace(self, rows=rows), units

    def filter(self, condition: pl.Expr) -> Self:
        return replace(self, rows=self.rows.filter(condition))

    def emptied(self) -> Self:
        return replace(self, rows=self.rows.clear(), height=0)

    def reusable(self) -> Self:
        return replace(self, rows=reusable(self.rows))

    def in_memory(self) -> Self:
        rows = self.collect(self.rows)
        never_null = frozenset(column.name for column in rows if not column.has_nulls())
        return replace(self, rows=rows.lazy(), height=rows.height, never_null=never_null)

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        return collect(query, self.height)

    @cached_property
    def _scopes(self) -> dict[tuple[str, str], Scope]:
        return {}

    @cached_property
    def _traces(self) -> dict[tuple[str, int], Trace]:
        return {}


class _Wide:
    """A column for each statistic of each prediction. Equal ones, such as Σy, share a column."""

    def __init__(self) -> None:
        self.aggregations: dict[str, pl.Expr] = {}
        self.merges: dict[str, pl.Expr] = {}
        self.unmergeable: dict[str, Statistic] = {}
        self._columns: dict[object, str] = {}
        self._of_models: list[dict[str, str]] = []

    def add(self, statistics: Mapping[str, Statistic], tallies: Mapping[str, str]) -> None:
        columns, new = {}, []
        for name, statistic in statistics.items():
            expr = pl.col(tallies[name]).sum() if name in tallies else statistic.aggregate()
            fresh = f"{len(self._of_models)}:{name}"
            columns[name] = self._columns.setdefault(expr.meta, fresh)
            if columns[name] == fresh:
                new.append((fresh, statistic, expr))
        for column, statistic, expr in new:
            if statistic.mergeable:
                self.aggregations[column] = expr
                self.merges[column] = statistic.merge(lambda s: pl.col(columns[s.name]))
            else:
                self.unmergeable[column] = statistic
        self._of_models.append(columns)

    def stacked(self, table: pl.LazyFrame, keys: Sequence[str], preds: list[str]) -> pl.LazyFrame:
        """From a column per prediction and statistic to a row per prediction."""
        names, shared, own = pl.Enum(preds), [], {}
        for name in self._of_models[0]:
            each = [columns[name] for columns in self._of_models]
            if len(set(each)) == 1:
                shared.append(pl.col(each[0]).alias(name))
            else:
                own[name] = pl.concat_arr(each)
        if len(preds) == 1:
            return table.select(*keys, *shared, pl.lit(preds[0], names).alias(PRED))
        all_names = pl.lit(pl.Series([preds], dtype=pl.Array(names, len(preds)))).first()
        return table.select(*keys, *shared, all_names.alias(PRED), **own).explode(PRED, *own)
