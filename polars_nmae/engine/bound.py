"""The one object under every analysis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast, overload

import polars as pl

from polars_nmae.core.errors import require_distinct, require_fraction
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.engine.rows import RowSource
from polars_nmae.engine.segments import GROUPING, PRED, Segments, Subtotals
from polars_nmae.engine.stored import StoredSource
from polars_nmae.engine.sums import summed
from polars_nmae.engine.units import Units, in_blocks, pooled_times
from polars_nmae.inputs import History, collect
from polars_nmae.metrics.catalogue import METRICS

Source: TypeAlias = RowSource | StoredSource
Frame: TypeAlias = pl.DataFrame | pl.LazyFrame
Outputs: TypeAlias = Sequence[tuple[str, type[pl.DataType]]]
"""The name and dtype of each column of a table, after its keys and the prediction."""
_Rest = ParamSpec("_Rest")


class _Analysis(Protocol[_Rest]):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, data: pl.LazyFrame, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> pl.LazyFrame: ...
    @overload
    def __call__(self, data: object, *args: _Rest.args, **kwargs: _Rest.kwargs) -> pl.DataFrame: ...


def lazy_if_data_is(function: Callable[Concatenate[Any, _Rest], Frame]) -> _Analysis[_Rest]:
    """Tells type checkers that a LazyFrame gives a LazyFrame, and other data a DataFrame."""
    return cast(_Analysis[_Rest], function)


@dataclass(frozen=True, eq=False)
class Bound:
    """Data with its predictions, metrics, keys and units, all checked and none of it read."""

    source: Source
    actual: str
    weight: str | None
    metrics: Mapping[str, Metric]
    segments: Segments
    units: Units
    ci: float | None
    sum_to: Sequence[str]
    average_over: Sequence[str]
    baseline: str | None
    """Which of the predictions is the baseline."""
    is_lazy: bool
    summed_history: History | None
    """A history that is to be summed as the rows are."""

    @property
    def preds(self) -> list[str]:
        return self.source.preds

    @property
    def metric(self) -> Metric:
        """For the analyses that take only one."""
        [metric] = self.metrics.values()
        return metric

    @property
    def confidence(self) -> float:
        """`ci`, for the analyses that cannot do without it."""
        require_fraction("ci", self.ci)  # type: ignore[arg-type]
        return float(self.ci or 0)

    @property
    def has_rows(self) -> bool:
        return isinstance(self.source, RowSource)

    def loss_metric(self, caller: str) -> LossMetric:
        if not isinstance(metric := self.metric, LossMetric):
            losses = ", ".join(name for name, cls in METRICS.items() if issubclass(cls, LossMetric))
            raise ValueError(
                f"{caller} cannot use {metric.label}, which is not built on a loss per row; "
                f"use one of {losses}"
            )
        if metric.direction != "lower":
            raise ValueError(f"{caller} takes a lower loss as better, but {metric.label} does not")
        return metric

    def rows(self, purpose: str) -> RowSource:
        if not isinstance(self.source, RowSource):
            raise ValueError(f"{purpose} needs single rows, which a summary does not keep")
        return self.source

    def by(self, keys: Sequence[str], subtotals: Subtotals = None) -> "Bound":
        return replace(self, segments=Segments.of(keys, subtotals))

    def only(self, preds: Sequence[str]) -> "Bound":
        return replace(self, source=self.source.only(preds))

    def on(self, frame: pl.LazyFrame) -> "Bound":
        """With the source's frame filtered, or given further columns."""
        return replace(self, source=replace(self.source, frame=frame))

    def in_memory(self) -> "Bound":
        source = self.source.in_memory() if isinstance(self.source, RowSource) else self.source
        return replace(self, source=source, is_lazy=False)

    def with_units(self, *, for_tests: bool) -> "Bound":
        """Ready for intervals, or for tests. This may read the keys and the time."""
        frame, units, height = self.source.frame, self.units, self.source.height
        if not self.has_rows:
            return self
        if units.is_assumed and units.are_rows and for_tests and not self.sum_to:
            frame, units = in_blocks(frame, self.segments.finest, height)
        else:
            frame, units = pooled_times(frame, units, height)
        return replace(self.on(frame), units=units)

    def summed(self) -> "Bound":
        """With `sum_to` done, so that the source's rows are the sums of each level."""
        if not self.sum_to:
            return self
        groups = list(dict.fromkeys([*self.sum_to, *self.average_over]))
        source = summed(self.rows("sum_to"), self.segments, groups, self.summed_history)
        return replace(self, source=source, segments=self.segments.flat())

    def collect(self, query: Frame) -> pl.DataFrame:
        return query if isinstance(query, pl.DataFrame) else collect(query, self.source.height)

    def result(self, outputs: Outputs, table: Callable[[], Frame], *, reads: bool = True) -> Frame:
        """The table of an analysis: collected, or for lazy data not yet begun.

        `table` may read the data, unless `reads` says that it only builds a query.
        """
        segments, keys = self.segments, self.segments.keys
        labels = [PRED] if segments.levels is None else [GROUPING, PRED]
        advice = "rename the key with .alias(), or the metric with metrics={'name': metric}"
        require_distinct("output columns", [*keys, *labels, *(n for n, _ in outputs)], advice)
        if not self.is_lazy:
            return self.collect(table())
        if not reads:
            return table()
        known = self.source.frame.collect_schema()
        schema = {key: known[column] for key, column in zip(keys, segments.finest, strict=True)}
        declared: dict[str, Any] = {**schema, **dict.fromkeys(labels, pl.String), **dict(outputs)}
        return pl.defer(lambda: self.collect(table()), schema=declared)
