"""Metrics on plain arrays, on Series, and as scikit-learn scorers."""

import inspect
import math
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score

import polars_nmae as pn
from tests.support import ALL_METRICS, WEIGHABLE, by_reference, close, each, options_of, sample

Y, PRED = [3, -0.5, 2, 7], [2.5, 0, 2, 8]
FRAME = sample(40).with_columns(p=pl.when(pl.col("x") > 8).then("p"))


@each([metric for metric in ALL_METRICS if not metric.inputs()])
def test_a_call_equals_the_reference(metric):
    assert metric(FRAME["y"].to_numpy(), FRAME["p"].to_list()) == close(by_reference(metric, FRAME))
    if metric in WEIGHABLE:
        expected = by_reference(metric, FRAME, weighted=True)
        assert metric(FRAME["y"], FRAME["p"], sample_weight=FRAME["w"]) == close(expected)


@each(ALL_METRICS)
def test_the_series_namespace_equals_the_reference(metric):
    def as_values(value):
        if isinstance(value, dict):
            return {key: FRAME[name] for key, name in value.items()}
        name = value.meta.output_name() if isinstance(value, pl.Expr) else value
        return FRAME[name] if name in FRAME.columns else value

    method = getattr(FRAME["y"].metrics, metric.name)
    arguments = {name: as_values(value) for name, value in options_of(metric).items()}
    if "pred" in inspect.signature(method).parameters:
        arguments["pred"] = FRAME["p"]
    pred = "p" if "pred" in arguments else "lo"
    assert method(**arguments) == close(by_reference(metric, FRAME, pred=pred))


@pytest.mark.parametrize(
    "kind",
    [
        list,
        tuple,
        np.array,
        pl.Series,
        pd.Series,
        pa.array,
        lambda v: pa.chunked_array([v[:2], v[2:]], pa.float64()),
        lambda v: np.array(v, dtype=object),
        lambda v: np.array(v, dtype=np.float16),
        lambda v: np.array(v, dtype=">f8"),
        lambda v: np.array(v).reshape(-1, 1),
        lambda v: np.repeat(v, 2)[::2],
        lambda v: pd.Series(v, dtype="Float32"),
        lambda v: pd.DataFrame({"a": v}),
        lambda v: pl.DataFrame({"a": v}),
        lambda v: [[x] for x in v],
    ],
)
def test_kinds_of_array(kind):
    y = [float(value) for value in Y]
    for value in (pn.NMAE()(kind(y), PRED), pn.NMAE()(Y, kind([float(p) for p in PRED]))):
        assert type(value) is float
        assert value == close(4 / 23)


def test_arrays_of_one_shape_are_pooled():
    y, pred = np.arange(6).reshape(3, 2), np.array([[1, 1], [2, 6], [4, 5]])
    for kind in (np.asfortranarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, pl.Series):
        assert pn.MAE()(y, kind(pred)) == close(4 / 6)
    assert pn.MAE()(y, pred, sample_weight=[1, 0, 1]) == 1 / 4
    assert pn.MAE()(y, pred, sample_weight=y) == 9 / 15
    assert pn.MAE()(np.zeros((500_000, 2)), np.ones((500_000, 2))) == 1


@pytest.mark.parametrize(
    ("y", "pred"), [((3,), (1,)), ((3,), (1, 3)), ((3, 2), (3,)), ((3, 2), (2, 3)), ((3, 2), (6,))]
)
def test_other_shapes_never_broadcast(y, pred):
    with pytest.raises(ValueError, match=r"pred has shape \(.*but actual has shape"):
        pn.MAE()(np.ones(y), np.ones(pred))


def test_missing_nan_and_undefined():
    y = [10, 20, 90]
    masked = np.ma.masked_array([12, 16, 0], mask=[0, 0, 1])
    for pred in ([12, 16, None], [12, 16, pd.NA], masked, pd.Series([12, 16, math.nan])):
        assert pn.NMAE()(y, pred) == close(0.2)
    assert math.isnan(pn.NMAE()(y, np.array([12, 16, math.nan])))
    assert math.isnan(pn.NMAE()([0], [1]))
    assert math.isnan(pn.MAE()([], []))
    assert pl.Series([0]).metrics.nmae([1]) is None
    assert pn.MAE()([0, 0, 0], [np.int64(0), 0.9, 0.9]) == close(0.6)
    assert pn.MAE()(np.array([3], np.uint8), np.array([5], np.uint8)) == 2
    assert pn.MASE(scale=2)([1], [4]) == 1.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pn.MAE()([1, 2], [1, "2"]), "'pred' has dtype String"),
        (lambda: pn.MAE()([1], "pred"), "must be an array"),
        (lambda: pn.MAE()([[1], [1, 2]], [1, 2]), "differ in length"),
        (lambda: pn.MAE()([1], [1], [-1]), "negative"),
        (lambda: pn.MASE()([1], [1]), "reads the column 'mase_scale'"),
        (lambda: pn.MAE()(pd.Series([1, 2]), pd.Series([2, 1], [1, 0])), "in another order"),
        (lambda: pn.scorer(pn.Coverage(0, 1)), "cannot pick a model"),
        (lambda: pn.MAE()(*(pd.DataFrame(0, [1], list(c)) for c in ("ab", "ba"))), "same columns"),
        (lambda: pn.scorer("mase"), "reads the column"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_tensors():
    torch = pytest.importorskip("torch", reason="PyTorch is not among the test dependencies")
    y, pred = torch.tensor([1.3, 3.7, 8.9, 4.3]), torch.tensor([1.1, 3.4, 9.7, 4.5])
    assert pn.MAE()(y, pred.requires_grad_()) == close(torch.nn.L1Loss()(pred, y).item(), 1e-6)
    assert pn.MAE()(y, pred[:, None]) == close(0.375, 1e-6)
    assert pn.MAE()(list(y), list(pred)) == close(0.375, 1e-6)
    assert pn.NMAE()(torch.tensor(Y).bfloat16(), torch.tensor(PRED).half()) == close(4 / 23)


@pytest.mark.slow
def test_scorers_pick_what_scikit_learns_own_pick():
    features, y = FRAME.select("q", "x").to_numpy(), FRAME["y"].to_numpy()
    scoring = {"ours": pn.scorer("mae"), "theirs": "neg_mean_absolute_error"}
    search = GridSearchCV(Ridge(), {"alpha": [1e5, 1]}, scoring=scoring, refit="ours", n_jobs=2)
    results = search.fit(features, y).cv_results_
    assert results["mean_test_ours"] == close(results["mean_test_theirs"])
    assert search.best_params_ == {"alpha": 1}

    def folds(scoring):
        return cross_val_score(Ridge(), features, y, scoring=scoring)

    assert folds(pn.scorer(pn.R2())) == close(folds("r2"))
    model, weights = Ridge().fit(features, y), FRAME["w"].to_numpy()
    for shift in (-5, 5):
        assert pn.scorer("bias")(model, features, y + shift) == close(-5)
    weighted = pn.scorer("mae")(model, features, y, sample_weight=weights)
    assert weighted == close(-pn.MAE()(y, model.predict(features), weights))
    assert "mae" in repr(pn.scorer("mae"))


@pytest.mark.parametrize("metric", [pn.ErrorQuantile(quantile=0.9), pn.MAE()])
def test_a_search_with_weights_is_as_with_make_scorer(metric):
    from sklearn.linear_model import Ridge
    from sklearn.metrics import make_scorer, mean_absolute_error
    from sklearn.model_selection import GridSearchCV

    def quantile(y_true, y_pred):
        return np.quantile(np.abs(y_true - y_pred), 0.9)

    def scores(scoring):
        x = np.arange(40.0) % 7
        search = GridSearchCV(Ridge(), {"alpha": [1e9, 1]}, scoring=scoring)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            search.fit(x[:, None], x + np.sin(x), sample_weight=x + 1)
        return [len(caught), *search.cv_results_["mean_test_score"]]

    theirs = mean_absolute_error if metric == pn.MAE() else quantile
    assert scores(pn.scorer(metric)) == pytest.approx(
        scores(make_scorer(theirs, greater_is_better=False))
    )


def test_a_scorer_averages_over_outputs():
    from sklearn.dummy import DummyRegressor
    from sklearn.metrics import get_scorer

    x, y = [[0]] * 3, np.array([[0, 1000], [1, 1004], [5, 999]])
    model = DummyRegressor().fit(x, y)
    for ours, theirs in {"r2": "r2", "rmse": "neg_root_mean_squared_error"}.items():
        for weight in (None, [1, 2, 3]):
            found = pn.scorer(ours)(model, x, y, sample_weight=weight)
            assert found == pytest.approx(get_scorer(theirs)(model, x, y, sample_weight=weight))
