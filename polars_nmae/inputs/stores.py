"""Local paths and object stores, which are reached through Polars' own I/O."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from urllib.parse import unquote

import polars as pl

from polars_nmae.core.errors import strip_secrets, without_secrets

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = dict[str, Any]
"""Credentials, an endpoint and the like, as `pl.scan_parquet` takes them."""
T = TypeVar("T")

_SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss", "adl")
_READ_ONLY_SCHEMES = ("http", "https", "hf")
_REQUESTS_AT_ONCE = 16


def is_url(name: str) -> bool:
    return "://" in name


def location(path: PathLike) -> str:
    """A URL, or an absolute path. Links stay, since a link's own folder may hold a key."""
    name = str(path)
    if name.startswith("file://"):
        name = unquote(re.sub(r"^file://(localhost)?(/(?=[A-Z]:))?", "", name))
    elif is_url(name):
        return name
    elif re.match(r"[a-z][a-z0-9+]+:/", name):  # Path("s3://bucket") has already lost a slash
        raise ValueError(f"{without_secrets(name)} is a URL, where a local path is needed")
    return Path(name).expanduser().absolute().as_posix().rstrip("/") + "/" * name.endswith("/")


@contextmanager
def reaching(name: str, options: StorageOptions | None, verb: str = "read") -> Iterator[None]:
    """Name the object in any error of its store, and keep secrets out of the whole chain."""
    if not is_url(name):
        yield
        return
    shown = without_secrets(name)
    if name.partition("://")[0] not in (*_SCHEMES, *(_READ_ONLY_SCHEMES if verb == "read" else ())):
        raise ValueError(f"cannot {verb} {shown}: give a path, or an s3://, gs:// or az:// URL")
    try:
        yield
    except Exception as error:
        private = (v for k, v in (options or {}).items() if re.search("(?i)key|secret|token", k))
        strip_secrets(error, map(str, private))
        if not isinstance(error, OSError):
            raise
        cause = " ".join(str(error).split())
        raise OSError(
            f"cannot {verb} {shown}; check the bucket, the server and storage_options: {cause}"
        ) from None


def for_each(read: Callable[[str], T], names: Sequence[str]) -> list[T]:
    """Requests to a store wait side by side."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list((pool.map if any(map(is_url, names)) else map)(read, names))


def list_objects(prefix: str, options: StorageOptions | None) -> list[str]:
    # Polars' public scans open what they list, and so fail on the first stray file.
    from polars.io._expand_paths import _expand_paths

    with reaching(prefix, options):
        return _expand_paths(f"{prefix}**/*", storage_options=options).collect()["path"].to_list()


def first_bytes(name: str, options: StorageOptions | None) -> bytes:
    """The four that tell a format. A pipe gives none, since reading would use them up."""
    if not is_url(name):
        with Path(name if Path(name).is_file() else os.devnull).open("rb") as stream:
            return stream.read(4)
    with reaching(name, options):
        lines = pl.scan_csv(
            name,
            storage_options=options,
            glob=False,
            has_header=False,
            quote_char=None,
            encoding="utf8-lossy",
            schema={"start": pl.String},
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )
        return str(lines.head(1).collect()["start"].first()).encode()[:4]
