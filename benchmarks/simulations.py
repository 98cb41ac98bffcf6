"""Seeded errors of known shape, and real forecasts whose labels are swapped at random."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy import signal

import polars_nmae as pn

DATA = Path(__file__).parent.parent.parent / "shared" / "data"
# For each kind of error: how to draw it, and its true MAE and RMSE.
ERRORS = {
    "normal": (lambda rng, n: rng.normal(size=n), math.sqrt(2 / math.pi), 1.0),
    "exponential": (lambda rng, n: rng.exponential(size=n), 1.0, math.sqrt(2)),
    "lognormal": (lambda rng, n: rng.lognormal(size=n), math.exp(0.5), math.e),
    "sparse": (lambda rng, n: (rng.random(n) < 0.05) * rng.gamma(4, 1, n), 0.2, 1.0),
}


def persistent(rng: np.random.Generator, r: float, *shape: int) -> np.ndarray:
    """Standard normal AR(1) series along the last axis."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= math.sqrt(1 - r * r)
    return signal.lfilter([1], [1, -r], shocks)


def panel_errors(rng: np.random.Generator, runs: int, series: int, times: int) -> np.ndarray:
    """Each series has its own size of error and its own memory, and shocks that last hit all."""
    effects = 0.3 * rng.normal(size=(runs, series, 1))
    shocks = 0.3 * persistent(rng, 0.8, runs, 1, times)
    return np.exp(effects + shocks) * persistent(rng, 0.5, runs, series, times)


def daily_errors(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    r: float = 0.0,
    weekend: float = 1.0,
    degrees: int | None = None,
) -> np.ndarray:
    """Twenty errors for each day, along the last axis of `shape`. Days differ by 15% in size."""
    size = np.exp(0.15 * persistent(rng, r, *shape))
    size *= np.where(np.arange(shape[-1]) % 7 >= 5, weekend, 1)
    rows = (*shape, 20)
    return size[..., None] * (rng.standard_t(degrees, rows) if degrees else rng.normal(size=rows))


def table(axes: str, **errors: np.ndarray) -> pl.DataFrame:
    """Arrays of errors as rows, with a key for each axis and actuals of zero."""
    indices = np.indices(next(iter(errors.values())).shape)
    keys = {name: index.ravel() for name, index in zip(axes.split(), indices, strict=True)}
    return pl.DataFrame({**keys, **{name: e.ravel() for name, e in errors.items()}, "y": 0.0})


@cache
def real(name: str) -> pl.DataFrame:
    """Actuals y, two models a and b, a `segment`, and the `block` within which labels stay."""
    if name == "wind":
        rows = pl.read_parquet(DATA / "wind_rts_gmlc.parquet").select(
            "time",
            y="actual_mw",
            a="forecast_mw",
            b=pl.col("actual_mw").shift(24).over("plant"),
            segment="plant",
            block=pl.col("time").dt.truncate("1w"),
        )
    elif name == "flights":
        date = pl.date(2013, "month", "day")
        rows = pl.read_parquet(DATA / "flights.parquet").select(
            time=date,
            y="arr_delay",
            a="dep_delay",
            b=pl.col("dep_delay") - 5,
            segment="dest",
            block=date.dt.ordinal_day() // 14,
        )
    else:
        rows = pl.read_parquet(DATA / "m4_hourly_test.parquet")
        if name == "scaled M4":  # so that the MAE is the MASE
            history = pn.History(
                DATA / "m4_hourly_train.parquet", "y", series="series", time="t", season=24
            )
            rows = rows.join(history.scales().collect(), "series", maintain_order="left")
            rows = rows.with_columns(pl.col("y", "sNaive", "Naive2") / pl.col("mase_scale"))
        rows = rows.select(
            "series",
            "y",
            a="sNaive",
            b="Naive2",
            segment=pl.col("series").rank("dense") % 20,
            block="series",
        )
    return rows.drop_nulls().with_columns(pl.col("block").rank("dense") - 1)


def swapped(rng: np.random.Generator, name: str) -> pl.DataFrame:
    """The two real models made equally good, by swapping their labels at random in each block."""
    rows = real(name)
    swap = pl.Series(rng.random(rows["block"].max() + 1) < 0.5).gather(rows["block"])
    a, b = (pl.when(swap).then(one).otherwise(other) for one, other in ("ab", "ba"))
    return rows.with_columns(a=a, b=b)
