"""Seeded inputs."""

import tempfile
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

REPORT_KEYS = ["region", "category", "week"]
REPORT_LEVELS = [[], ["region"], ["category"], ["week"], ["region", "category"], REPORT_KEYS]
FIVE_METRICS = ["mae", "nmae", "rmse", "bias", "wape"]


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="polars-nmae-")


def scratch(name: str) -> Path:
    return Path(_scratch().name) / name


def labels(prefix: str, count: int, picks: np.ndarray) -> pl.Series:
    return pl.Series([f"{prefix}{index:06}" for index in range(count)]).gather(picks)


def models(count: int) -> list[str]:
    return [f"m{index}" for index in range(count)]


def forecasts(rows: int, *, count: int = 4, nulls: float = 0.0, seed: int = 0) -> pl.DataFrame:
    """Positive actuals `y`, predictions m0.., a weight, and 8 × 25 × 28 = 5,600 cells."""
    rng = np.random.default_rng(seed)
    y = rng.gamma(2, 50, rows) + 1
    numbers = {"y": y} | {name: y * rng.uniform(0.7, 1.3, rows) for name in models(count)}
    frame = pl.DataFrame(
        {
            "region": labels("r", 8, rng.integers(0, 8, rows)),
            "category": labels("c", 25, rng.integers(0, 25, rows)),
            "week": rng.integers(0, 28, rows),
            "w": rng.uniform(0.5, 2, rows),
            **numbers,
        }
    )
    if nulls:
        frame = frame.with_columns(
            pl.when(pl.Series(rng.random(rows) > nulls)).then(name) for name in numbers
        )
    return frame


def with_groups(frame: pl.DataFrame, groups: int) -> pl.DataFrame:
    return frame.with_columns(g=np.random.default_rng(1).integers(0, groups, frame.height))


def with_series(frame: pl.DataFrame, series: int) -> pl.DataFrame:
    """Sorted series of equal length, keyed by text, with an integer time."""
    row, length = np.arange(frame.height), frame.height // series
    return frame.with_columns(unique_id=labels("s", series, row // length), ds=row % length)


def duckdb_with(frame: pl.DataFrame) -> duckdb.DuckDBPyConnection:
    """DuckDB with the rows in a table `t` of its own."""
    connection = duckdb.connect(
        config={"memory_limit": "8GB", "temp_directory": str(scratch("duckdb"))}
    )
    connection.execute("set enable_progress_bar = false")
    connection.from_arrow(frame.to_arrow()).create("t")
    return connection
