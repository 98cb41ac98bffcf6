"""The table of `compare`: each model against a baseline."""

from functools import partial

import numpy as np
import polars as pl

from polars_nmae.engine.bound import Bound, Frame, outputs
from polars_nmae.engine.cells import Column, to_table
from polars_nmae.engine.estimates import n_units
from polars_nmae.engine.pairs import pair_tests
from polars_nmae.uncertainty.intervals import critical_value
from polars_nmae.uncertainty.significance import holm

_OUTPUTS = [
    *outputs(pl.Int64, "n", "n_missing"),
    *outputs(pl.Float64, "score", "baseline_score", "difference", "difference_low"),
    *outputs(pl.Float64, "difference_high", "skill", "win_rate", "statistic", "p_value"),
    *outputs(pl.Float64, "p_adjusted", "n_units"),
]


def comparison_table(bound: Bound) -> Frame:
    bound.loss_metric("compare")
    return bound.result(_OUTPUTS, partial(_table, bound, bound.confidence))


@np.errstate(all="ignore")
def _table(bound: Bound, confidence: float) -> pl.DataFrame:
    preds, baseline = bound.preds, bound.preds.index(str(bound.baseline))
    models = [at for at in range(len(preds)) if at != baseline] or [baseline]
    keys, test = pair_tests(bound, [(model, baseline) for model in models])
    margin = critical_value(confidence, test.degrees) * test.error
    has_interval = test.has_test | (test.has_scores & np.isnan(test.difference))
    columns: dict[str, Column] = {
        "n": test.rows,
        "n_missing": test.all_rows - test.rows,
        "score": (test.ours, test.has_scores),
        "baseline_score": (test.theirs, test.has_scores),
        "difference": (test.difference, test.has_scores),
        "difference_low": (test.difference - margin, has_interval),
        "difference_high": (test.difference + margin, has_interval),
        "skill": (1 - test.ours / test.theirs, test.has_scores & ~(test.theirs <= 0)),
        "win_rate": (test.win_rate, test.has_scores),
        "statistic": (test.statistic, test.has_test),
        "p_value": (test.p_value, test.has_test),
        "p_adjusted": (holm(np.where(test.has_test, test.p_value, np.nan)), test.has_test),
        "n_units": n_units(test.units),
    }
    return to_table(bound, keys, [preds[at] for at in models], test.all_rows, columns)
