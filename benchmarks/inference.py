"""Intervals, `compare`, `rank`, `change` and `worst_segments`."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import polarbearings as pb
import polars as pl
from scipy import stats

import polars_nmae as pn
from benchmarks.data import (
    FIVE_METRICS,
    REPORT_KEYS,
    REPORT_LEVELS,
    duckdb_with,
    forecasts,
    labels,
    models,
    with_groups,
    with_series,
)
from benchmarks.harness import Race, scores


def intervals(rows: int) -> Iterator[Race]:
    """Tables with intervals against the same without, and against a bootstrap."""
    frame = with_groups(forecasts(rows), 100)
    table = partial(pn.evaluate, frame, "y", models(4), by=REPORT_KEYS, subtotals=REPORT_LEVELS)
    jobs = {
        "report": {"metrics": FIVE_METRICS},
        "report, weights": {"metrics": FIVE_METRICS, "weight": "w"},
        "R² by region": {"metrics": "r2", "by": "region", "subtotals": None},
        "median by region": {"metrics": "medae", "by": "region", "subtotals": None},
    }
    for name, plain in jobs.items():
        yield Race(
            name,
            partial(table, **plain, ci=0.95),
            {"no intervals": partial(table, **plain)},
        )
    split = {"by": [*REPORT_KEYS, "g"], "subtotals": [[*level, "g"] for level in REPORT_LEVELS]}
    for unit in ("cluster", "time"):
        ours = partial(table, FIVE_METRICS, ci=0.95, **{unit: "g"})
        yield Race(
            f"report, 100 {unit}s", ours, {"by that key": partial(table, FIVE_METRICS, **split)}
        )
    timed = partial(pn.evaluate, frame.with_row_index("t"), "y", models(4), "mae")
    ours = partial(timed, by="region", ci=0.95, time="t")
    yield Race(
        "MAE by region, a time for each row",
        ours,
        {"by that key": partial(timed, by=["region", "t"])},
    )
    if rows < 200_000:
        return
    small = frame.head(200_000)
    yield Race(
        f"MAE, {small.height:,} rows in 100 groups",
        partial(pn.evaluate, small, "y", "m0", "mae", by="g", ci=0.95),
        {"polarbearings": partial(pb.bootstrap_ci, small, pb.mae, "y", "m0", by="g")},
        lambda table: scores(table.drop("n_units", strict=False)),
        tolerance=0.03,
    )


def compare(rows: int) -> Iterator[Race]:
    """Three models against a baseline, by region and category."""
    frame, keys = forecasts(rows), REPORT_KEYS[:2]

    def by_hand() -> pl.DataFrame:
        loss = {name: (pl.col(name) - pl.col("y")).abs() for name in models(4)}
        columns = {"n": pl.len(), "base": loss["m0"].mean()}
        for name in models(4)[1:]:
            d = loss[name] - loss["m0"]
            columns |= {f"d{name}": d.mean(), f"s{name}": d.std(), f"w{name}": (d < 0).mean()}
        cells = frame.lazy().group_by(keys).agg(**columns).filter(pl.col("n") > 2).collect()
        t = cells.select(
            pl.col(f"d{m}") / pl.col(f"s{m}") * pl.col("n").sqrt() for m in models(4)[1:]
        )
        p_values = 2 * stats.t.sf(abs(t.to_numpy()), cells.select(pl.col("n") - 1).to_numpy())
        return pl.DataFrame({"p_value": p_values.ravel()})

    ours = partial(pn.compare, frame, "y", models(4)[1:], baseline="m0", by=keys, cluster=[])
    yield Race(
        "MAE", ours, {"hand-written": by_hand}, lambda table: scores(table.select("p_value"))
    )


def over_time(rows: int) -> Iterator[Race]:
    """MAE of 4 models with intervals over 100 times. The peer has Newey and West's, with 4 lags."""
    frame, preds = with_series(forecasts(rows), rows // 100), models(4)
    for name, keys in {
        "by region and category": REPORT_KEYS[:2],
        "by series": ["unique_id"],
    }.items():
        losses = (pl.col(preds) - pl.col("y")).abs()
        cells = frame.lazy().group_by(*keys, "ds").agg(losses.sum(), n=pl.len()).sort("ds")
        columns = {}
        for pred in preds:
            mae = pl.sum(pred) / pl.sum("n")
            z = pl.col(pred) - mae * pl.col("n")
            lagged = (2 * (1 - lag / 5) * (z * z.shift(lag)).sum() for lag in range(1, 5))
            variance = sum(lagged, z.pow(2).sum())
            columns |= {f"mae {pred}": mae, f"margin {pred}": 1.96 * variance.sqrt() / pl.sum("n")}
        ours = partial(pn.evaluate, frame, "y", preds, "mae", by=keys, ci=0.95, time="ds")
        peers = {"hand-written": cells.group_by(keys).agg(**columns).collect}
        yield Race(name, ours, peers, lambda table: scores(table.select(r"^mae( .*)?$")))


def rank(rows: int) -> Iterator[Race]:
    """`rank` by MAE. The peers take each pair's mean, spread and wins, and stop there."""
    ten = forecasts(rows, count=10)
    jobs = {
        "10 models": (ten, 10, []),
        "10 models by region and category": (ten, 10, REPORT_KEYS[:2]),
        "10 models, 5% nulls": (forecasts(rows, count=10, nulls=0.05), 10, []),
        "50 models, a tenth of the rows": (forecasts(rows // 10, count=50), 50, []),
    }
    for name, (frame, count, by) in jobs.items():
        preds, database = models(count), duckdb_with(frame)
        losses = frame.lazy().select(*by, (pl.col(preds) - pl.col("y")).abs())
        columns = {f"score {pred}": pl.mean(pred) for pred in preds}
        sql = [*by, *(f'avg({pred}) as "score {pred}"' for pred in preds)]
        for a, b in combinations(preds, 2):
            d = pl.col(a) - pl.col(b)
            columns |= {f"d{a}{b}": d.sum(), f"s{a}{b}": d.pow(2).sum(), f"w{a}{b}": (d < 0).sum()}
            sql += [f"sum({a} - {b})", f"sum(({a} - {b}) * ({a} - {b}))", f"count_if({a} < {b})"]
        inner = ", ".join([*by, *(f"abs({pred} - y) as {pred}" for pred in preds)])
        query = f"select {', '.join(sql)} from (select {inner} from t) group by all"
        peers = {
            "hand-written": (losses.group_by(by).agg if by else losses.select)(**columns).collect,
            "DuckDB": lambda database=database, query=query: database.sql(query).pl(),
        }
        ours = partial(pn.rank, frame, "y", preds, by=by)
        yield Race(name, ours, peers, lambda table: scores(table.select("^score.*$")))


def rank_over_time(rows: int) -> Iterator[Race]:
    """`rank` of 10 models over 365 times. The hand-written peer stops at each pair's mean per time."""
    preds, times = models(10), np.random.default_rng(2).integers(0, 365, rows)

    def totals(table: pl.DataFrame) -> np.ndarray:
        score = pl.col("score" if "score" in table else "mae")
        return scores(table.group_by("pred").agg((score * pl.col("n")).sum() / pl.sum("n")))

    for nulls in (0.0, 0.05):
        frame = forecasts(rows, count=10, nulls=nulls).with_columns(t=times)
        losses = frame.lazy().select("t", (pl.col(preds) - pl.col("y")).abs())
        means = {a + b: (pl.col(a) - pl.col(b)).mean() for a, b in combinations(preds, 2)}
        peers = {
            "hand-written": losses.group_by("t").agg(**means).collect,
            "our evaluate by time": partial(pn.evaluate, frame, "y", preds, "mae", by="t"),
        }
        ours = partial(pn.rank, frame, "y", preds, time="t")
        yield Race(f"{nulls:.0%} nulls", ours, peers, totals, careless=["hand-written"])


def overhead(rows: int) -> Iterator[Race]:
    """Each analysis of 4 models by region, over 28 times, against the plain table of its metric."""
    data, is_late = (forecasts(rows), "y", models(4)), pl.col("week") >= 14
    jobs = {
        "intervals": partial(pn.evaluate, metrics="mae", ci=0.95),
        "compare": partial(pn.compare, baseline="m0"),
        "rank": pn.rank,
        "change": partial(pn.change, before=~is_late, after=is_late),
    }
    plain = {"our plain table": partial(pn.evaluate, *data, "mae", by="region")}
    for name, job in jobs.items():
        yield Race(name, partial(job, *data, by="region", time="week"), plain)


def verdicts(rows: int) -> Iterator[Race]:
    """A margin of 2%, by region and category, against the same call without one."""
    data, is_late = (forecasts(rows), "y", models(4)), pl.col("week") >= 14
    jobs = {
        "compare over rows": partial(pn.compare, baseline="m0"),
        "compare over time": partial(pn.compare, baseline="m0", time="week"),
        "change": partial(pn.change, before=~is_late, after=is_late, time="week"),
    }
    keys = REPORT_KEYS[:2]
    for name, job in jobs.items():
        plain = partial(job, *data, by=keys)
        peers = {
            "no margin": plain,
            "no margin, with the total": partial(plain, subtotals=[[], keys]),
        }
        yield Race(
            name,
            partial(plain, margin=0.02),
            peers,
            lambda table: scores(table.drop_nulls(keys).select("difference")),
        )


def change(rows: int) -> Iterator[Race]:
    """Two periods by region and category. The peers stop at each period's mean and spread."""
    frame, keys, is_late = forecasts(rows), REPORT_KEYS[:2], pl.col("week") >= 14
    database, loss = duckdb_with(frame), (pl.col(models(4)) - pl.col("y")).abs()
    weekly = frame.lazy().group_by(*keys, "week").agg(loss.sum(), n=pl.len())
    preds = pl.col(models(4))
    periods = weekly.group_by(*keys, is_late).agg(
        (preds.sum() / pl.sum("n")).name.prefix("after "), (preds / pl.col("n")).std()
    )
    sums = ", ".join(f"sum(abs({p} - y)) as {p}" for p in models(4))
    means = ", ".join(f'sum({p}) / sum(n) as "after {p}", stddev({p} / n)' for p in models(4))
    inner = f"select region, category, week, {sums}, count(*) as n from t group by all"
    sql = f"select region, category, week >= 14, {means} from ({inner}) group by all"
    options = {"before": ~is_late, "after": is_late, "by": keys, "time": "week"}
    yield Race(
        "MAE of 4 models",
        partial(pn.change, frame, "y", models(4), **options),
        {"hand-written": periods.collect, "DuckDB": lambda: database.sql(sql).pl()},
        lambda table: scores(table.select("^(before|after).*$")),
    )


def planted(rows: int, columns: int) -> pl.DataFrame:
    """Columns alternate between ten labels and uniform numbers; c0 and c1 mark a bad segment."""
    rng = np.random.default_rng(3)
    frame = pl.DataFrame(
        {
            f"c{at}": rng.random(rows) if at % 2 else labels("v", 10, rng.integers(0, 10, rows))
            for at in range(columns)
        }
    )
    is_bad = (pl.col("c0") == "v000003") & (pl.col("c1") >= 0.9)
    return frame.with_columns(y=0.0, p=pl.Series(rng.normal(size=rows)) * (1 + 2 * is_bad))


def worst(rows: int) -> Iterator[Race]:
    """The search at depth 2. Sliceline is handed ready-made deciles."""
    from sliceline.slicefinder import Slicefinder

    frame = planted(rows, 8)
    grouped = frame.lazy().group_by("c0").agg(pn.actual("y").mae("p"))
    search = partial(pn.worst_segments, frame, "y", "p", over=frame.columns[:8])
    yield Race("8 columns", search, {"one grouped MAE": grouped.collect})
    if rows < 200_000:
        return
    small = planted(200_000, 6)
    codes = small.drop("y", "p").with_columns(
        pl.col(pl.String).str.slice(1).cast(pl.Int64), (pl.col(pl.Float64) * 10).cast(pl.Int64)
    )
    errors = small["p"].abs().to_numpy()

    def sliceline(alpha: float) -> list[int]:
        finder = Slicefinder(alpha=alpha, k=10, max_l=2, min_sup=30, verbose=False).fit(
            codes.to_numpy(), errors
        )
        return [finder.top_slices_statistics_[0]["slice_size"]]

    def ours() -> list[int]:
        return pn.worst_segments(small, "y", "p", over=small.columns[:6])["n"].head(1).to_list()

    # Below 0.99 it finds nothing here; at 1 it no longer weighs a segment's size, and prunes more.
    peers = {f"sliceline, alpha {alpha}": partial(sliceline, alpha) for alpha in (0.99, 1)}
    yield Race("200,000 rows, 6 columns", ours, peers, np.array)
