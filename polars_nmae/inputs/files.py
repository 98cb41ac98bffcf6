"""Finding the files that a user names, and writing one safely."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias
from urllib.parse import unquote

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def find_files(source: Paths) -> list[Path]:
    """Expand globs, and folders to their Parquet files. A file named twice is listed once."""
    found: dict[tuple[int, int] | Path, Path] = {}
    for pattern in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(pattern).expanduser()
        wanted = f"{glob.escape(str(path))}/**/*.parquet" if path.is_dir() else str(path)
        is_literal = path.exists() and not path.is_dir()
        # Unlike Path.glob, this passes over hidden files, such as a write that is under way.
        names = [wanted] if is_literal else glob.glob(wanted, recursive=True)  # noqa: PTH207
        matches = [match for match in map(Path, sorted(names)) if not match.is_dir()]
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
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():  # a device or pipe must not be replaced
        with target.open("wb") as stream:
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


def folder_keys(path: PathLike) -> dict[str, str | None]:
    """The keys in the names of a file's folders, such as store=007."""
    pairs = (unquote(part).split("=", 1) for part in Path(path).parent.parts if "=" in part)
    return {name: None if value == _NULL_FOLDER else value for name, value in pairs}
