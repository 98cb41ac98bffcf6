"""The daily alert, trailing windows, quantiles that merge, and a store that grows."""

import datetime as dt
from collections.abc import Iterator
from functools import cache, partial, reduce

import numpy as np
import polars as pl

import polars_nmae as pn
from benchmarks.data import (
    FIVE_METRICS,
    duckdb_with,
    forecasts,
    labels,
    models,
    scratch,
    with_groups,
)
from benchmarks.harness import Race, scores
from benchmarks.pipelines import year_of_files

P99 = pn.ErrorQuantile(quantile=0.99, accuracy=0.01)
DATE = (
    (pl.col("day") + (dt.date(2024, 1, 1) - dt.date(1970, 1, 1)).days).cast(pl.Date).alias("date")
)


@cache
def year(rows: int, segments: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    keys = {"segment": labels("s", segments, rng.integers(0, segments, rows))}
    frame = forecasts(rows).with_columns(**keys, day=rng.integers(0, 365, rows))
    return frame.select("segment", DATE, "y", *models(4))


def alert(rows: int) -> Iterator[Race]:
    """A year with a segment for each 10,000 rows, against the plain table by segment and date."""
    frame, keys = year(rows, max(rows // 10_000, 1)), ["segment", "date"]
    options = {"by": "segment", "time": "date", "margin": 0.25}
    for metric in (pn.MAE(), P99):
        stored = pn.summarize(frame, "y", models(4), metric, by=keys)
        yield Race(
            f"from a summary, {metric.label}",
            partial(lambda s, m: pn.gate(pn.change(s, metric=m, **options)), stored, metric),
            {"our evaluate": stored.evaluate},
        )
    yield Race(
        "from rows",
        lambda: pn.gate(pn.change(frame, "y", models(4), **options)),
        {"our evaluate": partial(pn.evaluate, frame, "y", models(4), "mae", by=keys)},
    )


def _rescan(source: str, days: int) -> str:
    """Daily sums, and then window functions over those."""
    sums, scored = ["count(*) n", "sum(y) y", "sum(abs(y)) v"], []
    for m in models(4):
        sums += [f"sum({m} - y) e{m}", f"sum(abs({m} - y)) a{m}", f"sum(pow({m} - y, 2)) s{m}"]
        a, n = f"sum(a{m}) over w", "sum(n) over w"
        scored += [f"{a} / {n}", f"{a} / sum(y) over w", f"sqrt(sum(s{m}) over w / {n})"]
        scored += [f"sum(e{m}) over w / {n}", f"{a} / sum(v) over w"]
    return (
        f"select segment, day, {', '.join(f'{s} c{at}' for at, s in enumerate(scored))} "
        f"from (select segment, day, {', '.join(sums)} from {source} group by all) "
        f"window w as (partition by segment order by day range {days - 1} preceding)"
    )


def windows(rows: int) -> Iterator[Race]:
    """Windows of 500 segments from 365 stored summaries, against ten times as many rows."""
    folder, stored = year_of_files(10 * rows), scratch(f"dated-summaries-{rows}")
    for path in folder.iterdir():
        summary = pn.summarize(path, "y", models(4), FIVE_METRICS, by=["segment", DATE])
        summary.write_parquet(stored / path.name)
    database = duckdb_with(pl.DataFrame({"unused": [0]}))

    def ours(days: int) -> pl.DataFrame:
        return pn.read_summary(stored).evaluate(window=f"{days}d")

    rescan = _rescan(f"'{folder}/*.parquet'", 7)
    yield Race("7 days", partial(ours, 7), {"DuckDB": lambda: database.sql(rescan).pl()}, scores)
    yield Race("180 days", partial(ours, 180), {"7 days": partial(ours, 7)})
    sketches = pn.summarize(year(rows, 100), "y", "m0", P99, by=["segment", "date"])
    yield Race(
        "180 days of a p99, 100 segments",
        partial(sketches.evaluate, window="180d"),
        {"7 days": partial(sketches.evaluate, window="7d")},
    )


def quantiles(rows: int) -> Iterator[Race]:
    """A p99 within 1%. The results agree within 3% where there are rows enough."""
    for groups in (100, 10_000):
        frame = with_groups(forecasts(rows), groups)
        database, exact = duckdb_with(frame), pn.ErrorQuantile(quantile=0.99)
        sql = "select g, approx_quantile(abs(m0 - y), 0.99) from t group by g"
        ours, own = (partial(pn.evaluate, frame, "y", "m0", m, by="g") for m in (P99, exact))
        peers = {"DuckDB": lambda d=database, sql=sql: d.sql(sql).pl(), "our exact quantile": own}
        agree = scores if rows >= 10_000 * groups else None
        yield Race(f"p99, {groups:,} groups", ours, peers, agree, tolerance=0.03)


def merges(rows: int) -> Iterator[Race]:
    """`total = pn.merge([total, day])`, and one table at the end."""
    day = with_groups(forecasts(500), 50)
    days = [
        pn.summarize(day.with_columns(day=at), "y", models(4), by=["day", "g"])
        for at in range(3650)
    ]

    def merged(count: int) -> pl.DataFrame:
        return reduce(lambda total, new: pn.merge([total, new]), days[:count]).evaluate(by="g")

    yield Race("3,650 merges", partial(merged, 3650), {"365 merges": partial(merged, 365)})
