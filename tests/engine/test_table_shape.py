"""`evaluate`: the data it takes, the table it gives, its plan and its errors."""

import datetime as dt
import decimal
import io
import math

import duckdb
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.dataset
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import MERGEABLE, OF_SUMS, counting_scan, physical_plan, sample

FRAME = sample(200).with_columns(q=pl.when(pl.col("x") > 9).then("q"))
KINDS = {
    "pandas": lambda: FRAME.to_pandas(),
    "pandas on Arrow": lambda: FRAME.with_columns(cs.float().fill_null(math.nan)).to_pandas(
        use_pyarrow_extension_array=True
    ),
    "pandas with an index": lambda: FRAME.to_pandas().set_index(["g", "h"]),
    "pandas with junk": lambda: FRAME.to_pandas().assign(junk=[1, "a"] * 100),
    "dict": lambda: FRAME.to_dict(as_series=False),
    "table": lambda: FRAME.to_arrow(),
    "dataset": lambda: pa.dataset.dataset(FRAME.to_arrow()),
    "reader": lambda: FRAME.to_arrow().to_reader(max_chunksize=30),
    "duckdb": lambda: duckdb.connect().from_arrow(FRAME.to_arrow()),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("pred", [["p", "q"], cs.by_name("p", "q")], ids=["names", "selector"])
@pytest.mark.parametrize("metrics", [["nmae"], ["nmae", "medae"]], ids=["merged", "quantile"])
def test_kinds_of_data(kind, pred, metrics):
    options = {"by": ["g", "h"], "subtotals": "rollup"}
    table = pn.evaluate(KINDS[kind](), "y", pred, metrics, **options)
    assert_frame_equal(table, pn.evaluate(FRAME, "y", ["p", "q"], metrics, **options))


def test_columns_and_order():
    frame = pl.DataFrame({"g": ["b", None, "a"], "y": [1, 2, None], "z": 2, "p": 3})
    table = pn.evaluate(frame, "y", ["z", "p"], {"err": "mae"}, by="g", subtotals="rollup")
    assert table.schema == {
        **dict.fromkeys(["g", "grouping", "pred"], pl.String),
        **dict.fromkeys(["n", "n_missing", "n_missing_actual"], pl.Int64),
        "err": pl.Float64,
    }
    assert table.rows() == [
        (None, "total", "z", 2, 1, 1, 0.5),
        (None, "total", "p", 2, 1, 1, 1.5),
        ("a", "g", "z", 0, 1, 1, None),
        ("a", "g", "p", 0, 1, 1, None),
        ("b", "g", "z", 1, 0, 0, 1.0),
        ("b", "g", "p", 1, 0, 0, 2.0),
        (None, "g", "z", 1, 0, 0, 0.0),
        (None, "g", "p", 1, 0, 0, 1.0),
    ]


@pytest.mark.parametrize(
    "key",
    [
        pl.Series([True, False]),
        pl.Series([1.5, math.nan]),
        pl.Series([1, 2], dtype=pl.UInt8),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
        pl.Series([dt.date(2024, 1, 1), None]),
        pl.Series([dt.datetime(2024, 1, 1), None]).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([dt.timedelta(1), dt.timedelta(2)]),
        pl.Series([dt.time(1), dt.time(2)]),
        pl.Series([decimal.Decimal("1.5"), decimal.Decimal("2.5")]),
        pl.Series([b"a", b"b"]),
        pl.Series([[1], [1, 2]]),
        pl.Series([{"a": 1}, {"a": 2}]),
    ],
    ids=lambda key: str(key.dtype),
)
@pytest.mark.parametrize("subtotals", [None, "rollup"])
def test_keys_keep_their_dtype(key, subtotals):
    frame = pl.DataFrame({"k": key, "y": 0, "p": [1, 3], "q": 0})
    table = pn.evaluate(frame, "y", ["p", "q"], ["mae", "medae"], by="k", subtotals=subtotals)
    assert table.schema["k"] == key.dtype
    assert sorted(table.filter(pred="p")["medae"]) == ([1, 2, 3] if subtotals else [1, 3])


@pytest.mark.parametrize("options", [{}, {"sum_to": "h"}, {"average_over": "h"}, {"ci": 0.9}])
@pytest.mark.parametrize("by", [{"by": "g"}, {"by": "g", "subtotals": "rollup"}, {}])
def test_an_empty_frame_gives_the_right_columns(by, options):
    arguments = ("y", ["p", "q"], ["nmae", "medae", "r2"])
    empty = pn.evaluate(FRAME.clear(), *arguments, **by, **options)
    assert empty.schema == pn.evaluate(FRAME, *arguments, **by, **options).schema
    assert empty["n"].sum() == empty["nmae"].count() == 0


@pytest.mark.parametrize(
    "options", [{}, {"sum_to": "x"}, {"average_over": "x"}, {"ci": 0.9, "cluster": "x"}]
)
def test_a_lazy_table_scans_once_and_only_when_collected(options):
    source, scans = counting_scan(FRAME)
    metrics = [metric for metric in MERGEABLE if not metric.inputs()]
    table = pn.evaluate(
        source, "y", ["p", "q"], metrics, by=["g", "h"], subtotals="cube", **options
    )
    assert scans == []
    filtered = table.filter(pl.col("g") == "a", pl.col("pred") == "q").collect()
    assert len(scans) == 1
    assert "lo" not in scans[0]
    assert_frame_equal(filtered, table.collect().filter(g="a", pred="q"))


@pytest.mark.parametrize("metrics", [OF_SUMS, MERGEABLE], ids=["sums", "with sketches"])
def test_a_lazy_table_streams_and_can_be_sunk_joined_and_serialised(tmp_path, metrics):
    table = pn.evaluate(FRAME.lazy(), "y", ["p", "q"], metrics, by=["g", "h"], weight="w")
    assert metrics is MERGEABLE or "in-memory-map" not in physical_plan(table)
    table.sink_parquet(tmp_path / "scores.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "scores.parquet"), table.collect())
    assert table.join(pl.LazyFrame({"g": ["a"]}), on="g").collect().height == 8
    copy = pl.LazyFrame.deserialize(io.BytesIO(table.serialize()))
    assert_frame_equal(copy.collect(), table.collect())


MISSING = pl.exceptions.ColumnNotFoundError


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"actual": "Y"}, MISSING, "unknown actual column 'Y'; did you mean 'y'"),
        ({"pred": ["p", "hii"]}, MISSING, "did you mean 'hi'"),
        ({"by": pl.col("zzz").abs()}, MISSING, "unknown by column 'zzz'; there are: 'g'"),
        ({"pred": cs.starts_with("zzz")}, ValueError, "selects no column"),
        ({"pred": ["p", "p"]}, ValueError, "two pred columns are named 'p'"),
        ({"pred": "g"}, TypeError, "pred column 'g' has dtype String"),
        ({"actual": cs.float()}, ValueError, "actual must be one column"),
        ({"metrics": "nmea"}, ValueError, "unknown metric 'nmea'; did you mean 'nmae'"),
        ({"metrics": "pinball"}, ValueError, r"pn.Pinball\(quantile=...\)"),
        ({"metrics": [pn.MAE]}, TypeError, "an object such as"),
        ({"metrics": []}, ValueError, "at least one"),
        ({"metrics": ["mae", pn.MAE()]}, ValueError, "two metrics are named 'mae'"),
        ({"metrics": {"n": "mae"}}, ValueError, "two output columns are named 'n'"),
        ({"metrics": "mase"}, ValueError, "history="),
        ({"metrics": pn.Coverage("{pred}_lo", "hi")}, MISSING, "for no prediction"),
        ({"by": pl.col("g").alias("pred")}, ValueError, "two output columns are named 'pred'"),
        ({"by": "g", "subtotals": "all"}, ValueError, "'rollup', 'cube'"),
        ({"by": "g", "subtotals": [["h"]]}, ValueError, "only use the keys of by"),
        ({"by": pl.all(), "subtotals": "cube"}, ValueError, "at most 8 keys"),
        ({"sum_to": "h", "weight": "w"}, ValueError, "sum_to takes no weight"),
        ({"sum_to": "h", "metrics": pn.MASE(scale="x")}, ValueError, "cannot be used with sum_to"),
        ({"ci": 95}, ValueError, "0.9 for 90%"),
        ({"cluster": "g"}, ValueError, "pass ci="),
        ({"ci": 0.9, "cluster": "g", "average_over": "h"}, ValueError, "add the cluster to it"),
    ],
)
def test_errors_come_before_any_row_is_read(options, error, message):
    source, scans = counting_scan(FRAME)
    with pytest.raises(error, match=message):
        pn.evaluate(source, **{"actual": "y", "pred": "p", **options})
    assert scans == []


def test_errors_about_the_data_itself():
    with pytest.raises(ValueError, match=r"^weight column 'w' holds a negative value.*out$"):
        pn.evaluate(FRAME.with_columns(-pl.col("w")), "y", "p", "max_error", by="g", weight="w")
    with pytest.raises(TypeError, match="data must be a Polars or pandas frame"):
        pn.evaluate([[1, 2]], "y", "p")
    with pytest.raises(TypeError, match="'p' has dtype String"):
        pn.evaluate(pd.DataFrame({"y": [1, 2], "p": [1, "n/a"]}), "y", "p")
    with pytest.raises(MISSING, match="did you mean 'price'"):
        pn.evaluate(pd.DataFrame({"y": [1], "price": [1]}), "y", "Price")


@pytest.mark.parametrize(
    "options", [{"pred": 0}, {"actual": 5}, {"by": 2020}, {"weight": 0}, {"pred": [1.5, 2.5]}]
)
def test_a_number_is_not_taken_for_a_column(options):
    frame = pd.DataFrame({"y": [10, 20], 0: [11, 21]})
    with pytest.raises(TypeError, match=r"would be a constant|names of columns"):
        pn.evaluate(frame, **{"actual": "y", "pred": "0", **options})
    with pytest.raises(TypeError, match="would be a constant"):
        pn.compare(frame, "y", "y", baseline=0)
    assert pn.evaluate(frame, "y", ["0", 7], "mae")["mae"].to_list() == [1, 8]


def test_pandas_indexes_periods_and_intervals():
    with pytest.raises(ValueError, match="differ in index"):
        pn.evaluate({"y": pd.Series([1, 2]), "p": pd.Series([2, 1], index=[1, 0])}, "y", "p")
    frame = pd.DataFrame(
        {"y": [1, 7], "p": 2, "m": pd.period_range("2020-01", periods=2, freq="M")}
    )
    table = pn.evaluate(frame.assign(b=pd.cut(frame.y, [0, 5, 10])), "y", "p", by=["m", "b"])
    assert table.select("m", "b").rows() == [
        (dt.date(2020, 1, 1), "(0, 5]"),
        (dt.date(2020, 2, 1), "(5, 10]"),
    ]
