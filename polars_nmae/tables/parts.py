"""Where a table's statistics come from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import polars as pl

from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, placeholder_scope
from polars_nmae.core.statistics import Statistic, scored_count
from polars_nmae.tables.grouping import Grouping
from polars_nmae.tables.scores import Score, row_counts, statistics_of


class Parts(ABC):
    """Rows, a stored summary, or groups already scored."""

    already_grouped = True
    """Whether `cells` gives one row per value of `by`, rather than rows still to be merged."""

    def __init__(self, *, weighted: bool) -> None:
        self.weighted = weighted
        self._traces: dict[str, Trace] = {}

    @abstractmethod
    def cells(self, scores: Sequence[Score], by: Sequence[str], *, sort: bool) -> pl.LazyFrame:
        """The columns `by`, the prediction's name and each mergeable statistic."""

    def unmergeable(
        self, scores: Sequence[Score], grouping: Grouping, units: Sequence[str]
    ) -> pl.LazyFrame:
        """The other statistics, for each segment and prediction."""
        raise ValueError("these scores need the rows, which are not at hand")

    def reusable(self) -> "Parts":
        """The same parts, fit to be read more than once."""
        return self

    def scope(self, score: Score) -> Scope:
        return placeholder_scope(score.metric, weighted=self.weighted)

    def counts(self, scores: Sequence[Score]) -> list[Statistic]:
        roles = ["actual", "pred", *(["weight"] if self.weighted else [])]
        return row_counts(Scope.of_complete_rows({role: pl.col(role) for role in roles}))

    def scored_rows(self, score: Score) -> pl.Expr:
        return scored_count(self.trace(score).scope).column

    def trace(self, score: Score) -> Trace:
        known = self._traces.get(score.label)
        if known is None or known.metric is not score.metric:
            known = self._traces[score.label] = Trace.of(score.metric, self.scope(score))
        return known

    def statistics(self, scores: Sequence[Score]) -> dict[str, Statistic]:
        return statistics_of(scores, self.counts(scores), self.trace)
