"""Parquet files as data."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

import polars as pl

from polars_nmae.inputs.arrow import open_dataset
from polars_nmae.inputs.files import Paths, find_sources, folder_keys
from polars_nmae.inputs.frames import Data, Scan, iso_times
from polars_nmae.inputs.stores import StorageOptions, is_url


def open_parquet(
    source: Paths, storage_options: StorageOptions | None, *, use_footers: bool = True
) -> Data:
    files = find_sources(source, storage_options)
    scan_files = partial(pl.scan_parquet, glob=False, storage_options=storage_options)
    try:
        schema = scan_files(files[0], hive_partitioning=False).collect_schema()
    except pl.exceptions.PanicException:  # on a column of a type that Polars does not have
        if is_url(files[0]):
            raise
        import pyarrow.dataset

        return open_dataset(pyarrow.dataset.dataset(files))
    except pl.exceptions.ComputeError as error:
        raise ValueError(
            f"cannot read {files[0]} as Parquet ({error}); "
            "for another format, pass pl.scan_csv(path) or the like"
        ) from None
    # As text, since Polars' own reading would make the folder store=007 the number 7.
    in_folders = {key: schema.get(key, pl.String()) for key in folder_keys(files[0])}

    def scan(names: list[str]) -> Scan:
        by_folder = not set(names) <= set(schema)
        frame = scan_files(
            files,
            hive_partitioning=by_folder,
            hive_schema=in_folders if by_folder else None,
            extra_columns="ignore",
        )
        return scan_with_footers(frame, names) if use_footers else Scan(frame)

    @cache
    def as_time(name: str) -> pl.Expr | None:
        if name not in in_folders or in_folders[name] != pl.String:
            return None
        return iso_times(pl.Series(name, [folder_keys(file).get(name) for file in files]))

    whole = pl.Schema({**schema, **in_folders})
    return Data(whole.names(), lambda: whole, scan, as_time=as_time)


def scan_with_footers(frame: pl.LazyFrame, names: Sequence[str]) -> Scan:
    """Polars skips each row group whose footer says that it has no null, so asking is quick."""
    schema = frame.collect_schema()
    numbers = {name: pl.selectors.by_name(name) for name in names if schema[name].is_numeric()}
    with suppress(pl.exceptions.ComputeError):  # past 2³² rows
        height = frame.select(pl.len()).collect().item()
        probes = (frame.select(c).filter(c.is_null()).head(1) for c in numbers.values())
        complete = (name for name, p in zip(numbers, probes, strict=True) if p.collect().is_empty())
        return Scan(frame, height, frozenset(complete))
    return Scan(frame)
