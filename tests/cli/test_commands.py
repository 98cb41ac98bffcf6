"""Each command gives the library's table."""

import datetime as dt
import gzip
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.cli.test_cli import run  # noqa: F401
from tests.summaries.test_stores import bucket, store  # noqa: F401
from tests.support import sample

ROWS = sample(240).with_columns(
    id=pl.format("s{}", pl.int_range(240) % 4),
    day=dt.date(2024, 1, 1) + pl.duration(days=pl.int_range(240) // 4),
)
MODELS = ["--actual=y", "--pred=p", "--pred=q"]
LATE = pl.col("day") >= dt.date(2024, 2, 1)


@pytest.fixture
def table(run):  # noqa: F811
    def table(*arguments):
        assert run(*arguments, "--output=out.parquet") == (0, "", "")
        return pl.read_parquet(Path("out.parquet").read_bytes())

    return table


@pytest.mark.parametrize("source", ["in.parquet", "in.csv", "summary.parquet"])
def test_compare_rank_and_change(run, table, source):  # noqa: F811
    ROWS.write_parquet("in.parquet"), ROWS.write_csv("in.csv")
    assert (
        run("summarize", "in.csv", *MODELS, "--by=g", "--time=day", "--output=summary.parquet")[0]
        == 0
    )
    shared = [source, *MODELS, "--by=g", "--time=day", "--metric=rmse", "--where=g <> 'a'"]
    arguments = {"data": ROWS.filter(pl.col("g") != "a"), "actual": "y", "pred": ["p", "q"]}
    arguments |= {"by": "g", "time": "day", "metric": "rmse"}
    assert_frame_equal(
        table("compare", *shared, "--baseline=q"), pn.compare(**arguments, baseline="q")
    )
    assert_frame_equal(table("rank", *shared), pn.rank(**arguments))
    periods = ["--before=day < DATE '2024-02-01'", "--after=day >= DATE '2024-02-01'"]
    assert_frame_equal(
        table("change", *shared, *periods), pn.change(**arguments, before=~LATE, after=LATE)
    )


def test_a_long_log_with_actuals_and_a_history_in_other_files(table):
    test, train = ROWS.filter(LATE), ROWS.filter(~LATE)
    test.unpivot(["p", "q"], index=["id", "day"], variable_name="model").write_csv("log.csv")
    test.select("id", "day", "p", "q").write_csv("wide.csv")
    test.select("id", "y", date="day").write_parquet("truth.parquet")
    train.select("id", "day", "y").write_csv("past.csv")
    shared = ["--actual=y", "--actuals=truth.parquet", "--on=id", "--on=day=date", "--time=day"]
    shared += ["--history=past.csv", "--series=id", "--season=7d", "--metric=mase"]
    history = pn.History(train, "y", series="id", time="day", season="7d")
    expected = pn.evaluate(test, "y", ["p", "q"], "mase", history=history)
    assert_frame_equal(
        table("evaluate", "log.csv", "--pred=value", "--model=model", *shared), expected
    )
    assert_frame_equal(table("evaluate", "wide.csv", "--pred=p", "--pred=q", *shared), expected)
    test.write_csv("joined.csv")
    joined = table("evaluate", "joined.csv", "--pred=p", "--pred=q", shared[0], *shared[4:])
    assert_frame_equal(joined, expected)


def test_an_object_store(run, table, store, bucket):  # noqa: F811
    ROWS.write_parquet(f"{bucket}/rows.parquet", storage_options=store)
    options = [f"--storage-option={k}={v}" for k, v in store.items()]
    summarize = ["summarize", f"{bucket}/rows.parquet", *MODELS, f"--output={bucket}/s/0.parquet"]
    assert run(*summarize, *options)[0] == 0
    assert_frame_equal(
        table("evaluate", f"{bucket}/s/", *options), pn.evaluate(ROWS, "y", ["p", "q"])
    )


def test_other_kinds_of_file(table):
    rows = ROWS.select("y", "p", "q")
    Path("in.csv.gz").write_bytes(gzip.compress(rows.write_csv().encode()))
    rows.write_ndjson("in.jsonl")
    zoned = rows.to_arrow().append_column("at", pa.array([0] * 240, pa.timestamp("us", "+05:30")))
    pa.parquet.write_table(zoned, "zoned.parquet")
    for name in ("in.csv.gz", "in.jsonl"):
        assert_frame_equal(table("evaluate", name, *MODELS), pn.evaluate(rows, "y", ["p", "q"]))
    command = [sys.executable, "-m", "polars_nmae", "evaluate", "zoned.parquet", *MODELS]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_named_missing_values_and_keys_that_might_not_match(run, table):  # noqa: F811
    Path("in.csv").write_text("k,y,p\n1,1,2\n1,-,2\n1,3,ND\n")
    score = ["--actual=y", "--pred=p", "--by=k"]
    assert "--missing" in run("evaluate", "in.csv", *score)[2]
    assert table("evaluate", "in.csv", *score, "--missing=-", "--missing=ND")["n"].item() == 1
    pl.DataFrame({"k": [1.0], "y": 1, "p": 2}).write_parquet("in.parquet")
    score += ["--missing=-", "--missing=ND"]
    assert table("evaluate", "in.csv", "in.parquet", *score)["k", "n"].rows() == [(1, 2)]
    Path("in.csv").write_text("k,y,p\n01,1,2\n")
    assert "equal keys might not match" in run("evaluate", "in.csv", "in.parquet", *score)[2]


def test_times_with_an_offset_keep_their_day(table):
    lines = [
        f"2024-01-{day:02}T{hour:02}:00:00+10:00,0,{5 * (day == 10)}"
        for day in (9, 10, 11)
        for hour in range(24)
    ]
    Path("in.csv").write_text("\n".join(["t,y,p", *lines]))
    scores = table("evaluate", "in.csv", "--actual=y", "--pred=p", "--time=t", "--by=t")
    assert scores.group_by(pl.col("t").dt.day(), maintain_order=True).agg(pl.mean("mae"))[
        "mae"
    ].to_list() == [0, 5, 0]


def test_odd_keys_and_markdown(run):  # noqa: F811
    keys = ["a|b", "<b>@me</b>", "`x`", "plain_name"]
    pl.DataFrame({"^k$": keys, "wait": dt.timedelta(1), "y": 1, "p": 2}).write_parquet("in.parquet")
    score = ["evaluate", "in.parquet", "--actual=y", "--pred=p", "--metric=mae", "--by=^k$"]
    assert run(*score, "--by=wait", "--format=csv", "--fail-above=mae=1")[0] == 0
    cells = [line.split(" | ")[0] for line in run(*score, "--format=markdown")[1].splitlines()]
    assert cells == [
        "| ` ^k$ `",
        "| ---",
        "| ` <b>@me</b> `",
        "| `` `x` ``",
        "| ` a\\|b `",
        "| plain_name",
    ]


def test_output_to_stdout_is_appended(run):  # noqa: F811
    command = (
        f"{sys.executable} -m polars_nmae evaluate rows.parquet {' '.join(MODELS)} --format=csv"
    )
    subprocess.run(
        f"echo kept > log.txt; {command} --output /dev/stdout >> log.txt", shell=True, check=True
    )
    assert Path("log.txt").read_text().startswith("kept\npred,")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_time_column_without_a_name(run, tmp_path, kind):  # noqa: F811
    day = pl.date(2024, 1, 1) + pl.duration(days=pl.col("y") // 2)
    frame = pl.DataFrame({"y": range(400)}).with_columns(p=pl.col("y") + pl.col("y").sin(), day=day)
    frame.write_parquet("named.parquet")
    getattr(frame.rename({"day": ""}), f"write_{kind}")(f"in.{kind}")
    score = ["--actual=y", "--pred=p", "--metric=mae"]
    named = run("evaluate", "named.parquet", *score, "--ci=0.95", "--time=day")
    assert named[0] == 0
    assert run("evaluate", f"in.{kind}", *score, "--ci=0.95", "--time", "") == named
    assert run("report", f"in.{kind}", *score, "--time", "", "--output=r.html")[0] == 0
    assert "mae over time" in (tmp_path / "r.html").read_text().lower()


def test_no_rows_give_no_times(run, tmp_path):  # noqa: F811
    (tmp_path / "in.csv").write_text("day,y,p\n")
    score = ["evaluate", "in.csv", "--actual=y", "--pred=p", "--ci=0.95", "--time=day"]
    status, _, complaint = run(*score, "--fail-above=mae=1")
    assert (status, complaint.startswith("FAILED")) == (1, True)


@pytest.mark.parametrize("source", ["in.parquet", "in.csv", "summary.parquet"])
def test_the_alert_and_windows(run, table, source):  # noqa: F811
    rows = ROWS.with_columns(p=pl.col("p") + 50 * (LATE & (pl.col("id") == "s1")))
    rows.write_parquet("in.parquet"), rows.write_csv("in.csv", date_format="%d.%m.%Y")
    shared = [*MODELS, "--by=id", "--metric=medae:accuracy=0.01"]
    assert run("summarize", "in.csv", *shared, "--time=day", "--output=summary.parquet")[0] == 0
    arguments = rows, "y", ["p", "q"]
    metric = pn.MedAE(accuracy=0.01)
    assert_frame_equal(
        table("change", source, *shared, "--time=day"),
        pn.change(*arguments, by="id", time="day", metric=metric),
    )
    code, _, told = run("change", source, *shared, "--time=day", "--fail-if-worse=0.25")
    [failed] = (line for line in told.splitlines() if line.startswith("FAILED: id="))
    assert code == 1 and "id=s1, pred=p" in failed and "since 2024-0" in failed
    assert_frame_equal(
        table("evaluate", source, *shared, "--by=day", "--window=7d"),
        pn.evaluate(*arguments, metric, by=["id", "day"], window="7d"),
    )
    assert "both --before and --after" in run("change", source, *shared, "--after=id = 's1'")[2]
