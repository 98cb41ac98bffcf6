"""Overlapping windows, where Polars adds and subtracts rows, score as their rows do alone."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ALL_METRICS, ENGINES, WEIGHABLE, by_reference, each, examples

Y = pl.col("y").metrics
SPELLS = {
    "plain": {},
    "night": {"y": 0, "p": 0},
    "no actuals": {"y": 0},
    "exact": {"y": 41.3, "p": 41.3, "x": 41.3},
    "steady": {"y": 7.7},
    "steady forecast": {"p": 0.1},
    "weightless": {"w": 0},
    "no extra": {"x": 0},
    "gap": {"p": None},
    "NaN": {"p": math.nan},
}


@st.composite
def spells(draw):
    """Values that do not add up exactly, between spells that are longer than a window."""
    rng, parts = np.random.default_rng(draw(st.integers(0, 1000))), []
    for kind in draw(st.lists(st.sampled_from(list(SPELLS)), min_size=2, max_size=4)):
        rows = pl.DataFrame({name: rng.uniform(0.1, 99, 8) for name in "ypxw"})
        changes = {name: pl.lit(value, pl.Float64) for name, value in SPELLS[kind].items()}
        parts += [rows[:4], rows[4:].with_columns(**changes)]
    frame = pl.concat(parts, rechunk=True)
    return frame.with_columns(t=pl.int_range(pl.len()), lo=pl.col("p") * 0.7, hi=pl.col("p") * 1.3)


@each(ALL_METRICS)
@settings(max_examples=examples(12))
@given(frame=spells(), engine=st.sampled_from(ENGINES), weighted=st.booleans())
def test_each_window_scores_as_its_rows_do_alone(metric, frame, engine, weighted):
    weighted = weighted and metric in WEIGHABLE
    score = Y.score(metric, "p", weight="w" if weighted else None)
    outputs = {"score": score, "first": pl.col("t").first(), "length": pl.len()}
    for windows in (
        frame.lazy().rolling("t", period="3i"),
        frame.lazy().group_by_dynamic("t", every="2i", period="4i"),
    ):
        for _, value, first, length in windows.agg(**outputs).collect(engine=engine).rows():
            alone = by_reference(metric, frame.slice(first, length), weighted=weighted)
            assert (value is None) == (alone is None)
            if alone is not None:
                assert value == pytest.approx(alone, rel=1e-7, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("metric", "y", "p", "last"),
    [
        ("nmae", [62.1, 95.8, 93.5], [20.5, 8.4, 75.9], None),
        ("rmse", [8.3, 32.8, 89.7], [52.1, 95.6, 50.2], 0),
    ],
)
def test_a_window_of_zeros(metric, y, p, last, engine):
    frame = pl.LazyFrame({"t": range(6), "y": [*y, 0, 0, 0], "p": [*p, 0, 0, 0]})
    windows = frame.rolling("t", period="3i").agg(s=Y.score(metric, "p"))
    assert windows.collect(engine=engine)["s"][-1] == last


def test_solar_output_has_no_score_at_night():
    rng, hour = np.random.default_rng(0), np.arange(365 * 24)
    y = np.maximum(np.sin((hour % 24 - 6) / 12 * np.pi).round(9), 0) * rng.uniform(
        50, 900, len(hour)
    )
    frame = pl.DataFrame({"t": hour, "y": y, "p": y * rng.uniform(0.7, 1.3, len(hour))})
    windows = frame.rolling("t", period="6i").agg(
        Y.nmae("p"), Y.mae("p", weight="y"), dark=pl.col("y").max() == 0
    )
    assert windows["dark"].sum() > 365
    for name in ("p_nmae", "p_mae"):
        assert windows[name].is_null().equals(windows["dark"])
