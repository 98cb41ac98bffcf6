"""Quantiles with `accuracy`: within it of an order statistic, through every interface."""

import io
import math
import sys
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_nmae as pn
from polars_nmae.core.statistics import taken_among
from polars_nmae.engine.binding import bind
from polars_nmae.engine.options import Options
from polars_nmae.engine.tables import wanted_by
from tests.reference import order_statistic
from tests.support import counting_scan, examples, physical_plan, sample

SIZES = st.floats(-300, 300).map(lambda power: 10.0**power) | st.sampled_from(
    [0.0, 1.0, 2.0, math.inf, sys.float_info.max, 5e-324]
)
P99 = pn.ErrorQuantile(quantile=0.99, accuracy=0.01)


@settings(max_examples=examples(150))
@given(
    rows=st.lists(st.tuples(SIZES, st.sampled_from([0.25, 1.0, 7.0])), min_size=1, max_size=30),
    dirt=st.sampled_from([[], [], [], [None], [math.nan]]),
    level=st.integers(0, 100).map(lambda percent: percent / 100),
    accuracy=st.sampled_from([0.0001, 0.01, 0.3, 0.9]),
    weight=st.sampled_from([None, "w"]),
)
def test_the_bound(rows, dirt, level, accuracy, weight):
    metric = pn.ErrorQuantile(quantile=level, accuracy=accuracy)
    frame = pl.DataFrame([*rows, *((x, 1.0) for x in dirt)], {"p": float, "w": float}, orient="row")
    frame = frame.with_columns(y=0.0, p=-pl.col("p"), day=pl.int_range(pl.len()).cast(pl.Date))
    parts = (pn.summarize(part, "y", "p", metric, weight=weight) for part in frame.iter_slices(11))
    scores = [
        frame.select(pn.actual("y").score(metric, "p", weight=weight)).item(),
        pn.evaluate(frame, "y", "p", metric, weight=weight)[metric.label].item(),
        pn.merge(parts).evaluate()[metric.label].item(),
        pn.evaluate(frame, "y", "p", metric, weight=weight, by="day", window="1y")[metric.label][
            -1
        ],
    ]
    exact = order_statistic(sorted((x, Fraction(w if weight else 1)) for x, w in rows), level)
    for score in scores:
        if dirt and dirt[0] is not None:
            assert math.isnan(score)
        else:
            assert score == exact or abs(score - exact) <= accuracy * exact < math.inf


def test_a_summary_stays_small_and_gives_any_quantile(tmp_path):
    rows = sample(200_000)
    pn.summarize(rows, "y", "p", P99).write_parquet(tmp_path / "s")
    assert (
        pl.read_parquet(tmp_path / "s")["sketch_0.01_abs_error"].struct[0].list.len().item() < 700
    )
    others = {
        "median": pn.MedAE(accuracy=0.01),
        "p90": pn.ErrorQuantile(quantile=0.9, accuracy=0.01),
    }
    table = pn.read_summary(tmp_path / "s").evaluate(metrics=others)
    exact = np.quantile((rows["p"] - rows["y"]).abs(), [0.5, 0.9])
    assert table["median", "p90"].row(0) == pytest.approx(exact, rel=0.0101)
    with pytest.raises(ValueError, match=r"unknown metric 'medae_0.02'"):
        pn.read_summary(tmp_path / "s").evaluate(metrics=pn.MedAE(accuracy=0.02))


def test_a_lazy_table_reads_a_stream_once_and_can_be_serialised():
    source, scans = counting_scan(rows := sample())
    arguments = "y", ["p", "q"], [P99, "mae", pn.MdAPE(accuracy=0.01)]
    table = pn.evaluate(source, *arguments, by="g", subtotals="rollup").collect()
    assert len(scans) == 1
    single = pn.evaluate(rows.lazy(), "y", "p", [P99, "mae"], by="g")
    assert "multiplexer" not in physical_plan(single)  # which would hold the rows
    assert "multiplexer" not in physical_plan(pn.evaluate(rows.lazy(), *arguments, by="g"))
    plan = pn.evaluate(rows.lazy(), *arguments, by="g", subtotals="rollup").serialize()
    assert_frame_equal(pl.LazyFrame.deserialize(io.BytesIO(plan)).collect(), table)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_from_a_summary_cover_the_truth_when_days_differ(level):
    rng, metric = np.random.default_rng(0), pn.ErrorQuantile(quantile=level, accuracy=0.01)
    errors = np.exp(0.3 * rng.normal(size=(600, 40, 1)) + rng.normal(size=(600, 40, 50)))
    run, day, _ = np.indices(errors.shape).reshape(3, -1)
    rows = {"run": run, "day": day, "y": 0, "p": errors.ravel()}
    stored = pn.summarize(rows, "y", "p", {"q": metric}, by=["run", "day"])
    table = stored.evaluate(by="run", ci=0.95, cluster="day")
    truth = math.exp(math.hypot(0.3, 1) * {0.5: 0, 0.95: 1.644854}[level])
    assert 0.91 <= ((table["q_low"] <= truth) & (truth <= table["q_high"])).mean() <= 0.995


def test_neighbouring_bins_are_no_significant_difference():
    rows = sample(3000).with_columns(y=0.0, p=0.9999, q=1.0001)
    table = pn.compare(rows, "y", "q", baseline="p", metric=P99, cluster="h")
    assert table["difference"].item() > 0.019 and table["p_value"].item() > 0.1
    worse = pn.compare(sample(3000), "y", "q", baseline="p", metric=P99, cluster=[])
    assert worse["difference_low"].item() > 0


@pytest.mark.parametrize("accuracy", [0, 1, -0.1, 1e-9, "0.01", True, math.nan])
def test_a_wrong_accuracy_is_refused(accuracy):
    for metric in (pn.MedAE, pn.MdAPE, lambda **options: pn.ErrorQuantile(quantile=0.5, **options)):
        with pytest.raises(ValueError, match="accuracy must be"):
            metric(accuracy=accuracy)


def test_a_sketch_that_no_model_changes_is_taken_once():
    class MedianActual(pn.Metric):
        def formula(self, rows):
            return rows.quantile("actual", rows.actual, 0.5, accuracy=0.01)

    rows = sample()
    bound = bind(rows, "y", ["p", "q"], MedianActual(), Options())
    _, (ours, theirs) = bound.source.scan(
        [taken_among(own) for own in wanted_by(bound.source, [bound.metric])], bound.segments
    )
    assert ours["sketch_0.01_actual"] == theirs["sketch_0.01_actual"]
    scores = pn.evaluate(rows, "y", ["p", "q"], MedianActual())["median_actual"]
    assert scores.to_list() == pytest.approx([rows["y"].quantile(0.5, "lower")] * 2, rel=0.01)
