"""The command line: formats, gates, errors, and CSV files as people save them."""

import io
import json
import os
import pty
import subprocess
import sys
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from polars_nmae.cli.app import main
from polars_nmae.cli.csv.dates import parse_times
from tests.support import ROOT, close, sample

FRAME = sample(60)
SCORE = ["--actual", "y", "--pred", "p", "--by", "g"]
CLEAN = "g,y,p\n007,10.5,12.25\n7,1200,1100.5\nNA,30,\nNA,-4.5,3\nZürich,2,1\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_parquet("rows.parquet")

    def run(*arguments):
        code = main(list(arguments))
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def score_text(run, tmp_path):
    def score_text(content, *options):
        (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return run("evaluate", "in.csv", *SCORE, "--format", "json", *options)

    return score_text


def table(text):
    return pl.read_csv(io.StringIO(text))


def test_every_kind_of_file_and_a_glob(run):
    FRAME[:15].write_parquet("part1.parquet")
    FRAME[15:30].write_csv("part2.tsv", separator="\t")
    FRAME[30:45].rename(str.upper).write_ipc("part3.arrow")
    FRAME[45:].write_ipc_stream("part4.arrows")
    code, out, err = run(
        "evaluate", "part*", "part1.parquet", *SCORE, "--pred", "q", "--format", "csv"
    )
    assert (code, err) == (0, "")
    assert_frame_equal(table(out), pn.evaluate(FRAME, "y", ["p", "q"], by="g"))


def test_options_reach_evaluate(run):
    specs = [
        "NMAE:normalizer=@x",
        "within:tolerance=0.1,relative=true",
        "coverage:lower=lo,upper=@hi",
        "crps:0.1=lo,0.9=hi",
    ]
    options = [
        "--subtotals",
        "rollup",
        "--weight",
        "w",
        "--ci",
        "0.9",
        "--cluster",
        "h",
        "--output",
        "out.parquet",
    ]
    assert run(
        "evaluate", "rows.parquet", *SCORE, *options, *(f"--metric={spec}" for spec in specs)
    ) == (0, "", "")
    metrics = [
        pn.NMAE(normalizer=pl.col("x")),
        pn.Within(tolerance=0.1, relative=True),
        pn.Coverage("lo", "hi"),
        pn.CRPS({0.1: "lo", 0.9: "hi"}),
    ]
    expected = pn.evaluate(
        FRAME, "y", "p", metrics, by="g", subtotals="rollup", weight="w", ci=0.9, cluster="h"
    )
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_summaries_give_the_table_of_their_rows(run):
    for (h,), rows in FRAME.group_by("h"):
        pn.summarize(rows, "y", ["p", "q"], by=["g", "h"]).write_parquet(f"scores/{h}.parquet")
    options = [*SCORE, "--metric", "nmae", "--ci", "0.9", "--cluster", "h", "--format", "csv"]
    assert_frame_equal(
        table(run("evaluate", "scores", *options)[1]),
        table(run("evaluate", "rows.parquet", *options)[1]),
    )
    assert table(run("evaluate", "scores", "--format", "csv")[1])["n"].to_list() == [60, 60]
    assert "rows.parquet" in run("evaluate", "scores", "rows.parquet")[2]
    assert "made with weight None" in run("evaluate", "scores", "--weight", "w")[2]


def test_keys_stay_as_written_and_in_natural_order(run, score_text):
    rows = json.loads(score_text(CLEAN + "10,1,nan\n")[1])
    assert [(row["g"], row["mae"]) for row in rows] == [
        ("007", 1.75),
        ("7", 99.5),
        ("10", "NaN"),
        ("NA", 7.5),
        ("Zürich", 1),
    ]
    assert "\n007 " in run("evaluate", "in.csv", *SCORE)[1]


def test_users_text_stays_text(run):
    keys = ["=1+1", "@a", "+b", "-c", "-5", "\x1b[31m"]
    pl.DataFrame({"=g": keys, "y": 1, "p": 0}).write_parquet("odd.parquet")
    arguments = ["evaluate", "odd.parquet", *SCORE[:4], "--by==g"]
    written = table(run(*arguments, "--format", "csv")[1])
    assert set(written["'=g"]) == {"'=1+1", "'@a", "'+b", "'-c", "-5", "\x1b[31m"}
    assert written["bias"].to_list() == [-1] * 6
    assert "\x1b" not in "".join(run(*arguments, "--fail-above", "mae=0")[1:])


GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (GERMAN, []),
        (GERMAN.replace("1200", "1.200").replace("1100,5", "1 100,5"), []),
        (CLEAN.replace(",", ";"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", ", "), []),
        ("\n".join(f'"{line}"'.replace(",", '", "') for line in CLEAN.splitlines()), []),
        (CLEAN.replace("1100.5", '"1,100.5"').replace("-", "−"), []),
        ("\n".join(f'"{line}"'.replace(";", '","') for line in GERMAN.splitlines()), []),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("\n", "\r"), []),
        ("\n" + CLEAN.replace("\n", "\n\n,,\n"), []),
        ('Errors of y, "final"\n\n' + CLEAN, []),
        ("Report;;\n;;\n" + GERMAN, []),
        ("sep=;\n" + GERMAN, []),
        (
            GERMAN.replace("\n", ";Price, EUR\n", 1)
            .replace("5\n", "5;1\n")
            .replace("3\n", "3;1\n")
            .replace(";\n", ";;1\n")
            .replace("2;1\n", "2;1;1\n"),
            [],
        ),
        (CLEAN.replace("30,", "30,NA"), []),
        (CLEAN.replace("30,", "30,#N/A"), []),
        (CLEAN.replace("g,y,p", "G, Y ,P"), []),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN.replace(",", ":"), ["--separator", ":"]),
        ("g,y,p\n" + CLEAN, ["--skip-rows", "1"]),
        (CLEAN + "Total,1238,1116.75\n", ["--total-row", "drop"]),
    ],
)
def test_a_saved_file_gives_the_clean_result(score_text, content, options):
    assert score_text(content, *options) == (0, score_text(CLEAN)[1], "")


@pytest.mark.parametrize(("separator", "last"), [(",", "2.5"), (";", "2,5"), (";", "2.5")])
def test_decimals_after_a_million_integers(score_text, separator, last):
    text = "g,y,p\n" + "a,1,1\n" * 1_000_001 + "b,1,"
    assert json.loads(score_text(text.replace(",", separator) + last)[1])[1]["mae"] == 1.5


def test_options_settle_the_decimal_mark(score_text):
    for option, mae in [("--decimal-comma", 1.234), ("--decimal-point", 1234)]:
        assert json.loads(score_text("g;y;p\na;0;1,234\n", option)[1])[0]["mae"] == close(mae)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "a,1,twelve\n", "column 'p' holds 'twelve', which is not a number"),
        (CLEAN + 'a,1,"say ""x"""\n', "column 'p' holds 'say"),
        ("g;y;p\na;0;1,234\n", "'1,234', whose decimal mark is unclear; set --decimal-comma"),
        ("g;y;p\na;0;1.234\n", "--decimal-comma"),
        ('g,y,p\na,0,"1,234"\n', "--decimal-comma"),
        (GERMAN + "a;1;2.5\n", "holds '2.5'"),
        ("g,y,p\na,1,5,2,5\n", "more cells than the header"),
        (CLEAN.encode("cp1252"), "--encoding"),
        ((CLEAN.replace("ü", "u") + "a,1,1\n" * 9000 + "é,1,1\n").encode("cp1252"), "--encoding"),
        (CLEAN.replace("g,y,p", "g,yy,p"), "unknown column 'y'; did you mean 'yy'"),
        ("g,y,p,p\na,1,2,3\n", "column 'p' is ambiguous"),
        (CLEAN + "Total,1238,1116.75\n", "--total-row"),
        (CLEAN + "Total,1238,1116.75\nSource: ledger,,\n", "--total-row"),
        (CLEAN.replace("p\n", "p\nSum,1238,1116.75\n"), "--total-row"),
        ("g\ty\tp\na\t1.234\t987\n", "--decimal-comma"),
        (CLEAN + '"open,1,2\na,1,2\n', "quote"),
        (CLEAN + "a,1,1\n" * 200_000 + '"open,1,2\na,1,2\n', "quote"),
        ("", "empty"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_bad_file_gives_one_line(score_text, content, cause):
    code, out, err = score_text(content)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert "in.csv" in err
    assert cause in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.csv", *SCORE], "no file matches 'nowhere.csv'"),
        (["rows.parquet"], "--actual and --pred"),
        (
            ["rows.parquet", *SCORE, "--pred", "g"],
            "rows.parquet: number column 'g' has dtype String",
        ),
        (["rows.parquet", *SCORE, "--metric", "nmea"], "did you mean 'nmae'"),
        (["rows.parquet", *SCORE, "--metric", "pinball"], "needs 'quantile'"),
        (["rows.parquet", *SCORE, "--metric", "mae:delta=1"], "no option 'delta'"),
        (["rows.parquet", *SCORE, "--fail-above", "r2=1"], "--metric"),
        (["rows.parquet", *SCORE, "--fail-above", "mae_low=1"], "--ci"),
        (["rows.parquet", *SCORE, "--fail-above", "mae=nan"], "as in nmae=0.2"),
        (["rows.parquet", *SCORE, "--output", "rows.parquet"], "would overwrite"),
        (["rows.parquet", *SCORE, "--output", "out.xlsx"], "--format"),
        (["rows.parquet", *SCORE, "--frobnicate"], "--frobnicate"),
        (["cut.parquet", *SCORE], "cut.parquet"),
    ],
)
def test_a_bad_call_gives_one_line(run, tmp_path, arguments, cause):
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "rows.parquet").read_bytes()[:-9])
    code, out, err = run("evaluate", *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_gates(score_text):
    text = "g,y,p\n" + "good,10,11\n" * 3 + "good,10,10.5\ngood,10,11.5\ntiny,10,20\n"
    assert score_text(text, "--fail-above", "nmae=1")[::2] == (0, "")
    assert score_text(text, "--fail-above", "nmae=0.2")[::2] == (
        1,
        "FAILED: g=tiny, pred=p (n=1): nmae 1 is above 0.2\n",
    )
    assert score_text(text, "--fail-below", "bias=2")[::2] == (
        1,
        "FAILED: g=good, pred=p (n=5): bias 1 is below 2\n",
    )
    exempt = "exempt, under 5 rows: g=tiny, pred=p (n=1)\n"
    assert score_text(text, "--fail-above", "nmae=0.2", "--min-rows", "5")[::2] == (0, exempt)
    assert (
        score_text(text, "--fail-above", "nmae_low=0.2", "--ci", "0.95", "--min-rows", "5")[0] == 0
    )
    assert "nmae_low is null" in score_text(text, "--fail-above", "nmae_low=0.2", "--ci", "0.95")[2]
    for dead, word in [("", "null"), ("nan", "NaN")]:
        code, _, err = score_text(
            text + f"dead,10,{dead}\n" * 5, "--fail-below", "mae=0", "--min-rows", "5"
        )
        assert (code, err.count("FAILED")) == (1, 1)
        assert f"mae is {word}" in err
    assert score_text("g,y,p\n", "--fail-above", "mae=1")[0] == 1


def test_a_failed_run_leaves_the_old_output(score_text, tmp_path):
    score_text(CLEAN, "--output", "out.json")
    before = (tmp_path / "out.json").read_text()
    assert score_text(CLEAN + "a,1,x\n", "--output", "out.json")[0] == 2
    assert (tmp_path / "out.json").read_text() == before == score_text(CLEAN)[1]


def test_progress_goes_to_a_terminal_only(tmp_path):
    command = [
        sys.executable,
        "-m",
        "polars_nmae",
        "evaluate",
        "/dev/stdin",
        *SCORE,
    ]
    piped = subprocess.run(command, input=CLEAN.encode(), capture_output=True)
    assert (piped.returncode, piped.stderr) == (0, b"")
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    shown = subprocess.run(
        command, input=CLEAN.encode(), stdout=subprocess.PIPE, stderr=theirs, env=environment
    )
    assert shown.stdout == piped.stdout
    assert b"Scoring" in os.read(ours, 10_000)
    os.close(ours), os.close(theirs)


def test_report(run, tmp_path):
    FRAME.with_columns(day=pl.format("{}.03.2024", pl.col("h") + 20)).write_csv("in.csv")
    options = [
        "--by",
        "h",
        "--baseline",
        "q",
        "--time",
        "day",
        "--metric",
        "nmae:normalizer=@x",
        "--title",
        "Weekly",
    ]
    assert run("report", "in.csv", *SCORE, *options, "--output", "out/r.html") == (0, "", "")
    page = (tmp_path / "out" / "r.html").read_text()
    assert all(
        text in page for text in ["<h1>Weekly", "nmae_x over time", "2024-03-23", "gain on q"]
    )


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25",
        "25/03/2024",
        "3/25/2024",
        "25.03.24",
        "25 Mar 2024",
        "2024-03-25T00:00:00Z",
        "20240325",
    ],
)
def test_date_spellings(text):
    assert parse_times(pl.Series("t", [text]), None).item() == date(2024, 3, 25)


def test_ambiguous_dates_name_the_option():
    texts = pl.Series("t", ["01/02/2024"])
    with pytest.raises(ValueError, match="--time-format '%d/%m/%Y' or '%m/%d/%Y'"):
        parse_times(texts, None)
    assert parse_times(texts, "%m/%d/%Y").item() == date(2024, 1, 2)
    assert parse_times(pl.Series("t", ["1", "20"]), None).to_list() == [1, 20]


def test_month_and_year_is_no_decimal():
    assert parse_times(pl.Series("t", ["02.2024"]), None).item() == date(2024, 2, 1)


def test_keys_from_folder_names_stay_as_written(run):
    for folder, pred in [("007", 1), ("7", 9), ("a%2Fb", 2)]:
        pl.DataFrame({"y": 0, "p": pred}).write_parquet(f"all/g={folder}/0.parquet", mkdir=True)
    rows = json.loads(run("evaluate", "all", *SCORE, "--format", "json")[1])
    assert [(row["g"], row["mae"]) for row in rows] == [("007", 1), ("7", 9), ("a/b", 2)]


def test_evaluate_takes_the_only_date_as_the_time_and_a_test_needs_it_named(capsys):
    arguments = [str(ROOT / "docs" / "flights_sample.parquet"), "--actual=air_time"]
    arguments += ["--pred=route_past", "--ci=0.9"]
    printed = []
    for options in ([], ["--time=date"], ["--independent-rows"]):
        assert main(["evaluate", *arguments, *options]) == 0
        printed.append(capsys.readouterr())
    assert printed[0].out == printed[1].out != printed[2].out
    assert ["taking 'date' as the time" in each.err for each in printed] == [True, False, False]
    assert main(["compare", *arguments, "--baseline=from_distance"]) == 2
    assert "--time 'date'" in capsys.readouterr().err
