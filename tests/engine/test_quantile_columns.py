"""In tables, quantile metrics find their own columns."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from polars_nmae.cli.app import main
from tests.support import close, sample

FRAME = sample(80).select(
    "y",
    "g",
    "x",
    a="p",
    b="q",
    point="q",
    **{"a-q0.1": "lo", "a-q0.9": "hi", "b-lo-80": pl.col("q") - 3, "b-hi-80": pl.col("q") + 4},
)
ENDS = {"a": ("a-q0.1", "a-q0.9"), "b": ("b-lo-80", "b-hi-80")}
METRICS = [
    "crps",
    "scaled_crps",
    pn.Coverage(level=0.8),
    pn.IntervalWidth(level=0.8),
    pn.IntervalScore(level=0.8),
    pn.Pinball(quantile=0.9),
    pn.ScaledPinball(quantile=0.1, scale="x"),
    pn.Below(quantile=0.9),
]


@pytest.mark.parametrize("frame", [FRAME, FRAME.drop("a", "b")], ids=["with points", "without"])
def test_both_spellings_give_what_the_named_columns_give(frame):
    y = pn.actual("y")
    for row in pn.evaluate(frame, "y", ["a", "b"], METRICS).iter_rows(named=True):
        low, high = ENDS[row["pred"]]
        expected = {
            "crps": y.crps({0.1: low, 0.9: high}),
            "scaled_crps": y.scaled_crps({0.1: low, 0.9: high}),
            "coverage_0.8": y.coverage(low, high),
            "interval_width_0.8": y.interval_width(low, high),
            "interval_score_0.8": y.interval_score(low, high, level=0.8),
            "pinball_0.9": y.pinball(high, quantile=0.9),
            "scaled_pinball_0.1": y.scaled_pinball(low, quantile=0.1, scale="x"),
            "below_0.9": y.below(high),
        }
        assert {name: row[name] for name in expected} == close(
            frame.select(**expected).row(0, named=True)
        )
    ranking = pn.rank(frame, "y", "a", baseline="b", metric="crps").sort("pred")
    assert ranking["score"].to_list() == close(
        pn.evaluate(frame, "y", ["a", "b"], "crps")["crps"].to_list()
    )


def test_a_model_without_quantiles():
    [_, row] = pn.evaluate(FRAME, "y", ["a", "point"], METRICS).to_dicts()
    assert (row["crps"], row["coverage_0.8"], row["below_0.9"]) == (None, None, None)
    assert row["pinball_0.9"] == close(pn.Pinball(quantile=0.9)(FRAME["y"], FRAME["point"]))


def test_the_median_serves_as_the_point():
    assert_frame_equal(
        pn.evaluate(FRAME.rename({"a": "a-q0.5"}), "y", "a"), pn.evaluate(FRAME, "y", "a")
    )


def test_a_summary_keeps_the_columns_that_it_found(tmp_path):
    pn.summarize(FRAME, "y", ["a", "b"], METRICS, by="g").write_parquet(tmp_path / "s.parquet")
    expected = pn.evaluate(FRAME, "y", ["a", "b"], METRICS, by="g")
    assert_frame_equal(pn.read_summary(tmp_path).evaluate(), expected)
    assert_frame_equal(pn.read_summary(tmp_path).evaluate(metrics=METRICS), expected)


def test_the_command_line_finds_them_too(tmp_path):
    FRAME.drop("b").write_csv(tmp_path / "rows.csv")
    command = ["evaluate", str(tmp_path / "rows.csv"), "--actual=y", "--pred=a", "--pred=b"]
    command += [
        "--metric=crps",
        "--metric=pinball:quantile=0.9",
        f"--output={tmp_path}/out.parquet",
    ]
    assert main(command) == 0
    expected = pn.evaluate(FRAME, "y", ["a", "b"], ["crps", pn.Pinball(quantile=0.9)])
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), expected)


@pytest.mark.parametrize(
    ("frame", "metric", "message"),
    [
        (FRAME.drop("b-hi-80"), "crps", "'a' has 0.1, 0.9 and 'b' has 0.1;"),
        (FRAME.select("y", "a", "b"), "crps", "needs quantile forecasts"),
        (FRAME.drop("a"), "mae", "mae needs a point forecast or a median, and 'a' has neither"),
        (FRAME, pn.Coverage(level=0.5), "matches a column for no prediction"),
        (FRAME, "coverage", "needs level="),
        (FRAME, "wis", "is 'crps' here"),
    ],
)
def test_errors(frame, metric, message):
    with pytest.raises((ValueError, pl.exceptions.ColumnNotFoundError), match=message):
        pn.evaluate(frame, "y", ["a", "b"], metric)


def test_common_rows_cover_the_quantiles_that_a_metric_reads():
    rows = pl.DataFrame(
        {"y": [1, 5, 3], "a": 1, "b": 1, "c": 1, "a-q0.9": [2, 4, None], "b-q0.9": [2, 4, 50]}
    )
    table = pn.evaluate(rows, "y", ["a", "b", "c"], ["crps", "mae"], common_rows=True)
    assert table["n", "crps_n", "crps"].rows() == [(3, 2, close(1)), (3, 2, close(1)), (3, 0, None)]


def test_a_missing_median_costs_an_interval_no_row():
    rows = pl.DataFrame({"y": [1, 5], "a-q0.1": 0, "a-q0.5": [1, None], "a-q0.9": 2})
    assert pn.evaluate(rows, "y", "a", pn.Coverage(level=0.8))["coverage_0.8"].item() == 0.5
