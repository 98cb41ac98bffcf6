"""However a scan gets at the rows that two models share, the test is that of those rows."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_nmae as pn
from benchmarks.simulations import persistent
from tests.support import close, counting_scan, each, sample

UNITS = [{}, {"cluster": []}, {"time": "t"}, {"cluster": "h", "time": "t"}, {"average_over": "h"}]


def gappy(count, seed=0, height=300):
    rng, frame = np.random.default_rng(seed), sample(height, seed)
    return frame.with_columns(
        t=pl.int_range(height) // 10,
        **{
            f"m{at}": pl.when(pl.Series(rng.random(height) > 0.2)).then(
                pl.col("y") * rng.lognormal(0, 0.2, height)
            )
            for at in range(count)
        },
    )


class Absolute(pn.LossMetric):
    def loss(self, rows):
        return "absolute", rows.error.abs()


class OfLargeForecasts(Absolute):
    def skips(self, rows):
        return "small", rows.pred < 15


@pytest.mark.parametrize("units", UNITS[1:], ids=str)
@given(
    count=st.sampled_from([3, 5, 14]),
    metric=st.sampled_from(["mae", "nrmse", pn.NMAE(normalizer="std"), OfLargeForecasts()]),
    weight=st.sampled_from([None, "w"]),
    seed=st.integers(0, 99),
)
def test_rank_is_made_of_the_comparisons_of_its_pairs(units, count, metric, weight, seed):
    frame, models = gappy(count, seed), [f"m{at}" for at in range(count)]
    frame = frame.fill_null(20.0) if seed % 3 == 0 else frame
    options = {"metric": metric, "weight": weight, **units}
    [row] = pn.rank(frame, "y", models, **options).filter(pred="m1").to_dicts()
    tests = pn.compare(frame, "y", models, baseline="m1", **options)
    ratios = (tests["baseline_score"] / tests["score"]).to_numpy()
    assert row["relative"] == close(ratios.prod() ** (1 / count))
    assert row["win_rate"] == close(1 - tests["win_rate"].mean())
    assert row["n_units"] == tests["n_units"].min()


@each([pn.MAE(), pn.WAPE(), pn.NMAE(normalizer="range"), pn.NMAE(normalizer="iqr")])
@pytest.mark.parametrize("options", [*UNITS[1:], {"sum_to": "t"}], ids=str)
def test_a_pair_with_gaps_is_the_pair_without_those_rows(metric, options):
    frame = gappy(2)
    found, expected = (
        pn.compare(rows, "y", "m0", baseline="m1", metric=metric, by="g", **options)
        for rows in (frame, frame.drop_nulls())
    )
    assert_frame_equal(found.drop("n_missing"), expected.drop("n_missing"))


@pytest.mark.parametrize("options", [{}, {"sum_to": "x"}])
def test_a_row_that_is_skipped_for_either_model_is_left_out(options):
    frame = sample()
    both = frame.filter(pl.col("p") >= 15, pl.col("q") >= 15)
    found, expected = (
        pn.compare(rows, "y", "p", baseline="q", metric=metric, cluster=[], **options)
        for rows, metric in ((frame, OfLargeForecasts()), (both, "mae"))
    )
    assert_frame_equal(found.drop("n_missing"), expected.drop("n_missing"))


@pytest.mark.parametrize("units", UNITS, ids=str)
def test_a_loss_of_ones_own_is_compared_as_the_same_built_in_one(units):
    frame = gappy(3)
    for analysis in (pn.compare, pn.rank):
        own, built_in = (
            analysis(frame, "y", ["m0", "m2"], baseline="m1", metric=metric, **units)
            for metric in (Absolute(), "mae")
        )
        assert_frame_equal(own, built_in)


def test_a_loss_of_ones_own_finds_where_it_is_worse_than_the_baseline():
    frame = sample(900).with_columns(p=pl.col("q") + pl.when(g="b").then(9).otherwise(0))
    own, built_in = (
        pn.worst_segments(frame, "y", "p", baseline="q", over=["g", "h"], metric=metric)
        for metric in (Absolute(), "mae")
    )
    assert own["segment"][0] == "\"g\" = 'b'"
    assert_frame_equal(own, built_in)


@pytest.mark.parametrize(("root", "square"), [("rmse", "mse"), ("rmsle", "msle")])
@pytest.mark.parametrize("units", UNITS[:4], ids=str)
def test_two_rmses_are_tested_as_their_mses(root, square, units):
    frame = gappy(0).with_columns(q=pl.col("q") * 1.2)
    of_root, of_square = (
        pn.compare(frame, "y", "p", baseline="q", metric=metric, **units).row(0, named=True)
        for metric in (root, square)
    )
    assert of_root["statistic"] == close(of_square["statistic"])
    roots = of_root["score"] + of_root["baseline_score"]
    assert of_root["difference_low"] * roots == close(of_square["difference_low"])


def test_sums_that_differ_only_by_rounding_tie():
    rows = {"id": [1, 1, 2, 2], "y": 0, "a": [0.1, 0.2, 1, 1], "b": [0.3, 0, 2, 2]}
    assert pn.compare(rows, "y", "a", baseline="b", cluster="id")["win_rate"].item() == 0.75


def test_a_perfect_model_with_a_loss_of_minus_zero_leads():
    class Negated(pn.LossMetric):
        def loss(self, rows):
            return "negated", -(0.0 - rows.error.abs())

    rows = {"t": [1, 2, 3], "y": 0, "a": 0, "b": [1, 2, 3]}
    table = pn.rank(rows, "y", ["b", "a"], metric=Negated(), time="t")
    assert table["pred", "relative"].rows() == [("a", 0), ("b", np.inf)]


@pytest.mark.parametrize("units", UNITS, ids=str)
def test_chunks_of_pairs_and_runs_of_segments_change_nothing(units, monkeypatch):
    def table():
        return pn.rank(gappy(5), "y", "^m.$", by="g", subtotals="rollup", **units)

    whole = table()
    for module in ("cells", "pairs"):
        monkeypatch.setattr(f"polars_nmae.engine.{module}.VALUES_PER_RUN", 300)
    assert_frame_equal(table(), whole)


def test_a_large_table_is_tested_as_a_small_one_is(monkeypatch):
    """Past `SMALL_ROWS`, the first rows decide on the blocks and on the check for persistence."""
    errors = persistent(np.random.default_rng(0), 0.99, 2, 48)
    short = pl.DataFrame({"t": range(48), "y": 0.0, "a": errors[0], "b": errors[1]})
    padded = pl.concat([short, short.clear(3000)])
    runs = sample(3000).sort("g").with_columns(p=pl.col("p") + pl.int_range(3000) // 70 % 2 * 9)

    def tables():
        return [
            pn.compare(padded, "y", "a", baseline="b", time="t"),
            pn.compare(gappy(2, height=900), "y", "m0", baseline="m1", time="t"),
            *(pn.compare(runs, "y", "p", baseline="q", by=key) for key in "gh"),
        ]

    small = tables()
    assert small[0]["p_value"].item() is None
    for module in ("units", "estimates"):
        monkeypatch.setattr(f"polars_nmae.engine.{module}.SMALL_ROWS", 10)
    for found, expected in zip(tables(), small, strict=True):
        assert_frame_equal(found, expected)


def test_a_lazy_table_declares_its_columns_and_reads_nothing():
    (rows, scans), late = counting_scan(gappy(2)), pl.col("t") > 14
    arguments, options = (rows, "y", ["m0", "m1"]), {"by": "g", "subtotals": "cube", "time": "t"}
    queries = [
        pn.evaluate(*arguments, ci=0.9, **options),
        pn.compare(*arguments, baseline="m1", **options),
        pn.rank(*arguments, **options),
        pn.change(*arguments, before=~late, after=late, **options),
        pn.worst_segments(rows, "y", "m0", over="g"),
    ]
    schemas = [query.collect_schema() for query in queries]
    assert scans == []
    assert [query.collect().schema for query in queries] == schemas
    assert len(scans) == len(queries)


@pytest.mark.parametrize("units", [{"cluster": []}, {"cluster": "i"}])
def test_each_model_has_its_own_denominator_in_the_variance(units):
    class OverForecast(Absolute):
        def finish(self, total_loss, rows):
            return rows.per(total_loss, "pred", rows.pred)

    frame, influences = sample().with_row_index("i"), []
    for pred in (frame["p"].to_numpy(), frame["q"].to_numpy()):
        loss = abs(pred - frame["y"].to_numpy())
        influences.append((loss - loss.sum() / pred.sum() * pred) / pred.sum())
    error = np.subtract(*influences).std(ddof=1) * np.sqrt(frame.height)
    [row] = pn.compare(frame, "y", "p", baseline="q", metric=OverForecast(), **units).to_dicts()
    assert row["statistic"] == close(row["difference"] / error, 1e-6)
