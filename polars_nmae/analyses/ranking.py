"""`rank`: which of many models."""

from itertools import combinations_with_replacement
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require
from polars_nmae.core.metric import Metric
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, Outputs, lazy_if_data_is
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import (
    Subtotals,
)
from polars_nmae.inputs import Columns, History, StorageOptions

MAX_MODELS = 200
_OUTPUTS: Outputs = [
    *((name, pl.Int64) for name in ("rank", "n", "n_missing")),
    *((name, pl.Float64) for name in ("score", "relative", "win_rate")),
    ("contender", pl.Boolean),
    ("n_units", pl.Float64),
]


@lazy_if_data_is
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
    return ranking_table(bind(data, actual, pred, {"": metric}, Options.among(locals())))


def ranking_table(bound: Bound) -> Frame:
    models = len(bound.preds)
    require(0 < models <= MAX_MODELS, "the number of predictions", models, f"1 to {MAX_MODELS}")
    bound.loss_metric("rank")
    return bound.result(_OUTPUTS, lambda: _table(bound))


def _table(bound: Bound) -> pl.DataFrame:
    import numpy as np

    from polars_nmae.engine.cells import to_table
    from polars_nmae.engine.estimates import rounded_units
    from polars_nmae.engine.pairs import PairTests, pair_tests
    from polars_nmae.uncertainty.significance import Test
    from polars_nmae.uncertainty.standings import standings

    # Each model also meets itself, which gives its score on its own rows.
    pairs = list(combinations_with_replacement(range(len(bound.preds)), 2))
    keys, test = pair_tests(bound, pairs)
    if not (test.rows.size or bound.segments.columns or bound.average_over):
        # Without a row, the total still lists the models, as in `evaluate`.
        test = PairTests._make(np.zeros((len(pairs), 1), values.dtype) for values in test)
    first, second = np.array(pairs).T
    own = first == second

    def matrix(ours: Any, theirs: Any, known: Any) -> Any:
        """Model × rival × segment, from a value as each side of a pair sees it."""
        values = np.empty((own.sum(), own.sum(), ours.shape[1]))
        values[second, first] = np.where(known, theirs, np.nan)
        values[first, second] = np.where(known, ours, np.nan)
        return values

    p_beaten = (Test(sign * test.statistic, test.p_value).p_above for sign in (1, -1))
    found = standings(
        matrix(test.ours, test.theirs, test.has_scores),
        matrix(test.win_rate, 1 - test.win_rate, test.has_scores),
        matrix(next(p_beaten), next(p_beaten), test.has_test),
        matrix(test.units, test.units, test.has_scores),
        bound.confidence,
        None if bound.baseline is None else bound.preds.index(bound.baseline),
    )
    values = [
        found.rank,
        test.rows[own],
        (test.all_rows - test.rows)[own],
        (test.ours[own], test.has_scores[own]),
        (found.relative, found.has_relative),
        (found.win_rate, ~np.isnan(found.win_rate)),
        found.contender,
        rounded_units(found.units),
    ]
    segments = np.arange(found.order.shape[1])
    order = (found.order * len(segments) + segments).T.ravel()
    return to_table(bound, keys, bound.preds, test.all_rows[own], _OUTPUTS, values, order)
