"""Summaries, Dask, the command line and the import."""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_nmae as pn
from benchmarks.data import (
    FIVE_METRICS,
    REPORT_KEYS,
    duckdb_with,
    forecasts,
    labels,
    models,
    scratch,
)
from benchmarks.harness import Race, scores
from benchmarks.peers import grouping_sets

FLAGS = ["--actual=y", "--by=region", "--by=category", "--format=csv"]
FLAGS += [f"--pred={name}" for name in models(4)] + [f"--metric={name}" for name in FIVE_METRICS]


def year_of_files(rows: int) -> Path:
    """365 daily files with 500 segments."""
    folder = scratch(f"year-{rows}")
    if not folder.exists():
        folder.mkdir()
        for day in range(365):
            frame = forecasts(max(rows // 365, 1), seed=day).select("y", *models(4))
            picks = np.random.default_rng(day).integers(0, 500, frame.height)
            frame.with_columns(segment=labels("s", 500, picks), day=day).write_parquet(
                folder / f"{day:03}.parquet"
            )
    return folder


def summaries(rows: int) -> Iterator[Race]:
    """A year's table from stored daily summaries, against rescanning ten times as many rows."""
    folder, stored = year_of_files(10 * rows), scratch(f"summaries-{rows}")
    summarize = partial(pn.summarize, actual="y", pred=models(4), metrics=FIVE_METRICS)
    for path in folder.iterdir():
        summarize(pl.scan_parquet(path), by=["day", "segment"]).write_parquet(stored / path.name)
    database, levels = duckdb_with(pl.DataFrame({"unused": [0]})), [["segment"]]
    rescan = grouping_sets(f"'{folder}/*.parquet'", models(4), levels)
    peer = {"DuckDB": lambda: database.sql(rescan).pl()}
    yield Race(
        "evaluate from 365 summaries",
        lambda: pn.read_summary(stored).evaluate(by="segment"),
        peer,
        scores,
    )
    day = forecasts(rows)
    day_sql = grouping_sets("t", models(4), [REPORT_KEYS])
    in_duckdb = duckdb_with(day)
    yield Race(
        "summarize one batch",
        partial(summarize, day, by=REPORT_KEYS),
        {"DuckDB": lambda: in_duckdb.sql(day_sql).pl()},
        lambda result: scores(result.evaluate() if isinstance(result, pn.Summary) else result),
    )
    # DuckDB's query stays the plain table, which is less than these do.
    periods = {"before": pl.col("day") < 337, "after": pl.col("day") >= 337}
    for analysis, own in {pn.compare: {"baseline": "m0"}, pn.rank: {}, pn.change: periods}.items():
        ours = partial(analysis, by="segment", time="day", **own)
        yield Race(
            f"{analysis.__name__} from them", lambda ours=ours: ours(pn.read_summary(stored)), peer
        )


def dask(rows: int) -> Iterator[Race]:
    """Two worker processes against one local scan of the same files, ten times as many rows."""
    from distributed import Client, LocalCluster

    import polars_nmae.distributed

    folder, options = year_of_files(10 * rows), {"metrics": FIVE_METRICS, "by": "segment"}
    one = pn.summarize(pl.scan_parquet(folder / "000.parquet"), "y", models(4), **options)
    print(f"Each file moves {len(pickle.dumps(one)) / 1e3:.0f} kB.", file=sys.stderr)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, env={"POLARS_MAX_THREADS": "1"}, **settings
        ) as cluster,
        Client(cluster) as client,
    ):
        summarize = partial(polars_nmae.distributed.summarize, client, progress=False)
        yield Race(
            "365 files",
            lambda: summarize(folder, "y", models(4), **options).evaluate(),
            {
                "local scan": lambda: pn.summarize(
                    pl.scan_parquet(folder), "y", models(4), **options
                ).evaluate()
            },
            scores,
        )


def python(*arguments: str) -> bytes:
    """With its bytecode cached, as users have it."""
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch("bytecode"))}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, check=True, env=os.environ | cached).stdout


def _printed(text: bytes) -> np.ndarray:
    return scores(pl.read_csv(io.BytesIO(text)))


def _duckdb_script(source: str) -> partial[bytes]:
    sql = grouping_sets(source, models(4), [REPORT_KEYS[:2]])
    script = f"import duckdb; duckdb.sql('set enable_progress_bar = false'); duckdb.sql({sql!r}).write_csv('/dev/stdout')"
    return partial(python, "-c", script)


def _evaluate_command(source: Path, *flags: str) -> partial[bytes]:
    return partial(python, "-m", "polars_nmae", "evaluate", str(source), *FLAGS, *flags)


def files(rows: int) -> Iterator[Race]:
    """Delta tables, many small files and untidy CSV. The commands are whole processes."""
    frame = forecasts(rows).drop("w").with_columns(pl.selectors.float().round(2))
    table = scratch(f"delta-{rows}")
    frame.write_delta(table, delta_write_options={"partition_by": ["region"]})
    score = partial(
        pn.evaluate, actual="y", pred=models(4), metrics=FIVE_METRICS, by=REPORT_KEYS[:2]
    )
    by_hand = {"pl.scan_delta": lambda: score(pl.scan_delta(table)).collect()}
    yield Race("Delta table", partial(score, table), by_hand, scores)
    for name, where in {"": None, ", one region of 8": "region = 'r000000'"}.items():
        script = (
            f"import polars as pl, polars_nmae as pn; rows = pl.scan_delta({str(table)!r})"
            f".filter(pl.sql_expr({where or 'true'!r})); print(pn.evaluate(rows, 'y', {models(4)}, "
            f"{FIVE_METRICS}, by={REPORT_KEYS[:2]}).collect().write_csv(), end='')"
        )
        ours = _evaluate_command(table, *([f"--where={where}"] if where else []))
        peer = {"pl.scan_delta": partial(python, "-c", script)}
        yield Race(f"Delta table{name}, command", ours, peer, _printed)

    folders = {count: scratch(f"small-{count}") for count in (10_000, 1_000)}
    for count, folder in folders.items():
        for at, part in enumerate(
            [] if folder.exists() else forecasts(100 * count).iter_slices(100)
        ):
            part.write_parquet(folder / f"day={at // 10}" / f"{at}.parquet", mkdir=True)
    for name, job in {
        "": lambda path: partial(score, path),
        ", command": _evaluate_command,
    }.items():
        yield Race(
            f"10,000 files{name}", job(folders[10_000]), {"1,000 files": job(folders[1_000])}
        )

    gaps = frame.select(pl.exclude("y"), pl.when(pl.int_range(pl.len()) % 20 > 0).then("y"))
    for name, write in {
        "quoted text": partial(frame.write_csv, quote_style="non_numeric"),
        "empty cells in its last column": gaps.write_csv,
        "NA among its numbers": partial(gaps.write_csv, null_value="NA"),
    }.items():
        write(path := scratch("untidy.csv"))
        peer = {"DuckDB": _duckdb_script(f"read_csv('{path}', nullstr=['', 'NA'])")}
        yield Race(f"CSV with {name}, command", _evaluate_command(path), peer, _printed)


def command(rows: int) -> Iterator[Race]:
    """Whole processes: the command against a DuckDB script, and the import against Polars'."""
    frame = forecasts(rows).drop("w").with_columns(pl.selectors.float().round(2))
    for suffix, write in {"parquet": frame.write_parquet, "csv": frame.write_csv}.items():
        write(path := scratch(f"command.{suffix}"))
        peer = {"DuckDB": _duckdb_script(f"'{path}'")}
        yield Race(f"evaluate, {suffix}", _evaluate_command(path), peer, _printed)
    path = scratch("command.parquet")
    flags = [flag for flag in FLAGS if not flag.startswith(("--format", "--metric"))]
    command = partial(python, "-m", "polars_nmae")
    others = {
        "compare": [
            "--baseline=m0",
        ],
        "rank": [],
        "change": ["--before=week < 14", "--after=week >= 14"],
        "change (the alert)": ["--max-missing=1", "--fail-if-worse=0.25"],
        "summarize": [f"--output={scratch('summary.parquet')}"],
        "report": [f"--output={scratch('report.html')}"],
    }
    for name, own in others.items():
        ours = partial(command, name.split()[0], str(path), *flags, "--time=week", *own)
        yield Race(
            f"{name}, parquet",
            ours,
            {"our evaluate": partial(command, "evaluate", str(path), *flags)},
        )
    yield Race(
        "import",
        partial(python, "-c", "import polars_nmae"),
        {"import polars": partial(python, "-c", "import polars")},
    )
