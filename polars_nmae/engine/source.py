"""Where statistics come from: rows, or cells that already hold them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Count, Statistic, scored_count
from polars_nmae.engine.segments import Segments
from polars_nmae.inputs import collect
from polars_nmae.uncertainty import Units

if TYPE_CHECKING:
    from polars_nmae.engine.rows import RowSource

ALL_ROWS = "n_rows"
SCORED_ROWS = "n"
NO_ACTUAL = "n_missing_actual"
BASELINE = "baseline:"
"""Starts the roles and statistics of the second prediction of a pair."""
BATCH = "polars_nmae_batch"
"""In a summary, which call of `summarize` a cell came from."""

Needs: TypeAlias = Callable[[Callable[[Metric], Trace]], Iterable[Statistic]]
"""Lists the statistics wanted of one prediction, given the traces of metrics for it."""


class Source(ABC):
    @property
    @abstractmethod
    def preds(self) -> list[str]: ...

    @property
    @abstractmethod
    def schema(self) -> pl.Schema: ...

    @abstractmethod
    def trace(self, metric: Metric) -> Trace:
        """A trace that reads the columns which `statistics` gives."""

    def can_score(self, metric: Metric) -> bool:
        """Cells can only if they hold the metric's statistics."""
        return self.has_rows or self.trace(metric).statistics.keys() <= self.schema.keys()

    def statistics(
        self, needs: Needs, segments: Segments, units: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """The counts and the statistics needed, sorted by segment, `units` and prediction.

        With `units`, a statistic that cannot be merged is given as the sum of its rows' terms.
        """
        derived = {s.name: value for s in needs(self.trace) if (value := s.derived()) is not None}
        taken = self._take(
            lambda trace: (s for s in needs(trace) if s.name not in derived), segments, units
        )
        return taken.with_columns(**derived) if derived else taken

    @abstractmethod
    def _take(self, needs: Needs, segments: Segments, units: Sequence[str]) -> pl.LazyFrame: ...

    @abstractmethod
    def only(self, preds: Sequence[str]) -> Self: ...

    @abstractmethod
    def paired(self, pairs: Mapping[str, tuple[str, str]], metric: Metric) -> Self:
        """A source whose predictions are these pairs, each on the rows that its two share."""

    @abstractmethod
    def with_columns(self, *columns: pl.Expr) -> Self: ...

    @abstractmethod
    def filter(self, condition: pl.Expr) -> Self: ...

    @abstractmethod
    def emptied(self) -> Self: ...

    @property
    def has_rows(self) -> bool:
        return False

    @abstractmethod
    def column(self, name: str) -> pl.Series: ...

    @abstractmethod
    def count(self) -> int:
        """The number of rows, whether they can be scored or not."""

    def as_rows(self, purpose: str) -> "RowSource":
        raise ValueError(f"{purpose} needs single rows, which a summary does not keep")

    def prepared(self, units: Units, keys: Sequence[str] | None) -> tuple[Self, Units]:
        """With the columns that `units` need. `keys` are given for a test, which uses blocks."""
        return self, units

    def reusable(self) -> Self:
        """Fit to be read more than once."""
        return self

    def in_memory(self) -> Self:
        return self

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        return collect(query)


def row_counts(complete: Scope) -> list[Statistic]:
    no_actual = pl.lit(False) if complete.scored is None else complete.inputs["actual"].is_null()
    return [
        Count(complete, ALL_ROWS),
        scored_count(complete),
        Count(complete, NO_ACTUAL, no_actual),
    ]
