"""Files of rows, as one LazyFrame with the columns named as the user typed them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from polars_nmae.cli.csv_files import CsvOptions, scan_text
from polars_nmae.cli.dates import parse_times
from polars_nmae.cli.headers import Wanted
from polars_nmae.core.columns import require_numeric
from polars_nmae.inputs import (
    PARQUET_SUFFIXES,
    Data,
    collect,
    folder_keys,
    open_data,
    scan_with_footers,
)

_ADVICE = {
    "utf-8": "set --encoding, such as cp1252",
    "could not parse": "a quote is not closed, or stands inside a cell",
    "malformed": "a quote is not closed, or stands inside a cell",
}


@contextmanager
def reading(paths: Sequence[Path], wanted: Wanted, options: CsvOptions) -> Iterator[pl.LazyFrame]:
    """All rows. If a query on them fails within this block, the error names the file at fault."""
    frames = {}
    for path in paths:
        with _naming(path):
            frames[path] = _scan(path, wanted, options)
    try:
        yield pl.concat(frames.values(), how="diagonal_relaxed")
    except pl.exceptions.PolarsError:
        for path, frame in frames.items():
            with _naming(path):
                frame.null_count().collect()
        raise


def as_data(rows: pl.LazyFrame, paths: Sequence[Path]) -> Data:
    """Parquet footers tell which columns have no nulls, which saves masking them."""
    data = open_data(rows)
    is_parquet = all(path.suffix.lower() in PARQUET_SUFFIXES for path in paths)
    return replace(data, scan=partial(scan_with_footers, rows)) if is_parquet else data


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().partition("\n")[0]
        advice = next((f"; {text}" for sign, text in _ADVICE.items() if sign in cause), "")
        raise ValueError(f"{path}: {cause}{advice}") from None


def _scan(path: Path, wanted: Wanted, options: CsvOptions) -> pl.LazyFrame:
    match path.suffix.lower():
        case suffix if suffix in PARQUET_SUFFIXES:
            frame = _with_folder_keys(pl.scan_parquet(path, glob=False), path)
        case ".arrow" | ".ipc" | ".feather":
            frame = pl.scan_ipc(path, glob=False)
        case ".arrows":
            frame = pl.read_ipc_stream(path).lazy()
        case ".xlsx" | ".xls" | ".ods":
            raise ValueError("workbooks are not read; save the sheet as CSV")
        case _:
            return scan_text(path, wanted, options)
    schema = frame.collect_schema()
    found = {name: schema.names()[at] for name, at in wanted.positions(schema.names()).items()}
    for name in filter(wanted.is_number, found):
        require_numeric(found[name], schema[found[name]], "number")
    if wanted.dates:
        dates = [n for n, d in schema.items() if d in (pl.Date, pl.Datetime)]
        found = {name: name for name in dates if name not in found.values()} | found
    return frame.select(**{name: pl.col(in_file) for name, in_file in found.items()})


def _with_folder_keys(frame: pl.LazyFrame, path: Path) -> pl.LazyFrame:
    """Keys from folders such as store=007. Polars' own reading would make that the number 7."""
    keys = folder_keys(path)
    absent = keys.keys() - frame.collect_schema().keys()
    return frame.with_columns(pl.lit(keys[name], pl.String).alias(name) for name in sorted(absent))


def with_times(rows: pl.LazyFrame, time: str, time_format: str | None) -> pl.LazyFrame:
    """Read text as times. Its spelling can only be told from all of it, so the rows are loaded."""
    if rows.collect_schema()[time] != pl.String:
        return rows
    return typed_keys(collect(rows), [], time, time_format).lazy()


def typed_keys(
    rows: pl.DataFrame, keys: Sequence[str], time: str | None, time_format: str | None
) -> pl.DataFrame:
    """Read text as times, and as numbers where that spells every key as it was written."""
    for name in {*keys, time} - {None}:
        values = rows[str(name)]
        if values.dtype != pl.String:
            continue
        if name == time:
            rows = rows.with_columns(parse_times(values, time_format))
            continue
        for dtype in (pl.Int64, pl.Float64):
            parts = (values.head(100), values)  # most text gives itself away at once
            if all(part.cast(dtype, strict=False).cast(pl.String).equals(part) for part in parts):
                rows = rows.with_columns(values.cast(dtype))
                break
    return rows
