"""`margin=`: the verdict's rules, each from both sides."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import polars_nmae as pn
from benchmarks.simulations import persistent, table
from tests.support import close, sample

LATE = pl.col("t") >= 28
PERIODS = {"before": ~LATE, "after": LATE}


def compared(rows, margin=0.02, **options):
    return pn.compare(rows, "y", "new", baseline="old", margin=margin, **options)


def beside_a_good_segment(new, old, **options):
    """The verdict of these errors, in a table whose total is within the margin."""
    rows = pl.DataFrame({"g": "it", "new": new, "old": old}, strict=False).with_row_index("t")
    good = pl.DataFrame({"t": 0, "g": "good", "new": [1.0] * 3, "old": [1e12] * 3})
    rows = pl.concat([rows, good], how="vertical_relaxed").with_columns(y=0)
    return compared(rows, by="g", cluster=[], **options).filter(g="it")["verdict"].item()


def verdict_by_definition(new, old, margin, is_total, p_adjusted, at_worst):
    r = new.mean() / old.mean() / (1 + margin)
    is_gross = math.log(r) > math.log(2) * max(1, 10 / math.sqrt(len(new)))
    if r > 1 and (is_total or is_gross or p_adjusted is None or p_adjusted < 0.05):
        return "fail"
    return "pass" if at_worst is not None and at_worst <= margin else "unclear"


@given(
    seed=st.integers(0, 999),
    margin=st.sampled_from([0, 0.02, 0.25]),
    ci=st.sampled_from([0.8, 0.95]),
)
def test_the_columns_follow_their_definition(seed, margin, ci):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(12), rng.choice([2, 5, 30, 300], 12))
    old, new = abs(rng.normal(size=(2, len(g))))
    new *= rng.choice([0.5, 1, 1.3, 2, 9], 12)[g]
    rows = pl.DataFrame({"g": g, "y": 0, "new": new, "old": old})
    found = compared(rows, margin, by="g", ci=ci, cluster=[])
    parts = [(new, old), *((new[g == at], old[g == at]) for at in range(12))]
    p_values, bounds = {}, {}
    for at, (a, b) in enumerate(parts):
        if len(a) >= 3:
            log_ratio = math.log(a.mean() / b.mean())
            error = stats.sem(a - b) * log_ratio / (a.mean() - b.mean())
            p_values[at] = stats.t.sf((log_ratio - math.log1p(margin)) / error, len(a) - 1)
            bounds[at] = math.expm1(log_ratio + stats.t.ppf(ci, len(a) - 1) * error)
    order = sorted(p_values, key=p_values.get)
    steps = [p_values[at] * (len(order) - step) for step, at in enumerate(order)]
    adjusted = dict(zip(order, np.maximum.accumulate(steps), strict=True))
    assert found["at_worst"].to_list() == [close(bounds.get(at), 1e-6) for at in range(13)]
    assert found["verdict"].to_list() == [
        verdict_by_definition(*part, margin, at == 0, adjusted.get(at), bounds.get(at))
        for at, part in enumerate(parts)
    ]


@pytest.mark.parametrize(("rows", "limit"), [(10, 2**10**0.5), (100, 2), (10_000, 2)])
def test_a_gross_loss_fails_though_one_row_holds_it_all(rows, limit):
    def verdict(ratio):
        return beside_a_good_segment([1.0] * (rows - 1) + [1 + rows * (ratio - 1)], [1.0] * rows)

    assert (verdict(1.01 * 1.02 * limit), verdict(0.99 * 1.02 * limit)) == ("fail", "unclear")


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ([1.1, 1.1], [1.0, 1.0], "fail"),
        ([0.5, 0.5], [1.0, 1.0], "unclear"),
        ([1.1] * 50, [1.0] * 50, "fail"),
        ([1.0, 2.0, 4.0], [1.0, 2.0, 4.0], "pass"),
        ([0.0] * 9, [0.0] * 9, "pass"),
        ([0.0] * 9, [1.0, 2.0, 3.0] * 3, "pass"),
        ([1.0] + [0.0] * 8, [0.0] * 9, "fail"),
        ([1.0, 2.0, math.nan], [1.0, 2.0, 3.0], "fail"),
        ([1.0, 2.0, math.inf], [1.0, 2.0, 3.0], "fail"),
        ([None] * 3, [1.0, 2.0, 3.0], "fail"),
        ([1.0, 2.0, 3.0], [1.0, 2.0, math.nan], "unclear"),
        ([1.0, 2.0, 3.0], [1.0, 2.0, math.inf], "unclear"),
    ],
)
def test_segments_without_a_usual_test(new, old, expected):
    assert beside_a_good_segment(new, old) == expected


def test_a_segment_without_actuals_is_unclear():
    rows = sample().with_columns(new="p", old="q", y=pl.when(pl.col("g") != "a").then("y"))
    assert compared(rows, by="g")["verdict"].to_list() == ["pass", "unclear", "pass", "pass"]


def test_a_loss_that_can_be_negative_rises_by_its_size():
    class Cost(pn.LossMetric):
        def loss(self, rows):
            return "cost", rows.error

    noise = np.random.default_rng(0).normal(0, 0.1, (2, 200))
    for new, expected in [(-9.9, "pass"), (-9.7, "fail")]:
        rows = {"y": 0, "new": new + noise[0], "old": noise[1] - 10}
        [row] = compared(rows, metric=Cost()).to_dicts()
        assert (row["verdict"], row["at_worst"]) == (expected, close((10 + new) / 10, 0.005))


@pytest.mark.parametrize(
    ("subtotals", "levels"), [(None, [[], ["g", "h"]]), ("rollup", "rollup"), (["h"], [[], ["h"]])]
)
def test_a_margin_adds_the_total_and_changes_no_other_column(subtotals, levels):
    rows, options = sample().with_columns(new="p", old="q"), {"by": ["g", "h"], "cluster": []}
    found = compared(rows.lazy(), subtotals=subtotals, **options).collect()
    assert_frame_equal(
        found.drop("at_worst", "verdict"), compared(rows, None, subtotals=levels, **options)
    )


def test_a_blow_up_does_not_hide_behind_its_own_interval():
    rows = pl.DataFrame({"t": np.arange(112) // 2, "y": 0, "old": [1, 2] * 56})
    rows = rows.with_columns(new=pl.col("old") * pl.when(pl.col("t") >= 42).then(1000).otherwise(1))
    changed = pn.change(rows, "y", "new", **PERIODS, time="t", margin=0.02)
    assert changed["before", "after", "verdict"].row(0) == (1.5, 750.75, "fail")
    assert compared(rows, time="t")["verdict"].item() == "fail"


def test_a_small_loss_everywhere_fails_in_the_total():
    old, noise = np.random.default_rng(0).normal(size=(2, 30, 100))
    rows = table("g t", old=old, new=1.08 * (0.6 * old + 0.8 * noise))
    assert compared(rows, 0.01, by="g")["grouping", "verdict"].row(0) == ("total", "fail")


def test_only_in_compare_does_the_total_fail_without_a_test():
    errors = np.random.default_rng(0).normal(size=28)
    rows = pl.DataFrame({"t": range(56), "y": 0, "p": [*errors, *(1.05 * errors[::-1])]})
    assert pn.change(rows, "y", "p", **PERIODS, margin=0.02)["verdict"].item() == "unclear"
    paired = {"y": 0, "old": errors, "new": 1.05 * errors[::-1]}
    assert compared(paired)["verdict"].item() == "fail"


def test_change_judges_a_gross_rise_by_its_smaller_period():
    def verdict(rows_before):
        errors = [*np.resize([0.0, 0.0, 3.0], rows_before), *[1.0] * 199, 301.0]
        rows = pl.DataFrame({"t": [0] * rows_before + [28] * 200, "y": 0, "p": errors})
        return pn.change(rows, "y", "p", **PERIODS, cluster=[], margin=0)["verdict"].item()

    assert (verdict(9), verdict(99)) == ("unclear", "fail")


def test_change_takes_a_margin_on_any_metric_of_which_lower_is_better():
    rows = sample(560).with_columns(t=pl.int_range(560) // 10)
    rows = rows.with_columns(p=pl.col("p") + 30 * LATE)
    for metric in ("medae", "max_error"):
        assert (
            pn.change(rows, "y", "p", **PERIODS, metric=metric, margin=0.1)["verdict"].item()
            == "fail"
        )
    with pytest.raises(ValueError, match="lower is better, not r2"):
        pn.change(rows, "y", "p", **PERIODS, metric="r2", margin=0.1)


def test_a_short_persistent_series_has_no_test_whichever_model_it_is():
    rng = np.random.default_rng(0)
    rows = table("t", a=persistent(rng, 0.99, 48), b=5 * rng.normal(size=48))
    for (new, old), expected in {"ab": "unclear", "ba": "fail"}.items():
        found = pn.compare(rows, "y", new, baseline=old, time="t", margin=0.02)
        assert found["p_value", "at_worst", "verdict"].row(0) == (None, None, expected)
