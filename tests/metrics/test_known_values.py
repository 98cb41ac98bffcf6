"""Small inputs on which hand-written formulas go wrong, with their right results."""

import json
import math

import numpy as np
import polars as pl
import pytest

import polars_nmae as pn
from tests.support import ENGINES, SHARED, close, needs_shared

NAN, INF = math.nan, math.inf
GAP = {"y": [10, 20, 90], "p": [12, 16, None]}
FOUR = {"y": [2, 4, 6, 12], "p": [3, 3, 7, 11]}
CANCELLING = {"y": [0.1, 0.2, -0.3], "p": [0.2, 0.1, -0.2]}

CASES = {
    "mae": (pn.MAE(), {"y": [3, -0.5, 2, 7], "p": [2.5, 0, 2, 8]}, 0.5),
    "nmae": (pn.NMAE(), {"y": [3, -0.5, 2, 7], "p": [2.5, 0, 2, 8]}, 4 / 23),
    "mae again": (pn.MAE(), {"y": [1.3, 3.7, 8.9, 4.3], "p": [1.1, 3.4, 9.7, 4.5]}, 0.375),
    "gap leaves the count": (pn.MAE(), GAP, 3),
    "gap leaves the mean": (pn.NMAE(), GAP, 0.2),
    "gap leaves the range": (pn.NMAE(normalizer="range"), GAP, 0.3),
    "gap leaves the volume": (pn.WAPE(), GAP, 0.2),
    "gap leaves the variance": (pn.R2(), GAP, 0.6),
    "only gaps": (pn.WAPE(), {"y": [10, 20], "p": [None, None]}, None),
    "only gaps in a sum": (pn.TotalError(), {"y": [10], "p": [None]}, None),
    "no rows": (pn.MAE(), {"y": [], "p": []}, None),
    "NaN in a mean": (pn.MAE(), {"y": [1, 2], "p": [1, NAN]}, NAN),
    "NaN in a maximum": (pn.MaxError(), {"y": [1, 2], "p": [2, NAN]}, NAN),
    "NaN before zero": (pn.NMAE(), {"y": [0, 0], "p": [2, NAN]}, NAN),
    "infinity before zero": (pn.NMAE(), {"y": [0, 0], "p": [2, INF]}, INF),
    "infinity in mape": (pn.MAPE(), {"y": [0, 2], "p": [2, INF]}, INF),
    "negative actuals": (pn.NMAE(), {"y": [-10, -30], "p": [-12, -26]}, 0.15),
    "mean of rounding noise": (pn.NMAE(), CANCELLING, None),
    "zero actuals": (pn.NMAE(), {"y": [0, 0], "p": [1, 2]}, None),
    "constant actual": (pn.R2(), {"y": [0.1] * 3, "p": [1, 2, 3], "w": [0.3, 0.7, 1.1]}, None),
    "by mean": (pn.NMAE(), FOUR, 1 / 6),
    "by range": (pn.NMAE(normalizer="range"), FOUR, 0.1),
    "by iqr": (pn.NMAE(normalizer="iqr"), FOUR, 0.25),
    "by column": (pn.NMAE(normalizer=pl.col("c")), {**GAP, "c": [50, 50, 1]}, 0.06),
    "gap takes its weight": (pn.MAE(), {"y": [0, 0, 0], "p": [2, 4, None], "w": [1, 3, 4]}, 3.5),
    "gap hides its weight": (pn.MAE(), {"y": [0, 0], "p": [2, None], "w": [1, -1]}, 2),
    "zero weight": (pn.MAE(), {"y": [1, 2, 100], "p": [2, 3, INF], "w": [1, 1, 0]}, 1),
    "weights that tie": (pn.MedAE(), {"y": [0] * 6, "p": range(6), "w": [0.1] * 6}, 2.5),
    "sign of bias": (pn.Bias(), {"y": [10, 10], "p": [12, 14]}, 3),
    "missed zero": (pn.MAPE(), {"y": [0, 10], "p": [3, 12]}, None),
    "hit zero": (pn.MAPE(), {"y": [0, 10], "p": [0, 12]}, 0.1),
    "skipped zero": (pn.MAPE(zeros="skip"), {"y": [0, 10], "p": [3, 12]}, 0.2),
    "smape scale": (pn.SMAPE(), {"y": [10], "p": [30]}, 1),
    "pinball scale": (pn.Pinball(quantile=0.9), {"y": [10, 10], "p": [6, 12]}, 1.9),
    "flat history": (pn.MASE(scale="s"), {"y": [5, 6], "p": [5, 5], "s": [0, 0]}, None),
    "huge log-cosh": (pn.LogCosh(), {"y": [0], "p": [1e6]}, 1e6 - math.log(2)),
    "negative in msle": (pn.MSLE(), {"y": [1, -0.5], "p": [1, 1]}, NAN),
    "crossed bounds": (pn.Coverage("p", "hi"), {"y": [1, 1], "p": [0, 3], "hi": [2, 2]}, 0.5),
    "crossed width": (pn.IntervalWidth("p", "hi"), {"y": [1, 1], "p": [0, 3], "hi": [2, 2]}, 0.5),
    "crossed score": (pn.IntervalScore("p", "hi", level=0.5), {"y": [1], "p": [3], "hi": [2]}, 7),
    "levels 0 and 1": (
        pn.CRPS({0: 1, 0.25: 2, 0.5: "p", 0.75: 7, 1: 9}),
        {"y": [6], "p": [4]},
        0.9,
    ),
}


def score(metric, frame, engine="auto"):
    expr = pn.actual("y").score(metric, "p", weight="w" if "w" in frame.columns else None)
    return frame.lazy().select(expr).collect(engine=engine).item()


def typed(columns, dtype=pl.Float64):
    return pl.DataFrame({name: list(v) for name, v in columns.items()}, strict=False).cast(dtype)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", CASES)
def test_case(case, engine):
    metric, columns, expected = CASES[case]
    assert score(metric, typed(columns), engine) == close(expected, 1e-12)


def test_narrow_dtypes_are_widened_first():
    assert score(pn.MAE(), typed({"y": [3, 10], "p": [5, 6]}, pl.UInt8)) == 3
    assert score(pn.MSE(), typed({"y": [0], "p": [60000]}, pl.Int32)) == 3.6e9
    assert score(pn.NMAE(), typed(CANCELLING, pl.Float32)) is None


def test_log_cosh_keeps_tiny_errors():
    assert score(pn.LogCosh(), typed({"y": [0], "p": [1e-9]})) == pytest.approx(5e-19, abs=0)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("weights", [{}, {"w": np.arange(5000) % 7 + 0.5}], ids=["plain", "w"])
@pytest.mark.parametrize("metric", [pn.R2(), pn.Pearson(), pn.CCC(), pn.NMAE(normalizer="std")])
def test_variances_far_from_zero(metric, weights, engine):
    rng = np.random.default_rng(0)
    y = rng.normal(size=5000)
    far = pl.DataFrame({"y": y + 1e9, "p": y + rng.normal(size=5000) / 2 + 1e9, **weights})
    near = far.with_columns(pl.col("y", "p") - 1e9)
    assert score(metric, far, engine) == close(score(metric, near), 1e-6)


@needs_shared
@pytest.mark.parametrize("engine", ENGINES)
def test_outside_cases(engine):
    def run(case):
        dtype = getattr(pl, case.get("dtype", "Float64"))
        columns = {
            name: [v if v is None or dtype == pl.String else float(v) for v in values]
            for name, values in case["data"].items()
        }
        options = {
            name: pl.col(value["col"]) if isinstance(value, dict) else value
            for name, value in case.get("options", {}).items()
        }
        expr = getattr(pl.col("y").metrics, case["metric"])("pred", **options)
        return typed(columns, dtype).lazy().select(expr).collect(engine=engine).item()

    for case in json.loads((SHARED / "cases.json").read_text()):
        expected = case["expect"]
        if expected == "raises":
            with pytest.raises(Exception, match=r"negative|fraction|numeric"):
                run(case)
        else:
            assert run(case) == close(expected and float(expected), 1e-12), case["name"]


def test_a_decimal_error_on_the_tolerance_is_within_it():
    prices = typed({"y": ["1.00", "19.99"], "p": ["1.10", "20.09"]}, pl.Decimal(10, 2))
    assert score(pn.Within(tolerance=0.1), prices) == 1
    assert score(pn.Within(tolerance=0.0999999999), prices) == 0
    cents = pl.int_range(1, 200_000, eager=True)
    assert pn.Within(tolerance=0.07)(cents / 100, (cents + 7) / 100) == 1
    assert pn.Within(tolerance=0.29, relative=True)(cents * 100, cents * 129) == 1


def test_a_thousand_quantiles():
    levels = np.arange(1, 1000) / 1000
    frame = pl.DataFrame({"y": [0.25, 0.5], **{str(level): level for level in levels}})
    metric = pn.CRPS({level: str(level) for level in levels})
    of_a_uniform_forecast = close((0.25**3 + 0.75**3 + 2 * 0.5**3) / 6, 2e-4)
    assert frame.select(pn.actual("y").crps(metric.quantiles)).item() == of_a_uniform_forecast
    assert pn.evaluate(frame, "y", "0.5", metric)["crps"].item() == of_a_uniform_forecast
