"""From a grid of cells, in a CSV file or a workbook, to the columns that a command wants."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import polars as pl
from cyclopts import Parameter

from polars_nmae.cli.csv.dates import spells_dates
from polars_nmae.cli.headers import Wanted, folded

SEPARATORS = ",;\t|"
HEAD_LINES = 200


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
    as_text: Annotated[bool, Parameter(show=False)] = False
    """Set for the second run, after a file that began plainly turned out not to be."""


def header_line(head: Sequence[str], wanted: Wanted) -> int:
    """The first line that names the most wanted columns, which passes over any title."""
    edge = f'[{SEPARATORS}"]'
    patterns = [
        re.compile(f"(^|{edge}) ?{re.escape(folded(name))} ?($|{edge})") for name in wanted.required
    ]
    lines = [folded(line.replace("\t", ",")) for line in head]
    named = [(sum(bool(p.search(line)) for p in patterns), bool(line)) for line in lines]
    return named.index(max(named))


def wanted_cells(rows: pl.DataFrame, header: Sequence[str], wanted: Wanted) -> dict[str, str]:
    """The column of `rows`, which is named by its position, for each name that is wanted."""
    try:
        found = {name: str(at) for name, at in wanted.positions(header).items()}
    except ValueError as error:
        advice = "if the header is misread, set --separator, --skip-rows or --encoding"
        raise ValueError(f"{error} ({advice})") from None
    for at, name in enumerate(header if wanted.dates else ()):
        if name and str(at) not in found.values() and spells_dates(rows[str(at)].head(100)):
            found.setdefault(name, str(at))
    return found


def filled(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.filter(pl.any_horizontal(pl.all().is_not_null()))


def without_totals(
    rows: pl.LazyFrame, totals: Mapping[str, int], options: CsvOptions
) -> pl.LazyFrame:
    """A spreadsheet's total would count every row twice, but "Total" can be a key too."""
    if not totals or options.total_row == "keep":
        return rows
    if options.total_row is None:
        label, line = next(iter(totals.items()))
        raise ValueError(f"{label!r} on line {line} looks like a sum; set --total-row drop or keep")
    is_label = pl.col(pl.String).is_in(list(totals)).fill_null(False)
    return rows.filter(~pl.any_horizontal(is_label))
