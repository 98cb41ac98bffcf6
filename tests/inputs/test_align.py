"""`align`: no row is doubled or lost on the way to one row per case."""

import datetime as dt
import math

import duckdb
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import counting_scan

LOG = pl.DataFrame({"day": [1, 1, 2], "lag": 1, "model": ["a", "b", "a"], "v": [9, 12, 21]})
TRUTH = pl.DataFrame({"day": [1, 2, 3], "y": [10, 20, 30]})
LONG = {"on": "day", "value": "v", "model": "model"}
days, values = st.sampled_from([1, 2, 3, None]), st.sampled_from([None, 1.5, 2.0, math.inf])


@given(
    st.dictionaries(
        st.tuples(
            days, st.integers(0, 1), st.sampled_from("ab"), st.sampled_from([None, 0.1, 0.5])
        ),
        values,
    ),
    st.dictionaries(days, values),
    st.sampled_from(["full", "left"]),
    st.booleans(),
)
def test_every_value_lands_in_its_place(forecasts, actuals, how, is_lazy):
    schema = {"day": pl.Int8, "lag": pl.Int8, "m": pl.Categorical, "q": pl.Float32, "v": pl.Float64}
    log = pl.DataFrame([(*key, v) for key, v in forecasts.items()], schema, orient="row")
    truth = pl.DataFrame(list(actuals.items()), {"date": pl.Int64, "y": pl.Float64}, orient="row")
    options = {"on": {"day": "date"}, "value": "v", "model": "m", "quantile": "q", "how": how}
    ours, theirs = ([day for day in side if day] for side in (log["day"], truth["date"]))
    is_early = how == "left" and ours and theirs and min(ours) > max(theirs)
    if forecasts and actuals and not (is_early or {*log["day"]} & {*actuals}):
        with pytest.raises(ValueError, match="no forecast matches"):
            pn.align(log.lazy() if is_lazy else log, truth, **options).lazy().collect()
        return
    options["keep"] = "lag"
    rows = pn.align(log.lazy() if is_lazy else log, truth, **options)
    assert isinstance(rows, pl.LazyFrame) == is_lazy

    cases = list(dict.fromkeys(key[:2] for key in forecasts))
    if how == "full":
        cases += [(day, None) for day in actuals if day not in {day for day, _ in cases}]
    slots = {key[2:] for key in forecasts}
    columns = {m: (m, q) for m, q in slots if q == 0.5}
    columns |= {m if q is None else f"{m}-q{q}": (m, q) for m, q in slots}
    assert rows.lazy().collect().to_dicts() == [
        {"day": day, "lag": lag, "y": actuals.get(day)}
        | {name: forecasts.get((day, lag, *slot)) for name, slot in columns.items()}
        for day, lag in cases
    ]


def test_every_kind_of_input(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    expected = pn.align(LOG, TRUTH, **LONG)
    kinds = [LOG.to_pandas(), LOG.to_dict(), LOG.to_arrow(), LOG.to_arrow().to_reader(), tmp_path]
    for log in kinds:
        assert_frame_equal(pn.align(log, TRUTH.to_pandas(), **LONG), expected)
    assert_frame_equal(pn.align(LOG, TRUTH.to_arrow().to_reader(), **LONG), expected)
    streamed = pl.scan_arrow_c_stream(LOG.to_arrow().to_reader())
    assert_frame_equal(pn.align(streamed, TRUTH, **LONG).collect(), expected)


def test_a_lazy_call_reads_only_the_models(tmp_path):
    poisoned = pl.col("v").map_batches(lambda _: 1 / 0, pl.Int64, is_elementwise=True)
    truth, scans = counting_scan(TRUTH)
    rows = pn.align(LOG.lazy().with_columns(poisoned), truth, **LONG)
    assert (rows.collect_schema().names(), scans) == (["day", "lag", "y", "a", "b"], [])


def test_wide_tables_and_tables_that_hold_the_actuals():
    wide = pn.align(LOG, on="day", value="v", model="model")
    assert_frame_equal(pn.align(wide, TRUTH, on="day", keep="lag"), pn.align(LOG, TRUTH, **LONG))
    together = pn.align(LOG.join(TRUTH, on="day"), **LONG)
    assert_frame_equal(together, pn.align(LOG, TRUTH, **LONG, how="left"), check_row_order=False)
    alone = pn.align(LOG.filter(model="a"), TRUTH, on="day", value="v", keep=[])
    assert alone.rows() == [(1, 10, 9), (2, 20, 21), (3, 30, None)]
    broken = pn.align(LOG.with_columns(v=math.nan), TRUTH, **LONG)
    assert broken["a"].is_nan().to_list() == [True, True, None]


def test_keys_of_like_dtypes_match_exactly():
    day = dt.date(2024, 1, 1)
    times = [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, microsecond=1)]
    for key in (pl.Series([day]), pl.Series(times[:1], dtype=pl.Datetime("ms"))):
        rows = pn.align({"t": key, "p": [1]}, {"t": times, "y": [2, 3]}, on="t")
        assert rows["y", "p"].rows() == [(2, 1), (3, None)]


@pytest.mark.parametrize(
    ("log", "truth", "options", "message"),
    [
        (LOG, TRUTH[[0, 1, 1]], {}, "^there are two actuals for day=2; keep one"),
        (LOG[[0, 1, 2, 2]], TRUTH, {}, "two forecasts of one model and level for day=2, lag=1;"),
        (LOG, TRUTH, {"model": None, "keep": []}, "two forecasts for day=1;"),
        (LOG.drop("model"), TRUTH, {"model": None, "value": None}, "day=1; name the columns"),
        (LOG.cast({"day": pl.String}), TRUTH, {}, "'day' is String in the forecasts but Int64"),
        (LOG, TRUTH.with_columns(lag=1), {}, "both tables have 'lag'"),
        (LOG.with_columns(model=pl.lit("y")).head(1), TRUTH, {}, "both tables have 'y'"),
        (LOG.with_columns(model=None), TRUTH, {}, "holds a null"),
        (LOG.with_columns(q=90), TRUTH, {"quantile": "q"}, "holds 90; a level is a fraction"),
        (LOG.with_columns(q=pl.lit("NA")), TRUTH, {"quantile": "q"}, "holds 'NA'"),
        (LOG, TRUTH, {"model": "modle"}, "did you mean 'model'"),
        (LOG, TRUTH, {"value": None}, "value must be"),
        (LOG, TRUTH, {"how": "inner"}, "'full', 'left'"),
    ],
)
def test_errors(log, truth, options, message):
    with pytest.raises((ValueError, TypeError, pl.exceptions.ColumnNotFoundError), match=message):
        pn.align(log, truth, **LONG | options)


def test_a_lazy_query_checks_for_duplicates_whatever_it_selects():
    rows = pn.align(LOG[[0, 1, 2, 2]].lazy(), TRUTH, **LONG)
    with pytest.raises(pl.exceptions.InvalidOperationError, match="day=2"):
        pn.evaluate(rows, "y", "b").collect()


def test_tables_that_share_no_key():
    for log in (LOG, LOG.lazy()):
        with pytest.raises(ValueError, match=r"forecasts have day=1, the actuals day=11$"):
            pn.align(log, TRUTH.with_columns(pl.col("day") + 10), **LONG).lazy().collect()
    assert pn.align(LOG, TRUTH.clear(), **LONG)["y"].null_count() == 2
    early = pn.align(LOG, TRUTH.with_columns(pl.col("day") - 10), **LONG, how="left")
    assert early["y"].null_count() == 2


@pytest.mark.parametrize("runs", ["wxyz", "xxyy", "xxxy"])
def test_a_column_that_parts_models(runs):
    log = pl.DataFrame({"day": 1, "lag": 1, "model": [*"abcd"], "run": [*runs], "v": 1})
    for rows in (log, log.lazy()):
        with pytest.raises(ValueError, match=r"share no row, because they differ in 'run';.*keep="):
            pn.rank(pn.align(rows, TRUTH, **LONG), "y", [*"abcd"]).lazy().collect()
    assert pn.align(log, TRUTH, **LONG, keep="lag").height == 3
    assert pn.align(log, TRUTH, **LONG, keep="run", how="left").height == len(set(runs))
    in_turn = log.with_columns(day=pl.int_range(4))
    assert pn.align(in_turn, TRUTH, **LONG).height == 4


@pytest.mark.parametrize("options", [{}, {"keep": "y"}, {"model": None, "keep": ["y"]}])
def test_one_model_has_one_actual_for_a_case(options):
    log = {"day": 1, "lag": 1, "model": "a", "y": [10, 100], "v": 9}
    with pytest.raises(ValueError, match=r"two rows for day=1 that differ only in 'y'"):
        pn.align(log, **LONG | options)
    assert pn.align(log | {"lag": [1, 2]}, **LONG | options | {"on": ["day", "lag"]}).height == 2


def test_models_may_disagree_on_an_actual_now_and_then():
    log = {"day": [1, 1, 2, 2], "model": [*"abab"], "y": [10, 10, 20, 21], "v": 9}
    assert pn.align(log, **LONG)["y", "b"].rows() == [(10, 9), (20, None), (21, 9)]


@pytest.mark.parametrize("options", [LONG, {"on": "day", "keep": "model"}])
def test_two_relations_of_one_connection(options):
    connection = duckdb.connect()
    log, truth = (connection.from_arrow(frame.to_arrow()) for frame in (LOG, TRUTH))
    assert_frame_equal(pn.align(log, truth, **options), pn.align(LOG, TRUTH, **options))
