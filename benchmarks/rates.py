"""How often intervals, tests and searches are right, in seeded simulations.

Each case takes a number of runs and gives a share. The tests run them all with fewer runs.
"""

import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from scipy import signal, stats

import polars_nmae as pn
from benchmarks import verdict_rates
from benchmarks.simulations import (
    DATA,
    ERRORS,
    daily_errors,
    panel_errors,
    persistent,
    real,
    swapped,
    table,
)

ROWS_PER_CLUSTER = 4
MEAN_ACTUAL = 10.0


def different(frame: pl.DataFrame, **options) -> float:
    tests = pn.compare(frame, "y", "a", baseline="b", by="run", **options)
    return (tests["p_value"] < 0.05).sum() / tests.height


def covered(scores: pl.DataFrame, name: str, truth: float) -> float:
    """A run without an interval counts as a miss."""
    inside = (scores[f"{name}_low"] <= truth) & (truth <= scores[f"{name}_high"])
    return inside.sum() / scores.height


def one_series(rng, runs, r, times=365, worse=1.0):
    a, b = persistent(rng, r, 2, runs, times)
    return different(table("run t", a=a * worse, b=b), time="t")


def power_lost(rng, runs):
    a, b = rng.normal(size=(2, runs, 365))
    plain = (stats.ttest_rel(abs(a * 1.17), abs(b), axis=1).pvalue < 0.05).mean()
    return plain - different(table("run t", a=a * 1.17, b=b), time="t")


def panel(rng, runs):
    a, b = (panel_errors(rng, runs, 30, 60) for _ in "ab")
    return different(table("run id t", a=a, b=b), cluster="id", time="t")


def of_real(rng, runs, name, **options):
    frames = (swapped(rng, name).with_columns(run=0) for _ in range(runs))
    return sum(different(frame, **options) for frame in frames) / runs


def long_memory(rng, runs, times=365, memory=0.4):
    """Each model's size of error follows fractionally integrated noise."""
    lags = np.arange(1, 4 * times)
    weights = np.cumprod([1, *((lags - 1 + memory) / lags)])
    noise = rng.normal(size=(2, runs, 5 * times - 1))
    levels = signal.fftconvolve(noise, weights[None, None], "valid", axes=2)
    a, b = np.exp(0.3 * levels) * rng.normal(size=levels.shape)
    return different(table("run t", a=a, b=b), time="t")


def backtest(rng, runs, **units):
    """Five windows of 28 times, far apart. Each refit gives a model another size of error."""
    a, b = np.exp(0.3 * rng.normal(size=(2, runs, 5, 1))) * rng.normal(size=(2, runs, 5, 28))
    rows = table("run window t", a=a, b=b).with_columns(pl.col("t") + 365 * pl.col("window"))
    return different(rows, **units)


def far_ahead(rng, runs, **options):
    """Forecasts 12 steps ahead, whose errors each share 11 shocks with the next."""
    a, b = signal.lfilter(np.ones(12), [1], rng.normal(size=(2, runs, 131)))[..., 11:]
    return different(table("run t", a=a, b=b), time="t", **options)


def other_metric(rng, runs, metric, rows=200):
    y = rng.gamma(4, size=(runs, rows))
    a, b = y + rng.normal(size=(2, runs, rows))
    return different(table("run t", a=a, b=b).with_columns(y=y.ravel()), metric=metric)


def coverage_of_ratings(rng, runs, users=60, items=40):
    """Each user and each item has its own size of error, and a user rates a quarter of the items."""
    effects = 0.3 * (rng.normal(size=(runs, users, 1)) + rng.normal(size=(runs, 1, items)))
    rows = table("run user item", p=np.exp(effects) * rng.normal(size=effects.shape))
    rows = rows.filter(rng.random(rows.height) < 0.25)
    scores = pn.evaluate(rows, "y", "p", "mae", by="run", ci=0.95, cluster=["user", "item"])
    return covered(scores, "mae", math.sqrt(2 / math.pi) * math.exp(0.3**2))


def coverage_of_series(rng, runs, r):
    rows = table("run t", p=persistent(rng, r, runs, 365))
    scores = pn.evaluate(rows, "y", "p", "mae", by="run", ci=0.95, time="t")
    return covered(scores, "mae", math.sqrt(2 / math.pi))


def coverage(rng, runs, kind, units, metric, design="rows"):
    draw, mae, rmse = ERRORS[kind]
    # Exponential weights halve the effective size; a cluster's rows share its error half the time.
    per_run = {"rows": units, "weighted": 2 * units, "clustered": ROWS_PER_CLUSTER * units}[design]
    row = np.arange(runs * per_run)
    errors, cluster = draw(rng, len(row)), row // ROWS_PER_CLUSTER
    if design == "clustered":
        errors = np.where(rng.random(len(row)) < 0.5, draw(rng, runs * units)[cluster], errors)
    y = rng.gamma(4, MEAN_ACTUAL / 4, len(row))
    columns = {"run": row // per_run, "cluster": cluster, "w": rng.exponential(size=len(row))}
    frame = pl.DataFrame({**columns, "y": y, "p": y + errors})
    options = {"weighted": {"weight": "w"}, "clustered": {"cluster": "cluster"}}.get(design, {})
    scores = pn.evaluate(frame, "y", "p", metric, by="run", ci=0.95, **options)
    return covered(scores, metric, {"mae": mae, "nmae": mae / MEAN_ACTUAL, "rmse": rmse}[metric])


def coverage_of_wape(rng, runs):
    rows = pl.read_parquet(DATA / "m4_hourly_test.parquet", columns=["series", "y", "sNaive"])
    names = rows["series"].unique().sort()
    draws = table("run draw", pick=rng.integers(0, len(names), (runs, 100))).drop("y")
    samples = draws.with_columns(series=names.gather(draws["pick"])).join(rows, on="series")
    scores = pn.evaluate(samples, "y", "sNaive", "wape", by="run", ci=0.95, cluster="draw")
    return covered(scores, "wape", pn.WAPE()(rows["y"], rows["sNaive"]))


def tied_best(rng, runs, models):
    errors = {f"m{index}": rng.normal(size=(runs, 200)) for index in range(models)}
    ranking = pn.rank(table("run t", **errors), "y", list(errors), by="run", cluster=[])
    return ranking["contender"].mean()


def search(rng, runs, shape, worse=1.0, p_below=0.05):
    """The share of searches that find the planted region or, without one, anything."""
    found = 0
    for _ in range(runs):
        if shape == "series":
            rows, units = table("t", p=persistent(rng, 0.9, 730)), {}
            keys = {"weekday": pl.col("t") % 7, "month": pl.col("t") // 30 % 12, "day": pl.col("t")}
            keys["region"] = pl.Series(rng.integers(0, 5, rows.height)).cast(pl.String)
        else:
            rows, units = table("id t", p=panel_errors(rng, 1, 100, 60)[0]), {"cluster": "id"}
            keys = {"weekday": pl.col("t") % 7, "size": pl.col("id") // 10, "day": pl.col("t")}
            keys["region"] = (pl.col("id") % 5).cast(pl.String)
        rows = rows.with_columns(**keys)
        rows = rows.with_columns(pl.col("p") * pl.when(region="0").then(worse).otherwise(1))
        findings = pn.worst_segments(rows, "y", "p", over=list(keys), time="t", top=3, **units)
        segments = findings.filter(pl.col("p_adjusted").fill_null(1) < p_below)["segment"]
        found += segments.str.contains("\"region\" = '0'" if worse > 1 else "").any()
    return found / runs


def flagged(rng, runs, r, days, worse=1.0):
    """The share of runs that flag the first of 50 segments or, if it is no worse, any."""
    before, after = days
    errors = daily_errors(rng, (runs, 50, before + after), r)
    errors[:, 0, before:] *= worse
    tests = changes(table("run id t row", p=errors), before, by=["run", "id"])
    # Holm's adjustment flags something exactly when the least p-value passes this.
    hits = tests.filter(pl.col("p_value") < 0.05 / 50, (pl.col("id") == 0) | (worse == 1))
    return hits["run"].n_unique() / runs


def changes(rows: pl.DataFrame, start: int, **options) -> pl.DataFrame:
    periods = {"before": pl.col("t") < start, "after": pl.col("t") >= start}
    return pn.change(rows, "y", "p", time="t", **periods, **options)


def changed(rows: pl.DataFrame, start: int, **options) -> float:
    return (changes(rows, start, by="run", **options)["p_value"] < 0.05).sum() / rows[
        "run"
    ].n_unique()


def sunday(rng, runs):
    return changed(table("run t row", p=daily_errors(rng, (runs, 63), weekend=1.3)[:, 6:]), 56)


def day_of_hours(rng, runs):
    """Errors that last for hours, and are three times as large at noon as at midnight."""
    hours = np.arange(29 * 24)
    size = 2 - np.cos(2 * np.pi * hours / 24)
    return changed(table("run t", p=size * persistent(rng, 0.9, runs, len(hours))), 28 * 24)


def day_of_wind(rng, runs):
    rows = real("wind").select("segment", "y", p="a", t=pl.col("time").rank("dense").cast(int))
    days = rng.choice(np.arange(28, 365), min(runs, 337), replace=False) * 24
    spans = (
        rows.with_columns(t=pl.col("t") - at, run=pl.format("{} {}", "segment", at))
        for at in days.tolist()
    )
    return changed(pl.concat(s.filter(pl.col("t").is_between(-28 * 24, 23)) for s in spans), 0)


def same_shops(rng, runs, worse):
    """Fifty shops of very unequal size, for four weeks and four more."""
    errors = rng.lognormal(size=(runs, 50, 1)) * rng.normal(size=(runs, 50, 56))
    errors[..., 28:] *= worse
    return changed(table("run shop t", p=errors), 28, cluster="shop")


CHANGES = {
    "28 + 28 days": (28, 28),
    "56 + 14 days": (56, 14),
    "56 + 7 days": (56, 7),
    "56 days + 1": (56, 1),
}

# For each case: its function, the runs of a full measurement, and the share's least and most.
Case = tuple[Callable[[np.random.Generator, int], float], int, float, float]
CASES: dict[str, Case] = {
    **{
        f'False "different": 365 times, autocorrelation {r}': (
            partial(one_series, r=r),
            4000,
            0,
            0.07,
        )
        for r in (0, 0.5, 0.9)
    },
    'False "different": 48 times, autocorrelation 0.9': (
        partial(one_series, r=0.9, times=48),
        4000,
        0,
        0.1,
    ),
    'False "different": 30 series × 60 times, with series effects and lasting shocks': (
        panel,
        2000,
        0,
        0.1,
    ),
    'False "different": wind, labels swapped by week': (
        partial(of_real, name="wind", time="time"),
        1000,
        0,
        0.07,
    ),
    'False "different": flights by date, swapped by fortnight': (
        partial(of_real, name="flights", cluster="time"),
        600,
        0,
        0.07,
    ),
    'False "different": M4 hourly, swapped by series, nothing named': (
        partial(of_real, name="M4"),
        600,
        0,
        0.07,
    ),
    'False "different": the WAPE of M4 hourly, swapped by series': (
        partial(of_real, name="M4", metric="wape", cluster="series"),
        600,
        0,
        0.07,
    ),
    'False "different": 365 times with long memory': (long_memory, 2000, 0, 1),
    'False "different": five backtest windows, by time': (partial(backtest, time="t"), 2000, 0, 1),
    'False "different": five backtest windows, as clusters': (
        partial(backtest, cluster="window"),
        2000,
        0,
        0.07,
    ),
    'False "different": 120 forecasts 12 steps ahead': (far_ahead, 4000, 0, 1),
    'False "different": the same, with `horizon=12`': (partial(far_ahead, horizon=12), 4000, 0, 1),
    **{
        f'False "different": `{metric.label}` of 200 rows': (
            partial(other_metric, metric=metric),
            4000,
            0,
            0.07,
        )
        for metric in (pn.R2(), pn.Pearson(), pn.Bias(), pn.Within(tolerance=1), pn.MedAE())
    },
    "Power lost to the plain t test, on 365 independent times": (power_lost, 4000, 0, 0.06),
    "Coverage of MAE: 365 times, autocorrelation 0.9": (
        partial(coverage_of_series, r=0.9),
        4000,
        0.93,
        1,
    ),
    "Coverage of MAE: 100 rows, of which 5% are not zero": (
        partial(coverage, kind="sparse", units=100, metric="mae"),
        4000,
        0.93,
        1,
    ),
    "Coverage of MAE: 60 users crossed with 40 items": (coverage_of_ratings, 2000, 0.92, 0.97),
    "Coverage of RMSE: 30 lognormal errors": (
        partial(coverage, kind="lognormal", units=30, metric="rmse"),
        4000,
        0.85,
        1,
    ),
    "Coverage of WAPE: 100 series drawn from M4 hourly": (coverage_of_wape, 2000, 0.8, 1),
    "A tied best model stays a contender, among 10": (partial(tied_best, models=10), 1000, 0.95, 1),
    "A tied best model stays a contender, among 50": (partial(tied_best, models=50), 200, 0.95, 1),
    "A worst segment in noise: 730 times, autocorrelation 0.9": (
        partial(search, shape="series"),
        300,
        0,
        0.1,
    ),
    "A worst segment in noise: 100 series × 60 times": (
        partial(search, shape="panel"),
        300,
        0,
        0.1,
    ),
    "The same, with the segments that are listed without a test": (
        partial(search, shape="panel", p_below=math.inf),
        300,
        0,
        0.15,
    ),
    "A region with doubled errors is found: the same series": (
        partial(search, shape="series", worse=2),
        100,
        0.5,
        1,
    ),
    "A region with doubled errors is found: the same panel": (
        partial(search, shape="panel", worse=2),
        100,
        0.5,
        1,
    ),
}
CASES |= {
    "False change: a Sunday against eight weeks, with weekends 30% harder": (sunday, 2000, 0, 0.08),
    "False change: 24 persistent hours with a daily cycle, against 28 days": (
        day_of_hours,
        2000,
        0,
        0.08,
    ),
    "False change: each day of the wind data, by hour, against 28 days": (
        day_of_wind,
        337,
        0,
        0.07,
    ),
    "False change: 50 unequal shops in both periods, by shop and time": (
        partial(same_shops, worse=1),
        1000,
        0,
        0.05,
    ),
    "Errors up by half are found in those shops": (partial(same_shops, worse=1.5), 1000, 0.85, 1),
}
CASES |= {
    f"Any false change in 50 segments: {name}, autocorrelation {r}": (
        partial(flagged, r=r, days=days),
        200,
        0,
        0.1,
    )
    for name, days in CHANGES.items()
    for r in (0, 0.5, 0.8)
}
CASES |= {
    f"A doubled error is flagged among 50 segments: {name}, autocorrelation {r}": (
        partial(flagged, r=r, days=days, worse=2),
        200,
        0,
        1,
    )
    for name, days in CHANGES.items()
    for r in (0, 0.5)
}


def needs_data(name: str) -> bool:
    return any(word in name.casefold() for word in ("wind,", "wind ", "flights", "m4"))


def main() -> None:
    only = sys.argv[1] if len(sys.argv) > 1 else ""
    print("| Case | Runs | Rate |\n|---|--:|--:|")
    for name, (case, runs, *_) in CASES.items():
        if only in name and (DATA.is_dir() or not needs_data(name)):
            print(f"| {name} | {runs:,} | {case(np.random.default_rng(0), runs):.1%} |", flush=True)
    print("\n| Case | Runs | Fail | Unclear | Pass |\n|---|--:|--:|--:|--:|")
    for name, (case, runs, *_) in verdict_rates.CASES.items():
        if only in name and (DATA.is_dir() or not needs_data(name)):
            shares = verdict_rates.shares(case, np.random.default_rng(0), runs).values()
            print(f"| {name} | {runs:,} | {' | '.join(f'{s:.1%}' for s in shares)} |", flush=True)
    if only not in "Coverage":
        return
    columns = [(metric, n) for n in (30, 500) for metric in ("mae", "nmae", "rmse")]
    headings = " | ".join(f"{metric.upper()}, n = {n}" for metric, n in columns)
    print(f"\n| Errors | Units | {headings} |\n|---|---|{'--:|' * len(columns)}")
    for kind in ("normal", "exponential", "lognormal"):
        for design in ("rows", "weighted", "clustered"):
            shares = (
                coverage(np.random.default_rng(0), 4000, kind, n, m, design) for m, n in columns
            )
            print(f"| {kind} | {design} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
