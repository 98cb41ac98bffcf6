"""Real Delta tables are read as their current snapshot."""

import shutil
import subprocess
import sys

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from polars.testing import assert_frame_equal

import polars_nmae as pn
import polars_nmae.distributed
from tests.cli.test_cli import run  # noqa: F401
from tests.cli.test_commands import table  # noqa: F401
from tests.summaries.test_distributed import client  # noqa: F401
from tests.summaries.test_stores import bucket, store  # noqa: F401
from tests.support import sample

FRAME = sample(200).select("g", "h", "y", "p")
SCORE = ["--actual=y", "--pred=p", "--by=g"]


@pytest.mark.parametrize("partitions", [None, ["g", "h"]])
def test_after_an_overwrite_a_delete_and_a_compaction(table, partitions):  # noqa: F811
    def check(expected):
        scores = pn.evaluate(expected, "y", "p", by="g")
        assert_frame_equal(pn.evaluate("a table", "y", "p", by="g"), scores)
        assert_frame_equal(table("evaluate", "a table/", *SCORE), scores)

    write_deltalake("a table", FRAME.with_columns(p=1e6), partition_by=partitions)
    write_deltalake("a table", FRAME[:100], mode="overwrite")
    check(FRAME[:100])
    write_deltalake("a table", FRAME[100:], mode="append")
    DeltaTable("a table").delete("y > 25")
    check(FRAME.filter(pl.col("y") <= 25))
    assert DeltaTable("a table").optimize.compact()["totalConsideredFiles"] > 0
    write_deltalake("a table", FRAME[:50], mode="append")
    assert DeltaTable("a table").optimize.compact()["numFilesRemoved"] > 0
    check(pl.concat([FRAME.filter(pl.col("y") <= 25), FRAME[:50]]))


def test_where_never_opens_the_other_partitions(table):  # noqa: F811
    write_deltalake("t", FRAME, partition_by=["g", "h"])
    shutil.rmtree("t/g=a"), shutil.rmtree("t/g=b/h=0")
    assert_frame_equal(
        table("evaluate", "t", *SCORE, "--where=g = 'b' AND h > 0"),
        pn.evaluate(FRAME.filter(pl.col("h") > 0, g="b"), "y", "p", by="g"),
    )


def test_as_actuals_and_beside_files(table):  # noqa: F811
    rows = FRAME.with_row_index("id").cast({"id": pl.Int64})
    write_deltalake("truth", rows.select("id", "y"))
    write_deltalake("t", rows.drop("y")[:100])
    rows.drop("y")[100:].write_csv("more.csv")
    found = table("evaluate", "t", "more.csv", "--actuals=truth", "--on=id", *SCORE)
    assert_frame_equal(found, pn.evaluate(FRAME, "y", "p", by="g"))


def test_in_an_object_store(table, store, bucket):  # noqa: F811
    options = {key: str(value) for key, value in store.items()}
    for p in (1, 5):
        rows = pl.DataFrame({"g": ["a"], "y": 0, "p": p})
        write_deltalake(f"{bucket}/t", rows, mode="overwrite", storage_options=options)
    assert pn.evaluate(f"{bucket}/t", "y", "p", storage_options=store)["n", "mae"].row(0) == (1, 5)
    flags = [f"--storage-option={key}={value}" for key, value in store.items()]
    assert table("evaluate", f"{bucket}/t/", *SCORE, *flags)["n", "mae"].row(0) == (1, 5)


def test_what_is_refused(run, client, tmp_path):  # noqa: F811
    write_deltalake("t", FRAME)
    with pytest.raises(ValueError, match=r"Delta table.*pn\.summarize"):
        pn.distributed.summarize(client, "t", "y", "p")
    write_deltalake("parts", FRAME, partition_by=["g"])
    (tmp_path / "link").symlink_to(tmp_path / "parts/g=a")
    assert "Delta" in run("evaluate", "link", *SCORE)[2]
    # As a shell expands t/*.parquet.
    assert "Delta" in run("evaluate", *map(str, tmp_path.glob("t/*.parquet")), *SCORE)[2]
    code = (
        "import sys, polars_nmae as pn; sys.modules['deltalake'] = None; pn.evaluate('t', 'y', 'p')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[delta]"' in result.stderr
