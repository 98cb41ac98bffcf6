"""Writing a file so that readers see the old content or all of the new."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from polars_nmae.core.errors import without_secrets
from polars_nmae.inputs.stores import PathLike, StorageOptions, is_url, location, reaching


def write_parquet(
    frame: pl.DataFrame, path: PathLike, metadata: dict[str, str], options: StorageOptions | None
) -> None:
    if not is_url(name := _target(path)):
        with atomic_write(name) as stream:
            return frame.write_parquet(stream, metadata=metadata)
    with reaching(name, options, "write"):  # a store shows an object once all of it has arrived
        frame.write_parquet(name, metadata=metadata, storage_options=options)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and then rename."""
    if is_url(name := _target(path)):
        raise ValueError(f"{without_secrets(name)} is a URL, where a local path is needed")
    target = Path(name)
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


def _target(path: PathLike) -> str:
    if (name := location(path)).endswith("/") or Path(name).is_dir():
        raise ValueError(f"{without_secrets(str(path))} is a folder; add the name of the file")
    return name
