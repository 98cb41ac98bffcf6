"""The table of `compare`: each model against a baseline."""

from functools import partial

import numpy as np
import polars as pl

from polars_nmae.analyses.margins import verdict_columns, verdict_outputs
from polars_nmae.core.metric import LossMetric
from polars_nmae.engine.bound import Bound, Frame, count_outputs, outputs
from polars_nmae.engine.cells import Column, to_table
from polars_nmae.engine.estimates import n_units
from polars_nmae.engine.pairs import PairTests, pair_tests
from polars_nmae.engine.segments import GROUPING
from polars_nmae.uncertainty.intervals import critical_value, unseen_share
from polars_nmae.uncertainty.layout import Mask
from polars_nmae.uncertainty.significance import holm
from polars_nmae.uncertainty.verdicts import verdicts

_OUTPUTS = [
    *outputs(pl.Float64, "score", "baseline_score", "difference", "difference_low"),
    *outputs(pl.Float64, "difference_high", "skill", "win_rate", "statistic", "p_value"),
    *outputs(pl.Float64, "p_adjusted", "n_units"),
]


def comparison_table(bound: Bound) -> Frame:
    metric = bound.metric
    if bound.margin is not None:
        bound.loss_metric("a margin in compare")
        if len(bound.preds) == 1:
            raise ValueError(f"there is no prediction to judge but the baseline {bound.baseline!r}")
    if not (isinstance(metric, LossMetric) or bound.source.trace(metric).is_smooth):
        raise ValueError(
            f"compare cannot test {metric.label}, which rests on one extreme value and so has no "
            "standard error; pn.evaluate shows it for both models"
        )
    columns = [*count_outputs(bound), *_OUTPUTS, *verdict_outputs(bound)]
    return bound.result(columns, partial(_table, bound, bound.confidence))


@np.errstate(all="ignore")
def _table(bound: Bound, confidence: float) -> pl.DataFrame:
    preds, baseline = bound.preds, bound.preds.index(str(bound.baseline))
    models = [at for at in range(len(preds)) if at != baseline] or [baseline]
    keys, test = pair_tests(bound, [(model, baseline) for model in models])
    reach = critical_value(confidence, test.degrees) * test.error
    if bound.metric.is_proportion:  # two shares that agree in every unit may differ in the next
        reach = np.where(test.error == 0, unseen_share(confidence, test.units), reach)
    has_interval = test.has_test | (test.has_scores & np.isnan(test.difference))
    is_loss = isinstance(bound.metric, LossMetric) and bound.metric.direction == "lower"
    columns: dict[str, Column] = {
        **test.counts(),
        "score": (test.ours, test.has_scores),
        "baseline_score": (test.theirs, test.has_scores),
        "difference": (test.difference, test.has_scores),
        "difference_low": (test.difference - reach, has_interval),
        "difference_high": (test.difference + reach, has_interval),
        "skill": (1 - test.ours / test.theirs, test.has_scores & is_loss & ~(test.theirs <= 0)),
        "win_rate": (test.win_rate, test.has_scores & is_loss),
        "statistic": (test.statistic, test.has_test),
        "p_value": (test.p_value, test.has_test),
        "p_adjusted": (holm(np.where(test.has_test, test.p_value, np.nan)), test.has_test),
        "n_units": n_units(test.units),
    }
    if bound.margin is not None:
        columns |= _judged(test, keys[GROUPING].to_numpy() == 0, bound.margin, confidence)
    return to_table(bound, keys, [preds[at] for at in models], columns)


def _judged(test: PairTests, is_total: Mask, margin: float, confidence: float) -> dict[str, Column]:
    old, new = np.where(test.has_scores, [test.theirs, test.ours], np.nan)
    error = np.where(test.has_test, test.error, np.nan)
    has_actuals = test.all_rows > test.no_actual
    found = verdicts(old, new, error, test.degrees, test.rows, has_actuals, margin, confidence)
    # Holding back a model that is no better in the total costs nothing, so that needs no test.
    return verdict_columns(found._replace(fails=found.fails | (found.is_over & is_total)))
