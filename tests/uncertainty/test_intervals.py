"""Confidence intervals: closed forms, invariances, and a small coverage simulation."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import polars_nmae as pn
from tests.support import ALL_METRICS, WEIGHABLE, close, each, frames, sample, segment_rows

FRAME = sample(600).with_row_index("row").with_columns(unit=pl.col("row") % 40)
FROM_EXTREMES = ("max_error", "_range", "_max")


def interval(frame, metric, **options):
    table = pn.evaluate(frame, "y", "p", {"s": metric}, **{"ci": 0.95, **options})
    return table.select("s_low", "s_high").row(0)


def test_bias_has_the_t_interval():
    errors = (FRAME["p"] - FRAME["y"]).to_numpy()
    expected = stats.ttest_1samp(errors, 0).confidence_interval(0.9)
    assert interval(FRAME, "bias", ci=0.9) == close(tuple(expected))
    assert interval(FRAME, "total_error", ci=0.9) == close(tuple(600 * end for end in expected))
    means = FRAME.group_by("unit").agg((pl.col("p") - pl.col("y")).mean())["p"].to_numpy()
    by_unit = tuple(stats.ttest_1samp(means, 0).confidence_interval(0.95))
    assert interval(FRAME, "bias", cluster="unit") == close(by_unit)
    assert interval(FRAME, "bias", average_over="unit") == close(by_unit)


def test_nmae_has_the_ratio_estimator_widened_for_skew():
    loss, y = (FRAME["p"] - FRAME["y"]).abs().to_numpy(), FRAME["y"].to_numpy()
    nmae = loss.sum() / y.sum()
    units = y.sum() ** 2 / (y @ y)
    error = math.sqrt(((loss - nmae * y) ** 2).sum() * units / (units - 1)) / y.sum()
    t, a = stats.t.ppf(0.975, units - 1), stats.skew(loss) / math.sqrt(600)
    hall = [nmae - error * 3 / a * (np.cbrt(1 + a * (x - a / 6)) - 1) for x in (t, -t)]
    on_log_scale = [nmae * math.exp(-x * error / nmae) for x in (t, -t)]
    ends = [*hall, *on_log_scale]
    assert interval(FRAME, "nmae") == close((min(ends), max(ends)), 1e-6)


def test_a_median_has_the_order_statistic_interval():
    frame = pl.DataFrame({"y": 0, "p": range(1, 101)})
    assert interval(frame, "medae", cluster=[]) == (40, 61)
    assert interval(frame.sample(100, shuffle=True, seed=0), "medae") == (40, 61)
    assert interval(frame.head(5), "medae") == (None, None)


@each(ALL_METRICS)
@pytest.mark.parametrize("cluster", [None, "unit"])
@pytest.mark.slow
def test_every_metric_agrees_with_its_spread_over_samples(metric, cluster):
    rows = sample(120 * 400, seed=1).with_row_index("row")
    rows = rows.with_columns(run=pl.col("row") % 120, unit=pl.col("row") // 120 % 100)
    weight = "w" if metric in WEIGHABLE else None
    table = pn.evaluate(
        rows, "y", "p", {"s": metric}, by="run", weight=weight, ci=0.95, cluster=cluster
    )
    if metric.label.endswith(FROM_EXTREMES):
        assert table["s_low"].count() == table["s_high"].count() == 0
        return
    assert ((table["s_low"] <= table["s"]) & (table["s"] <= table["s_high"])).all(
        ignore_nulls=False
    )
    # The allowance for skew lengthens the other side.
    half_width = pl.min_horizontal(pl.col("s") - pl.col("s_low"), pl.col("s_high") - pl.col("s"))
    half_width = table.select(half_width.mean()).item()
    assert half_width / (1.96 * table["s"].std()) == pytest.approx(1, abs=0.35)


@each([metric for metric in WEIGHABLE if metric.name != "total_error"])
@pytest.mark.parametrize("cluster", [None, "unit"])
def test_scaling_the_weights_changes_nothing(metric, cluster):
    small, large = (
        interval(FRAME, metric, weight=pl.col("w") * k, cluster=cluster) for k in (1e-3, 7e5)
    )
    assert small == tuple(close(end, 1e-6) for end in large)


@each([pn.MAE(), pn.NRMSE(), pn.R2(), pn.KGE(), pn.MedAE(), pn.NMAE(normalizer="median")])
@pytest.mark.parametrize(
    "options",
    [
        {"cluster": []},
        {"cluster": "unit"},
        {"weight": "w", "cluster": []},
        {"average_over": "unit"},
    ],
)
def test_a_subtotal_has_the_interval_of_its_rows(metric, options):
    shuffled = FRAME.sample(fraction=1, shuffle=True, seed=0)
    table = pn.evaluate(
        shuffled,
        "y",
        ["p", "q"],
        {"s": metric},
        by=["g", "h"],
        subtotals="cube",
        ci=0.95,
        **options,
    )
    for row in table.filter(pred="p").head(9).iter_rows(named=True):
        expected = interval(segment_rows(FRAME, row), metric, **options)
        assert (row["s_low"], row["s_high"]) == tuple(close(end, 1e-6) for end in expected)


@each([pn.NMAE(), pn.R2(), pn.Pearson(), pn.Spearman()])
def test_a_cluster_per_row_is_no_cluster_and_copies_add_nothing(metric):
    expected = close(interval(FRAME, metric), 1e-6)
    assert interval(FRAME, metric, cluster="row") == expected
    assert interval(pl.concat([FRAME] * 3), metric, cluster="row") == expected


def test_intervals_far_from_zero():
    far = FRAME.with_columns(pl.col("y", "p") + 1e9)
    for metric in ("r2", "ccc", "pearson"):
        assert interval(far, metric) == close(interval(FRAME, metric), 1e-5)


@given(
    frames(30),
    st.sampled_from(WEIGHABLE),
    st.sampled_from([None, "w"]),
    st.sampled_from([None, "x"]),
)
def test_intervals_hold_the_score_and_stay_in_range(frame, metric, weight, cluster):
    table = pn.evaluate(
        frame,
        "y",
        "p",
        {"s": metric},
        by="h",
        subtotals="rollup",
        weight=weight,
        ci=0.9,
        cluster=cluster,
    )
    for n, score, low, high in table.select("n", "s", "s_low", "s_high").rows():
        assert (low is None) == (high is None)
        if (n < 3 and not (score is not None and math.isnan(score))) or score is None:
            assert low is None
        elif low is not None and math.isfinite(score):
            assert metric.bounds[0] <= low <= score + 1e-9
            assert score - 1e-9 <= high <= metric.bounds[1]


def test_the_ends_of_a_range():
    perfect = pl.DataFrame({"y": range(30), "p": range(30)})
    assert interval(perfect, "mae") == interval(perfect, "rmse") == (None, None)
    exact = stats.binomtest(30, 30).proportion_ci(0.95)
    assert interval(perfect, pn.Within(tolerance=1)) == close(tuple(exact))


def test_a_history_supplies_the_default_cluster():
    train = FRAME.select("unit", "row", "y")
    history = pn.History(train, "y", series="unit", time="row", season=40)
    for frame in (FRAME, FRAME.drop("row")):
        expected = interval(frame, "mae", cluster="unit")
        assert interval(frame, "mae", history=history) == close(expected)
    assert interval(FRAME, "mae", history=history, cluster=[]) == close(interval(FRAME, "mae"))


def test_lazy_equals_eager():
    options = {"by": "g", "ci": 0.95}
    assert_frame_equal(
        pn.evaluate(FRAME.lazy(), "y", "p", **options).collect(),
        pn.evaluate(FRAME, "y", "p", **options),
    )


@pytest.mark.parametrize("side", [1, -1])
def test_the_chance_skewness_of_five_rows_hardly_moves_an_interval(side):
    errors = 8.68 + side * (np.array([8.65, 8.87, 8.92, 8.24, 8.72]) - 8.68)
    assert interval({"y": 0, "p": errors}, "mae") == pytest.approx((8.35, 9.01), abs=0.03)
