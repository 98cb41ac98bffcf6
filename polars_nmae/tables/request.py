"""What `evaluate` and `compare` share: rows in, scored segments out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import listed
from polars_nmae.core.metric import Metric
from polars_nmae.tables.arguments import Columns, as_list, plain_names
from polars_nmae.tables.binding import Keys, bind
from polars_nmae.tables.grouping import Grouping, Subtotals
from polars_nmae.tables.history import History
from polars_nmae.tables.parts import Parts
from polars_nmae.tables.scores import Score
from polars_nmae.tables.segments import score_segments
from polars_nmae.tables.sums import require_summable, summed


@dataclass(frozen=True)
class Request:
    parts: Parts
    grouping: Grouping
    average_over: list[str]
    cluster: list[str]

    @classmethod
    def of_rows(
        cls,
        data: Any,
        actual: Input,
        pred: Columns,
        metrics: Sequence[Metric],
        *,
        by: Columns | None,
        weight: Input | None,
        sum_to: Columns | None,
        average_over: Columns | None,
        history: History | None,
        cluster: Columns | None,
        subtotals: Subtotals = None,
        common_rows: bool = False,
    ) -> "Request":
        units = {"sum_to": sum_to, "average_over": average_over, "cluster": cluster}
        panel, keys = bind(
            data,
            actual,
            pred,
            metrics,
            by=by,
            units=units,
            weight=weight,
            common_rows=common_rows,
            history=history,
        )
        grouping = Grouping.of(keys.by, subtotals)
        if summed_keys := keys.unit_columns["sum_to"]:
            require_summable(panel, metrics)
            whole = list(dict.fromkeys([*summed_keys, *keys.unit_columns["average_over"]]))
            panel, grouping = summed(panel, grouping, whole)
        return cls.of(panel, grouping, keys)

    @classmethod
    def of(cls, parts: Parts, grouping: Grouping, keys: Keys) -> "Request":
        columns = keys.unit_columns
        role = "average_over" if columns["average_over"] else "sum_to"
        if columns.get(role) and (splitting := set(columns["cluster"]) - set(columns[role])):
            names = [name.partition(":")[2] for name in sorted(splitting)]
            raise ValueError(
                f"{listed(names)} would cut through the groups of {role}; add it to {role}, "
                "which changes nothing if each group lies within one cluster"
            )
        return cls(parts, grouping, columns["average_over"], columns["cluster"])

    def score(self, scores: Sequence[Score]) -> pl.LazyFrame:
        return score_segments(
            self.parts, scores, self.grouping, average_over=self.average_over, cluster=self.cluster
        )


def default_cluster(
    cluster: Columns | None,
    history: History | None,
    sum_to: Columns | None,
    average_over: Columns | None,
) -> Columns | None:
    """A history's series, unless summed or averaged groups mix several of them."""
    if cluster is not None or not isinstance(history, History) or not history.series:
        return cluster
    groups = average_over if as_list(average_over) else sum_to
    mixes_series = as_list(groups) and not plain_names(groups) >= set(history.series)
    return None if mixes_series else history.series
