"""The one object under every analysis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import Score
from polars_nmae.engine.averages import averaged
from polars_nmae.engine.segments import Segments, Subtotals
from polars_nmae.engine.source import Source
from polars_nmae.engine.sums import summed
from polars_nmae.engine.tables import score_table
from polars_nmae.inputs import History
from polars_nmae.uncertainty import Units


@dataclass(frozen=True, eq=False)
class Bound:
    """Data with its predictions, metrics, keys and units, all checked and none of it read."""

    source: Source
    actual: str
    weight: str | None
    metrics: Mapping[str, Metric]
    segments: Segments
    units: Units
    sum_to: Sequence[str] = ()
    average_over: Sequence[str] = ()
    baseline: str | None = None
    """Which of the predictions is the baseline."""
    is_lazy: bool = False
    summed_history: History | None = None
    """A history that is to be summed as the rows are."""
    is_trial: bool = False
    """Whether its rows were taken away, to learn the schema of a lazy result."""

    @property
    def preds(self) -> list[str]:
        return self.source.preds

    def scores(self, scores: Sequence[Score]) -> pl.LazyFrame:
        """A sorted row for each segment and prediction, with the counts and each score's columns."""
        source, segments = self.source, self.segments
        units = list(dict.fromkeys(column for score in scores for column in score.unit_columns))
        if self.sum_to:
            groups = list(dict.fromkeys([*self.sum_to, *self.average_over]))
            source = summed(source.as_rows("sum_to"), segments, groups, self.summed_history)
            segments = segments.flat()
        if self.average_over:
            source, scores = averaged(source, segments, scores, self.average_over, units)
            segments = segments.flat()
        return score_table(source, segments, scores, units)

    def by(self, keys: Sequence[str], subtotals: Subtotals = None) -> "Bound":
        return replace(self, segments=Segments.of(keys, subtotals))

    def only(self, preds: Sequence[str]) -> "Bound":
        return replace(self, source=self.source.only(preds))

    def scoring(self, metrics: Mapping[str, Metric]) -> "Bound":
        return replace(self, metrics=metrics)

    def with_columns(self, *columns: pl.Expr) -> "Bound":
        return replace(self, source=self.source.with_columns(*columns))

    def paired(self, pairs: Mapping[str, tuple[str, str]]) -> "Bound":
        """Its predictions are then these pairs, each on the rows that its two share."""
        [metric] = self.metrics.values()
        return replace(self, source=self.source.paired(pairs, metric))

    def reusable(self) -> "Bound":
        return replace(self, source=self.source.reusable())

    def in_memory(self) -> "Bound":
        return replace(self, source=self.source.in_memory(), is_lazy=False)

    def with_units(self, *, for_tests: bool) -> "Bound":
        """Ready for intervals, or for tests. This may read the keys and the time."""
        use_blocks = for_tests and not self.sum_to  # sums come in no order
        keys = self.segments.finest if use_blocks else None
        source, units = self.source.prepared(self.units, keys)
        return replace(self, source=source, units=units)

    def result(
        self, recipe: Callable[["Bound"], pl.LazyFrame], *, reads: bool = True
    ) -> pl.DataFrame | pl.LazyFrame:
        """The table of an analysis: collected, or for lazy data not yet begun.

        A recipe that `reads` data as it goes is put off, after a trial on no rows for its schema.
        """
        if not self.is_lazy:
            return self.source.collect(recipe(self))
        if not reads and self.summed_history is None:
            return recipe(self)
        schema = recipe(replace(self, source=self.source.emptied(), is_trial=True)).collect_schema()
        return pl.defer(lambda: self.source.collect(recipe(self)), schema=schema)
