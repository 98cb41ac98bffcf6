"""From a history's seasonal pairs to scales, for single series and for their sums."""

from collections.abc import Sequence

import polars as pl

from polars_nmae.core.algebra import squared
from polars_nmae.inputs.seasons import ACTUAL, BEGUN, EARLIER, FOUND, RUN, SLOT, TIME
from polars_nmae.metrics.scaled import MASE_SCALE, MSSE_SCALE

SCALES = {MASE_SCALE: pl.Expr.abs, MSSE_SCALE: squared}
PAIRS = "n_pairs"
LAST = "history:last"
"""The latest time whose value a scale may hold."""


def summed_pairs(pairs: pl.LazyFrame, sums_of_runs: pl.LazyFrame) -> pl.LazyFrame:
    """The pairs of each "sum" of runs. A series counts at the times where it has both values.

    A gap in one series, or its launch, therefore does not pass for a jump in the sum.
    """
    is_paired = pl.col(ACTUAL).is_not_null() & pl.col(EARLIER).is_not_null()
    totals = (
        pairs.join(sums_of_runs, on=RUN)
        .group_by(pl.col("sum").alias(RUN), SLOT)
        .agg(
            pl.when(is_paired).then(pl.col(ACTUAL, EARLIER)).sum(),
            pl.selectors.by_name(TIME, FOUND, BEGUN, require_all=False).max(),
            paired=is_paired.any(),
        )
    )
    return totals.with_columns(pl.when("paired").then(pl.col(ACTUAL, EARLIER))).sort(RUN, TIME)


def scales_of(
    pairs: pl.LazyFrame,
    names: Sequence[str],
    *,
    rounding: float,
    skip_zeros: bool,
    stretch: pl.Expr | None,
) -> pl.LazyFrame:
    """A row for each run or each `stretch` of it, with what was known by its last time."""
    change = pl.col(ACTUAL) - pl.col(EARLIER)
    if rounding:
        is_noise = change.abs() - rounding * pl.col(ACTUAL).abs() <= 0
        change = pl.when(is_noise).then(0.0).otherwise(change)
    if skip_zeros:
        # A sum has begun once any of its series has, even if that one then has a gap.
        change = pl.when(pl.col(BEGUN).fill_null(False).cum_max().over(RUN)).then(change)
    terms = {name: SCALES[name](pl.col("change")).fill_null(0) for name in names} | {
        PAIRS: pl.col("change").is_not_null().cast(pl.Int32),
        "surplus": (2 * pl.col(FOUND).cast(pl.Int32) - 1).fill_null(0),
    }
    last = pl.when(pl.col(ACTUAL).is_not_null()).then(TIME).alias(LAST)
    rows = pairs.with_columns(change=change).select(RUN, TIME, last, **terms)
    keys = [] if stretch is None else [stretch.alias("stretch")]
    totals = rows.group_by(RUN, *keys).agg(pl.col(*terms).sum(), pl.col(TIME, LAST).max())
    if keys:
        so_far = pl.col(*terms).cum_sum().over(RUN), pl.col(LAST).forward_fill().over(RUN)
        totals = totals.sort(RUN, TIME).with_columns(so_far)
    # Where most rows lack a partner, the few pairs are strays.
    is_sound = (pl.col(PAIRS) > 0) & (pl.col("surplus") >= 0)
    means = (pl.when(is_sound).then(pl.col(name) / pl.col(PAIRS)) for name in names)
    return totals.with_columns(*means, pl.col(PAIRS).cast(pl.Int64))
