"""Parquet files in object stores, through Polars' own I/O."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import polars as pl

StorageOptions: TypeAlias = dict[str, Any]
"""Credentials, an endpoint and the like, as `pl.scan_parquet` takes them."""

_SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss", "adl")
_READ_ONLY_SCHEMES = ("http", "https", "hf")


def is_url(path: str | os.PathLike[str]) -> bool:
    return "://" in str(path)


@contextmanager
def reaching(url: str, verb: str) -> Iterator[None]:
    """Name the object in any error. Its query may hold a signature, and is left out."""
    shown = url.partition("?")[0]
    if url.partition("://")[0] not in (*_SCHEMES, *(_READ_ONLY_SCHEMES if verb == "read" else ())):
        raise ValueError(f"cannot {verb} {shown}: give a path, or an s3://, gs:// or az:// URL")
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = " ".join(str(error).split())
        raise OSError(
            f"cannot {verb} {shown}; check the bucket, the server and storage_options: {cause}"
        ) from None


def list_objects(url: str, options: StorageOptions | None) -> list[str]:
    """The objects that a URL, a prefix or a glob stands for."""
    url += "**/*.parquet" if url.endswith("/") else ""
    with reaching(url, "read"):
        # No column is read: the names come with the rows that the footers count.
        rows = pl.scan_parquet(
            url,
            storage_options=options,
            include_file_paths="name",
            schema={},
            extra_columns="ignore",
            hive_partitioning=False,
        )
        names = rows.select(pl.col("name").unique().sort()).collect()["name"].to_list()
    if not names and "*" in url:
        raise FileNotFoundError(f"no object with rows matches {url!r}")
    return names or [url]


def write_object(
    frame: pl.DataFrame, url: str, metadata: Mapping[str, str], options: StorageOptions | None
) -> None:
    """A store shows an object only once all of it has arrived."""
    with reaching(url, "write"):
        frame.write_parquet(url, metadata=dict(metadata), storage_options=options)
