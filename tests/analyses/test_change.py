"""`change`: its effects add up, and its test is Welch's on the ratio."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import polars_nmae as pn
from tests.support import ALL_METRICS, close, each, examples, frames, sample

PERIODS = {"before": pl.col("h") == 0, "after": pl.col("h") == 1}
FRAME = sample(600).with_columns(t=pl.int_range(600) // 10)
IN_TIME = {"before": pl.col("t") < 30, "after": pl.col("t") >= 30, "time": "t"}
SPLITTABLE = [
    pn.MAE(),
    pn.NMAE(),
    pn.WAPE(),
    pn.RMSE(),
    pn.Bias(),
    pn.NBias(),
    pn.MAPE(),
    pn.NRMSE(normalizer=4),
    pn.NMAE(normalizer=pl.col("x")),
    pn.RMSSE(scale="x"),
    pn.RMAE(baseline="x"),
    pn.Coverage("lo", "hi"),
]


@each(SPLITTABLE)
@settings(max_examples=examples(15))
@given(frame=frames(24), weight=st.sampled_from([None, "w"]))
def test_effects_add_up_and_swapping_negates_them(metric, frame, weight):
    assume(frame["h"].n_unique() == 2)
    options = {"metric": metric, "by": "g", "subtotals": "rollup", "weight": weight}
    table = pn.change(frame, "y", ["p", "q"], **PERIODS, **options)
    for (pred,), rows in table.group_by("pred"):
        scores = pn.evaluate(frame, "y", pred, {"s": metric}, by="h", weight=weight)["s"].to_list()
        assert list(rows.filter(grouping="total")["before", "after"].row(0)) == [
            close(s) for s in scores
        ]
        if None not in scores and math.isfinite(sum(scores)):
            for _, level in rows.group_by("grouping"):
                assert (level["rate_effect"] + level["mix_effect"]).sum() == close(
                    scores[1] - scores[0]
                )

    swapped = pn.change(
        frame, "y", ["p", "q"], before=PERIODS["after"], after=PERIODS["before"], **options
    )
    table, swapped = (t.sort("grouping", "g", "pred") for t in (table, swapped))
    for ours, theirs in {
        "rate_effect": "rate_effect",
        "mix_effect": "mix_effect",
        "difference_low": "difference_high",
    }.items():
        assert table[ours].to_list() == [close(value) for value in -swapped[theirs]]


def test_a_shift_of_volume_is_mix_and_a_new_segment_has_no_rate():
    rows = {
        "h": [0] * 4 + [1] * 5,
        "g": ["easy"] * 3 + ["hard"] + ["easy"] + ["hard"] * 3 + ["new"],
        "y": 0,
        "p": [1, 1, 1, 5, 1, 5, 5, 8, 6],
    }
    table = pn.change(rows, "y", "p", by="g", **PERIODS)
    assert table["g", "n_before", "n_after"].rows() == [
        ("hard", 1, 3),
        ("easy", 3, 1),
        ("new", 0, 1),
    ]
    assert table["rate_effect"].to_list() == close([(0.25 + 0.6) / 2, 0, 0])
    assert table["mix_effect"].to_list() == close(
        [0.35 * (5.5 - 3.5), -0.55 * (1 - 3.5), 0.2 * (6 - 3.5)]
    )


@each(ALL_METRICS)
def test_any_metric_gives_the_two_scores(metric):
    table = pn.change(FRAME, "y", "p", metric=metric, by="g", subtotals="rollup", **IN_TIME)
    plain = pn.evaluate(FRAME, "y", "p", {"s": metric}, by=IN_TIME["after"])["s"]
    assert list(table["before", "after"].row(0)) == close(plain.to_list())
    effects = (table["rate_effect"] + table["mix_effect"])[1:]
    assert effects.count() == 0 or effects.sum() == close(plain[1] - plain[0])
    agrees = (pl.col("difference_low") * pl.col("difference_high") > 0) == (
        pl.col("p_value") < 0.05
    )
    assert table.select(agrees.all()).item()
    assert table["p_value"].count() or metric.label.endswith(("max_error", "_range", "_max"))


def test_for_a_bias_on_independent_rows_it_is_welchs_test():
    errors = [(part["p"] - part["y"]).to_numpy() for part in (FRAME.filter(h=1), FRAME.filter(h=0))]
    test = stats.ttest_ind(*errors, equal_var=False)
    row = pn.change(FRAME, "y", "p", metric="bias", cluster=[], **PERIODS).row(0, named=True)
    assert row["p_value"] == close(test.pvalue, 1e-6)
    assert (row["difference_low"], row["difference_high"]) == close(
        tuple(test.confidence_interval()), 1e-5
    )


def test_one_day_borrows_the_variance_of_the_days_before():
    spike = FRAME.with_columns(p=pl.col("p") + 60 * ((pl.col("t") == 59) & (pl.col("g") == "b")))
    periods = {"before": pl.col("t") < 59, "after": pl.col("t") == 59}
    table = pn.change(spike, "y", "p", by="g", time="t", **periods)
    assert table.filter(pl.col("p_adjusted") < 0.05)["g"].to_list() == ["b"]


def test_a_period_whose_times_all_agree_is_still_tested():
    stuck = FRAME.with_columns(p=pl.when(IN_TIME["after"]).then(pl.col("y") + 50).otherwise("p"))
    assert pn.change(stuck, "y", "p", **IN_TIME)["p_value"].item() < 0.001


@pytest.mark.parametrize("options", [{}, {"sum_to": "t"}, {"average_over": "h", "metric": "rmse"}])
def test_lazy_summed_and_averaged(options):
    table = pn.change(FRAME, "y", "p", by="g", **IN_TIME, **options)
    assert_frame_equal(
        pn.change(FRAME.lazy(), "y", "p", by="g", **IN_TIME, **options).collect(), table
    )
    total = pn.change(FRAME, "y", "p", **IN_TIME, **options)
    assert np.allclose(total["rate_effect"], total["difference"])


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        ({"after": pl.col("h") <= 1}, "rows are in both periods"),
        ({"after": pl.col("h") == 9}, "no row is in the period after="),
        ({"before": pl.lit(False), "after": pl.lit(False)}, "no row is in the period before="),
        ({"before": pl.col("h")}, "before must be a condition that is true or false"),
        ({"before": "h"}, "before must be a condition"),
        ({"after": pl.col("hh") == 1}, "unknown after column 'hh'"),
    ],
)
def test_errors(periods, message):
    with pytest.raises((ValueError, TypeError, pl.exceptions.ColumnNotFoundError), match=message):
        pn.change(FRAME, "y", "p", **PERIODS | periods)
