"""`rank`: which of many models."""

from functools import partial
from itertools import combinations
from typing import Any, Unpack, overload

import polars as pl

from polars_nmae.analyses.options import TableOptions
from polars_nmae.analyses.pairs import loss_metric, pair_table
from polars_nmae.core.algebra import over
from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_fraction
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.core.scoring import Score
from polars_nmae.engine import ALL_ROWS, PRED, Bound, Subtotals, bind
from polars_nmae.inputs import Columns, History, StorageOptions
from polars_nmae.uncertainty import n_units

MAX_MODELS = 200
# Each pair takes several columns of working memory, so many pairs take several scans.
_PAIRS_PER_SCAN = 50


class _Options(TableOptions, total=False):
    metric: str | Metric
    baseline: Input | None
    ci: float


@overload
def rank(  # type: ignore[overload-overlap]
    data: pl.LazyFrame, actual: str | pl.Expr, pred: Columns, **options: Unpack[_Options]
) -> pl.LazyFrame: ...
@overload
def rank(
    data: object,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
def rank(
    data: Any,
    actual: str | pl.Expr | None = None,
    pred: Columns | None = None,
    *,
    metric: str | Metric = "mae",
    baseline: Input | None = None,
    by: Columns | None = None,
    subtotals: Subtotals = None,
    weight: Input | None = None,
    sum_to: Columns | None = None,
    average_over: Columns | None = None,
    history: History | None = None,
    ci: float = 0.95,
    cluster: Columns | None = None,
    time: str | pl.Expr | None = None,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Rank many models per segment, and say which of them may be the best.

    Each pair of models is compared on the rows that the two share, so that no model gains by
    skipping hard rows.

    Parameters
    ----------
    data, actual, pred, by, subtotals, weight, sum_to, average_over, history, cluster, time, storage_options
        As in `evaluate`.
    metric
        A loss metric, such as "mae", "nmae", "rmse" or "mase". Bias, R² and medians are not.
    baseline
        A prediction to rank with the others, and to give a `relative` of 1.
    ci
        The confidence level: the chance that the truly best model is among the contenders.

    Returns
    -------
    The keys, `pred`, `rank`, `n`, `n_missing`, `score` (on the model's own rows), `relative` (the
    geometric mean of its score over each model's), `win_rate`, `contender` (whether no model
    beats it by more than chance) and `n_units`. The best of each segment comes first.

    Examples
    --------
    >>> rows = {"y": [0, 0, 0, 0], "a": [1, 2, 1, 4], "b": [8, 9, 9, 12], "c": [2, 1, 3, None]}
    >>> pn.rank(rows, "y", ["a", "b", "c"]).select("pred", "rank", "score", "contender").rows()
    [('a', 1, 2.0, True), ('c', 2, 2.0, True), ('b', 3, 9.5, False)]
    """
    require_fraction("ci", ci)
    bound = bind(
        data,
        actual,
        pred,
        {"": metric},
        baseline=baseline,
        by=by,
        subtotals=subtotals,
        weight=weight,
        sum_to=sum_to,
        average_over=average_over,
        history=history,
        cluster=cluster,
        time=time,
        storage_options=storage_options,
    )
    models = len(bound.preds)
    require(0 < models <= MAX_MODELS, "the number of predictions", models, f"1 to {MAX_MODELS}")
    return bound.result(partial(ranking_table, ci=ci))


def ranking_table(bound: Bound, ci: float) -> pl.LazyFrame:
    metric, keys = loss_metric(bound, "rank"), bound.segments.columns
    bound = bound.reusable().with_units(for_tests=True)
    own = Score("own", metric)

    per_segment = partial(over, keys=keys)

    records = (
        _duels(bound, metric, ci)
        .group_by(*keys, PRED)
        .agg(
            log_relative=pl.col("log_ratio").sum() / (pl.len() + 1),
            win_rate=pl.col("wins").mean(),
            p_beaten=pl.col("p_beaten").min(),
            n_units=pl.col("n_units").min(),
        )
    )
    table = bound.scores([own]).join(
        records, on=[*keys, PRED], how="left", nulls_equal=True, maintain_order="left"
    )
    has_score = own.column().is_finite().fill_null(False)
    relative: pl.Expr = pl.when(has_score).then(pl.col("log_relative").fill_null(0).exp())
    rivals = per_segment(has_score.sum()) - 1
    contender = has_score & ~(pl.col("p_beaten") * rivals < 1 - ci).fill_null(False)
    # Rounded, so that equal models tie. Beside a perfect model, all others are relatively ∞.
    merit = pl.struct(
        out=~contender,
        relative=relative.round_sig_figs(12).fill_null(float("nan")),
        score=pl.when(relative.is_infinite()).then(own.column()).otherwise(0),
    )
    if bound.baseline is not None:
        is_unit = (pl.col(PRED) == bound.baseline) & (relative > 0) & relative.is_finite()
        relative /= per_segment(pl.when(is_unit).then(relative).max())
    table = table.with_columns(
        rank=per_segment(merit.rank("min")).cast(pl.Int64), relative=relative, contender=contender
    )
    outputs = [
        pl.col("rank"),
        own.column("n").alias("n"),
        (pl.col(ALL_ROWS) - own.column("n")).alias("n_missing"),
        own.column().alias("score"),
        *map(pl.col, ["relative", "win_rate", "contender", "n_units"]),
    ]
    return bound.segments.present(table.sort(*keys, "rank", PRED, nulls_last=True), outputs)


def _duels(bound: Bound, metric: LossMetric, ci: float) -> pl.LazyFrame:
    """For each segment, two rows for each pair that has scores: one as seen from either side."""
    # A lone model meets itself, which gives the table its columns and is then dropped.
    pairs = list(combinations(bound.preds, 2)) or [(bound.preds[0],) * 2]
    names, sides = pl.Enum(bound.preds), []
    for start in range(0, len(pairs), _PAIRS_PER_SCAN):
        batch = pairs[start : start + _PAIRS_PER_SCAN]
        numbered = {str(number): pair for number, pair in enumerate(batch)}
        table, ours, theirs, test = pair_table(bound, numbered, metric, ci)
        a, b = ours.column(), theirs.column()
        duels = table.filter(a.is_finite(), b.is_finite(), len(bound.preds) > 1).select(
            *bound.segments.columns,
            PRED,
            n_units([test]),
            log_ratio=pl.when(a == b).then(0.0).otherwise((a / b).log()),
            lead=test.column("wins") - 0.5,
            statistic=test.column("statistic"),
            p_value=test.column("p_value").fill_nan(None),
        )
        found = bound.source.collect(duels).lazy()
        for sign, models in zip((1, -1), zip(*batch, strict=True), strict=True):
            side = found.with_columns(
                pl.lit(pl.Series(models, dtype=names))
                .gather(pl.col(PRED).to_physical())
                .alias(PRED),
                log_ratio=sign * pl.col("log_ratio"),
                wins=0.5 + sign * pl.col("lead"),
                p_beaten=pl.when(sign * pl.col("statistic") > 0).then(pl.col("p_value") / 2),
            )
            sides.append(side)
    return pl.concat(sides)
