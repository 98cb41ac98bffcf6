"""One metric in an expression, against the careless formula and other libraries."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import polarbearings as pb
import polars as pl
import polars_ds as pds
import sklearn.metrics
from sklearn.dummy import DummyRegressor
from utilsforecast import losses

import polars_nmae as pn
from benchmarks.data import duckdb_with, forecasts, with_groups
from benchmarks.harness import Job, Race, scores

Y, P, X, LO, HI = (pl.col(name) for name in ("y", "m0", "m1", "lo", "hi"))
E = P - Y
MAE, MSE = E.abs().mean(), E.pow(2).mean()
LOG_ERROR = (P.log1p() - Y.log1p()).pow(2).mean()


def pinball(error: pl.Expr, quantile: float) -> pl.Expr:
    return pl.max_horizontal((1 - quantile) * error, -quantile * error)


CRPS = (pinball(LO - Y, 0.1) + pinball(P - Y, 0.5) + pinball(HI - Y, 0.9)).mean() * (2 / 3)
BOUNDS, QUANTILES = {"lower": "lo", "upper": "hi"}, {"quantiles": {0.1: "lo", 0.5: "m0", 0.9: "hi"}}

# For each metric: its options, and the formula as one would write it without a thought for nulls.
FORMULAS: dict[str, tuple[dict, pl.Expr]] = {
    "mae": ({}, MAE),
    "nmae": ({}, MAE / Y.mean()),
    "wape": ({}, E.abs().sum() / Y.abs().sum()),
    "medae": ({}, E.abs().median()),
    "max_error": ({}, E.abs().max()),
    "error_quantile": ({"quantile": 0.9}, E.abs().quantile(0.9, "linear")),
    "within": ({"tolerance": 5}, (E.abs() <= 5).mean()),
    "mse": ({}, MSE),
    "rmse": ({}, MSE.sqrt()),
    "nrmse": ({}, MSE.sqrt() / Y.mean()),
    "r2": ({}, 1 - MSE / Y.var(ddof=0)),
    "explained_variance": ({}, 1 - E.var() / Y.var()),
    "msle": ({}, LOG_ERROR),
    "rmsle": ({}, LOG_ERROR.sqrt()),
    "huber": ({}, pl.when(E.abs() <= 1).then(E.pow(2) / 2).otherwise(E.abs() - 0.5).mean()),
    "log_cosh": ({}, E.cosh().log().mean()),
    "bias": ({}, E.mean()),
    "nbias": ({}, E.mean() / Y.mean()),
    "total_error": ({}, E.sum()),
    "mape": ({}, (E / Y).abs().mean()),
    "mdape": ({}, (E / Y).abs().median()),
    "mpe": ({}, (E / Y).mean()),
    "smape": ({}, (2 * E.abs() / (Y.abs() + P.abs())).mean()),
    "maape": ({}, (E / Y).abs().arctan().mean()),
    "mase": ({"scale": "w"}, (E.abs() / pl.col("w")).mean()),
    "msse": ({"scale": "w"}, (E.pow(2) / pl.col("w")).mean()),
    "rmsse": ({"scale": "w"}, (E.pow(2) / pl.col("w")).mean().sqrt()),
    "rmae": ({"baseline": "m1"}, MAE / (X - Y).abs().mean()),
    "pearson": ({}, pl.corr(Y, P)),
    "spearman": ({}, pl.corr(Y, P, method="spearman")),
    "ccc": ({}, 2 * pl.cov(Y, P, ddof=0) / (Y.var(ddof=0) + P.var(ddof=0) + E.mean().pow(2))),
    "kge": (
        {},
        1
        - (
            (pl.corr(Y, P) - 1).pow(2)
            + (P.std() / Y.std() - 1).pow(2)
            + (P.mean() / Y.mean() - 1).pow(2)
        ).sqrt(),
    ),
    "tweedie_deviance": ({"power": 1}, (2 * (Y * (Y / P).log() - Y + P)).mean()),
    "pinball": ({"quantile": 0.9}, pinball(E, 0.9).mean()),
    "scaled_pinball": ({"quantile": 0.9, "scale": "w"}, (pinball(E, 0.9) / pl.col("w")).mean()),
    "below": ({}, (Y <= P).mean()),
    "mean_actual": ({}, Y.mean()),
    "mean_pred": ({}, P.mean()),
    "coverage": (BOUNDS, Y.is_between(LO, HI).mean()),
    "interval_width": (BOUNDS, (HI - LO).mean()),
    "interval_score": (
        {**BOUNDS, "level": 0.8},
        (HI - LO + 10 * ((LO - Y).clip(0) + (Y - HI).clip(0))).mean(),
    ),
    "crps": (QUANTILES, CRPS),
    "scaled_crps": (QUANTILES, CRPS / Y.abs().mean()),
}

PEER_EXPRESSIONS = {
    "polarbearings": {
        "mae": pb.mae,
        "mse": pb.mse,
        "rmse": pb.rmse,
        "r2": pb.r2_score,
        "mape": pb.mape,
        "smape": pb.smape,
        "msle": pb.mean_squared_log_error,
        "rmsle": pb.root_mean_squared_log_error,
        "max_error": pb.max_error,
        "medae": pb.median_absolute_error,
        "explained_variance": pb.explained_variance_score,
        "huber": pb.huber_loss,
        "log_cosh": pb.log_cosh_loss,
        "pinball": partial(pb.mean_pinball_loss, alpha=0.9),
        "tweedie_deviance": pb.mean_poisson_deviance,
    },
    "polars-ds": {"mae": pds.query_l1, "mse": pds.query_l2, "max_error": pds.query_l_inf},
}
DUCKDB = {
    "wape": "sum(abs(m0 - y)) / sum(abs(y))",
    "bias": "avg(m0 - y)",
    "total_error": "sum(m0 - y)",
    "pearson": "corr(y, m0)",
    "medae": "median(abs(m0 - y))",
    "error_quantile": "quantile_cont(abs(m0 - y), 0.9)",
}
UTILSFORECAST = {
    "wape": losses.wape,
    "bias": losses.bias,
    "total_error": losses.cfe,
    "rmae": partial(losses.rmae, baseline="m1"),
}


def grouped(frame: pl.DataFrame, expr: pl.Expr) -> Job:
    return lambda: frame.lazy().group_by("g").agg(expr).collect()


def nmae(rows: int) -> Iterator[Race]:
    """Grouped NMAE. With nulls, each peer's normalizer takes in rows that have no prediction."""
    ours, formula = pn.actual("y").nmae("m0"), FORMULAS["nmae"][1]
    for nulls in (0.0, 0.05):
        base = forecasts(rows, count=1, nulls=nulls).select("y", "m0")
        for groups in (count for count in (100, 10_000, 1_000_000) if count < rows):
            frame = with_groups(base, groups)
            database, pandas = duckdb_with(frame), frame.to_pandas()

            def with_pandas(rows=pandas):
                means = (
                    rows.assign(e=(rows.y - rows.m0).abs())
                    .groupby("g", sort=False)[["e", "y"]]
                    .mean()
                )
                return (means.e / means.y).to_frame("nmae")

            sql = "select g, avg(abs(y - m0)) / avg(y) from t group by g"
            peers = {
                "formula": grouped(frame, formula),
                "polars-ds": grouped(frame, pds.query_l1("y", "m0") / Y.mean()),
                "polarbearings": grouped(frame, pb.mae("y", "m0") / Y.mean()),
                "utilsforecast": lambda frame=frame: losses.nd(
                    frame.lazy(), ["m0"], id_col="g"
                ).collect(),
                "DuckDB": lambda database=database, sql=sql: database.sql(sql).pl(),
                "pandas": with_pandas,
            }
            name = f"{groups:,} groups, {nulls:.0%} nulls"
            careless = list(peers) if nulls else []
            yield Race(name, grouped(frame, ours), peers, scores, careless)


def building(rows: int) -> Iterator[Race]:
    """Grouped NMAE, with the time that it takes to build each expression."""
    frame = with_groups(forecasts(rows, count=1), 100)

    def formula() -> pl.DataFrame:
        return grouped(frame, (pl.col("m0") - pl.col("y")).abs().mean() / pl.col("y").mean())()

    yield Race(
        "nmae", lambda: grouped(frame, pn.actual("y").nmae("m0"))(), {"formula": formula}, scores
    )
    # An expression is cached for each set of columns, so a new name gives the cost of a first use.
    names = (f"p{number}" for number in itertools.count())

    def first_use() -> pl.DataFrame:
        name = next(names)
        query = frame.lazy().rename({"m0": name}).group_by("g")
        return query.agg(pn.actual("y").nmae(name)).collect()

    yield Race("nmae, first use", first_use, {"formula": formula}, scores)


def catalogue(rows: int) -> Iterator[Race]:
    """Every metric, in a lazy grouped query."""
    base = forecasts(rows, count=2).drop("region", "category").with_columns(lo=P * 0.8, hi=P * 1.2)
    for groups in sorted({min(count, rows // 10) for count in (100, 1_000_000)}):
        frame = with_groups(base, groups)
        # Libraries disagree on what a group of one row scores.
        frame = frame.filter(pl.len().over("g") > 2)
        database = duckdb_with(frame)
        for name, cls in pn.METRICS.items():
            options, formula = FORMULAS[name]
            peers = {"formula": grouped(frame, formula)}
            for peer, functions in PEER_EXPRESSIONS.items():
                if name in functions:
                    peers[peer] = grouped(frame, functions[name]("y", "m0"))
            if name in DUCKDB:
                sql = f"select g, {DUCKDB[name]} from t group by g"
                peers["DuckDB"] = lambda database=database, sql=sql: database.sql(sql).pl()
            if name in UTILSFORECAST:
                peers["utilsforecast"] = partial(_utilsforecast, name, frame)
            ours = grouped(frame, pn.actual("y").score(cls(**options), "m0"))
            yield Race(f"{name}, {groups:,} groups", ours, peers, scores, tolerance=1e-6)


def _utilsforecast(name: str, frame: pl.DataFrame) -> pl.DataFrame:
    rows = frame if name == "rmae" else frame.lazy()  # its rmae takes no LazyFrame
    return UTILSFORECAST[name](rows, ["m0"], id_col="g").lazy().collect()


def _eager_races(rows: int, names: Sequence[str], shapes: Sequence[tuple]) -> Iterator[Race]:
    for nulls in sorted({nulls for *_, nulls in shapes}):
        base = forecasts(rows, count=2, nulls=nulls).drop("region", "category")
        base = base.with_columns(lo=P * 0.8, hi=P * 1.2, t=pl.int_range(pl.len()))
        for context, groups, _ in (s for s in shapes if s[2] == nulls and s[1] < rows):
            frame = with_groups(base, groups)
            # Libraries disagree on what a group of one row scores.
            frame = frame.filter(pl.len().over("g") > 2)
            query = {
                "group_by": frame.group_by("g").agg,
                "select": frame.select,
                "over": lambda expr, frame=frame: frame.select(expr.over("g")),
                "rolling": frame.rolling("t", period="24i").agg,
            }[context]
            where = f"{context}, {groups:,} groups" if groups > 1 else context
            for name in names:
                options, formula = FORMULAS[name]
                ours = pn.actual("y").score(pn.METRICS[name](**options), "m0")
                yield Race(
                    f"{name}, {where}, {nulls:.0%} nulls",
                    partial(query, ours),
                    {"formula": partial(query, formula)},
                    lambda table: scores(table if table.height < rows / 2 else table[99::999]),
                    careless=["formula"] if nulls else [],
                    tolerance=1e-6,
                )


def contexts(rows: int) -> Iterator[Race]:
    """Four metrics in each eager context. Windows hold 24 rows."""
    sizes = [(c, groups) for c in ("group_by", "over") for groups in (100, 10_000, 1_000_000)]
    sizes += [("select", 1), ("rolling", 1)]
    shapes = [(*size, nulls) for size in sizes for nulls in (0.0, 0.05)]
    return _eager_races(rows, ["mae", "nmae", "rmse", "r2"], shapes)


def eager(rows: int) -> Iterator[Race]:
    """Every metric, in an eager query."""
    shapes = [("select", 1, 0.0), *(("group_by", g, 0.0) for g in (100, 10_000, 1_000_000))]
    return _eager_races(rows, list(pn.METRICS), shapes)


def arrays(rows: int) -> Iterator[Race]:
    """A metric called on two NumPy arrays, on a Series, and as a scorer."""
    y, pred = (column.to_numpy() for column in forecasts(rows, count=1).select("y", "m0"))
    for metric, theirs in {
        pn.MAE: sklearn.metrics.mean_absolute_error,
        pn.RMSE: sklearn.metrics.root_mean_squared_error,
        pn.R2: sklearn.metrics.r2_score,
    }.items():
        peers = {"scikit-learn": partial(theirs, y, pred)}
        yield Race(metric.name, lambda metric=metric: metric()(y, pred), peers, lambda v: [v])
    actual, predicted = pl.Series(y), pl.Series(pred)
    peers = {"formula": lambda: (actual - predicted).abs().mean() / actual.mean()}
    yield Race(
        "nmae of a Series", lambda: pn.SeriesMetrics(actual).nmae(predicted), peers, lambda v: [v]
    )
    fitted = DummyRegressor().fit(features := pred[:, None], y), features, y
    peers = {
        "scikit-learn": partial(sklearn.metrics.get_scorer("neg_mean_absolute_error"), *fitted)
    }
    yield Race("scorer", partial(pn.scorer("mae"), *fitted), peers, lambda v: [v])
