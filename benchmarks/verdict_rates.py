"""How often each verdict is given with a margin of 2%. `benchmarks.rates` prints these.

Each case draws one data set, and gives the verdicts that count.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

import polars_nmae as pn
from benchmarks.simulations import ERRORS, persistent, swapped, table

MARGIN = 0.02
VERDICTS = ("fail", "unclear", "pass")
UNITS = {
    "flights": {"time": "time"},
    "wind": {"time": "time"},
    "M4": {"cluster": "series"},
    "scaled M4": {"cluster": "series"},
}
# How a loss is spread over a segment's rows, from each row's place in time, between 0 and 1.
PATTERNS = (
    np.ones_like,
    lambda place: place > 0.75,
    lambda place: place**4,
    lambda place: place == place.max(),
)
Case = Callable[[np.random.Generator], list[str]]


def shares(case: Case, rng: np.random.Generator, runs: int) -> dict[str, float]:
    counts = Counter(verdict for _ in range(runs) for verdict in case(rng))
    return {verdict: counts[verdict] / counts.total() for verdict in VERDICTS}


def judged(rows: pl.DataFrame, how: str = "compare", **options) -> pl.DataFrame:
    """For `change`, the earlier period has the errors of b, and the later one those of a."""
    if how == "compare":
        return pn.compare(rows, "y", "a", baseline="b", margin=MARGIN, **options)
    is_late = pl.col("time") >= 0
    earlier = rows.with_columns(a="b", time=pl.col("time") - pl.max("time") - 1)
    both = pl.concat([earlier, rows])
    return pn.change(both, "y", "a", before=~is_late, after=is_late, margin=MARGIN, **options)


def segments(rows: pl.DataFrame, **options) -> pl.DataFrame:
    return judged(rows, by="segment", **options).filter(grouping="segment")


def simulated(rng, shape, kind="normal", r=0.0, worse=1.0) -> pl.DataFrame:
    """Segment × time, with independent errors of the two models."""
    size = 2 * int(np.prod(shape))
    a, b = persistent(rng, r, 2, *shape) if r else ERRORS[kind][0](rng, size).reshape(2, *shape)
    return table("segment time", a=a * worse, b=b)


def worst_segment(rng, shape, kind="normal", r=0.0, **options):
    found = segments(simulated(rng, shape, kind, r), **options)
    return [min(found["verdict"], key=VERDICTS.index)]


def worst_real_segment(rng, name, min_rows=0):
    found = segments(swapped(rng, name), **UNITS[name]).filter(pl.col("n") >= min_rows)
    return [min(found["verdict"], key=VERDICTS.index)]


def tripled(rng, name=None, **options):
    """One segment of at least 100 rows gets three times its error, in a pattern drawn at random."""
    rows = swapped(rng, name) if name else simulated(rng, (20, 100))
    sizes = rows.group_by("segment").len().filter(pl.col("len") >= 100)
    planted = rng.choice(sizes["segment"].sort().to_list()).item()
    own, error = rows.filter(segment=planted), pl.col("a") - pl.col("y")
    extra = PATTERNS[rng.integers(len(PATTERNS))](np.linspace(0, 1, own.height))
    extra = pl.Series(extra / extra.sum()) * 2 * error.abs().sum()
    own = own.with_columns(a=pl.col("a") + pl.when(error < 0).then(-extra).otherwise(extra))
    rows = pl.concat([rows.filter(pl.col("segment") != planted), own], how="vertical_relaxed")
    found = segments(rows, **UNITS.get(name, {}), **options)
    return found.filter(segment=planted)["verdict"].to_list()


def total(rng, rows, worse, **options):
    return judged(simulated(rng, (1, rows), worse=worse), **options)["verdict"].to_list()


def scaled(rows: pl.DataFrame, worse: float) -> pl.DataFrame:
    return rows.with_columns(a=pl.col("y") + (pl.col("a") - pl.col("y")) * worse)


def real_total(rng, name, worse):
    rows = swapped(rng, name)
    rows = rows[np.sort(rng.choice(rows.height, 1000, replace=False))]
    return judged(scaled(rows, worse), **UNITS[name])["verdict"].to_list()


def just_over(rng, rows, kind="normal", r=0.0, **options):
    """Twenty segments that are each 3% worse."""
    found = segments(simulated(rng, (20, rows), kind, r, worse=1.03), **options)
    return found["verdict"].to_list()


def real_just_over(rng, name):
    return segments(scaled(swapped(rng, name), 1.03), **UNITS[name])["verdict"].to_list()


_SMALL, _TIME = partial(worst_segment, shape=(200, 30)), {"time": "time"}
_FEW, _NEARLY_ALL = ("fail", 0, 0.07), ("fail", 0.95, 1)
_ALWAYS, _SELDOM, _ANY = ("fail", 1, 1), ("pass", 0, 0.05), ("fail", 0, 1)
_EQUAL, _TRIPLED, _OVER = (
    "Equal models, the worst of",
    "A tripled error in",
    "3% worse, each segment",
)

# For each case: its function, the runs of a full measurement, and a verdict's least and most share.
CASES: dict[str, tuple[Case, int, tuple[str, float, float]]] = {
    f"{_EQUAL} 10 segments of 1,000 rows": (partial(worst_segment, shape=(10, 1000)), 500, _FEW),
    f"{_EQUAL} 200 segments of 30 rows": (_SMALL, 500, _FEW),
    f"{_EQUAL} 200 segments of 30 times": (partial(_SMALL, **_TIME), 500, _FEW),
    f"{_EQUAL} 200 segments of 30 rows, in `change`": (partial(_SMALL, how="change"), 500, _FEW),
    f"{_EQUAL} 200 segments of 30 times, in `change`": (
        partial(_SMALL, how="change", **_TIME),
        500,
        _FEW,
    ),
    f"{_EQUAL} the flights' destinations": (partial(worst_real_segment, name="flights"), 200, _ANY),
    f"{_EQUAL} the flights' destinations, with `min_rows=10`": (
        partial(worst_real_segment, name="flights", min_rows=10),
        200,
        _FEW,
    ),
    f"{_EQUAL} the wind plants": (partial(worst_real_segment, name="wind"), 200, _FEW),
    f"{_EQUAL} 20 groups of M4 series": (partial(worst_real_segment, name="M4"), 200, _ANY),
    f"{_EQUAL} 20 groups of scaled M4 series": (
        partial(worst_real_segment, name="scaled M4"),
        200,
        _ANY,
    ),
    f"{_EQUAL} 200 segments of 30 times, autocorrelation 0.5": (
        partial(_SMALL, r=0.5, **_TIME),
        100,
        _ANY,
    ),
    f"{_EQUAL} 200 segments of 30 rows, RMSE of lognormal errors": (
        partial(_SMALL, kind="lognormal", metric="rmse"),
        100,
        _ANY,
    ),
    f"{_EQUAL} 200 segments of 30 rows, of which 5% have an error": (
        partial(_SMALL, kind="sparse"),
        100,
        _ANY,
    ),
    "Equal models, a total of 1,000 rows": (partial(total, rows=1000, worse=1), 500, _ANY),
    "Equal models, a total of 30,000 rows": (partial(total, rows=30_000, worse=1), 500, _FEW),
    "5% better, a total of 1,000 rows": (partial(total, rows=1000, worse=0.95), 500, _FEW),
    f"{_TRIPLED} 100 rows": (tripled, 500, _ALWAYS),
    f"{_TRIPLED} 100 times": (partial(tripled, **_TIME), 500, _ALWAYS),
    f"{_TRIPLED} 100 times, in `change`": (partial(tripled, how="change", **_TIME), 500, _ALWAYS),
    f"{_TRIPLED} a destination of the flights": (partial(tripled, name="flights"), 200, _ALWAYS),
    f"{_TRIPLED} a wind plant": (partial(tripled, name="wind"), 200, _ALWAYS),
    f"{_TRIPLED} a group of M4 series": (partial(tripled, name="M4"), 200, ("pass", 0, 0)),
    f"{_TRIPLED} a group of scaled M4 series": (
        partial(tripled, name="scaled M4"),
        200,
        ("pass", 0, 0),
    ),
    "10% worse, a total of 1,000 rows": (partial(total, rows=1000, worse=1.1), 500, _NEARLY_ALL),
    "10% worse, a total of 1,000 rows, in `change`": (
        partial(total, rows=1000, worse=1.1, how="change"),
        500,
        _SELDOM,
    ),
    **{
        f"10% worse, a total of 1,000 rows from {name} data": (
            partial(real_total, name=name, worse=1.1),
            200,
            _SELDOM,
        )
        for name in UNITS
    },
    f"{_OVER} of 30 rows": (partial(just_over, rows=30), 200, _SELDOM),
    f"{_OVER} of 1,000 rows": (partial(just_over, rows=1000), 200, _SELDOM),
    f"{_OVER} of 30 rows, in `change`": (partial(just_over, rows=30, how="change"), 200, _SELDOM),
    f"{_OVER} of 100 lognormal errors": (
        partial(just_over, rows=100, kind="lognormal"),
        200,
        _SELDOM,
    ),
    f"{_OVER} of 100 rows, of which 5% have an error": (
        partial(just_over, rows=100, kind="sparse"),
        200,
        _SELDOM,
    ),
    f"{_OVER} of 365 times, autocorrelation 0.9": (
        partial(just_over, rows=365, r=0.9, **_TIME),
        200,
        _SELDOM,
    ),
    **{
        f"{_OVER} of the {name} data": (partial(real_just_over, name=name), 200, _SELDOM)
        for name in UNITS
    },
}
