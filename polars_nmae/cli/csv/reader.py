"""CSV and TSV as people save them. Every cell is read as text, so that nothing is guessed."""

import codecs
import csv
import gzip
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
from cyclopts import Parameter

from polars_nmae.cli.csv.dates import spells_dates
from polars_nmae.cli.csv.lines import Dialect, check_lines
from polars_nmae.cli.csv.numbers import Decimals, find_decimals, parse_numbers
from polars_nmae.cli.headers import Wanted, folded
from polars_nmae.core.errors import fail_if, needs_extra
from polars_nmae.inputs import collect

_SEPARATORS = ",;\t|"
_HEAD_LINES = 200
_SNIFFED_LINES = 20
# Below this a file is read at once, since a scan of each of many would hold buffers for all.
_SMALL_BYTES = 1 << 20


@Parameter(name="*", group="CSV files")
@dataclass(kw_only=True)
class CsvOptions:
    separator: str | None = None
    """The character between cells, or "tab"."""
    decimal_comma: Annotated[bool | None, Parameter(negative="--decimal-point")] = None
    """Whether 1,234 is a little over one, or over a thousand."""
    skip_rows: int | None = None
    """The number of lines above the header."""
    encoding: str = "utf-8"
    """The text encoding, such as cp1252 or utf-16."""
    missing: list[str] = field(default_factory=list)
    """Text that stands for a missing number, such as - or ND. May be repeated."""
    quotes: Annotated[bool, Parameter(negative="--no-quotes")] = True
    """Whether a quote encloses a cell, or is a character like any other."""
    total_row: Literal["drop", "keep"] | None = None
    """What to do with rows that are labelled as a total."""


def scan_workbook(path: Path, wanted: Wanted, options: CsvOptions) -> pl.LazyFrame:
    """The first sheet, by way of text so that totals and missing values are treated alike."""
    with needs_extra("excel"):
        import fastexcel  # noqa: F401
    header = {"header_row": options.skip_rows} if options.skip_rows else None
    sheet = pl.read_excel(path, infer_schema_length=None, read_options=header)
    exact = replace(options, separator=",", decimal_comma=False, skip_rows=None, quotes=True)
    return scan_text(path, wanted, exact, sheet.write_csv().encode())


def scan_text(
    path: Path, wanted: Wanted, options: CsvOptions, content: bytes | None = None
) -> pl.LazyFrame:
    source, head = _open(path if content is None else content, options.encoding)
    quote = '"' if options.quotes else None
    if not any(line.strip() for line in head):
        raise ValueError("the file is empty")
    start = _header_line(head, wanted) if options.skip_rows is None else options.skip_rows
    separator = _separator(head[start:], options.separator)
    reader = csv.reader(head[start:], delimiter=separator, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader, [])]
    try:
        positions = wanted.positions(header)
    except ValueError as error:
        advice = "if the header is misread, set --separator, --skip-rows or --encoding"
        raise ValueError(f"{error} ({advice})") from None

    # One spare column catches the cells that an unquoted separator pushes off the end.
    cells = pl.scan_csv(
        source,
        has_header=False,
        skip_lines=start + reader.line_num,
        separator=separator,
        quote_char=quote,
        schema={str(at): pl.String for at in range(len(header) + 1)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    text = pl.all().str.strip_chars()
    if f'{separator} "' in head[start]:  # after a space, Polars takes a quote for part of the cell
        text = text.str.strip_chars('"')
    rows = cells.select(text.replace("", None))
    rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
    # A spreadsheet's total would count every row twice, but "Total" can be a key too.
    dialect = Dialect(separator, quote, start + reader.line_num, len(header))
    if totals := check_lines(source, dialect, find_totals=options.total_row != "keep"):
        label, line = next(iter(totals.items()))
        if options.total_row is None:
            raise ValueError(
                f"{label!r} on line {line} looks like a sum; set --total-row drop or keep"
            )
        rows = rows.filter(~pl.any_horizontal(pl.all().is_in(list(totals)).fill_null(False)))

    columns = {name: pl.col(str(at)) for name, at in positions.items()}
    numbers = {name: text for name, text in columns.items() if wanted.is_number(name)}
    if options.decimal_comma is None:
        style = find_decimals(
            rows.select(cell.alias(str(at)) for at, cell in enumerate(numbers.values())), separator
        )
    else:
        style = Decimals.COMMA if options.decimal_comma else Decimals.POINT
    for name, cell in numbers.items():
        columns[name] = parse_numbers(cell, f"{path}: column {name!r}", style, options.missing)
    if wanted.dates:
        first = collect(rows.head(100), height=0)
        for at, name in enumerate(header):
            if name and at not in positions.values() and spells_dates(first[str(at)]):
                columns.setdefault(name, pl.col(str(at)))
    spare = pl.col(str(len(header)))
    advice = "quote the cells that hold the separator, or set --separator"
    overflow = f"{path}: a row has more cells than the header, such as '" + spare + f"'; {advice}"
    is_whole = fail_if(spare.is_not_null(), overflow, pl.lit(0.0)) == 0
    rows = rows.filter(is_whole).select(**columns)
    is_small = isinstance(source, bytes) and len(source) < _SMALL_BYTES
    return collect(rows, height=0).lazy() if is_small else rows


def _open(source: Path | bytes, encoding: str) -> tuple[Path | bytes, list[str]]:
    """What Polars can scan, which must be UTF-8, with its first lines."""
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        if isinstance(source, Path):
            is_packed = source.suffix.lower() == ".gz"
            if is_packed or not is_utf8 or source.stat().st_size < _SMALL_BYTES:
                content = gzip.decompress(source.read_bytes()) if is_packed else source.read_bytes()
                source = content.decode(encoding).encode()
        stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
        with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
            head = list(islice(text, _HEAD_LINES))
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    except UnicodeError:
        advice = "set --encoding, such as cp1252 or utf-16, or end its name in .parquet or .arrow"
        raise ValueError(f"it is not {encoding} text; {advice}") from None
    if head and head[0].endswith("\r"):
        source = (source.read_bytes() if isinstance(source, Path) else source).replace(b"\r", b"\n")
    return source, head


def _header_line(head: Sequence[str], wanted: Wanted) -> int:
    """The first line that names the most wanted columns, which passes over any title."""
    edge = f'[{_SEPARATORS}"]'
    patterns = [
        re.compile(f"(^|{edge}) ?{re.escape(folded(name))} ?($|{edge})") for name in wanted.required
    ]
    lines = [folded(line.replace("\t", ",")) for line in head]
    named = [(sum(bool(p.search(line)) for p in patterns), bool(line)) for line in lines]
    return named.index(max(named))


def _separator(lines: Sequence[str], chosen: str | None) -> str:
    if chosen is not None:
        separator = {"tab": "\t", "\\t": "\t"}.get(chosen, chosen)
        if len(separator.encode()) != 1:
            raise ValueError(f"--separator must be one character or 'tab', not {chosen!r}")
        return separator
    filled = [line.strip("\r\n") for line in lines if line.strip()][:_SNIFFED_LINES]
    in_header = "".join(set(_SEPARATORS) & set(filled[0] if filled else ""))
    if len(in_header) == 1:
        return in_header
    try:
        return csv.Sniffer().sniff("\n".join(filled), in_header or _SEPARATORS).delimiter
    except csv.Error:
        raise ValueError("its separator is unclear; set --separator, or --skip-rows") from None
