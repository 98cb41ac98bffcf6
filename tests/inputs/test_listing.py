"""One set of cases for every way in: a local folder, S3, Dask, summaries and the command line."""

import datetime as dt
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import polars as pl
import pytest

import polars_nmae as pn
import polars_nmae.distributed
from polars_nmae.cli.app import main
from tests.summaries.test_distributed import client  # noqa: F401
from tests.summaries.test_stores import bucket, store  # noqa: F401

ERRORS = (ValueError, TypeError, OSError, pl.exceptions.PolarsError)


def rows(p=1, **columns):
    return pl.DataFrame({"y": 0, "p": p, **columns})


@dataclass
class Way:
    name: str
    root: Path
    get: Any

    def put(self, files):
        for name, content in files.items():
            if isinstance(content, pl.DataFrame):
                content = self._stored(content)
            if self.name == "s3":
                self._s3().put_object(Bucket=self.get("bucket")[5:], Key=name, Body=content)
            else:
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.root / name).write_bytes(content)

    def _stored(self, frame):
        if self.name != "summaries":
            frame.write_parquet(buffer := io.BytesIO())
            return buffer.getvalue()
        keys = frame.drop("y", "p").columns
        pn.summarize(frame, "y", "p", "mae", by=keys).write_parquet(self.root / ".stored")
        return (self.root / ".stored").read_bytes()

    def _s3(self):
        options = self.get("store")
        keys = {key: options[key] for key in ("aws_access_key_id", "aws_secret_access_key")}
        return boto3.client("s3", "us-east-1", endpoint_url=options["aws_endpoint_url"], **keys)

    def score(self, *paths, by=()):
        """The keys, the count and the MAE of each segment."""
        root = self.get("bucket") if self.name == "s3" else self.root
        paths, by = [f"{root}/{path}" for path in paths], list(by)
        if self.name == "command":
            flags = ["--actual=y", "--pred=p", *(f"--by={key}" for key in by)]
            code = main(["evaluate", *paths, *flags, f"--output={self.root}/.out.parquet"])
            out, err = self.get("capsys").readouterr()
            if code:
                assert (code, out, err.count("\n")) == (2, "", 1)
                assert not (self.root / ".out.parquet").exists()
                raise ValueError(err)
            table = pl.read_parquet((self.root / ".out.parquet").read_bytes())
            (self.root / ".out.parquet").unlink()
        elif self.name == "summaries":
            table = pn.read_summary(paths).evaluate(by=by)
        elif self.name == "dask":
            dask = self.get("client")
            table = pn.distributed.summarize(
                dask, paths, "y", "p", by=by, progress=False
            ).evaluate()
        else:
            options = self.get("store") if self.name == "s3" else None
            table = pn.evaluate(paths, "y", "p", by=by, storage_options=options)
        return table.select(*by, "n", "mae").rows()


@pytest.fixture(params=["local", "s3", "dask", "summaries", "command"])
def way(request, tmp_path, capsys):
    return Way(request.param, tmp_path, request.getfixturevalue)


# A summary holds its keys itself.
of_rows = pytest.mark.parametrize("way", ["local", "s3", "dask", "command"], indirect=True)


def test_hidden_and_stray_files_are_passed_over(way):
    copies = [
        "_staging/0.parquet",
        "_part-1.parquet",
        ".spark-staging-1/0.parquet",
        "k/_a/0.parquet",
    ]
    way.put({"d/0.parquet": rows(1), **{f"d/{name}": rows(9) for name in copies}})
    way.put({f"d/0.parquet{end}": rows(9) for end in ("~", ".bak", ".tmp", "._COPYING_")})
    way.put({"d/_temporary/0/0.parquet": b"PAR1", "d/_SUCCESS": b"", "d/notes.txt": b"a,b\n"})
    for path in ("d", "d/", "d/**/*.parquet", "d/?.parquet", "d/[0-9].*t", "*/"):
        assert way.score(path) == [(1, 1)], path
    for path in ("d/_staging", "d/_part-1.parquet", "d/_*.parquet", "*/_staging/*"):
        assert way.score(path) == [(1, 9)], path


def test_parquet_is_read_whatever_its_name(way):
    names = ["k=a/000000_0", "k=b/0.parquet", "k=b/1.pq", "k=b/2.PARQUET", "k=b/x.parquet/0.snappy"]
    way.put({f"d/{name}": rows(p) for p, name in enumerate(names)})
    assert way.score("d") == way.score("d", "d/k=b/*.pq", "d/k=a/000000_0") == [(5, 2)]


@pytest.mark.parametrize("name", ["1.parquet", "000001_0"])
def test_a_cut_file_is_never_passed_over(way, name):
    way.put({"d/0.parquet": rows(), f"d/{name}": b"PAR1 and then the writer died"})
    with pytest.raises(ERRORS, match=name):
        way.score("d")


def test_nothing_to_read(way):
    way.put({"d/0.csv": b"y,p\n0,1\n"})
    for path in ("d/", "d/*.parquet", "e/"):
        with pytest.raises(ERRORS, match="no file matches"):
            way.score(path)


def test_a_listed_name_is_not_a_pattern(way):
    way.put({"d/k=a[1]/0.parquet": rows(1), "d/k=a1/0.parquet": rows(5), "d/k=a%2F/0": rows(9)})
    assert way.score("d") == [(3, 5)]
    for path in ("d/k=a[1]", "d/k=a[1]/0.parquet", "d/k=a[1]/*"):
        assert way.score(path) == [(1, 1)], path
    assert way.score("d/k=a%2F") == [(1, 9)]


@of_rows
def test_keys_in_folder_names(way):
    values = ["a[1]", "a1", "a%2Fb", "007", "__HIVE_DEFAULT_PARTITION__"]
    way.put({f"d/my%20key={value}/0.parquet": rows(p) for p, value in enumerate(values)})
    expected = [("007", 1, 3), ("a/b", 1, 2), ("a1", 1, 1), ("a[1]", 1, 0), (None, 1, 4)]
    assert way.score("d", by=["my key"]) == way.score("d/*/*", by=["my key"]) == expected
    both = ["d/my%20key=007/0.parquet", "d/my%20key=a1"]
    assert way.score(*both, by=["my key"]) == [("007", 1, 3), ("a1", 1, 1)]


@of_rows
@pytest.mark.parametrize("above", ["horizon=14", "p=0.5", "run=3"])
def test_folders_above_the_named_one_give_no_keys(way, above):
    way.put({f"{above}/out/store=a/0.parquet": rows([1, 3], horizon=[1, 14])})
    assert way.score(f"{above}/out", by=["store", "horizon"]) == [("a", 1, 1, 1), ("a", 14, 1, 3)]
    with pytest.raises(ERRORS, match=r"unknown .*'run'"):
        way.score(f"{above}/out", by=["run"])


@of_rows
def test_a_files_column_wins_over_its_folder(way):
    days = [dt.date(2024, 1, 1), dt.date(2024, 1, 2)]
    way.put({"d/date=2024-01-05/region=N/0.parquet": rows([1, 2], date=days)})
    for by in (["date"], ["date", "region"]):
        assert [row[0] for row in way.score("d", by=by)] == days


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        ("metadata/v1.metadata.json", "Iceberg.*pl.scan_iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
        ("_delta_log/00000000000000000000.json", "Delta"),
    ],
)
def test_the_files_of_a_table_are_refused(way, log, advice):
    way.put({"all/t/data/k=a/0.parquet": rows(), f"all/t/{log}": b"{}"})
    for path in ("all/t", "all", "all/t/data", "all/t/data/k=a/", "all/t/**/*.parquet"):
        with pytest.raises(ERRORS, match=advice):
            way.score(path)


def test_a_folder_named_metadata_is_no_table(way):
    way.put({"d/data/0.parquet": rows(), "d/metadata/run.json": b"{}"})
    assert way.score("d") == [(1, 1)]


def test_numbers_of_any_dtype(way):
    kinds = [pl.Int64, pl.Float64, pl.Float32, pl.UInt8, pl.Decimal(5, 2)]
    frames = [rows(2).cast({"y": kind}) for kind in kinds]
    frames += [
        rows(9, y=None),
        *[rows(9, y=None).cast({"y": pl.String})] * (way.name != "summaries"),
    ]
    for order in (1, -1):
        way.put({f"{order}/{at}.parquet": frame for at, frame in enumerate(frames[::order])})
        assert way.score(str(order)) == [(5, 2)]


NOON = dt.datetime(2024, 1, 1, 12)
UTC = pl.Series([NOON]).dt.replace_time_zone("UTC")


@pytest.mark.parametrize(
    ("one", "other", "counts"),
    [
        (pl.Series([NOON], dtype=pl.Datetime("ms")), [NOON, NOON.replace(microsecond=1)], [2, 1]),
        ([NOON.date()], [NOON.replace(hour=0), NOON], [2, 1]),
        (UTC, UTC.dt.convert_time_zone("Europe/Berlin"), [2]),
        ([1], [1.0, 1.5], [2, 1]),
        (pl.Series(["a"], dtype=pl.Categorical), ["a"], [2]),
        (pl.Series([None], dtype=pl.Float64), ["a"], [1, 1]),
        (pl.Series([2**63], dtype=pl.UInt64), [1], [1, 1]),
    ],
)
def test_like_keys_meet_and_unlike_ones_stay_apart(way, one, other, counts):
    way.put({"d/0.parquet": rows(k=one), "d/1.parquet": rows(k=other)})
    assert [n for _, n, _ in way.score("d", by=["k"])] == counts


@pytest.mark.parametrize(
    ("one", "other"),
    [([NOON.date()], [20240101]), ([2**53 + 1], [2.0**53]), (UTC, [NOON]), (["1"], [1])],
)
def test_keys_that_cannot_meet_name_their_file_if_they_are_used(way, one, other):
    way.put({"d/0.parquet": rows(k=one), "d/1.parquet": rows(k=other)})
    with pytest.raises(ERRORS, match=r"'k'.*0\.parquet"):
        way.score("d", by=["k"])
    if way.name != "summaries":
        assert way.score("d") == [(2, 1)]


@of_rows
def test_a_file_that_lacks_a_column_is_named(way):
    way.put({"d/0.parquet": rows(), "d/1.parquet": rows(k="a")})
    assert way.score("d") == [(2, 1)]
    with pytest.raises(ERRORS, match=r"0\.parquet.*'k'"):
        way.score("d", by=["k"])


def test_rows_keep_the_order_of_their_files(tmp_path):
    for at in range(9):
        rows(at, k=[1, 1.0][at % 2], t=at).write_parquet(tmp_path / f"g={at}/0.pq", mkdir=True)
    assert pn.align(tmp_path, on=["t", "g"])["p"].to_list() == list(range(9))


def test_a_file_uri(tmp_path, capsys):
    rows().write_parquet(path := tmp_path / "sp ace/é%20.parquet", mkdir=True)
    assert pn.evaluate(path.as_uri(), "y", "p")["n"].item() == 1
    assert main(["evaluate", path.parent.as_uri(), "--actual=y", "--pred=p", "--format=json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["n"] == 1
