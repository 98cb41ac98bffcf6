"""Parquet files and Delta tables as data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import polars as pl

from polars_nmae.core.errors import needs_extra
from polars_nmae.inputs.arrow import open_dataset
from polars_nmae.inputs.dtypes import SharedDtypes, stacked
from polars_nmae.inputs.frames import Data, Scan, iso_times, may_be_stream
from polars_nmae.inputs.listing import File
from polars_nmae.inputs.stores import StorageOptions, for_each, is_url, reaching

_PATH = "parquet:path"
# Past this many files, reading each footer again takes longer than it saves.
_PROBED_FILES = 500


def open_parquet(
    files: Sequence[File], options: StorageOptions | None, dtypes: SharedDtypes | None = None
) -> Data:
    parts = parquet_parts(files, options)
    data = stacked(parts, dtypes)
    return replace(
        data,
        scan=lambda names: with_footers(files, data.scan(names).frame, names),
        as_time=next(iter(parts.values())).as_time,
    )


def parquet_parts(files: Sequence[File], options: StorageOptions | None) -> dict[str, Data]:
    """Each run of files with the same columns, under the label of its first."""
    by_name = {file.name: file for file in files}
    opened = for_each(lambda name: _open(by_name[name], options), list(by_name))

    def layout(pair: tuple[File, pl.Schema | Data]) -> object:
        file, own = pair
        return file.name if isinstance(own, Data) else (own, list(file.keys))

    @cache
    def as_time(name: str) -> pl.Expr | None:
        spelled = pl.Series(name, [file.keys.get(name) for file in files], pl.String)
        is_text = all(part.preview().get(name) == pl.String for part in parts.values())
        return iso_times(spelled) if is_text else None

    parts = {}
    for _, pairs in groupby(zip(files, opened, strict=True), layout):
        run, (own, *_) = zip(*pairs, strict=True)
        parts[run[0].label] = replace(_with_keys(run, own, options), as_time=as_time)
    return parts


def _open(file: File, options: StorageOptions | None) -> pl.Schema | Data:
    """A file's columns, or else the data, if it cannot share a scan with other files."""
    if file.is_delta:
        with needs_extra("delta"):
            from deltalake.exceptions import DeltaError
        try:
            with reaching(file.name, options):
                table = pl.scan_delta(file.name, storage_options=options)
                schema = table.collect_schema()
        except (DeltaError, pl.exceptions.PolarsError) as error:
            raise ValueError(f"cannot read the Delta table {file.label}: {error}") from None
        return Data(schema.names(), lambda: schema, lambda _: Scan(table))
    try:
        with reaching(file.name, options):
            return _scan(file.name, storage_options=options).collect_schema()
    except pl.exceptions.PanicException as panic:  # on a column of a type that Polars does not have
        if is_url(file.name):
            raise TypeError(f"Polars cannot read a column of {file.label}: {panic}") from None
        import pyarrow.dataset

        return open_dataset(pyarrow.dataset.dataset(file.name))
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"cannot read {file.label} as Parquet ({error}); "
            "for another format, pass pl.scan_csv(path) or the like"
        ) from None


_scan: Callable[..., pl.LazyFrame] = partial(pl.scan_parquet, glob=False, hive_partitioning=False)


def _with_keys(
    files: Sequence[File], own: pl.Schema | Data, options: StorageOptions | None
) -> Data:
    """A folder's key is text, as written. It never replaces a column that the files hold."""
    inside, paths = own.preview() if isinstance(own, Data) else own, [file.name for file in files]
    schema = pl.Schema({**inside, **{k: pl.String() for k in files[0].keys if k not in inside}})

    # Polars names such a dtype, but panics on a column of it, even an empty one.
    too_wide = {
        n for n, d in schema.items() if isinstance(d, pl.Decimal) and (d.precision or 0) > 38
    }
    schema.update(dict.fromkeys(too_wide, pl.Binary()))

    def scan(names: list[str]) -> Scan:
        for name in too_wide.intersection(names):
            raise TypeError(
                f"Polars cannot read {name!r} of {files[0].label}: it has over 38 digits"
            )
        keys = {name: [file.keys[name] for file in files] for name in names if name not in inside}
        if isinstance(own, Data):
            rows = own.scan([name for name in names if name in inside] or [*inside][:1]).frame
            rows = rows.with_columns(pl.lit(paths[0]).alias(_PATH))
        else:
            rows = _scan(paths, storage_options=options, include_file_paths=_PATH if keys else None)
        # Polars' own keys come from the whole path, and win over the files' columns.
        of_files = pl.LazyFrame({_PATH: paths, **keys}).cast(pl.String)
        return Scan(rows.join(of_files, _PATH, "left", maintain_order="left") if keys else rows)

    return Data(schema.names(), lambda: schema, scan)


def with_footers(files: Sequence[File], frame: pl.LazyFrame, names: Sequence[str]) -> Scan:
    """Polars skips each row group whose footer says that it has no null, so asking is quick."""
    if len(files) > _PROBED_FILES or any(file.is_delta for file in files):
        return Scan(frame)
    schema = frame.collect_schema()
    numbers = {name: pl.selectors.by_name(name) for name in names if schema[name].is_numeric()}
    # Past 2³² rows the count fails. Any other fault is for the real query to report.
    with suppress(pl.exceptions.PolarsError, OSError):
        if may_be_stream(frame):
            return Scan(frame)
        height = frame.select(pl.len()).collect().item()
        probes = (frame.select(c).filter(c.is_null()).head(1) for c in numbers.values())
        complete = (name for name, p in zip(numbers, probes, strict=True) if p.collect().is_empty())
        return Scan(frame, height, frozenset(complete))
    return Scan(frame)
