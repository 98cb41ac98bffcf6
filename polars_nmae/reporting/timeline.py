"""The scores per period, and what moved in the latest one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.analyses.changes import change_outputs, change_table
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.rows import RowSource
from polars_nmae.engine.segments import key_column, users_name
from polars_nmae.metrics import Bias
from polars_nmae.reporting.bins import bins_of
from polars_nmae.reporting.levels import column_of, table_of

PERIOD = "period"
_OURS = "polars_nmae_period"
_MOST_PERIODS = 120


@dataclass(frozen=True, eq=False)
class Timeline:
    time: str
    width: str | None
    """Such as "week"; None where each time is a period."""
    scores: pl.DataFrame
    """By `period`, with the leading metric as `score`, and `bias` where it is known."""
    key: str | None
    """What `split` and `change` are broken down by."""
    split: pl.DataFrame | None
    """For the first model, by the time, under its own name, and the key."""
    change: pl.DataFrame | None
    """The latest period against all before."""


def timeline(bound: Bound, column: str, keys: Sequence[str], *, with_bias: bool) -> Timeline:
    """`column` is the time, and `keys` are those that are fit to break the periods down."""
    time, [metric], best = users_name(column), bound.metrics.values(), bound.preds[0]
    taken = {"", time, *(name for name, *_ in change_outputs(bound))}
    key = next((key for key in keys if key not in taken), None)
    source = bound.source
    bins, period = bins_of(column_of(bound, column), _MOST_PERIODS), pl.col(key_column(_OURS))
    starts = bins.start(pl.col(column)).alias(key_column(_OURS))
    bound = bound.on(source.frame.with_columns(starts))
    has_bias = with_bias and (isinstance(source, RowSource) or source.can_score(Bias()))
    bias = {"bias": Bias()} if has_bias else {}
    by_period = replace(bound.by([_OURS]), metrics={"score": metric, **bias})
    scores = table_of(by_period, bound.ci).rename({_OURS: PERIOD})

    split = change = None
    if (periods := with_actuals(scores)).len() > 1:
        latest = pl.lit(periods.tail(1)).first()
        levels = bound.by([key], "rollup") if key else bound.by([])
        change = bound.collect(change_table(levels, period < latest, period == latest))
        if key is not None:
            split = table_of(bound.only([best]).by([_OURS, key])).rename({_OURS: time})
    return Timeline(time, bins.width, scores, key, split, change)


def with_actuals(scores: pl.DataFrame) -> pl.Series:
    """The periods that could be scored. A model that has stopped must not hide the latest."""
    has_actuals = pl.col("n") + pl.col("n_missing") > pl.col("n_missing_actual")
    return scores.filter(has_actuals)[PERIOD].drop_nulls().unique().sort()
