"""Printing and writing a table."""

import io
import json
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import polars as pl
import polars.selectors as cs

from polars_nmae.inputs import atomic_write

Format: TypeAlias = Literal["table", "csv", "json", "parquet"]

_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".json": "json",
    ".parquet": "parquet",
    ".txt": "table",
}
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def choose_format(chosen: Format | None, path: Path | None) -> Format:
    if path is None:
        if chosen == "parquet":
            raise ValueError("--format parquet needs --output")
        return chosen or "table"
    if not (found := chosen or _BY_SUFFIX.get(path.suffix.lower())):
        raise ValueError(f"{path}: end the name in {', '.join(_BY_SUFFIX)}, or pass --format")
    return found


def in_natural_order(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Keys from a CSV file are text, and 10 should still come after 9."""
    order = [pl.col("grouping").rle_id()] if "grouping" in set(table.columns) - set(keys) else []
    for key in keys:
        if table.schema[key] == pl.String:
            order.append(pl.col(key).cast(pl.Float64, strict=False))
        order.append(pl.col(key))
    return table.sort(order, nulls_last=True, maintain_order=True) if keys else table


def write(table: pl.DataFrame, chosen: Format, path: Path | None) -> None:
    if chosen == "parquet":
        buffer = io.BytesIO()
        table.write_parquet(buffer)
        content = buffer.getvalue()
    else:
        content = {"table": _as_table, "csv": _as_csv, "json": _as_json}[chosen](table).encode()
    if path is None:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        with atomic_write(path) as stream:
            stream.write(content)


def printable(text: str) -> str:
    """Spell control characters out, so that a key cannot drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _as_table(table: pl.DataFrame) -> str:
    from tabulate import tabulate

    rows = [[printable(v) if isinstance(v, str) else v for v in row] for row in table.iter_rows()]
    # Only scores are read as numbers, or the key 007 would print as 7.
    texts = [at for at, dtype in enumerate(table.dtypes) if not dtype.is_numeric()]
    headers = [printable(name) for name in table.columns]
    unparsed = texts if rows else True
    return f"{tabulate(rows, headers, missingval='null', disable_numparse=unparsed)}\n"


def _as_csv(table: pl.DataFrame) -> str:
    """A leading apostrophe is how spreadsheets are told that a cell is text."""

    def inert(text: pl.Expr) -> pl.Expr:
        is_number = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
        is_formula = text.str.contains(_FORMULA_START) & ~is_number
        return pl.when(is_formula).then("'" + text).otherwise(text)

    names = pl.select(inert(pl.lit(pl.Series(table.columns)))).to_series()
    texts = cs.expand_selector(table, cs.string(include_categorical=True) | cs.enum())
    safe = table.with_columns(inert(pl.col(name).cast(pl.String)).alias(name) for name in texts)
    return safe.rename(dict(zip(table.columns, names, strict=True))).write_csv()


def _as_json(table: pl.DataFrame) -> str:
    """JSON has no NaN or infinity, and null already means undefined, so those become text."""

    def spelled(value: object) -> object:
        is_special = isinstance(value, float) and not math.isfinite(value)
        return json.dumps(value) if is_special else value

    rows = [{name: spelled(v) for name, v in row.items()} for row in table.iter_rows(named=True)]
    return json.dumps(rows, default=str, ensure_ascii=False) + "\n"
