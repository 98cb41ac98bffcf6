"""`evaluate` on whole jobs, against hand-written Polars, DuckDB and utilsforecast."""

from collections.abc import Iterator, Sequence
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pyarrow.dataset
from utilsforecast import evaluation, losses

import polars_nmae as pn
from benchmarks.data import (
    FIVE_METRICS,
    REPORT_KEYS,
    REPORT_LEVELS,
    duckdb_with,
    forecasts,
    labels,
    models,
    scratch,
    with_series,
)
from benchmarks.harness import Race, scores
from benchmarks.peers import bare_sums, grouping_sets, hand_written


def race(
    name: str,
    frame: pl.DataFrame,
    levels: Sequence[Sequence[str]],
    *,
    weighted: bool = False,
    parquet: bool = False,
    tolerance: float = 1e-7,
) -> Race:
    preds = [column for column in frame.columns if column.startswith("m")]
    style = {"nulls": frame["y"].has_nulls(), "weighted": weighted}
    frame = frame.select(*levels[-1], "y", *preds, *(["w"] if weighted else []))
    if parquet:
        path = scratch("rows.parquet")
        frame.write_parquet(path)
        data, database, source = path, duckdb_with(frame.clear()), f"'{path}'"
    else:
        data, database, source = frame, duckdb_with(frame), "t"
    options = {
        "subtotals": levels if len(levels) > 1 else None,
        "weight": "w" if weighted else None,
    }
    sql = grouping_sets(source, preds, levels, by_sums=len(levels) == 1, **style)
    lazy = pl.scan_parquet(data) if parquet else frame.lazy()
    bare = {"bare sums": bare_sums(lazy, preds, levels[-1], **style).collect}
    return Race(
        name,
        lambda: (
            pn.evaluate(data, "y", preds, FIVE_METRICS, by=levels[-1], **options).lazy().collect()
        ),
        {
            "hand-written": partial(hand_written, lazy, preds, levels, **style),
            "DuckDB": lambda: database.sql(sql).pl(),
            **bare,
        },
        scores,
        careless=list(bare),
        tolerance=tolerance,
    )


def variations(rows: int) -> Iterator[tuple[str, pl.DataFrame, bool]]:
    yield "plain", forecasts(rows), False
    yield "5% nulls", forecasts(rows, nulls=0.05), False
    yield "weights", forecasts(rows), True
    yield "50 models, a fifth of the rows", forecasts(max(rows // 5, 1000), count=50), False


def report(rows: int) -> Iterator[Race]:
    """4 models, 5 metrics, 3 keys, 6 levels."""
    for name, frame, weighted in variations(rows):
        yield race(f"memory, {name}", frame, REPORT_LEVELS, weighted=weighted)
        yield race(f"Parquet, {name}", frame, REPORT_LEVELS, weighted=weighted, parquet=True)


def series(rows: int) -> Iterator[Race]:
    """4 models and 5 metrics for each of many sorted series of 100 rows."""
    for name, frame, weighted in variations(rows):
        frame = with_series(frame, frame.height // 100)
        job = race(name, frame, [["unique_id"]], weighted=weighted)
        if not weighted and not frame["y"].has_nulls():
            preds = [column for column in frame.columns if column.startswith("m")]
            # Its nd is NMAE here, since the actuals are positive.
            metrics = [losses.mae, losses.nd, losses.rmse, losses.bias, losses.wape]
            narrow = frame.select("unique_id", "ds", "y", *preds)
            job.peers = {
                **job.peers,
                "utilsforecast": partial(evaluation.evaluate, narrow, metrics, preds),
            }
        yield job


def history(rows: int) -> Iterator[Race]:
    """MASE of 4 models per series, 12 steps ahead, from 100 past rows a series."""
    count = rows // 100
    train = with_series(forecasts(rows, count=0), count).select("unique_id", "ds", "y")
    test = with_series(forecasts(12 * count, seed=1), count).select(
        "unique_id", pl.col("ds") + 100, "y", *models(4)
    )
    days = (pl.date(2020, 1, 1) + pl.duration(days="ds")).alias("ds")
    shapes = {
        "integer times": (train, test, 7),
        "dates": (train.with_columns(days), test.with_columns(days), "7d"),
        "sorted by time": (train.sort("ds", maintain_order=True), test, 7),
    }
    for name, (past, test, season) in shapes.items():

        def ours(past=past, test=test, season=season):
            scales = pn.History(past, "y", series="unique_id", time="ds", season=season)
            return pn.evaluate(test, "y", models(4), "mase", by="unique_id", history=scales)

        def theirs(past=past, test=test):
            return losses.mase(test, models(4), 7, past)  # it takes no LazyFrame

        yield Race(name, ours, {"utilsforecast": theirs}, scores)


def backtest(rows: int) -> Iterator[Race]:
    """MASE, coverage and scaled CRPS of 2 models per series and cutoff, as statsforecast lays them out."""
    count, preds = rows // 100, models(2)
    train = with_series(forecasts(rows, count=2), count).select("unique_id", "ds", "y", *preds)
    folds = train.filter(pl.col("ds") >= 86).with_columns(
        *(
            (pl.col(p) * f).alias(f"{p}-{side}-80")
            for p in preds
            for side, f in (("lo", 0.8), ("hi", 1.2))
        ),
        cutoff=pl.when(pl.col("ds") >= 93).then(92).otherwise(85).cast(pl.Int64),
    )
    train = train.drop(preds)
    for kind, convert in {"Polars": lambda frame: frame, "pandas": pl.DataFrame.to_pandas}.items():
        past, scored = convert(train), convert(folds)

        def ours(past=past, scored=scored):
            scales = pn.History(past, "y", series="unique_id", time="ds", season=7, cutoff="cutoff")
            metrics = ["mase", pn.Coverage(level=0.8), "scaled_crps"]
            return pn.evaluate(
                scored, "y", preds, metrics, by=["unique_id", "cutoff"], history=scales
            )

        metrics = [partial(losses.mase, seasonality=7), losses.coverage, losses.scaled_crps]
        theirs = partial(evaluation.evaluate, scored, metrics, preds, train_df=past, level=[80])
        yield Race(kind, ours, {"utilsforecast": theirs}, scores)


def align(rows: int) -> Iterator[Race]:
    """A long table and its actuals, against a pivot and a join that check nothing."""
    for name, (count, levels) in {
        "4 models": (4, [None]),
        "4 models × 5 quantiles": (4, [0.05, 0.25, 0.4, 0.75, 0.95]),
    }.items():
        cases = rows // count // len(levels)
        wide = with_series(forecasts(cases, count=count), max(cases // 50, 1))
        keys, labels = ["unique_id", "ds"], ["variable", *(["q"] if levels[0] else [])]
        long = wide.unpivot(models(count), index=keys)
        long = pl.concat(long.with_columns(q=q) for q in levels) if levels[0] else long
        actuals = wide.select(*keys, "y")

        def by_hand(long=long, actuals=actuals, labels=labels, keys=keys):
            cases = long.pivot(labels, index=keys, values="value", aggregate_function="first")
            return cases.join(actuals, on=keys, how="full", coalesce=True)

        options = {"value": "value", "model": "variable", "quantile": "q" if levels[0] else None}
        ours = partial(pn.align, long, actuals, on=keys, **options)
        yield Race(name, ours, {"unchecked": by_hand}, lambda table: scores(table.sum()))


def shapes(rows: int) -> Iterator[Race]:
    """The report job on other kinds of data."""
    rng, frame = np.random.default_rng(2), forecasts(rows, seed=2)
    numbers = pl.col("y", *models(4))
    skewed = labels("c", 2000, np.minimum(rng.zipf(1.3, rows), 2000) - 1)
    long_text = pl.col("region", "category") + " of a rather long name, as in a product catalogue"
    yield race("skewed groups", frame.with_columns(category=skewed), REPORT_LEVELS)
    many = labels("c", 670, rng.integers(0, 670, rows))
    yield race("150,000 cells", frame.with_columns(category=many), REPORT_LEVELS)
    yield race("long text keys", frame.with_columns(long_text), REPORT_LEVELS)
    yield race(
        "categorical keys",
        frame.with_columns(pl.col("region", "category").cast(pl.Categorical)),
        REPORT_LEVELS,
    )
    yield race(
        "Float32", frame.with_columns(numbers.cast(pl.Float32)), REPORT_LEVELS, tolerance=1e-3
    )
    yield race("Int32", frame.with_columns(numbers.ceil().cast(pl.Int32)), REPORT_LEVELS)
    yield race("sorted by the keys", frame.sort(REPORT_KEYS), REPORT_LEVELS)
    yield race("30% nulls", forecasts(rows, nulls=0.3), REPORT_LEVELS)
    yield race(
        "1,000 chunks", pl.concat(frame.iter_slices(rows // 1000), rechunk=False), REPORT_LEVELS
    )
    yield race(
        "200 models, a twentieth of the rows",
        forecasts(max(rows // 20, 1000), count=200),
        REPORT_LEVELS,
    )


def options(rows: int) -> Iterator[Race]:
    """Each option of `evaluate`, for MAE by region and category, against the query by hand."""
    frame, preds, keys = forecasts(rows, nulls=0.05), models(4), REPORT_KEYS[:2]
    lazy, mae = frame.lazy(), (pl.col(preds) - pl.col("y")).abs().mean()
    masked = {f"y{p}": pl.when(pl.col(p).is_not_null()).then("y").sum() for p in preds}
    masked |= {p: pl.when(pl.col("y").is_not_null()).then(p).sum() for p in preds}
    masked |= {f"n{p}": (pl.col(p) - pl.col("y")).count() for p in preds}
    of_sums = [
        pl.when(pl.col(f"n{p}") > 0).then(pl.col(p) - pl.col(f"y{p}")).abs().mean() for p in preds
    ]
    jobs = {
        "common_rows": ({"common_rows": True}, lazy.drop_nulls(preds).group_by(keys).agg(mae)),
        "sum_to": (
            {"sum_to": "week"},
            lazy.group_by(REPORT_KEYS).agg(**masked).group_by(keys).agg(of_sums),
        ),
        "average_over": (
            {"average_over": "week"},
            lazy.group_by(REPORT_KEYS).agg(mae).group_by(keys).agg(pl.col(preds).mean()),
        ),
        "median, rollup": (
            {"metrics": "medae", "subtotals": "rollup"},
            pl.concat(
                [
                    (lazy.group_by(level).agg if level else lazy.select)(
                        (pl.col(preds) - pl.col("y")).abs().median()
                    )
                    for level in ([], keys[:1], keys)
                ],
                how="diagonal",
            ),
        ),
    }
    for name, (chosen, by_hand) in jobs.items():
        ours = partial(pn.evaluate, frame, "y", preds, by=keys, **{"metrics": "mae", **chosen})
        yield Race(name, ours, {"hand-written": by_hand.collect}, scores)


def inputs(rows: int) -> Iterator[Race]:
    """The report job from each kind of input, against DuckDB reading the same object."""
    frame = forecasts(rows).drop("w")
    table, pandas, database = frame.to_arrow(), frame.to_pandas(), duckdb_with(frame)
    arrays = {
        name: frame[name].to_numpy() if name not in REPORT_KEYS[:2] else frame[name]
        for name in frame.columns
    }
    kinds = {
        "pandas": lambda: pandas,
        "dict of arrays": lambda: arrays,
        "Arrow table": lambda: table,
        "Arrow dataset": lambda: pyarrow.dataset.dataset(table.to_batches(100_000)),
        "Arrow stream": lambda: table.to_reader(100_000),
        "DuckDB relation": lambda: database.table("t"),
    }
    for name, make in kinds.items():

        def theirs(make=make, database: duckdb.DuckDBPyConnection = database):
            data = make()
            database.register("given", pl.DataFrame(data) if isinstance(data, dict) else data)
            return database.sql(grouping_sets("given", models(4), REPORT_LEVELS)).pl()

        def ours(make=make):
            return pn.evaluate(
                make(), "y", models(4), FIVE_METRICS, by=REPORT_KEYS, subtotals=REPORT_LEVELS
            )

        yield Race(name, ours, {"DuckDB": theirs}, scores)
