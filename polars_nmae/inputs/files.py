"""Finding the files that a user names, and writing one safely."""

import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias
from urllib.parse import unquote

from polars_nmae.inputs.stores import StorageOptions, is_url, list_objects

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]

PARQUET_SUFFIXES = (".parquet", ".pq")
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def find_sources(source: Paths, storage_options: StorageOptions | None) -> list[str]:
    """Like `find_files`, where some may be URLs."""
    named = [source] if isinstance(source, str | os.PathLike) else list(source)
    named = [str(name).removeprefix("file://") for name in named]
    urls, local = [str(name) for name in named if is_url(name)], [n for n in named if not is_url(n)]
    objects = (
        o for url in urls for o in list_objects(url, storage_options) if not _is_unfinished(o, url)
    )
    return [*map(str, find_files(local) if local or not urls else []), *dict.fromkeys(objects)]


def _is_unfinished(name: str, pattern: str) -> bool:
    """Spark keeps copies of the files that it is writing in a folder of this name."""
    return Path(name).parts.count("_temporary") > Path(pattern).parts.count("_temporary")


def find_files(source: Paths) -> list[Path]:
    """Expand globs, and folders to their Parquet files. A file named twice is listed once."""
    found: dict[tuple[int, int] | Path, Path] = {}
    for pattern in [source] if isinstance(source, str | os.PathLike) else source:
        path = _local(pattern)
        wanted = f"{glob.escape(str(path))}/**/*" if path.is_dir() else str(path)
        is_literal = path.exists() and not path.is_dir()
        # Unlike Path.glob, this passes over hidden files, such as a write that is under way.
        names = [wanted] if is_literal else glob.glob(wanted, recursive=True)  # noqa: PTH207
        matches = [
            match
            for match in map(Path, sorted(names))
            if not match.is_dir()
            and not _is_unfinished(str(match), str(path))
            and (not path.is_dir() or match.suffix.lower() in PARQUET_SUFFIXES)
        ]
        if not matches:
            hint = (
                "; a folder stands for its .parquet files, so give a glob" if path.is_dir() else ""
            )
            raise FileNotFoundError(f"no file matches {str(pattern)!r}{hint}")
        for match in matches:
            status = match.stat()
            found.setdefault(
                (status.st_dev, status.st_ino) if status.st_ino else match.resolve(), match
            )
    if not found:
        raise FileNotFoundError("no file was given")
    return list(found.values())


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path` and rename, so that it holds the old content or all of the new."""
    target = _local(path)
    # A device or pipe must not be replaced, nor the file that /dev/stdout leads to.
    is_stream = re.match(r"/dev/(std|fd/)|/proc/", str(target))
    if is_stream or (target.exists() and not target.is_file()):
        with target.open("ab") as stream:
            yield stream
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _local(path: PathLike) -> Path:
    name = str(path).removeprefix("file://")
    # Path("s3://bucket") has already lost a slash.
    if re.match(r"[a-z][a-z0-9+]+:/", name):
        raise ValueError(f"{name} is a URL, where a local path is needed")
    return Path(name).expanduser()


def folder_keys(path: PathLike) -> dict[str, str | None]:
    """The keys in the names of a file's folders, such as store=007."""
    pairs = (unquote(part).split("=", 1) for part in Path(path).parent.parts if "=" in part)
    return {name: None if value == _NULL_FOLDER else value for name, value in pairs}
