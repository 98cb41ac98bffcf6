"""`gate`: its rules, its tables and its message."""

import logging
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn

OLD = np.random.default_rng(0).normal(size=1000)
ROWS = pl.DataFrame({"g": np.arange(1000) // 250, "t": np.arange(1000) % 50, "y": 0.0, "old": OLD})
G, T = pl.col("g"), pl.col("t")
# Segment 0 is better, 1 as good, 2 far worse, and 3 has no actuals yet.
MIXED = ROWS.with_columns(
    new=pl.when(g=1).then(pl.col("old").reverse().over("g")).otherwise(pl.col("old") * (0.1 + G)),
    y=pl.when(G < 3).then("y"),
)


def compared(rows, **options):
    return pn.compare(rows, "y", "new", baseline="old", by="g", **{"margin": 0.02, **options})


def changed(rows, **options):
    return pn.change(rows, "y", "old", before=T < 25, after=T >= 25, by="g", margin=0.5, **options)


def reasons(result):
    return result.failures["reason"].to_list()


def test_each_row_is_told():
    result = pn.gate(compared(MIXED))
    assert result.table["gate"].to_list() == ["fail", "pass", "unclear", "fail", "exempt"]
    assert [rows["g"].to_list() for rows in (result.failures, result.unclear, result.exempt)] == [
        [None, 2],
        [1],
        [3],
    ]
    old, [at_worst] = abs(OLD[500:750]).mean(), result.unclear["at_worst"]
    with pytest.raises(AssertionError) as raised:
        result.require()
    headline, total, segment, unclear, exempt = str(raised.value).splitlines()
    assert headline == "The gate failed: 2 failed, 1 unclear, 1 exempt, 1 passed"
    assert total.startswith("FAILED: total, pred=new (n=750): ")
    assert segment.startswith(
        f"FAILED: g=2, pred=new (n=250): {2.1 * old:.6g} against {old:.6g} (+110.0%)"
    )
    assert unclear.endswith(f"could be up to {at_worst:.1%} worse")
    assert exempt == "exempt, no actuals: g=3, pred=new (n=0)"
    assert_frame_equal(pn.gate(compared(MIXED.lazy())).table, result.table)


def test_an_unclear_row_is_logged_and_fails_only_if_strict(caplog):
    table = compared(MIXED.filter(G < 2))
    with caplog.at_level(logging.WARNING, "polars_nmae"):
        pn.gate(compared(MIXED.filter(g=0))).require()
        assert not caplog.text
        pn.gate(table).require()
    assert "1 unclear" in caplog.text
    assert "unclear: g=1, pred=new" in caplog.text
    strict = pn.gate(table, strict=True)
    assert (strict.passed, strict.failures["g"].to_list(), strict.unclear.height) == (False, [1], 1)
    assert reasons(strict)[0].startswith("unclear: ")


def test_the_result_has_no_truth_value():
    with pytest.raises(TypeError, match=r"\.passed"):
        bool(pn.gate(compared(MIXED)))


def test_limits():
    scores = pn.evaluate({"g": [1, 2, 3], "y": [0, 4, 4], "p": [1, 6, 9]}, "y", "p", by="g")
    assert pn.gate(scores, above={"mae": 5}, below={"bias": 1}).passed
    assert reasons(pn.gate(scores, above={"mae": 4, "nmae": 1}, below={"bias": 2})) == [
        "nmae is null; bias 1 is below 2",
        "mae 5 is above 4; nmae 1.25 is above 1",
    ]


@pytest.mark.parametrize("rows", [MIXED.clear(), MIXED.filter(g=3)])
def test_a_gate_that_judged_nothing_fails(rows):
    for table in (
        compared(rows),
        pn.rank(rows, "y", ["new", "old"]),
        pn.evaluate(rows, "y", "new"),
    ):
        assert reasons(pn.gate(table)) == ["no segment could be judged"]


@pytest.mark.parametrize("spoiler", ["NaN", "inf"])
def test_a_prediction_that_is_not_finite_fails_without_a_limit(spoiler):
    rows = ROWS.with_columns(new=pl.when(t=0, g=0).then(float(spoiler)).otherwise("old"))
    assert reasons(pn.gate(pn.evaluate(rows, "y", "new", "mae"))) == [f"mae is {spoiler}"]
    assert reasons(pn.gate(pn.rank(rows, "y", ["new", "old"]))) == [f"score is {spoiler}"]


@pytest.mark.parametrize("spoiler", [math.nan, math.inf])
def test_a_broken_yardstick_does_not_let_a_model_through(spoiler):
    rows = ROWS.with_columns(new=99.0, old=pl.when(t=0).then(spoiler).otherwise("old"))
    for table, name in ((compared(rows), "baseline_score"), (changed(rows), "before")):
        assert {reason.split(" is ")[0] for reason in reasons(pn.gate(table))} == {name}


def test_segments_that_are_gone_late_or_new():
    rows = ROWS.filter((G != 0) | (T < 25), (G != 2) | (T >= 25))
    result = pn.gate(changed(rows.with_columns(y=pl.when((G != 1) | (T < 25)).then("y"))))
    assert result.table.drop_nulls("g").sort("g")["gate", "reason"].rows() == [
        ("fail", "no rows in the later period, and 125 in the earlier"),
        ("exempt", "no actuals"),
        ("unclear", "no actuals in the earlier period"),
        ("pass", None),
    ]
    assert not pn.gate(changed(ROWS.with_columns(y=pl.when(T >= 25).then("y")))).passed


def test_sums_are_judged_by_the_rows_in_them():
    rows = {"t": [1, 2, 3], "y": 0, "new": [1, 900, 900], "old": [2, None, None]}
    for table in (
        pn.compare(rows, "y", "new", baseline="old", sum_to="t"),
        pn.rank(rows, "y", "new", baseline="old", sum_to="t"),
        pn.rank(rows, "y", "new", baseline="old"),
    ):
        [reason] = reasons(pn.gate(table, max_missing=0))
        assert reason.startswith("2 of 3 rows with an actual went unscored")
    few = ROWS.with_columns(new=pl.when((G > 0) | (T > 0)).then("old"))
    assert pn.gate(pn.evaluate(few, "y", "new", sum_to="g"), min_rows=1000).passed


def test_a_sum_that_lacks_one_series_has_no_scale():
    ids, t = np.indices((30, 60)).reshape(2, -1)
    rows = pl.DataFrame({"id": ids, "t": t, "y": t % 2 * 10.0})
    history = pn.History(rows.filter(T < 30), "y", series="id", time="t", season=1)
    rows = rows.filter(T >= 30).with_columns(p=pl.when((pl.col("id") > 0) | (T == 30)).then("y"))
    table = pn.evaluate(rows, "y", "p", "mase", sum_to="t", history=history)
    assert table["n", "n_summed", "mase_n", "mase_n_summed"].row(0) == (30, 871, 1, 30)
    assert reasons(pn.gate(table, above={"mase": 1})) == [
        "870 of 900 rows with an actual went unscored"
    ]


def test_keys_may_have_the_names_that_a_gate_adds():
    rows = {"reason": "a", "gate": "b", "^k$": None, "y": [0], "p": 9}
    result = pn.gate(pn.evaluate(rows, "y", "p", by=["reason", "gate", "^k$"]), above={"mae": 1})
    assert result.table["reason", "gate_gate", "gate_reason"].rows() == [
        ("a", "fail", "mae 9 is above 1")
    ]
    assert "FAILED: reason=a, gate=b, ^k$=null, pred=p (n=1): mae 9" in repr(result)


def test_a_long_message_is_cut_and_says_so():
    result = pn.gate(pn.evaluate(ROWS, "y", "old", by=["g", "t"]), above={"mae": 0})
    lines = repr(result).splitlines()
    assert (len(lines), lines[-1], result.failures.height) == (52, "FAILED: 150 more", 200)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (compared(MIXED, margin=None), {}, "no verdict.*margin= to compare"),
        (compared(MIXED, margin=None), {"max_missing": 0, "strict": True}, "no verdict"),
        (compared(MIXED), {"above": {"mae": 1}}, "has its metric in 'score'"),
        (compared(MIXED).drop("n_missing"), {}, "this one has no 'n_missing'"),
        (pn.worst_segments(ROWS, "y", "old", over="g"), {}, "evaluate, compare, rank or change"),
        (compared(MIXED), {"above": {"scroe": 1}}, "did you mean 'score'"),
        (compared(MIXED), {"above": {"verdict": 1}}, "unknown column 'verdict'"),
        (pn.evaluate(ROWS, "y", "old"), {"above": {"mae_low": 1}}, "bounds need ci="),
        (compared(MIXED), {"below": {"skill": math.nan}}, "must be a number"),
        (compared(MIXED), {"above": 5}, "must be a dict"),
        (compared(MIXED), {"max_missing": 5}, "fraction"),
        (compared(MIXED), {"min_rows": -1}, "0 or more"),
        (compared(MIXED), {"strict": "no"}, "one of False, True"),
        ({"n": 1}, {}, "not dict"),
    ],
)
def test_errors(table, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pn.gate(table, **options)


@pytest.mark.parametrize(("blow_up", "outcome"), [(0, "pass"), (2, "unclear"), (1e6, "fail")])
def test_a_limit_on_an_intervals_end_does_not_pass_a_blow_up(blow_up, outcome):
    rows = ROWS.with_columns(y=pl.col("old") * 3).with_columns(
        pl.col("old").reverse() + pl.col("y")
    )
    rows = rows.with_columns(new=pl.col("old") + blow_up * (T >= 45))
    scores = pn.evaluate(rows, "y", "new", ["mae", "r2"], ci=0.95, time="t")
    tests = pn.compare(rows, "y", "new", baseline="old", time="t")
    results = [
        pn.gate(scores, above={"mae_low": 0.85}),
        pn.gate(scores, below={"r2_high": 0.87}),
        pn.gate(tests, above={"difference_low": 0}),
    ]
    assert [result.table["gate"].item() for result in results] == [outcome] * 3


def test_a_row_without_a_verdict_fails():
    table = compared(MIXED.filter(g=0)).with_columns(verdict=None)
    assert set(reasons(pn.gate(table))) == {"it has no verdict"}


@pytest.mark.parametrize("key", ["verdict", "n_summed", "grouping", "at_worst"])
def test_a_key_may_be_named_like_a_column_of_another_table(key):
    result = pn.gate(pn.evaluate({key: "a", "y": [0], "p": 9}, "y", "p", by=key), above={"mae": 1})
    assert f"FAILED: {key}=a, pred=p (n=1): mae 9 is above 1" in repr(result)


def test_a_baseline_is_not_judged_against_itself():
    without_the_new_model = pn.summarize(ROWS, "y", "old", by="t")
    with pytest.raises(ValueError, match="no prediction to judge but the baseline 'old'"):
        pn.compare(without_the_new_model, baseline="old", time="t", margin=0.02)


def test_a_bias_on_the_wrong_side_of_zero_by_chance_is_not_gross():
    for sign, limits in [(1, {"above": {"bias_low": 0}}), (-1, {"below": {"bias_high": 0}})]:
        rows = ROWS.with_columns(p=1000 * (pl.col("old") - OLD.mean() + 0.01 * sign))
        result = pn.gate(pn.evaluate(rows, "y", "p", "bias", ci=0.95), **limits)
        assert result.table["gate"].item() == "unclear"
