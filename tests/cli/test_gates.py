"""Exit 0 means that every segment was judged or exempt, that one was judged, and none failed."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from polars_nmae.engine.rows import RowSource
from tests.cli.test_cli import run  # noqa: F401

ROWS = pl.DataFrame({"g": "a", "day": np.arange(1000) // 100, "y": 5.0, "p": 5.5})
GATE = ["--actual=y", "--pred=p", "--fail-above=mae=1"]
FIRST = pl.int_range(pl.len()) == 0


@pytest.fixture
def verdict(run):  # noqa: F811
    def verdict(frame, command, *options):
        frame.write_parquet("in.parquet")
        code, _, err = run(command, "in.parquet", *options)
        return code, err

    return verdict


@pytest.mark.parametrize(
    ("frame", "options", "reason"),
    [
        (ROWS.clear(), ["--min-rows=10"], "no segment could be judged"),
        (ROWS.with_columns(y=None), ["--min-rows=10"], "no segment could be judged"),
        (ROWS.with_columns(p=50), ["--min-rows=20", "--sum-to=day"], "is above 1"),
        (ROWS.with_columns(p=pl.when(FIRST).then("p")), [], "999 of 1,000 rows with an actual"),
        (ROWS.with_columns(p=pl.when(FIRST).then("p")), ["--sum-to=day"], "999 of 1,000"),
        (ROWS.with_columns(w=FIRST), ["--weight=w"], "999 of 1,000"),
        (
            ROWS.with_columns(y=5.0 * FIRST, g=FIRST),
            [
                "--metric=nmae",
                "--metric=mae",
                "--average-over=g",
                "--fail-above=nmae=1",
                "--fail-above=mae=9",
            ],
            "999 of 1,000",
        ),
    ],
)
def test_what_was_not_scored_does_not_pass(verdict, frame, options, reason):
    gate = GATE[:2] if "--fail-above=nmae=1" in options else GATE
    code, err = verdict(frame, "evaluate", *gate, *options)
    assert code == 1
    assert reason in err


def test_late_actuals_and_a_few_missing_rows_pass(verdict):
    late = ROWS.with_columns(y=pl.when(pl.col("day") < 2).then("y"))
    code, err = verdict(late, "evaluate", *GATE, "--by=day")
    assert (code, err.count("exempt, no actuals")) == (0, 8)
    for missing, options, expected in [(50, [], 0), (51, [], 1), (51, ["--max-missing=0.1"], 0)]:
        gappy = ROWS.with_columns(p=pl.when(pl.int_range(1000) >= missing).then("p"))
        assert verdict(gappy, "evaluate", *GATE, *options)[0] == expected


@pytest.mark.parametrize("by", [[], ["--by=day"]])
def test_a_model_that_is_absent_from_a_days_summary_fails(run, by):  # noqa: F811
    for (day,), rows in ROWS.with_columns(b="p").group_by("day"):
        pn.summarize(rows, "y", ["p", "b"] if day else "p", by="day").write_parquet(
            f"s/{day}.parquet"
        )
    codes = [run("evaluate", "s", f"--pred={pred}", *by, "--fail-above=mae=1")[0] for pred in "pb"]
    assert codes == [0, 1]


def test_a_closed_pipe_or_a_bad_output_does_not_hide_a_failure(verdict):
    many = pl.DataFrame({"g": range(20_000), "y": 0, "p": 9})
    assert verdict(many.head(3), "evaluate", *GATE, "--output=in.parquet/x.csv")[0] == 1
    assert verdict(ROWS, "evaluate", *GATE, "--output=in.parquet/x.csv")[0] == 2
    many.write_parquet("many.parquet")
    command = f"{sys.executable} -m polars_nmae evaluate many.parquet --by=g {' '.join(GATE)} --format=csv"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    script = f"set -o pipefail; {command} 2>&1 | head -3"
    assert (
        subprocess.run(["bash", "-c", script], env=environment, capture_output=True).returncode == 1
    )


def segments(seed):
    rng, (g, day) = np.random.default_rng(seed), np.indices((40, 60, 5)).reshape(3, -1)[:2]
    return pl.DataFrame({"g": g, "day": day, "y": 0, **{m: rng.normal(size=len(g)) for m in "pq"}})


COMMANDS = {
    "compare": ["compare", "--baseline=q"],
    "change": ["change", "--before=day < 30", "--after=day >= 30"],
}
WORSE = ["--actual=y", "--pred=p", "--by=g", "--time=day", "--fail-if-worse=0.02"]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.slow
def test_an_equal_model_passes_and_one_bad_segment_is_named(verdict, command):
    assert sum(verdict(segments(seed), *COMMANDS[command], *WORSE)[0] for seed in range(20)) <= 1
    is_bad = (pl.col("g") == 7) & ((pl.col("day") >= 30) | (command == "compare"))
    bad = segments(0).with_columns(pl.col("p") * (1 + 2 * is_bad))
    code, err = verdict(bad, *COMMANDS[command], *WORSE)
    assert (code, err.count("FAILED: g=")) == (1, 1)
    assert "FAILED: g=7, pred=p" in err


def test_what_cannot_be_compared_does_not_pass(verdict):
    rows = segments(0).filter(pl.col("g") < 3)
    thin = rows.with_columns(q=pl.when(pl.col("day") < 30).then("q"))
    assert "150 of 300 rows" in verdict(thin, *COMMANDS["compare"], *WORSE)[1]
    gone = rows.filter((pl.col("g") > 0) | (pl.col("day") < 30))
    assert (
        "g=0, pred=p (n=0): no rows in the later period"
        in verdict(gone, *COMMANDS["change"], *WORSE)[1]
    )
    one_day = rows.filter(day=0).with_columns(pl.col("p") * 9)
    assert "too little data for a test" in verdict(one_day, *COMMANDS["compare"], *WORSE)[1]


def test_max_missing_is_a_gate_by_itself(verdict):
    gaps = ROWS.with_columns(p=pl.when(pl.col("day") > 0).then("p"))
    assert verdict(gaps, "evaluate", *GATE[:2], "--max-missing=0.01")[0] == 1
    assert verdict(gaps, "evaluate", *GATE[:2], "--max-missing=0.2")[0] == 0


@pytest.mark.parametrize(
    ("gap", "words"), [(0, "in the earlier period, 100 of 500"), (9, "100 of 500")]
)
def test_both_periods_must_be_scored(verdict, gap, words):
    gaps = ROWS.with_columns(p=pl.when(pl.col("day") != gap).then("p"))
    options = ["--before=day < 5", "--after=day >= 5", "--time=day", "--fail-if-worse=0.02"]
    code, err = verdict(gaps, "change", *GATE[:2], *options)
    assert (code, err.count("FAILED"), words in err) == (1, 1, True)


@pytest.mark.parametrize(
    ("keys", "where", "code"),
    [
        (["19/02/2024", "01/03/2024"], "k >= '2024-02-20'", 2),
        (["2024-2-19", "2024-10-1"], "'2024-2-19' <= \"k\"", 2),
        (["NA", "10"], "k BETWEEN '2' AND '99'", 2),
        (["NA", "10"], "TRY_CAST(k AS DOUBLE) >= 2", 1),
        (["007", "010"], "k <> '007' AND p > 0", 1),
        (["2024-02-19", "2024-03-01"], "k >= '2024-02-20'", 1),
        (["a", "b"], "k > 'a'", 1),
    ],
)
def test_text_is_ordered_only_where_that_is_its_true_order(run, verdict, keys, where, code):  # noqa: F811
    rows = pl.DataFrame({"k": keys, "y": 0, "p": [0.5, 9]})
    found, err = verdict(rows, "evaluate", *GATE, f"--where={where}")
    assert (found, "by its letters" in err) == (code, code == 2)
    run("summarize", "in.parquet", *GATE[:2], "--by=k", "--by=p", "--output=s.parquet")
    assert run("evaluate", "s.parquet", GATE[2], f"--where={where}")[0] == code


def test_the_written_table_is_that_of_the_library(verdict):
    rows = segments(0).filter(pl.col("g") < 4).with_columns(pl.col("p") * (0.5 + pl.col("g") / 2))
    code, err = verdict(rows, *COMMANDS["compare"], *WORSE, "--output=out.parquet")
    expected = pn.gate(pn.compare(rows, "y", "p", baseline="q", by="g", time="day", margin=0.02))
    assert_frame_equal(pl.read_parquet("out.parquet"), expected.table)
    assert (code, sorted(err.splitlines())) == (1, sorted(repr(expected).splitlines()))


def test_the_rows_are_scored_once(verdict, monkeypatch):
    scans, scan = [], RowSource.scan
    monkeypatch.setattr(RowSource, "scan", lambda *given: scans.append(1) or scan(*given))
    for command in COMMANDS.values():
        verdict(segments(0), *command, *WORSE, "--max-missing=0")
    assert len(scans) == len(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_strict_fails_what_is_unclear(verdict, command):
    rows = segments(0).filter(pl.col("g") < 2).with_columns(pl.col("p") * 0.95)
    code, err = verdict(rows, *COMMANDS[command], *WORSE)
    assert (code, "unclear: g=" in err) == (0, True)
    code, err = verdict(rows, *COMMANDS[command], *WORSE, "--strict")
    assert (code, "FAILED: g=" in err) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--strict"], "--strict needs a gate"),
        (["--min-rows=5"], "--min-rows needs a gate"),
        (["--strict", "--max-missing=0"], "pass --fail-if-worse 0.02"),
        (["--fail-if-worse=2"], "--fail-if-worse must be a fraction"),
        (["--fail-if-worse=0.02", "--metric=r2"], "--fail-if-worse cannot use r2"),
        (["--max-missing=5"], "--max-missing must be a fraction"),
        (["--independent-rows", "--cluster=g"], "--independent-rows contradicts --cluster"),
        (["--independent-rows", "--time=day"], "--independent-rows contradicts --time"),
        (["--history-time=day"], "--history-time needs --history"),
    ],
)
def test_options_that_make_no_sense(verdict, options, message):
    code, err = verdict(segments(0), *COMMANDS["compare"], *WORSE[:2], *options)
    assert (code, message in err) == (2, True)


def test_of_two_limits_the_stricter_holds(verdict):
    assert verdict(ROWS, "evaluate", *GATE[:2], "--fail-above=mae=0.1", GATE[2])[0] == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_historys_time_need_not_be_the_time_of_the_tests(run, suffix):  # noqa: F811
    rows = segments(0).group_by("g", "day").first().with_columns(y=pl.col("day") % 3)
    past, scored = rows.filter(pl.col("day") < 30), rows.filter(pl.col("day") >= 30)
    for name, frame in {"past": past, "in": scored, "leaky": rows}.items():
        getattr(frame, f"write_{suffix}")(f"{name}.{suffix}")
    score = ["compare", f"in.{suffix}", "--baseline=q", *WORSE[:2], "--metric=mase", "--series=g"]
    score += ["--history-time=day", "--output=out.parquet"]
    assert run(*score, f"--history=past.{suffix}")[0] == 0
    history = pn.History(past, "y", series="g", time="day", season=1)
    expected = pn.compare(scored, "y", "p", baseline="q", metric="mase", history=history)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)
    assert run(*score, f"--history=leaky.{suffix}")[0] == 2


@pytest.mark.parametrize("source", ["in.csv", "dotted.csv", "named.csv", "folder"])
def test_dates_that_a_file_keeps_as_text_are_noticed(run, source):  # noqa: F811
    rows = segments(0).with_columns(pl.col("day").cast(pl.Date))
    rows.write_parquet("in.parquet")
    for name, spelling in {"in": None, "dotted": "%d.%m.%Y", "named": "%d %B %Y"}.items():
        rows.with_columns(version=pl.lit("1.2.3")).write_csv(f"{name}.csv", date_format=spelling)
    rows.lazy().sink_parquet(pl.PartitionBy("folder", key="day", include_key=False), mkdir=True)
    for command in (
        ["evaluate", "--ci=0.95"],
        COMMANDS["compare"],
        [*COMMANDS["compare"], "--time=day"],
    ):
        assert run(*command, source, *WORSE[:2]) == run(*command, "in.parquet", *WORSE[:2])
