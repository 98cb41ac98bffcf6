"""No row can be counted twice, and unlike summaries do not merge."""

import datetime as dt
import shutil

import polars as pl
import pyarrow.parquet
import pytest

import polars_nmae as pn
from tests.support import ROOT, sample

FRAME = sample(60)
FIXTURES = ROOT / "tests" / "fixtures"


def summary(frame=FRAME, actual="y", pred="p", **options):
    return pn.summarize(frame, actual, pred, **{"by": "g", **options})


def rows(stored):
    return stored.evaluate(by=[])["n"].sum()


def test_a_batch_is_known_again_after_merging_filtering_and_storing(tmp_path):
    monday, tuesday = summary(), summary()
    with pytest.raises(ValueError, match="summary 1 and summary 2 hold the same rows"):
        pn.merge([monday, monday])
    monday.write_parquet(tmp_path / "monday.parquet")
    tuesday.write_parquet(tmp_path / "tuesday.parquet")
    assert rows(pn.read_summary(tmp_path)) == 120
    pn.read_summary(tmp_path).filter(g="a").write_parquet(tmp_path / "week.parquet")
    with pytest.raises(ValueError, match=r"monday.parquet and .*week.parquet hold the same rows"):
        pn.read_summary(tmp_path)


def test_disjoint_parts_of_a_batch_merge(tmp_path):
    whole, other = summary(pred=["p", "q"]), summary()
    pn.merge([whole.filter(g="a"), other]).write_parquet(tmp_path / "a.parquet")
    whole.filter(pl.col("g") != "a", pred="p").write_parquet(tmp_path / "b.parquet")
    whole.filter(pl.col("g") != "a", pred="q").write_parquet(tmp_path / "c.parquet")
    assert rows(pn.read_summary(tmp_path)) == 180


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_copy_of_a_file_is_refused(tmp_path, version):
    for name in ("day.parquet", "day (1).parquet"):
        shutil.copy(FIXTURES / f"summary_v{version}.parquet", tmp_path / name)
    with pytest.raises(ValueError, match=r"day \(1\).parquet and .*day.parquet hold the same rows"):
        pn.read_summary(tmp_path)


def test_files_of_all_versions_merge_and_stay_known(tmp_path):
    old, *newer = (FIXTURES / f"summary_v{version}.parquet" for version in (1, 2, 3))
    both = pn.read_summary([old, *newer])
    assert rows(both) == 3 * rows(pn.read_summary(old))
    both.write_parquet(tmp_path / "both.parquet")
    with pytest.raises(ValueError, match="hold the same rows"):
        pn.read_summary([old, tmp_path])


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"actual": pl.col("y").log()}, "computed"),
        ({"actual": pl.col("y").sqrt()}, {"actual": pl.col("y").log()}, "computed"),
        ({"weight": "w"}, {"weight": pl.col("w") * 2}, "computed"),
    ],
)
def test_the_same_name_for_something_else_is_refused(first, second, message):
    assert rows(pn.merge([summary(**second), summary(**second)])) == 120
    with pytest.raises(ValueError, match=f"cannot be merged.*{message}"):
        pn.merge([summary(**first), summary(**second)])


@pytest.mark.parametrize(
    "keys",
    [
        [
            pl.Series([dt.datetime(2024, 1, 1)], dtype=pl.Datetime("ms")),
            pl.Series([dt.datetime(2024, 1, 1, microsecond=1)]),
        ],
        [pl.Series([2**63], dtype=pl.UInt64), pl.Series([1])],
        [pl.Series([1], dtype=pl.UInt64), pl.Series([-1])],
    ],
)
def test_distinct_keys_stay_distinct(keys, tmp_path):
    pn.merge(summary({"g": key, "y": 0, "p": 1}) for key in keys).write_parquet(tmp_path / "s")
    assert pyarrow.parquet.read_table(tmp_path / "s")["g"].to_pylist() == [key[0] for key in keys]
