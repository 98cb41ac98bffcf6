"""Files of rows, as one LazyFrame with the columns named as the user typed them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from polars_nmae.cli.csv import CsvOptions, parse_times, scan_text, scan_workbook
from polars_nmae.cli.headers import Wanted
from polars_nmae.core.columns import literal_column, require_numeric
from polars_nmae.inputs import (
    PARQUET_SUFFIXES,
    Data,
    StorageOptions,
    is_url,
    open_data,
    open_parquet,
    reaching,
    scan_with_footers,
)
from polars_nmae.summaries import is_summary_file

_ADVICE = {
    "utf8": "set --encoding, such as cp1252",
    "utf-8": "set --encoding, such as cp1252",
    "could not parse": "a quote is not closed, or stands inside a cell",
    "malformed": "a quote is not closed, or stands inside a cell",
}


def is_summary(name: str, store: StorageOptions | None) -> bool:
    if not is_url(name):
        return is_summary_file(Path(name))
    with reaching(name, "read"):
        return "polars_nmae" in pl.read_parquet_metadata(name, storage_options=store)


@contextmanager
def reading(
    names: Sequence[str], wanted: Wanted, options: CsvOptions, store: StorageOptions | None
) -> Iterator[pl.LazyFrame]:
    """All rows. If a query on them fails within this block, the error names the file at fault."""
    frames = {}
    for name in names:
        with _naming(name):
            frames[name] = _scan(name, wanted, options, store)
    _require_like_keys(frames)
    try:
        yield pl.concat(frames.values(), how="diagonal_relaxed")
    except pl.exceptions.PolarsError:
        for path, frame in frames.items():
            with _naming(path):
                frame.null_count().collect()
        raise


def _require_like_keys(frames: Mapping[str, pl.LazyFrame]) -> None:
    """As text, the number 1.0 of one file would not be the 1 of another."""
    first: dict[str, tuple[str, pl.DataType]] = {}
    for name, frame in frames.items():
        for column, dtype in frame.collect_schema().items():
            other, theirs = first.setdefault(column, (name, dtype))
            kinds = (dtype, theirs)
            if pl.String in kinds and any(
                k.is_float() or k.is_decimal() or k in (pl.Datetime, pl.Boolean) for k in kinds
            ):
                raise ValueError(
                    f"column {column!r} is {theirs} in {other} but {dtype} in {name}, so equal keys "
                    "might not match; save the files in one format"
                )


def as_data(rows: pl.LazyFrame, names: Sequence[str]) -> Data:
    """Parquet footers tell which columns have no nulls, which saves masking them."""
    data = open_data(rows)
    is_parquet = names and all(Path(name).suffix.lower() in PARQUET_SUFFIXES for name in names)
    return replace(data, scan=partial(scan_with_footers, rows)) if is_parquet else data


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().partition("\n")[0]
        advice = next((f"; {text}" for sign, text in _ADVICE.items() if sign in cause), "")
        raise ValueError(f"{path}: {cause}{advice}") from None


def _scan(
    name: str, wanted: Wanted, options: CsvOptions, store: StorageOptions | None
) -> pl.LazyFrame:
    path = Path(name)
    match "url" if is_url(name) else path.suffix.lower():
        case suffix if suffix in ("url", *PARQUET_SUFFIXES):
            if is_summary(name, store):
                raise ValueError("it is a summary, and the files before it are rows")
            data = open_parquet(name, store, use_footers=False)
        case ".arrow" | ".ipc" | ".feather":
            data = open_data(pl.scan_ipc(path, glob=False))
        case ".arrows":
            data = open_data(pl.read_ipc_stream(path))
        case ".jsonl" | ".ndjson":
            data = open_data(pl.scan_ndjson(path.read_bytes(), infer_schema_length=None))
        case ".xlsx" | ".xls" | ".ods":
            return scan_workbook(path, wanted, options)
        case _:
            return scan_text(path, wanted, options)
    schema = data.preview()
    found = {name: schema.names()[at] for name, at in wanted.positions(schema.names()).items()}
    for name in filter(wanted.is_number, found):
        require_numeric(found[name], schema[found[name]], "number")
    columns = {name: literal_column(in_file) for name, in_file in found.items()}
    for name in (name for name in schema if wanted.dates and name not in found.values()):
        time = data.as_time(name)
        if time is not None or schema[name] in (pl.Date, pl.Datetime):
            found.setdefault(name, name)
            columns.setdefault(name, literal_column(name) if time is None else time)
    frame = data.scan(list(dict.fromkeys(found.values()))).frame
    return frame.select(column.alias(name) for name, column in columns.items())


def typed_keys(
    rows: pl.DataFrame, keys: Sequence[str], times: Sequence[str], time_format: str | None
) -> pl.DataFrame:
    """Read `times` as such, and `keys` as numbers where that spells each as it was written."""
    for name in {*keys, *times}.intersection(rows.columns):
        values = rows.get_column(name)
        if values.dtype != pl.String:
            continue
        if name in times:
            rows = rows.with_columns(parse_times(values, time_format))
            continue
        for dtype in (pl.Int64, pl.Float64):
            parts = (values.head(100), values)  # most text gives itself away at once
            if all(part.cast(dtype, strict=False).cast(pl.String).equals(part) for part in parts):
                rows = rows.with_columns(values.cast(dtype))
                break
    return rows
