"""The statistics that a summary has stored, as a source of scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from polars_nmae.core.algebra import null_if
from polars_nmae.core.columns import literal_column
from polars_nmae.core.metric import Metric
from polars_nmae.core.statistics import Count, Statistic, derived_among, taken_among
from polars_nmae.core.trace import Inputs, Trace, trace_of
from polars_nmae.engine.rows import Wanted, row_counts
from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, PRED, Segments, aggregate

BATCH = "polars_nmae_batch"
"""In a summary, which call of `summarize` a cell came from."""
LACKING = "n_lacking_"
"""Before a statistic's name: the count of the scored rows whose batch did not store it."""


@dataclass(frozen=True, eq=False)
class StoredSource:
    frame: pl.LazyFrame
    """A row for each batch, keys and prediction (an Enum), with a column for each statistic."""
    preds: list[str]
    keys: Sequence[str]
    stored: frozenset[str]
    """The names of its statistics."""
    metrics: Mapping[str, Metric]
    actual: str
    weight: str | None
    common_rows: bool
    height: int | None

    def trace(self, metric: Metric, pred: str | None = None) -> Trace:
        """The same for every prediction, since each has its own rows of the frame."""
        trace = trace_of(metric, Inputs.placeholders(metric, weighted=self.weight is not None))
        counts = (Count(trace.scope, LACKING + s.key) for s in trace.statistics.values())
        if not (lacking := {count.name: count for count in counts if count.name in self.stored}):
            return trace
        score = null_if(pl.sum_horizontal(list(lacking)) > 0, trace.score)
        return replace(
            trace, statistics=trace.statistics | lacking, score=score, lacking=(*lacking,)
        )

    def can_score(self, metric: Metric) -> bool:
        return self.stored.issuperset(taken_among(self.trace(metric).statistics))

    def has_actual(self) -> pl.Expr:
        return pl.col(ALL_ROWS) > pl.col(NO_ACTUAL)

    def row_counts(self, pred: str) -> list[Statistic]:
        return row_counts(
            Inputs.placeholders(None, weighted=self.weight is not None).complete_rows()
        )

    def only(self, preds: Sequence[str]) -> Self:
        renumbered = pl.col(PRED).cast(pl.String).cast(pl.Enum(preds), strict=False)
        kept = self.frame.with_columns(renumbered).drop_nulls(PRED)
        return replace(self, frame=kept, preds=list(preds))

    def statistics(
        self, wanted: Wanted, segments: Segments, units: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """A sorted row for each segment, value of `units` and prediction that has a cell there.

        A statistic that was not stored is left out.
        """
        within = [*units, PRED]
        merges = {name: s.merge() for name, s in wanted[0].items() if name in self.stored}
        cells = aggregate(self.frame, [*segments.finest, *within], merges)
        table = segments.sorted(segments.merged(cells, within, merges), within)
        return table.with_columns(**derived_among(wanted[0]))


class Stored(ABC):
    """The base of `Summary`, by which the engine knows one."""

    @abstractmethod
    def _source(self) -> StoredSource:
        """Its cells, with the keys under their own names."""


def refuse_if_rows_matter(keys: pl.DataFrame, exprs: Iterable[pl.Expr]) -> None:
    """Refuse a mean, a median or a rank of a summary's keys, which would count cells, not rows.

    To find one, the least and then the greatest key is repeated many times, which changes it.
    """
    for expr in (e.meta.undo_aliases() for e in exprs if isinstance(e, pl.Expr)):
        names = list(dict.fromkeys(expr.meta.root_names()))
        if not names or keys.is_empty() or expr.meta.is_column_selection():
            continue
        used = keys[names].unique().sort(map(literal_column, names), nulls_last=True)
        for end in (0, -1):
            repeated = pl.concat([used, used[[end] * max(used.height, 1000)]])
            if not repeated.select(expr).head(used.height).equals(used.select(expr)):
                raise ValueError(
                    f"{expr} depends on how many rows each key has, and a summary has no rows; "
                    "use a fixed value, .min() or .max() in place of a mean, a median or a rank"
                )
