"""Summaries, Dask, the command line and the import."""

import io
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
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout


def command(rows: int) -> Iterator[Race]:
    """Whole processes: the command against a DuckDB script, and the import against Polars'."""
    frame = forecasts(rows).drop("w").with_columns(pl.selectors.float().round(2))
    flags = ["--actual=y", "--by=region", "--by=category", "--format=csv"]
    flags += [
        *(f"--pred={name}" for name in models(4)),
        *(f"--metric={name}" for name in FIVE_METRICS),
    ]
    for suffix, write in {"parquet": frame.write_parquet, "csv": frame.write_csv}.items():
        path = scratch(f"command.{suffix}")
        write(path)
        sql = grouping_sets(f"'{path}'", models(4), [REPORT_KEYS[:2]])
        script = f"import duckdb; duckdb.sql('set enable_progress_bar = false'); duckdb.sql({sql!r}).write_csv('/dev/stdout')"
        yield Race(
            f"evaluate, {suffix}",
            partial(python, "-m", "polars_nmae", "evaluate", str(path), *flags),
            {"DuckDB": partial(python, "-c", script)},
            lambda text: scores(pl.read_csv(io.BytesIO(text))),
        )
    path = scratch("command.parquet")
    flags = [flag for flag in flags if not flag.startswith(("--format", "--metric"))]
    command = partial(python, "-m", "polars_nmae")
    others = {
        "compare": [
            "--baseline=m0",
        ],
        "rank": [],
        "change": ["--before=week < 14", "--after=week >= 14"],
        "summarize": [f"--output={scratch('summary.parquet')}"],
        "report": [f"--output={scratch('report.html')}"],
    }
    for name, own in others.items():
        ours = partial(command, name, str(path), *flags, "--time=week", *own)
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
