"""What is taken as independent, and the variances that follow."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_nmae as pn
from benchmarks.simulations import persistent
from polars_nmae.engine import units
from polars_nmae.uncertainty import variances
from tests.support import MERGEABLE, close, each, sample

RNG = np.random.default_rng(0)
PANEL = (
    sample(12 * 50)
    .with_columns(id=pl.int_range(600) // 50, t=pl.int_range(600) % 50)
    .with_columns(
        p=pl.col("p") + np.tile(persistent(RNG, 0.7, 50), 12) + RNG.normal(size=12).repeat(50)
    )
    .with_columns(date=dt.date(2024, 1, 1) + pl.duration(days="t"))
    .sample(fraction=1, shuffle=True, seed=0)
)


def table(frame=PANEL, metric="bias", **options):
    return pn.evaluate(frame, "y", "p", {"s": metric}, ci=0.95, **options)


def half_width(frame=PANEL, **options):
    low, high = table(frame, **options)["s_low", "s_high"].row(0)
    return None if low is None else (high - low) / 2


def influences(*keys):
    error = pl.col("p") - pl.col("y")
    terms = PANEL.with_columns(z=(error - error.mean()) / pl.len())
    return terms.group_by(keys).agg(pl.col("z").sum()).sort(keys)["z"].to_numpy()


def long_run(z):
    [variance], degrees, [share] = variances.long_run(z[None])
    return variance, degrees, len(z) * share


def test_time_follows_its_definition():
    variance, degrees, count = long_run(influences("t"))
    assert half_width(time="t") == close(stats.t.ppf(0.975, degrees) * math.sqrt(variance), 1e-6)
    assert table(time="t")["n_units"].item() == round(count, 1)


def test_two_way_follows_its_definition():
    by_time, waves, _ = long_run(influences("t"))
    by_id, by_cell = (
        z @ z * len(z) / (len(z) - 1) for z in (influences("id"), influences("id", "t"))
    )
    variance = max(by_id + by_time - by_cell, by_id, by_time)
    degrees = (by_id + by_time) ** 2 / (by_id**2 / 11 + by_time**2 / waves)
    expected = stats.t.ppf(0.975, degrees) * math.sqrt(variance)
    assert half_width(cluster="id", time="t") == close(expected, 1e-3)


HISTORY = pn.History(PANEL.with_columns(pl.col("t") - 50), "y", series="id", time="t", season=1)
DATED_HISTORY = pn.History(PANEL, "y", series="id", time="date", season=1, in_sample=True)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"cluster": "date"}, {"time": "t"}),
        ({"cluster": ["id", "date"]}, {"cluster": "id", "time": "t"}),
        ({"cluster": "t", "time": "t"}, {"time": "t"}),
        ({"history": HISTORY}, {"cluster": "id"}),
        ({"history": HISTORY, "time": "t"}, {"cluster": "id", "time": "t"}),
        ({"history": HISTORY, "sum_to": ["id", "t"]}, {"cluster": "id", "sum_to": ["id", "t"]}),
        ({"history": HISTORY, "sum_to": "t"}, {"time": "t", "sum_to": "t"}),
        ({"history": DATED_HISTORY}, {"cluster": "id", "time": "t"}),
        ({"cluster": pl.struct("id", "h")}, {"cluster": pl.col("id") * 9 + pl.col("h")}),
        (
            {"sum_to": ["id", "h", "g"], "cluster": pl.struct("id", "h")},
            {"sum_to": [(pl.col("id") * 9 + pl.col("h")).alias("k"), "g"], "cluster": "k"},
        ),
        ({"history": HISTORY, "by": "id"}, {"time": "t", "by": "id"}),
        ({"history": HISTORY, "cluster": []}, {"cluster": []}),
        ({"sum_to": "date"}, {"sum_to": "t", "time": "t"}),
        ({"sum_to": "date", "time": "t"}, {"sum_to": "t", "time": "t"}),
        (
            {"sum_to": pl.col("date").dt.truncate("1d"), "time": "date"},
            {"sum_to": pl.col("date").dt.truncate("1d")},
        ),
        ({"average_over": "date"}, {"time": "t"}),
        ({"average_over": "id"}, {"cluster": "id"}),
        ({"average_over": "id", "time": "t"}, {"cluster": "id", "time": "t"}),
        ({"by": "date"}, {"by": "date", "cluster": []}),
    ],
)
def test_calls_that_name_the_same_units(given, meant):
    assert table(**meant)["s_low"].count()
    assert_frame_equal(table(**given), table(**meant))


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: pn.evaluate(rows, "y", "p", ci=0.9, by=pl.col("date").dt.month()),
        lambda rows: pn.compare(rows, "y", "p", baseline="q"),
        lambda rows: pn.rank(rows, "y", ["p", "q"]),
        lambda rows: pn.worst_segments(rows, "y", "p", over="g"),
    ],
)
def test_dates_that_are_not_named_stop_the_call(call):
    with pytest.raises(ValueError, match=r"dates in 'date'.*time='date'.*cluster=\[\]"):
        call(PANEL.lazy())


@each([pn.MAE(), pn.R2(), pn.MedAE(), pn.Spearman(), pn.NMAE(normalizer="iqr")])
@pytest.mark.parametrize("options", [{}, {"cluster": "id"}, {"average_over": "id"}])
def test_a_segment_has_the_interval_of_its_rows_alone(metric, options):
    frame = PANEL.with_columns(p=pl.when((pl.col("t") > 9) | (pl.col("g") != "a")).then("p"))
    both = pn.evaluate(
        frame,
        "y",
        ["q", "p"],
        {"s": metric},
        by="g",
        subtotals="rollup",
        ci=0.95,
        time="t",
        **options,
    )
    for g, *ends in both.filter(pred="p")["g", "s", "s_low", "s_high"].rows():
        alone = table(frame if g is None else frame.filter(g=g), metric, time="t", **options)
        assert ends == close(list(alone["s", "s_low", "s_high"].row(0)), 1e-6)


@each(MERGEABLE)
def test_a_summary_gives_the_intervals_of_its_rows(metric):
    summary = pn.summarize(PANEL, "y", "p", {"s": metric}, by=["id", "date"])
    options = {"by": [], "cluster": "id", "time": "date"}
    assert_frame_equal(summary.evaluate(ci=0.95, **options), table(metric=metric, **options))


def test_sums_over_all_times_have_no_time():
    for options in ({"time": "date"}, {}):
        with pytest.raises(ValueError, match=r"key of sum_to.*cluster=\[\]"):
            table(sum_to="id", **options)


def test_no_evidence_is_null():
    steady = pl.DataFrame({"y": [1.1, 2.3, 3.7]}).with_columns(a=pl.col("y") + 1, b=pl.col("y") + 2)
    row = pn.compare(steady, "y", "a", baseline="b").row(0, named=True)
    assert (row["p_value"], row["difference_low"], row["win_rate"]) == (None, None, 1)
    perfect = PANEL.with_columns(p="y")
    for options in ({"cluster": []}, {"cluster": "id"}, {"time": "t"}):
        assert half_width(perfect, metric="mae", **options) is None
    assert half_width(PANEL.filter(id=0), cluster="id") is None
    wandering = pl.DataFrame({"t": range(48), "y": 0, "p": persistent(RNG, 0.99, 48)})
    assert half_width(wandering, metric="mae", time="t") is None


def test_three_clusters_are_enough_though_unequal():
    rows = sample(59).with_columns(id=pl.int_range(59) % 3)
    assert half_width(rows, cluster="id") > 0
    assert table(rows, cluster="id")["n_units"].item() == 3


def test_a_proportion_is_no_surer_than_its_rows_make_it():
    rows = pl.DataFrame({"id": np.arange(200) // 2, "y": 0, "p": [0, 9] * 100})
    assert half_width(rows, metric=pn.Within(tolerance=1), cluster="id") == close(0.07, 0.005)


def test_tests_notice_runs_of_rows_that_move_together():
    runs = pl.DataFrame({"y": 0, **{m: RNG.normal(size=60).repeat(50) for m in "ab"}})
    assert pn.compare(runs, "y", "a", baseline="b")["n_units"].item() == 30
    shuffled = runs.sample(fraction=1, shuffle=True, seed=0)
    assert pn.compare(shuffled, "y", "a", baseline="b")["n_units"].item() == 3000
    stacked = pl.concat(runs.with_columns(g=g) for g in range(20))
    assert pn.compare(stacked, "y", "a", baseline="b", by="g")["n_units"].to_list() == close(
        [30] * 20, 0.01
    )


def test_very_many_times_are_pooled_before_they_are_grouped(monkeypatch):
    rows = pl.DataFrame({"t": np.arange(40_000) ** 2, "y": 0, "p": persistent(RNG, 0.99, 40_000)})
    exact = half_width(rows, time="t")
    monkeypatch.setattr(units, "MOST_TIMES", 2000)
    pooled, pooled_units = units.pooled_times(rows.lazy(), units.Units(time="t"), None)
    assert pooled.collect()[pooled_units.time].n_unique() <= 2000
    assert half_width(rows, time="t") == pytest.approx(exact, rel=0.05)
    assert exact > 8 * half_width(rows, cluster=[])


@pytest.mark.parametrize("options", [{}, {"cluster": "h"}, {"average_over": "h"}])
def test_cutting_the_cells_into_runs_changes_nothing(options, monkeypatch):
    frame = sample(2000).with_columns(t=pl.int_range(pl.len()) // 50)

    def table():
        levels = {"by": "g", "subtotals": "rollup", "ci": 0.9, "time": "t"}
        return pn.evaluate(frame, "y", ["p", "q"], ["nmae", "medae"], **levels, **options)

    whole = table()
    monkeypatch.setattr("polars_nmae.engine.cells.VALUES_PER_RUN", 100)
    assert_frame_equal(table(), whole)
    assert whole["nmae_low"].null_count() == 0


def test_an_interval_has_no_upper_end_where_the_mean_actual_may_be_zero():
    frame = pl.DataFrame({"y": [-10.0, 10.1] * 50, "p": [-9, 12] * 50})
    row = pn.evaluate(frame, "y", "p", ["nmae", "wape"], ci=0.95).row(0, named=True)
    assert (row["nmae_low"], row["nmae_high"]) == (0, float("inf"))
    assert 0.12 < row["wape_low"] < row["wape_high"] < 0.17


@each([pn.MedAE(), pn.ErrorQuantile(quantile=0.8), pn.NMAE(normalizer="iqr"), pn.Spearman()])
@pytest.mark.parametrize("options", [{"cluster": "id"}, {"time": "t"}])
def test_a_model_has_the_interval_that_it_has_alone(metric, options):
    frame = PANEL.with_columns(p=pl.col("y") + pl.col("id") + pl.col("t") // 10 + pl.col("w"))
    both = pn.evaluate(frame, "y", ["q", "p"], {"s": metric}, ci=0.95, **options)
    assert_frame_equal(both[1], table(frame, metric, **options))


def test_a_model_without_rows_does_not_lend_its_neighbour_an_interval():
    errors = persistent(np.random.default_rng(0), 0.99, 48)
    frame = pl.DataFrame({"t": range(48), "y": 0, "p": errors, "dead": None})
    table = pn.evaluate(frame, "y", ["p", "dead"], "mae", ci=0.95, time="t")
    assert table["mae_low"].to_list() == [None, None]


def test_an_infinite_error_makes_a_mean_of_groups_infinite():
    frame = PANEL.with_columns(p=pl.when(id=0, t=1).then(math.inf).when(pl.col("t") > 0).then("p"))
    assert table(frame, "mae", average_over="id", time="t")["s"].item() == math.inf


def test_a_change_of_a_median_is_tested_by_blocks_where_those_differ():
    rng, late = np.random.default_rng(0), pl.col("i") >= 1500
    runs = pl.DataFrame({"i": range(3000), "y": 0, "p": rng.normal(size=60).repeat(50)})
    shuffled = runs.with_columns(pl.col("p").shuffle(0))
    units = [
        pn.change(rows, "y", "p", metric="medae", before=~late, after=late)["n_units"].item()
        for rows in (runs, shuffled)
    ]
    assert units == [60, 3000]


def test_crossed_clusters_follow_their_definition():
    def sandwich(*keys):
        z, rows = influences(*keys), PANEL.group_by(keys).len()["len"].cast(float)
        kish = rows.sum() ** 2 / (rows**2).sum()
        return z @ z * kish / (kish - 1), kish - 1

    each, degrees = np.array([sandwich(key) for key in ("id", "h", "g")]).T
    variance = max(each.sum() - 2 * sandwich("id", "h", "g")[0], *each)
    critical = stats.t.ppf(0.975, each.sum() ** 2 / (each**2 / degrees).sum())
    assert half_width(cluster=["id", "h", "g"]) == close(critical * math.sqrt(variance), 1e-3)


def test_a_few_months_of_a_growing_gain_have_an_interval_of_their_size():
    ids, month = np.indices((300, 7)).reshape(2, -1)
    old = np.random.default_rng(0).uniform(10, 20, len(ids))
    rows = {"id": ids, "month": month, "y": 100, "old": 100 + old, "p": 100 + old - 0.2 * month}
    found = pn.compare(rows, "y", "p", baseline="old", metric="wape", cluster="id", time="month")
    assert found["difference"].item() == close(-0.006)
    assert -0.02 < found["difference_low"].item() < found["difference_high"].item() < 0.01


def test_an_integer_time_counts_for_one_series_but_not_for_many():
    found = table(history=HISTORY, by="id", subtotals="rollup").drop("grouping")
    assert_frame_equal(found[0].drop("id"), table(cluster="id"))
    assert_frame_equal(found[1:], table(by="id", time="t"))
    assert_frame_equal(table(PANEL.filter(id=3), history=HISTORY), found[4].drop("id"))


def test_a_series_that_is_a_segments_only_cluster_may_be_too_persistent():
    wandering = pl.DataFrame({"t": range(48), "id": 1, "y": 0, "p": np.linspace(-1, 1, 48)})
    assert half_width(wandering, metric="mae", cluster="id", time="t") is None


def test_intervals_notice_runs_of_rows_too():
    runs = pl.DataFrame({"y": 0, "p": np.random.default_rng(0).normal(size=30).repeat(50)})
    by_run = table(runs.with_columns(run=pl.int_range(1500) // 50), "mae", cluster="run")
    assert_frame_equal(table(runs.lazy(), "mae").collect(), by_run)


def test_a_date_column_of_one_value_leaves_the_rows_as_units():
    one_day = PANEL.with_columns(date=dt.date(2024, 1, 1))
    assert_frame_equal(table(one_day), table(PANEL.drop("date")))
    stream = one_day.to_arrow().to_reader()
    assert_frame_equal(table(stream), table(PANEL.drop("date")))
    late_second = pl.concat([one_day] * 3 + [PANEL])
    with pytest.raises(ValueError, match="dates in 'date'"):
        table(late_second)


def test_dates_in_folder_names_are_dates_but_stay_text(tmp_path):
    PANEL.lazy().sink_parquet(pl.PartitionBy(tmp_path, key="date", include_key=False), mkdir=True)
    with pytest.raises(ValueError, match="dates in 'date'"):
        table(tmp_path)
    assert_frame_equal(table(tmp_path, time="date"), table(time="date"))
    assert table(tmp_path, by="date")["date"][0] == "2024-01-01"
    summary = pn.summarize(tmp_path, "y", "p", {"s": "bias"}, by="date")
    assert_frame_equal(summary.evaluate(by=[], ci=0.95, time="date"), table(time="date"))
