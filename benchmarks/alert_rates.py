"""The daily alert, run on every day of simulated and real years, with and without a planted break."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl

import polars_nmae as pn
from benchmarks.simulations import DATA, daily_errors, table

MARGIN = 0.25
SPAN, YEAR, FOUR_WEEKS, SIX_WEEKS = 182, 365, 28, 42
Draw = Callable[[np.random.Generator], pl.DataFrame]
"""Gives rows with a `segment`, a `day` from 0, an actual `y` of zero and an error `p`."""


class Rates(NamedTuple):
    alarms: float
    """A year, with nothing planted: the times that a segment fails which did not the day before."""
    alarm_days: float
    absences: float
    """Alarms for rows or predictions that did stop, which the first two leave out."""
    tenfold_days: float
    doubled_found: float
    doubled_days: float
    still_found: float
    dated: float


def simulated(rng, **options) -> pl.DataFrame:
    return table("segment day row", p=daily_errors(rng, (50, SPAN + YEAR), **options))


@cache
def _real(name: str, key: str) -> pl.DataFrame:
    if name == "wind":
        rows = pl.read_parquet(DATA / "wind_rts_gmlc.parquet")
        day, error = pl.col("time").dt.ordinal_day(), pl.col("forecast_mw") - pl.col("actual_mw")
    else:
        rows = pl.read_parquet(DATA / "flights.parquet")
        day = pl.date(2013, "month", "day").dt.ordinal_day()
        error = pl.col("dep_delay") - pl.col("arr_delay")
    y = pl.when(error.is_not_null()).then(0.0)
    return rows.select(segment=key, day=day - 1, p=error, y=y)


def real(rng, name: str, key: str) -> pl.DataFrame:
    return _real(name, key)


def stored(rows: pl.DataFrame) -> pn.Summary:
    return pn.summarize(rows, "y", "p", "mae", by=["segment", "day"])


def failures(summary: pn.Summary, today: int) -> pl.DataFrame:
    so_far = summary.filter(pl.col("day") <= today)
    return pn.gate(pn.change(so_far, by="segment", time="day", margin=MARGIN)).failures


def false_alarms(rows: pl.DataFrame, days: range) -> np.ndarray:
    """The first three of `Rates`."""
    summary, counts, yesterday = stored(rows), np.zeros(3), set()
    for day in days:
        today = set(failures(summary, day).select("segment", pl.col("missing") == 1).rows())
        new = [has_stopped for _, has_stopped in today - yesterday]
        counts += new.count(False), any(not has_stopped for _, has_stopped in today), sum(new)
        yesterday = today
    return counts * YEAR / len(days)


def planted(rng, rows: pl.DataFrame, days: range, least_rows: int) -> list[float]:
    """The days to find a tenfold error and a doubled one, and the latter's state six weeks on."""
    start = int(rng.integers(days.start + FOUR_WEEKS, days.stop - SIX_WEEKS))
    rows = rows.filter(pl.col("day").is_between(start - SPAN, start + SIX_WEEKS))
    sizes = rows.filter(day=start).drop_nulls().group_by("segment").len()
    present = sizes.filter(pl.col("len") >= least_rows)["segment"].sort().to_list()
    segment = present[rng.integers(len(present))]
    is_broken, delays = (pl.col("segment") == segment) & (pl.col("day") >= start), []
    for factor in (10, 2):
        summary = stored(
            rows.with_columns(p=pl.when(is_broken).then(factor).otherwise(1) * pl.col("p"))
        )
        alarms = (failures(summary, start + day) for day in range(FOUR_WEEKS))
        found = (at for at, failed in enumerate(alarms, 1) if segment in failed["segment"])
        delays.append(next(found, np.inf))
    so_far = summary.filter(pl.col("day") < start + SIX_WEEKS)
    later = pn.change(so_far, by="segment", time="day", margin=MARGIN).filter(segment=segment)
    return [*delays, later["verdict"].item() == "fail", abs(later["since"].item() - start) <= 1]


def rates(
    draw: Draw, days: range, years: int, least_rows: int = 1, breaks: int = 60, seed: int = 0
) -> Rates:
    rng = np.random.default_rng(seed)
    false = np.mean([false_alarms(draw(rng), days) for _ in range(years)], axis=0)
    tenfold, doubled, still, dated = np.array(
        [planted(rng, draw(rng), days, least_rows) for _ in range(breaks)]
    ).T
    found = np.isfinite(doubled).mean()
    return Rates(*false, np.median(tenfold), found, np.median(doubled), still.mean(), dated.mean())


_FULL, _OF_REAL = range(SPAN, SPAN + YEAR), range(FOUR_WEEKS, YEAR)
# For each kind of data: how to draw it, the days on which the alert runs, the years drawn, and
# any least number of rows that a segment must have on the day that it is broken.
CASES: dict[str, tuple] = {
    "Independent days": (simulated, _FULL, 4),
    "The same, in a store's first half year": (simulated, range(1, SPAN), 8),
    "Autocorrelation 0.5, weekends 30% harder": (partial(simulated, r=0.5, weekend=1.3), _FULL, 4),
    "Autocorrelation 0.8": (partial(simulated, r=0.8), _FULL, 4),
    "t₃ errors": (partial(simulated, degrees=3), _FULL, 4),
    "Flights by origin, 3 segments": (partial(real, name="flights", key="origin"), _OF_REAL, 1),
    "Flights by destination, 105 segments": (
        partial(real, name="flights", key="dest"),
        _OF_REAL,
        1,
    ),
    "The same, broken where there are 10 flights a day": (
        partial(real, name="flights", key="dest"),
        _OF_REAL,
        1,
        10,
    ),
    "Wind, 4 segments": (partial(real, name="wind", key="plant"), _OF_REAL, 1),
}


def _days(count: float) -> str:
    return f"{count:g}" if np.isfinite(count) else f"over {FOUR_WEEKS}"


def main() -> None:
    only = sys.argv[1] if len(sys.argv) > 1 else ""
    print(
        "| Data | False alarms a year; days with one | Stops a year | Tenfold: median days "
        "| Doubled: found in 28 days; median days | Six weeks on: still fails; start within a day |"
        "\n|---|--:|--:|--:|--:|--:|"
    )
    for name, (draw, days, *sizes) in CASES.items():
        if only in name and (DATA.is_dir() or days is not _OF_REAL):
            r = rates(draw, days, *sizes)
            print(
                f"| {name} | {r.alarms:.1f}; {r.alarm_days:.1f} | {r.absences:.0f} "
                f"| {_days(r.tenfold_days)} | {r.doubled_found:.0%}; {_days(r.doubled_days)} "
                f"| {r.still_found:.0%}; {r.dated:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
