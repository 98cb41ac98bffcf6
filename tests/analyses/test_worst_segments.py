"""`worst_segments`: it finds what was planted, and nothing in noise."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import close, sample

OVER = ["shop", "kind", "price", "hour"]


def noise(seed, height=6000, errors=lambda rng, n: rng.normal(size=n)):
    rng = np.random.default_rng(seed)
    y = rng.gamma(4, 5, height)
    columns = {
        "shop": rng.choice(list("abcdefgh"), height),
        "kind": rng.choice(list("uvw"), height),
        "price": rng.random(height),
        "hour": rng.integers(0, 24, height),
        "w": rng.uniform(0.5, 2, height),
    }
    return pl.DataFrame({**columns, "y": y, "p": y + errors(rng, height)})


def plant(frame, where, factor=3):
    worse = pl.col("y") + factor * (pl.col("p") - pl.col("y"))
    return frame.with_columns(p=pl.when(where).then(worse).otherwise("p"))


def significant(frame, over=OVER, **options):
    table = pn.worst_segments(frame, "y", "p", over=over, **options)
    return table.filter(pl.col("p_adjusted") < 0.05)["segment"].to_list()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "segments",
    [
        ["\"shop\" = 'c' AND \"kind\" = 'v'"],
        ['"shop" = \'c\' AND "price" >= 0.7'],
        ["\"shop\" = 'c'"],
        ['"hour" >= 7 AND "hour" < 10'],
        ['"kind" = \'u\' AND "price" < 0.3', "\"shop\" = 'c' AND \"kind\" = 'v'"],
    ],
)
def test_planted_segments_are_all_that_is_significant(segments, seed):
    frame = plant(noise(seed), pl.any_horizontal(map(pl.sql_expr, segments)))
    assert significant(frame) == segments


def test_a_child_that_adds_something_stands_beside_its_parent():
    parent, child = "\"kind\" = 'u'", "\"shop\" = 'c' AND \"kind\" = 'u'"
    frame = plant(plant(noise(0, 30_000), pl.sql_expr(parent)), pl.sql_expr(child), 1.4)
    assert significant(frame) == [parent, child]


def test_three_columns():
    segment = '"shop" = \'c\' AND "kind" = \'v\' AND "price" >= 0.5'
    assert significant(plant(noise(0, 20_000), pl.sql_expr(segment)), max_depth=3) == [segment]


@pytest.mark.parametrize(
    "errors",
    [
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: rng.lognormal(0, 1.5, n),
        lambda rng, n: rng.random(n) < 0.02,
        lambda rng, n: rng.random(n) < 0.97,
    ],
    ids=["normal", "lognormal", "rare", "common"],
)
@pytest.mark.slow
def test_noise_raises_few_alarms(errors):
    assert sum(bool(significant(noise(seed, 2000, errors), top=3)) for seed in range(60)) <= 3


@pytest.mark.parametrize("metric", ["mae", "nmae", "rmse", "wape", pn.NMAE(normalizer="median")])
@pytest.mark.parametrize("weight", [None, "w"])
def test_columns_follow_their_definitions(metric, weight):
    frame = plant(noise(0), pl.col("shop") == "c").with_columns(
        p=pl.when(pl.col("hour") > 0).then("p")
    )
    table = pn.worst_segments(frame, "y", "p", over=OVER, metric=metric, weight=weight, top=12)
    assert table["segment"][0] == "\"shop\" = 'c'"
    for segment, n, score, rest_score, share, *_ in table.rows():
        metrics = {"s": metric, "loss": "mse" if metric == "rmse" else "mae"}
        inside = pl.sql_expr(segment).alias("inside")
        rest, own = pn.evaluate(frame, "y", "p", metrics, by=inside, weight=weight).to_dicts()
        assert (n, score, rest_score) == (own["n"], close(own["s"]), close(rest["s"]))
        assert n >= 30
        if metric in ("mae", "rmse") and weight is None:
            total = own["loss"] * n + rest["loss"] * rest["n"]
            assert share == close(n * (own["loss"] - rest["loss"]) / total)


def test_nmae_is_not_misled_by_large_actuals():
    frame = noise(0).with_columns(
        pl.col("y", "p") * pl.when(pl.col("shop") == "a").then(5).otherwise(1)
    )
    frame = plant(frame, pl.col("shop") == "b", 2)
    assert significant(frame, metric="mae")[0] == "\"shop\" = 'a'"
    assert significant(frame, metric="nmae") == ["\"shop\" = 'b'"]


def assert_selects_its_rows(values, name="key"):
    frame = noise(0, len(values)).select("y", "p", values.alias(name))
    frame = plant(frame, pl.int_range(pl.len()) >= 0.7 * len(values), 5)
    table = pn.worst_segments(frame, "y", "p", over=[name], min_rows=5)
    assert table["p_adjusted"][0] < 0.05
    for segment, n, score in table.select("segment", "n", "score").rows():
        rows = frame.filter(pl.sql_expr(segment))
        assert (rows.height, rows.select(pn.actual("y").mae("p")).item()) == (n, close(score))
    return table["segment"][0]


texts = st.text(st.sampled_from(list("ab '\"\\;-.%_é日\n")), min_size=1, max_size=6)


@given(name=texts, value=texts)
def test_any_name_and_value_is_quoted(name, value):
    assert_selects_its_rows(pl.Series(["other"] * 210 + [value] * 90), name)


STEPS = pl.int_range(1000, eager=True)
HOURS = pl.Series([dt.datetime(2024, 3, 1) + dt.timedelta(hours=7 * step) for step in STEPS])
LATE = STEPS >= 700


@pytest.mark.parametrize(
    "values",
    [
        STEPS,
        STEPS.cast(pl.UInt64) + 2**63,
        (STEPS / 1000).cast(pl.Float32),
        (STEPS // 100 / 10).cast(pl.Float32),
        STEPS * 1e-30,
        (STEPS / 8).cast(pl.Decimal(10, 3)),
        (STEPS // 100).cast(pl.Decimal(10, 3)),
        STEPS.cast(pl.Float64).set(LATE, math.nan),
        STEPS.cast(pl.Float64).set(STEPS < 300, math.nan),
        STEPS.cast(pl.Float64).set(LATE, math.inf),
        STEPS.set(LATE, None),
        LATE,
        LATE.cast(pl.String).cast(pl.Categorical),
        LATE.cast(pl.String).cast(pl.Enum(["true", "false", "unused"])),
        LATE.cast(pl.String).set(LATE, None),
        HOURS,
        HOURS.dt.date(),
        HOURS.dt.date().dt.month_start(),
        HOURS.dt.cast_time_unit("ns")
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("America/New_York"),
        HOURS - HOURS[0],
        (STEPS * 60 * 10**9).cast(pl.Time),
        pl.Series([dt.time(9 + late) for late in LATE]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_any_dtype_selects_its_rows(values):
    assert_selects_its_rows(values)


def test_null_is_a_value_and_ranges_are_round():
    assert assert_selects_its_rows(STEPS.set(LATE, None)) == '"key" IS NULL'
    assert assert_selects_its_rows(STEPS / 1000 + 0.001234) == '"key" >= 0.7'


def test_near_unique_and_many_valued_text():
    frame = noise(0, 120_000).with_row_index("id")
    frame = frame.with_columns(
        pl.col("id").cast(pl.String), store=(pl.col("id") % 3000).cast(pl.String)
    )
    found = significant(plant(frame, pl.col("store") == "2999", 20), over=["id", "store", "kind"])
    assert found == ["\"store\" = '2999'"]


def test_clusters_are_the_units():
    rng = np.random.default_rng(0)
    units = noise(0, 150).with_row_index("unit")
    frame = units.join(pl.DataFrame({"copy": range(100)}), how="cross")
    frame = frame.with_columns(pl.col("p") + rng.normal(0, 0.1, frame.height))
    assert significant(frame)
    assert not significant(frame, cluster="unit")
    assert (
        pn.worst_segments(frame, "y", "p", over="shop", cluster="shop")["p_adjusted"].count() == 0
    )
    assert significant(plant(frame, pl.col("kind") == "u", 8), cluster="unit") == ["\"kind\" = 'u'"]


def test_lazy_and_degenerate_input():
    frame = noise(0)
    eager = pn.worst_segments(frame, "y", "p", over=OVER)
    assert_frame_equal(pn.worst_segments(frame.lazy(), "y", "p", over=OVER).collect(), eager)
    for dull in [
        frame.clear(),
        frame.head(40),
        frame.with_columns(p="y"),
        frame.with_columns(p=pl.col("y") + 1),
    ]:
        assert_frame_equal(pn.worst_segments(dull, "y", "p", over=OVER), eager.clear())
    assert pn.worst_segments(
        frame.with_columns(a=None, b=1, c=pl.lit("x")), "y", "p", over=list("abc")
    ).is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "bias"}, "worst_segments cannot use bias"),
        ({"over": [f"c{i}" for i in range(50)]}, "too large a search"),
        ({"over": [f"c{i}" for i in range(8)], "max_depth": 4}, "too large a search"),
        ({"over": []}, "at least one column"),
        ({"top": 0}, "at least 1"),
        ({"pred": ["p", "w"]}, "one prediction"),
        ({"pred": pl.col("p") * math.nan}, "mae is nan on these rows"),
    ],
)
def test_errors(options, message):
    frame = noise(0, 100).with_columns(**{f"c{i}": 1 for i in range(50)})
    with pytest.raises(ValueError, match=message):
        pn.worst_segments(frame, "y", **{"pred": "p", "over": OVER, **options})


def test_far_dates_and_a_repeated_hour():
    assert_selects_its_rows(HOURS.dt.date().set(STEPS >= 667, dt.date(9999, 12, 31)))
    minutes = pl.Series([dt.datetime(2024, 10, 27) + dt.timedelta(seconds=7 * s) for s in STEPS])
    assert_selects_its_rows(
        minutes.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    )


@pytest.mark.parametrize("units", [{}, {"cluster": "hour"}])
def test_no_segment_holds_over_three_quarters_of_the_rows(units):
    frame = plant(noise(0), pl.col("price") >= 0.1)
    assert pn.worst_segments(frame, "y", "p", over=OVER, **units)["n"].max() <= 4500


@pytest.mark.parametrize("metric", ["mae", "rmse", "wape"])
@pytest.mark.parametrize("units", [{}, {"time": "t"}])
def test_a_baseline_shows_where_a_model_got_worse(metric, units):
    errors = noise(1).select(pl.col("p") - pl.col("y")).to_series()
    frame = noise(0).with_columns(old=pl.col("y") + 1.3 * errors, t=pl.int_range(6000) // 10)
    hard = pl.col("kind") == "u"  # for both models, and so no finding
    frame = plant(frame, hard, 4).with_columns(
        old=pl.when(hard).then(pl.col("y") + 5.2 * errors).otherwise("old")
    )
    options = {"baseline": "old", "metric": metric, **units}
    assert significant(frame, **options) == []
    frame = plant(frame, pl.col("shop") == "c")
    table = pn.worst_segments(frame, "y", "p", over=OVER, **options)
    assert "\"shop\" = 'c'" in table["segment"][0]
    for segment, *scores in table["segment", "score", "baseline_score"].rows():
        own = pn.evaluate(frame.filter(pl.sql_expr(segment)), "y", ["p", "old"], {"s": metric})
        assert scores == close(own["s"].to_list())


def test_noise_has_no_findings():
    assert pn.worst_segments(sample(3000), "y", "p", over=["g", "h", "x", "w"]).is_empty()


def test_against_a_baseline_the_test_is_that_of_compare():
    """The other rows differ from the baseline by far more, in either direction."""
    rng, flag = np.random.default_rng(0), np.arange(4000) % 4 == 0
    p = 50 + np.where(flag, 0.2, 0) + np.where(flag, 1, 15) * rng.normal(size=4000)
    rows = pl.DataFrame({"flag": flag, "t": np.arange(4000) // 40, "y": 0, "p": p, "old": 50})
    for units in ({}, {"time": "t"}):
        found = pn.worst_segments(rows, "y", "p", baseline="old", over="flag", **units)
        test = pn.compare(rows, "y", "p", baseline="old", by="flag", cluster=[], **units).filter(
            "flag"
        )
        assert found["segment", "p_adjusted"].row(0) == (
            '"flag" = TRUE',
            pytest.approx(test["p_value"].item()),
        )


def test_a_blow_up_is_listed_though_its_test_proves_nothing():
    rows = sample(4000).with_columns(t=pl.int_range(4000) // 40)
    rows = rows.with_columns(p=pl.col("p") + 1e4 * ((pl.col("g") == "b") & (pl.col("t") >= 75)))
    for baseline in (None, "q"):
        found = pn.worst_segments(rows, "y", "p", baseline=baseline, over="g", time="t")
        assert found["segment"].to_list() == ["\"g\" = 'b'"]
        assert found["p_adjusted"].item() > 0.05


def test_an_expression_is_searched_as_its_column_would_be():
    rows, as_text = (
        sample(2000).with_columns(p=pl.col("p") + 9 * (pl.col("h") == 2)),
        pl.col("h").cast(pl.String),
    )
    found = pn.worst_segments(rows, "y", "p", over=as_text)
    assert found["segment"].to_list() == ["\"h\" = '2'"]
    assert_frame_equal(found, pn.worst_segments(rows.with_columns(as_text), "y", "p", over="h"))


def test_one_blow_up_is_listed_once():
    rows = sample(9000).with_columns(t=pl.int_range(9000) // 30)
    rows = rows.with_columns(p=pl.col("p") + 1e4 * (pl.col("t") == 150))
    for baseline in (None, "q"):
        [segment] = pn.worst_segments(rows, "y", "p", baseline=baseline, over="t", time="t")[
            "segment"
        ]
        assert 150 in rows.filter(pl.sql_expr(segment))["t"]
