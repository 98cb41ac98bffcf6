"""CSV and TSV as people save them. Cells are read as text, unless they prove plain."""

import codecs
import csv
import gzip
import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from polars_nmae.cli.csv.cells import (
    HEAD_LINES,
    SEPARATORS,
    CsvOptions,
    filled,
    header_line,
    wanted_cells,
    without_totals,
)
from polars_nmae.cli.csv.lines import TOTAL_WORDS, Dialect, check_lines
from polars_nmae.cli.csv.numbers import MISSING, SAMPLE_ROWS, Decimals, find_decimals, parse_numbers
from polars_nmae.cli.headers import Wanted
from polars_nmae.core.errors import fail_if
from polars_nmae.inputs.frames import collect
from polars_nmae.inputs.listing import File

NOT_PLAIN = "a cell needs a closer look"
# Below this a file is read at once, since a scan of each of many would hold buffers for all.
SMALL_BYTES = 1 << 20
_SNIFFED_LINES = 20


def scan_text(file: File, wanted: Wanted, options: CsvOptions) -> pl.LazyFrame:
    source, head = _open(Path(file.name), options.encoding)
    if not any(line.strip() for line in head):
        raise ValueError("the file is empty")
    start = header_line(head, wanted) if options.skip_rows is None else options.skip_rows
    separator = _separator(head[start:], options.separator)
    reader = csv.reader(head[start:], delimiter=separator, skipinitialspace=True)
    header = [cell.strip() for cell in next(reader, [])]
    dialect = Dialect(
        separator, '"' if options.quotes else None, start + reader.line_num, len(header)
    )
    scan = partial(
        pl.scan_csv,
        source,
        has_header=False,
        skip_lines=dialect.first_line,
        separator=separator,
        quote_char=dialect.quote,
        raise_if_empty=False,
        glob=False,
    )
    # One spare column catches the cells that an unquoted separator pushes off the end.
    cells = scan(
        schema={str(at): pl.String for at in range(len(header) + 1)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    )
    text = pl.all().str.strip_chars()
    if f'{separator} "' in "".join(head[start : start + 1]):  # Polars keeps a quote after a space
        text = text.str.strip_chars('"')
    rows, first = (
        filled(c.select(text.replace("", None))) for c in (cells, cells.head(SAMPLE_ROWS))
    )
    try:
        sample = collect(first.drop(str(len(header))), height=0)
        found = wanted_cells(sample, header, wanted)
        numbers = {name: at for name, at in found.items() if wanted.is_spelled_number(name)}
        telling = (sample.lazy() if separator == "," else rows).select(sorted({*numbers.values()}))
        style = find_decimals(telling, separator, options.decimal_comma)
    except pl.exceptions.PolarsError:
        check_lines(source, dialect)  # which tells the line
        raise
    columns = {name: pl.col(at) for name, at in found.items()}

    is_small = isinstance(source, bytes) and len(source) < SMALL_BYTES
    may_be_plain = not (is_small or options.as_text or options.missing)
    may_be_plain &= style in (Decimals.PLAIN, Decimals.POINT)
    if may_be_plain and (plain := _plain(scan, sample, found, numbers)) is not None:
        if _has_gaps(sample[:, -1]):
            check_lines(source, dialect)
        return plain.select(**columns)

    totals = check_lines(source, dialect, find_totals=options.total_row != "keep")
    rows = without_totals(rows, totals, options)
    for name, at in numbers.items():
        where = f"{file.label}: column {name!r}"
        columns[name] = parse_numbers(pl.col(at), where, style, options.missing)
    spare = pl.col(str(len(header)))
    advice = "quote the cells that hold the separator, or set --separator"
    overflow = (
        f"{file.label}: a row has more cells than the header, such as '" + spare + f"'; {advice}"
    )
    rows = rows.filter(fail_if(spare.is_not_null(), overflow, pl.lit(0.0)) == 0).select(**columns)
    return collect(rows, height=0).lazy() if is_small else rows


def _plain(
    scan: Callable[..., pl.LazyFrame],
    sample: pl.DataFrame,
    found: Mapping[str, str],
    numbers: Mapping[str, str],
) -> pl.LazyFrame | None:
    """Polars' own typed reading, which fails at any row that the text would be read otherwise.

    It refuses a long line and a cell that is no number. A short line leaves its last cell null.
    """
    texts, missing = {at for name, at in found.items() if name not in numbers}, {}
    for cells in (cells for cells in sample if cells.name not in texts):
        others = cells.filter(cells.cast(pl.Float64, strict=False).is_null()).drop_nulls().unique()
        if len(others) == 1 and others[0].lower() in MISSING:
            missing[cells.name] = others[0]
        elif cells.name not in numbers.values() and (len(others) or not cells.count()):
            texts.add(cells.name)
    if texts & {*numbers.values()}:
        return None
    schema = {at: pl.String if at in texts else pl.Float64 for at in sample.columns}
    scan = partial(scan, schema=schema, null_values=missing or None)
    odd = rf'(?i)({TOTAL_WORDS}):?$|^\s|\s$|^$|["\n]'
    is_short = pl.lit(False) if _has_gaps(sample[:, -1]) else pl.last().is_null()
    is_odd = pl.any_horizontal(is_short, *(pl.col(at).str.contains(odd) for at in texts))
    is_plain = fail_if(is_odd, NOT_PLAIN, pl.lit(0.0)) == 0
    try:
        filled(scan(n_rows=SAMPLE_ROWS)).filter(is_plain).collect()
    except pl.exceptions.PolarsError:
        return None
    return filled(scan()).filter(is_plain)


def _has_gaps(last: pl.Series) -> bool:
    """If the last column has, a null there is no sign of a short line."""
    return last.has_nulls() or last.str.to_lowercase().is_in(MISSING).any()


def unpacked(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()


def _open(path: Path, encoding: str) -> tuple[Path | bytes, list[str]]:
    """What Polars can scan, which must be UTF-8, with its first lines."""
    source: Path | bytes = path
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        if path.suffix.lower() == ".gz" or not is_utf8 or path.stat().st_size < SMALL_BYTES:
            source = unpacked(path).decode(encoding).encode()
        stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
        with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
            head = list(islice(text, HEAD_LINES))
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    except UnicodeError:
        advice = "set --encoding, such as cp1252 or utf-16, or end its name in .arrow or .xlsx"
        raise ValueError(f"it is not {encoding} text; {advice}") from None
    if head and head[0].endswith("\r"):
        source = (source.read_bytes() if isinstance(source, Path) else source).replace(b"\r", b"\n")
    return source, head


def _separator(lines: Sequence[str], chosen: str | None) -> str:
    if chosen is not None:
        separator = {"tab": "\t", "\\t": "\t"}.get(chosen, chosen)
        if len(separator.encode()) != 1:
            raise ValueError(f"--separator must be one character or 'tab', not {chosen!r}")
        return separator
    first = [line.strip("\r\n") for line in lines if line.strip()][:_SNIFFED_LINES]
    in_header = "".join(set(SEPARATORS) & set(first[0] if first else ""))
    if len(in_header) == 1:
        return in_header
    try:
        return csv.Sniffer().sniff("\n".join(first), in_header or SEPARATORS).delimiter
    except csv.Error:
        raise ValueError("its separator is unclear; set --separator, or --skip-rows") from None
