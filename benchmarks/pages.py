"""The report and the plots."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import altair as alt
import polars as pl

import polars_nmae as pn
from benchmarks.data import REPORT_KEYS, forecasts, models, scratch, with_series
from benchmarks.harness import Job, Race, scores

_EVIDENTLY = "uv run -q --isolated --no-project --with evidently --with pandas<3 --with pyarrow"
_MOST_ROWS_FOR_EVIDENTLY = 1_000_000


def page(rows: int) -> Iterator[Race]:
    """The HTML report over time. Evidently's regression report has one model and no segments."""
    frame = with_series(forecasts(rows), rows // 100)

    def ours() -> float:
        return pn.report(frame, "y", "m0", time="ds").ranking["score"].item()

    with _evidently(frame) if rows <= _MOST_ROWS_FOR_EVIDENTLY else nullcontext({}) as peers:
        yield Race("1 model", ours, peers, lambda mae: [mae])
    for name, by in {"3 keys": REPORT_KEYS, "a segment per 100 rows": "unique_id"}.items():
        yield Race(f"4 models, {name}", partial(pn.report, frame, "y", models(4), by=by, time="ds"))


@contextmanager
def _evidently(frame: pl.DataFrame) -> Iterator[dict[str, Job]]:
    frame.select("y", "m0").write_parquet(path := scratch("evidently.parquet"))
    command = [
        *_EVIDENTLY.split(),
        "python",
        "-P",
        Path(__file__).with_name("evidently_worker.py"),
        path,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, env=os.environ | {"DO_NOT_TRACK": "1"}) as worker:

        def run() -> float:
            print(file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        run()  # its start is not timed
        yield {"Evidently": run}


def plots(rows: int) -> Iterator[Race]:
    """From rows to a chart's JSON, against a Polars query and a bare Altair chart."""
    frame, preds = forecasts(rows), models(4)
    for draw, key, mark in (
        (pn.plot.scores, "category", "point"),
        (pn.plot.over_time, "week", "line"),
    ):

        def ours(draw=draw, key=key):
            return draw(pn.evaluate(frame, "y", preds, "mae", by=key), top=25).to_dict()

        def by_hand(key=key, mark=mark):
            table = frame.lazy().group_by(key).agg((pl.col(preds) - pl.col("y")).abs().mean())
            long = table.unpivot(index=key, value_name="score").collect()
            return alt.Chart(long, mark=mark).encode(x=key, y="score", color="variable").to_dict()

        def drawn(spec: dict):
            return scores(pl.DataFrame(max(spec["datasets"].values(), key=len)).select("score"))

        yield Race(draw.__name__, ours, {"hand-written": by_hand}, drawn)
