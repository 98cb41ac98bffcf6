"""Printing and writing a table."""

import io
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO, TypeAlias

import polars as pl
import polars.selectors as cs

from polars_nmae.core.columns import literal_column
from polars_nmae.inputs.writing import atomic_write

Format: TypeAlias = Literal["table", "markdown", "csv", "json", "parquet"]

_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".parquet": "parquet",
    ".txt": "table",
}
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_TEXT = re.compile(r"(?!.*www\.)([^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+ ,.])*")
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
            order.append(literal_column(key).cast(pl.Float64, strict=False))
        order.append(literal_column(key))
    return table.sort(order, nulls_last=True, maintain_order=True) if keys else table


def write(table: pl.DataFrame, chosen: Format, path: Path | None) -> None:
    if chosen == "parquet":
        buffer = io.BytesIO()
        table.write_parquet(buffer)
        content = buffer.getvalue()
    else:
        content = {"table": _as_table, "markdown": _as_markdown, "csv": _as_csv, "json": _as_json}[
            chosen
        ](table).encode()
    if path is None:
        with _unless_closed(sys.stdout):
            sys.stdout.buffer.write(content)
    else:
        with atomic_write(path) as stream:
            stream.write(content)


def tell(lines: Sequence[str]) -> None:
    with _unless_closed(sys.stderr):
        sys.stderr.writelines(f"{printable(line)}\n" for line in lines)


@contextmanager
def _unless_closed(stream: TextIO) -> Iterator[None]:
    """A reader that wanted only the first lines changes no exit code."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    """Spell control characters out, so that a key cannot drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _spelled(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "null" if value is None else printable(str(value))


def _as_table(table: pl.DataFrame) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table:
        side: Literal["left", "right"] = "right" if column.dtype.is_numeric() else "left"
        shown.add_column(Text(printable(column.name)), justify=side, no_wrap=True)
    # A column as one cell is many times quicker than a cell for each value.
    shown.add_row(*(Text("\n".join(map(_spelled, column))) for column in table))
    Console(file=(page := io.StringIO()), width=1_000_000, color_system=None).print(shown)
    return "".join(f"{line.rstrip()}\n" for line in page.getvalue().splitlines())


def _as_markdown(table: pl.DataFrame) -> str:
    def inert(text: str) -> str:
        """A code span shows any text as it is, with no markup, link or mention."""
        if _PLAIN_TEXT.fullmatch(text):
            return text
        fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
        return f"{fence} {text} {fence}".replace("|", "\\|")

    rules = ["--:" if dtype.is_numeric() else "---" for dtype in table.dtypes]
    header, *rows = ([inert(_spelled(v)) for v in row] for row in [table.columns, *table.rows()])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, rules, *rows])


def _as_csv(table: pl.DataFrame) -> str:
    """A leading apostrophe is how spreadsheets are told that a cell is text."""

    def inert(text: pl.Expr) -> pl.Expr:
        is_number = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
        is_formula = text.str.contains(_FORMULA_START) & ~is_number
        return pl.when(is_formula).then("'" + text).otherwise(text)

    names = pl.select(inert(pl.lit(pl.Series(table.columns)))).to_series()
    texts = cs.expand_selector(table, cs.string(include_categorical=True) | cs.enum())
    table = table.with_columns(cs.duration().dt.to_string())
    safe = table.with_columns(
        inert(literal_column(name).cast(pl.String)).alias(name) for name in texts
    )
    return safe.rename(dict(zip(table.columns, names, strict=True))).write_csv()


def _as_json(table: pl.DataFrame) -> str:
    """JSON has no NaN or infinity, and null already means undefined, so those become text."""

    def spelled(value: object) -> object:
        is_special = isinstance(value, float) and not math.isfinite(value)
        return json.dumps(value) if is_special else value

    rows = [{name: spelled(v) for name, v in row.items()} for row in table.iter_rows(named=True)]
    return json.dumps(rows, default=str, ensure_ascii=False) + "\n"
