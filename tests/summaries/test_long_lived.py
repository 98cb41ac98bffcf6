"""A store whose metrics and models change, whose jobs are retried, and which keeps growing."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from polars_nmae.summaries import merging
from tests.support import MERGEABLE, sample

ROWS = sample(1200).with_columns(
    date=dt.date(2024, 1, 1) + pl.duration(days=pl.int_range(1200) // 30)
)
LATE = pl.col("date") >= dt.date(2024, 1, 11)
KEYS = ["date", "g", "h"]


def two_eras(early, late, rows=ROWS, **options):
    eras = (rows.filter(~LATE), early), (rows.filter(LATE), late)
    return [
        pn.summarize(era, "y", ["p", "q"], metrics, by=KEYS, **options) for era, metrics in eras
    ]


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("is_added", [True, False])
def test_a_score_is_null_just_where_a_batch_lacks_its_statistics(tmp_path, weight, is_added):
    metrics = ["max_error", MERGEABLE][:: 1 if is_added else -1]
    for name, era in zip("ab", two_eras(*metrics, weight=weight), strict=True):
        era.write_parquet(tmp_path / "days" / name)
    pn.read_summary(tmp_path / "days").write_parquet(tmp_path / "whole")
    options = {
        "metrics": MERGEABLE,
        "by": [(is_added == LATE).alias("has_all"), "g"],
        "subtotals": "cube",
    }
    expected = pn.evaluate(ROWS, "y", ["p", "q"], weight=weight, **options)
    for stored in (pn.read_summary(tmp_path / "days"), pn.read_summary(tmp_path / "whole")):
        assert stored.metrics.keys() == {metric.label for metric in MERGEABLE}
        table = stored.evaluate(**options)
        assert_frame_equal(table.filter("has_all"), expected.filter("has_all"))
        lacking = table.filter(pl.col("has_all").ne_missing(True))
        known = {metric.label for metric in MERGEABLE if lacking[metric.label].count()}
        assert known == {
            "max_error",
            "bias",
            "nbias_4",
            "total_error",
        }  # every batch has the signed errors
        assert_frame_equal(table["n", *known], expected["n", *known])


def test_every_analysis_knows_what_is_lacking():
    stored, units = pn.merge(two_eras("mae", ["mae", "rmse"])), {"time": "date", "metric": "rmse"}
    for options in [
        {"ci": 0.9, "time": "date"},
        {"average_over": "date"},
        {"average_over": "date", "ci": 0.9},
    ]:
        table = stored.evaluate(by="g", **options)
        assert table["rmse"].count() == 0 < table["mae"].count()
    assert pn.compare(stored, baseline="q", **units)["difference"].count() == 0
    assert pn.rank(stored, **units)["score"].count() == 0
    assert pn.change(stored, pred="p", before=~LATE, after=LATE, **units)["before"].item() is None
    windows = stored.evaluate(by="date", window="7d").drop_nulls("rmse")
    assert windows["date"].min() == dt.date(2024, 1, 17)
    alert = pn.change(stored, margin=0.25, **units)
    assert pn.gate(alert).passed and alert["n_missing_before"].to_list() == [300, 300]


def test_a_batch_without_scored_rows_does_not_count():
    rows = ROWS.with_columns(y=pl.when(LATE).then("y"))
    table = pn.merge(two_eras("mae", "r2", rows)).evaluate(by=[], metrics="r2")
    assert_frame_equal(table, pn.evaluate(rows, "y", ["p", "q"], "r2"))


def test_a_scaled_metric_may_be_added_with_its_history_but_not_changed():
    def era(season, rows, metrics):
        history = season and pn.History(
            ROWS.with_row_index(), "y", series=[], time="index", season=season
        )
        return pn.summarize(rows.drop("date"), "y", "p", metrics, history=history)

    stored = pn.merge([era(None, ROWS[:10], "mae"), era(1, ROWS[10:20], ["mae", "mase"])])
    assert stored.evaluate()["mae", "mase"].null_count().row(0) == (0, 1)
    with pytest.raises(ValueError, match="it has history"):
        pn.merge([stored, era(7, ROWS[20:30], "mase")])


def test_models_may_come_and_go_on_common_rows():
    rows = ROWS.with_columns(q=pl.when(pl.col("x") > 8).then("q"))
    options = {"by": KEYS, "common_rows": True}
    early = pn.summarize(rows.filter(~LATE), "y", ["p", "x"], **options)
    stored = pn.merge([early, pn.summarize(rows.filter(LATE), "y", ["p", "q"], **options)])
    expected = pn.compare(rows.filter(LATE), "y", "q", baseline="p", time="date")
    found = pn.compare(stored, pred="q", baseline="p", time="date")
    assert_frame_equal(found.drop("n_missing"), expected.drop("n_missing"))


@pytest.mark.parametrize("by", [None, KEYS])
@pytest.mark.parametrize("rows", [ROWS, ROWS.with_columns((pl.col("y", "p", "q") * 3).round())])
@pytest.mark.parametrize("again", [{}, {"pred": ["q", "p"], "metrics": ["mae", "r2"]}])
def test_a_retry_under_a_new_name_is_refused(tmp_path, by, rows, again):
    arguments = {"actual": "y", "pred": "p", "metrics": "mae", "by": by}
    first = pn.summarize(rows, **arguments)
    retry = pn.summarize(rows.sample(fraction=1, shuffle=True, seed=0), **arguments | again)
    other = pn.summarize(sample(1200, seed=1).with_columns(ROWS["date"]), **arguments)
    with pytest.raises(ValueError, match="summary 1 and summary 2 hold the same rows"):
        pn.merge([pn.merge([first, other]), retry])
    for name, summary in {"a": first, "b": other, "c": retry}.items():
        summary.write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(ValueError, match=r"a.parquet and .*c.parquet hold the same rows"):
        pn.read_summary(tmp_path)


def test_a_backfill_beside_its_days_is_refused():
    rows = ROWS.with_columns(pl.col("date").dt.truncate("1w"))
    week = pn.summarize(rows.filter(date=dt.date(2024, 1, 8)), "y", "p", by=KEYS)
    with pytest.raises(ValueError, match="hold the same rows"):
        pn.merge([week, pn.summarize(rows, "y", "p", by=KEYS)])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: np.zeros(1234),
        lambda rng: np.full(1234, 2.345),
        lambda rng: rng.random(200) < 0.05,
        lambda rng: rng.integers(-1, 2, 100) * 50,
        lambda rng: rng.integers(-5, 6, 100),
    ],
)
def test_batches_that_agree_by_chance_merge(draw):
    rng = np.random.default_rng(0)
    batches = [{"y": 10, "p": 10 + draw(rng)} for _ in range(60)]
    stored = pn.merge(pn.summarize(rows, "y", "p") for rows in batches)
    assert stored.evaluate()["n"].item() == 60 * len(batches[0]["p"])


def test_a_stored_file_that_holds_a_retry_still_opens(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(merging, "is_retry", lambda *_: False)
        pn.merge([pn.summarize(ROWS, "y", "p") for _ in "ab"]).write_parquet(tmp_path / "s")
    assert pn.read_summary(tmp_path).evaluate()["n"].item() == 2400


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_merging_one_more_day_reads_only_that_day(monkeypatch, dtype):
    days = [
        pn.summarize(day.cast({"g": dtype}), "y", "p", by=KEYS) for day in ROWS.partition_by("date")
    ]
    total, heights, concat = pn.summarize(ROWS.clear(), "y", "p", by=KEYS), [], pl.concat

    def counting(frames, **options):
        heights.append(len(frames := list(frames)))
        return concat(frames, **options)

    monkeypatch.setattr(pl, "concat", counting)
    for at, day in enumerate(days):
        total = pn.merge([total, day][:: 1 if at % 2 else -1])
    assert max(heights, default=0) <= 2
    assert_frame_equal(total.evaluate(by="date"), pn.evaluate(ROWS, "y", "p", by="date"))


@pytest.mark.parametrize("name", ["^a.*$", "^.*$", "*"])
def test_a_key_may_look_like_a_pattern(tmp_path, name):
    rows = ROWS.rename({"g": name}).with_columns(abc=1)
    early = pn.summarize(rows.filter(~LATE), "y", "p", "mae", by=[name, "date"])
    late = rows.filter(LATE).with_columns(rows.filter(LATE)[name].cast(pl.Categorical))
    early.write_parquet(tmp_path / "a")
    pn.summarize(late, "y", ["p", "q"], by=[name, "date"]).write_parquet(tmp_path / "b")
    stored = pn.read_summary(tmp_path)
    assert stored.keys == [name, "date"]
    table = pn.evaluate(stored.filter(**{name: "a"}), pred="p", metrics="mae", by=name)
    expected = pn.evaluate(ROWS.filter(g="a"), "y", "p", "mae", by="g")
    assert_frame_equal(table, expected.rename({"g": name}), check_dtypes=False)
    assert pn.gate(pn.change(stored, by=name, time="date", margin=0.25)).table[name].count() == 6
    assert pn.compare(stored, baseline="q", by=name, time="date")[name].to_list() == list("abc")
    assert stored.evaluate(window="7d").columns[0] == name
    with pytest.raises(ValueError, match="hold the same rows"):
        pn.merge([stored, early])
