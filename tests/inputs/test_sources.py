"""No kind of input loses or changes a row, and only the columns used are converted."""

from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from polars_nmae.inputs.opening import open_data
from tests.support import close, sample

FRAME = sample(300).with_columns(q=pl.when(pl.col("x") > 9).then("q"))


def mae(data, pred="p", **options):
    return pn.evaluate(data, "y", pred, "mae", **options)["mae"].to_list()


@pytest.mark.parametrize(
    "kind", [list, lambda v: np.array(v, object), lambda v: pd.Series(v, dtype=object)]
)
def test_mixed_python_values(kind):
    assert mae({"y": [0, 0, 0], "p": kind([np.int64(0), 0.9, 0.9])}) == close([0.6])
    with pytest.raises(TypeError, match="'p' has dtype String"):
        mae({"y": [0, 0, 0], "p": kind([0, "n/a", 0.9])})
    assert mae({"y": 0, "p": [1, 2, 3], "k": kind([1, "a", 2.5])}, by="k") == [1, 3, 2]


@pytest.mark.parametrize(
    "analysis",
    [
        lambda data: pn.evaluate(data, "y", "p", ["mae", "medae"], by="g", subtotals="rollup"),
        lambda data: pn.evaluate(data, "y", "p", "r2", ci=0.9),
        lambda data: pn.evaluate(data, "y", "p", ["mae", "medae"], ci=0.9, time="x"),
        lambda data: pn.compare(data, "y", "p", baseline="q", by="g"),
        lambda data: pn.rank(data, "y", ["p", "q", "x"], cluster=[]),
        lambda data: pn.worst_segments(data, "y", "p", over="x", time="h"),
    ],
)
def test_a_stream_is_read_whole_however_many_passes_there_are(analysis):
    frame = sample(100_000)

    def reader():
        return frame.to_arrow().to_reader(max_chunksize=1000)

    assert_frame_equal(analysis(pl.scan_arrow_c_stream(reader())).collect(), analysis(frame))
    assert_frame_equal(analysis(reader()), analysis(frame))


def test_a_reader_that_was_used_up_is_refused():
    reader = FRAME.to_arrow().to_reader()
    mae(reader)
    with pytest.raises(ValueError, match="has been read before"):
        mae(reader)


@pytest.mark.parametrize("pred", ["p", cs.starts_with("p")], ids=["name", "selector"])
def test_columns_that_polars_cannot_read_do_no_harm_unless_used(pred, tmp_path):
    relation = duckdb.connect().sql("select 1.0::double y, 3.0::double p, interval 1 month as wait")
    table = relation.to_arrow_table()
    zoned = table.drop(["wait"]).append_column("at", pa.array([0], pa.timestamp("us", "+05:30")))
    pa.parquet.write_table(zoned, tmp_path / "zoned.parquet")
    for data in (relation, table, table.to_reader(), pa.dataset.dataset(table), zoned, tmp_path):
        assert mae(data, pred) == [2]
    with pytest.raises(TypeError, match="cannot read column 'wait'"):
        mae(relation, by="wait")


def test_unused_columns_are_not_converted():
    class Unconvertible(list):
        def __iter__(self):
            raise AssertionError

    data = {"y": [1, 2, 3], "p": [2, 2, 5], "junk": Unconvertible([0, 0, 0])}
    assert mae(data) == [1]
    assert pn.summarize(data, "y", "p").evaluate()["mae"].item() == 1


@pytest.mark.parametrize("name", ["^y$", "*"])
def test_a_name_is_never_read_as_a_pattern(name):
    frame = pl.DataFrame({"y": [1, 2], name: [4, 5], "p": [2, 3]})
    assert mae(frame, cs.exclude("y")) == [3, 1]
    assert mae(frame, name) == [3]
    assert pn.evaluate(frame, "y", "p", by=name).columns[:2] == [name, "pred"]


def test_a_selector_inside_a_computation_sees_every_column():
    assert mae({"junk": [9], "y": [1], "p": [2]}, pl.nth(2) * 2) == [3]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_rounding_error_is_not_taken_for_a_sum_or_a_scale(dtype):
    rows = pl.DataFrame({"m": 1, "y": [0.1, 0.2, -0.3], "p": 1.0}).cast({"y": dtype})
    assert pn.evaluate(rows, "y", "p", "nmae", sum_to="m")["nmae"].item() is None
    past = pl.DataFrame({"t": [1, 2, 3], "y": [0.3, 0.1 + 0.2, 0.3]}).cast({"y": dtype})
    history = pn.History(past, "y", series=[], time="t", season=1)
    assert pn.evaluate(rows, "y", "p", "mase", history=history)["mase"].item() is None
    ledger = pl.DataFrame({"m": 1, "y": [1e9, 5 - 1e9], "p": 0})
    assert mae(ledger, sum_to="m") == [5]


def test_sums_do_not_hide_missing_rows():
    rows = {"m": [1, 1, 1], "y": [100, 100, 300], "p": [90, 110, None]}
    table = pn.evaluate(rows, "y", "p", "wape", sum_to="m")
    assert table.select("n", "n_missing", "wape").row(0) == (1, 1, 0)


def test_common_rows_of_many_models_take_one_mask():
    frame = pl.LazyFrame({"y": [0, 0], **{f"m{i}": [1, None if i == 7 else 5] for i in range(100)}})
    query = pn.evaluate(frame, "y", cs.starts_with("m"), "mae", common_rows=True)
    assert query.collect()["mae"].to_list() == [1] * 100
    assert query.explain(optimized=False).count('alias("shared:') == 1


def test_paths_folders_and_globs(tmp_path):
    for (g,), part in FRAME.group_by("g"):
        (tmp_path / f"g={g}").mkdir()
        part.drop("g").write_parquet(tmp_path / f"g={g}" / "rows.parquet", row_group_size=20)
    expected = pn.evaluate(FRAME, "y", ["p", "q"], by=["g", "h"])
    for data in (tmp_path, f"{tmp_path}/*/*.parquet", sorted(tmp_path.iterdir())):
        assert_frame_equal(pn.evaluate(data, "y", ["p", "q"], by=["g", "h"]), expected)
    assert open_data(tmp_path).scan(["y", "p", "q"]).never_null == {"y", "p"}


def test_folder_keys_stay_as_written(tmp_path):
    for store, p in {"007": 1, "7": 2}.items():
        (tmp_path / f"store={store}").mkdir()
        pl.DataFrame({"y": [0], "p": [p]}).write_parquet(tmp_path / f"store={store}" / "a.parquet")
    assert pn.evaluate(tmp_path, "y", "p", by="store")["store", "mae"].rows() == [
        ("007", 1),
        ("7", 2),
    ]


def test_nulls_are_found_without_statistics_in_the_footer(tmp_path):
    FRAME.write_parquet(tmp_path / "rows.parquet", statistics=False)
    assert_frame_equal(pn.evaluate(tmp_path, "y", "q"), pn.evaluate(FRAME, "y", "q"))


def test_a_path_that_is_not_parquet(tmp_path):
    FRAME.write_csv(tmp_path / "rows.csv")
    with pytest.raises(ValueError, match=r"rows.csv as Parquet.*scan_csv"):
        mae(tmp_path / "rows.csv")
    with pytest.raises(FileNotFoundError, match="no file matches"):
        mae(tmp_path / "other.parquet")


def test_dates_are_seen_in_every_kind_of_data():
    frame = FRAME.with_columns(day=pl.int_range(pl.len()).cast(pl.Date))
    for data in (frame, frame.to_pandas(), frame.to_arrow(), frame.to_dict(as_series=False)):
        with pytest.raises(ValueError, match=r"time='day'.*cluster=\[\]"):
            mae(data, ci=0.9)


ODD_COLUMNS = [
    pa.array([0], pa.timestamp("us", "+05:30")),
    pa.array([Decimal(1)], pa.decimal256(50, 2)),
    pa.RunEndEncodedArray.from_arrays([1], ["a"]),
    pa.array([[0]], pa.list_(pa.timestamp("us", "+05:30"))),
    pa.array([0], pa.timestamp("us", "+05:30")).dictionary_encode(),
]


@pytest.mark.parametrize("column", ODD_COLUMNS, ids=lambda column: str(column.type))
def test_an_unused_column_of_any_type(column, tmp_path):
    table = pa.table({"y": [1], "p": [3], "odd": column})
    kinds = [
        table,
        table.to_pandas(types_mapper=pd.ArrowDtype),
        {"y": [1], "p": [3], "odd": column},
    ]
    if not pa.types.is_run_end_encoded(column.type):
        (tmp_path / "k=a").mkdir()
        pa.parquet.write_table(table, tmp_path / "k=a/0.parquet")
        assert mae(tmp_path, by="k") == [2]
        kinds += [tmp_path, table.to_pandas()]
    for data in kinds:
        assert mae(data, cs.starts_with("p"), ci=0.9) == [2]


def test_pandas_arrays_and_categories():
    y = pd.array([0, None, 0, 0], dtype="Int64")
    assert pn.MAE()(y, pd.array([1, 2, 3, None], dtype="Float64")) == 2
    levels = {"text": ["low", "mid", "high"], "numbers": [2, 10, 30], "falling": [30, 10, 2]}
    keys = {name: pd.Categorical(v[::-1], v, ordered=True) for name, v in levels.items()}
    keys["cut"] = pd.cut([150, 50, 5], [0, 9, 99, 999])
    for name, key in keys.items():
        columns = {"y": y[:3], "p": [3, 2, 1], name: key}
        for data in (columns, pd.DataFrame(columns), pd.DataFrame(columns).set_index(name)):
            assert mae(data, by=name) == [1, None, 3]
    data = {"y": 0, "p": [1, 2], "k": pd.Categorical([None, 10], [2, 10], ordered=True)}
    assert pn.evaluate(data, "y", "p", by="k")["k"].to_list() == [10, None]
