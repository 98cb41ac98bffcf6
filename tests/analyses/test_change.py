"""`change`: its effects add up, and its tests are the textbook ones."""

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
        ({"before": None}, "pass both before= and after=, or neither"),
        ({"before": "h"}, "before must be a condition"),
        ({"after": pl.col("hh") == 1}, "unknown after column 'hh'"),
    ],
)
def test_errors(periods, message):
    with pytest.raises((ValueError, TypeError, pl.exceptions.ColumnNotFoundError), match=message):
        pn.change(FRAME, "y", "p", **PERIODS | periods)


def p_of_change(old, new, metric, rows=1, **options):
    """Each value is the error of so many rows at one time."""
    errors = np.concatenate([np.repeat(old, 2), np.repeat(new, 2 * rows).astype(float)])
    times = np.concatenate(
        [np.arange(len(old)).repeat(2), len(old) + np.arange(len(new)).repeat(2 * rows)]
    )
    frame = pl.DataFrame({"t": times, "y": 0.0, "p": errors})
    periods = {"before": pl.col("t") < len(old), "after": pl.col("t") >= len(old)}
    return pn.change(frame, "y", "p", metric=metric, **periods, **options)["p_value"].item()


OLD, NEW = np.random.default_rng(0).gamma(9, 1, 56), np.random.default_rng(1).gamma(4, 3, 14)


def test_separate_clusters_get_welchs_test_on_the_log_scale_if_they_are_positive():
    welch = stats.ttest_ind(OLD, NEW, equal_var=False)
    assert p_of_change(OLD, NEW, "bias", cluster="t") == close(welch.pvalue, 1e-6)
    logs = [(np.log(x.mean()), x.std(ddof=1) / x.mean(), len(x)) for x in (OLD, NEW)]
    welch = stats.ttest_ind_from_stats(*logs[0], *logs[1], equal_var=False)
    assert p_of_change(OLD, NEW, "mae", cluster="t") == close(welch.pvalue, 1e-6)


def test_the_same_clusters_get_the_paired_test():
    later = OLD + np.random.default_rng(2).normal(0.3, 1, len(OLD))
    rows = {"h": [0] * 56 + [1] * 56, "shop": [*range(56)] * 2, "y": 0, "p": [*OLD, *later]}
    row = pn.change(rows, "y", "p", metric="bias", cluster="shop", **PERIODS).row(0, named=True)
    assert row["p_value"] == close(stats.ttest_rel(later, OLD).pvalue, 1e-6)
    assert row["n_units"] == 56


def test_one_time_is_tested_as_a_new_draw_from_the_long_period():
    pooled = close(stats.ttest_ind(OLD, [16.0]).pvalue, 1e-6)
    assert p_of_change(OLD, [16], "bias", time="t") == pooled
    assert p_of_change([16.0], OLD, "bias", time="t") == pooled
    assert p_of_change(OLD, [16], "bias", rows=9, time="t") == pooled


@pytest.mark.parametrize("metric", ["mae", "rmse"])
@pytest.mark.parametrize("score", [14.0, 6.0])
def test_a_few_times_are_set_against_all_earlier_windows(metric, score):
    power = 2 if metric == "rmse" else 1
    windows = np.lib.stride_tricks.sliding_window_view(OLD**power, 4).mean(axis=1) ** (1 / power)
    whole = np.mean(OLD**power) ** (1 / power)
    # A rise is tested on the scale of fifth roots, and a fall as it is.
    gap = score**0.2 - whole**0.2 if score > whole else 0.2 * whole**-0.8 * (score - whole)
    t = gap / np.sqrt(np.var(windows**0.2, ddof=1) * (1 + 4 / 56))
    expected = 2 * stats.t.sf(abs(t), 1.5 * (56 / 4 - 1))
    assert p_of_change(OLD, [score] * 4, metric, time="t") == close(expected, 1e-6)


@pytest.mark.parametrize("times", [1, 14, 28])
def test_a_short_period_borrows_its_variance_and_counts_by_its_rows_if_those_are_few(times):
    frame = pl.DataFrame({"t": np.arange(56).repeat(8), "y": 0.0, "p": OLD.repeat(8)})
    periods = {"before": pl.col("t") < 56, "after": pl.col("t") >= 56, "time": "t"}

    def reach(errors):
        later = pl.DataFrame({"t": 56 + np.arange(len(errors)) % times, "y": 0.0, "p": errors})
        table = pn.change(pl.concat([frame, later]), "y", "p", metric="bias", **periods)
        return (table["difference_high"] - table["difference"]).item()

    calm, wild, few = np.ones(8 * times), np.arange(8.0 * times) ** 3, np.ones(2 * times)
    assert reach(wild) == close(reach(calm), 1e-6)
    share = times / 56
    assert (reach(few) / reach(calm)) ** 2 == close((4 + share) / (1 + share), 1e-6)


def test_a_short_persistent_series_gets_no_test():
    errors = np.sin(np.arange(60) / 9) + np.random.default_rng(0).normal(0, 0.05, 60)
    rows = {"t": np.arange(60), "y": 0.0, "p": errors}
    assert pn.change(rows, "y", "p", **IN_TIME)["p_value"].item() is None
