"""Where a model does worse than elsewhere, or than the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_nmae.analyses.comparison import comparison_table
from polars_nmae.analyses.worst.table import worst_table
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.segments import GROUPING, users_name
from polars_nmae.plot.labels import texts

_MOST_LISTED = 10


@dataclass(frozen=True, eq=False)
class Failures:
    model: str
    table: pl.DataFrame | None = None
    """From `worst_segments`, with each segment also `in_words`."""
    why_not: str | None = None
    """Why there is no table."""

    def proven(self, alpha: float) -> list[dict[str, Any]]:
        if self.table is None:
            return []
        return self.table.filter(pl.col("p_adjusted") < alpha).head(_MOST_LISTED).to_dicts()


def search(bound: Bound, time: str | None) -> Failures:
    """For the first prediction, over the keys and the column `time`."""
    model, columns = bound.preds[0], (*bound.segments.finest, time)
    over = {users_name(column): column for column in columns if column}
    is_searchable = bound.has_rows and not (bound.sum_to or bound.average_over)
    if not is_searchable and bound.baseline is not None and bound.segments.keys:
        return Failures(model, _worse_by_one_key(bound, bound.segments.keys))
    if not over:
        return Failures(model, why_not="No keys were given to search.")
    if not is_searchable:
        kind = "sums or averages" if bound.has_rows else "a summary"
        return Failures(
            model, why_not=f"The search needs single rows, and these scores are of {kind}."
        )
    try:
        return Failures(model, bound.collect(worst_table(bound, list(over.values()))))
    except (ValueError, TypeError) as reason:
        return Failures(model, why_not=f"No search was possible: {reason}.")


def _worse_by_one_key(bound: Bound, keys: Sequence[str]) -> pl.DataFrame:
    """Without single rows, each value of each key is tested."""
    tests = bound.collect(comparison_table(bound.by(keys, keys)))
    in_words = pl.coalesce(
        pl.when(pl.col(GROUPING) == key).then(pl.lit(f"{key} = ") + texts(tests[key]))
        for key in keys
    )
    worse = tests.with_columns(in_words=in_words).filter(pl.col("difference") > 0)
    return worse.sort(pl.col("difference") * pl.col("n"), descending=True)
