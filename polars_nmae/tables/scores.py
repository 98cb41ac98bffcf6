"""One score column of a table: the statistics that it needs, and the steps from them to it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import Trace, by_name
from polars_nmae.core.statistics import Count, Statistic, scored_count, total_weight

ALL_ROWS = "n_rows"
SCORED_ROWS = "n"
NO_ACTUAL = "n_missing_actual"


@dataclass(frozen=True)
class Score:
    label: str
    metric: Metric

    def name(self, part: str = "score") -> str:
        return f"{part}:{self.label}"

    def column(self, part: str = "score") -> pl.Expr:
        return pl.col(self.name(part))

    def statistics(self, trace: Trace) -> Iterable[Statistic]:
        yield from trace.statistics.values()
        yield scored_count(trace.scope)
        yield total_weight(trace.scope)

    def steps(self, trace: Trace) -> list[dict[str, pl.Expr]]:
        """Columns to add to a table of statistics; each step may read those before it."""
        return [{self.name(): trace.score}]

    def with_metric(self, metric: Metric) -> Self:
        return replace(self, metric=metric)


def row_counts(complete: Scope) -> list[Statistic]:
    no_actual = pl.lit(False) if complete.scored is None else complete.inputs["actual"].is_null()
    return [
        Count(complete, ALL_ROWS),
        scored_count(complete),
        Count(complete, NO_ACTUAL, no_actual),
    ]


def statistics_of(
    scores: Sequence[Score], counts: Iterable[Statistic], trace_of: Callable[[Score], Trace]
) -> dict[str, Statistic]:
    return by_name([*counts, *(s for score in scores for s in score.statistics(trace_of(score)))])
