"""One pass over a file's lines, for what Polars' CSV reader would pass over in silence."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

_TOTAL = "((grand |sub)?totals?|sum|summe|gesamt(ergebnis)?):?"
TOTAL_WORDS = "totals?|sum|summe|gesamt|ergebnis"
_GROUP_TOTAL = "(.+) (total|ergebnis)"


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None
    first_line: int
    """The number of lines above the first row."""
    width: int


def check_lines(
    source: Path | bytes, dialect: Dialect, *, find_totals: bool = False
) -> dict[str, int]:
    """Raise for a line with other cells than the header. Gives each label of a total, with its line."""
    line, separator = pl.col("line"), dialect.separator
    marks = line.str.count_matches(separator, literal=True)
    has_total = line.str.contains(f"(?i-u){TOTAL_WORDS}")
    lines = pl.scan_lines(source, glob=False).with_row_index("number", 1).slice(dialect.first_line)
    # One quick pass spares most files the slower ones.
    signs = lines.select(
        quotes=line.str.contains('"', literal=True).any(),
        uneven=(marks != dialect.width - 1).any(),
        totals=has_total.any(),
    )
    has_quotes, is_uneven, has_totals = signs.collect().row(0)
    lines = lines.with_columns(marks=marks, is_odd=pl.lit(False), is_inside=pl.lit(False))
    if dialect.quote and has_quotes:
        is_odd = line.str.count_matches('"', literal=True) % 2 == 1
        lines = lines.with_columns(is_odd=is_odd, is_inside=is_odd.cum_sum() % 2 == 1)
    is_wide = pl.col("marks") >= dialect.width - 1
    # A cell may hold line breaks, but not lines that each have all the cells of a row.
    swallows = pl.col("is_inside") & is_wide & is_wide.shift(-1, fill_value=True)
    unquoted = pl.when(pl.col("marks") >= dialect.width).then(line).str.replace_all('"[^"]*"', "")
    cells = 1 + pl.coalesce(
        unquoted.str.count_matches(separator, literal=True) if dialect.quote else None, "marks"
    )
    is_whole_record = ~pl.col("is_inside") & ~pl.col("is_odd")
    # A line without any separator is a note, and one of separators alone is blank.
    is_ragged = is_whole_record & (cells != dialect.width) & (pl.col("marks") > 0)
    is_ragged &= line.str.strip_chars(f"{separator} \t\r") != ""
    faults = lines.with_columns(cells=cells, swallows=swallows).filter(
        pl.col("swallows") | is_ragged
    )
    for fault in faults.head(1 if has_quotes or is_uneven else 0).collect().iter_rows(named=True):
        if fault["swallows"]:
            raise ValueError(
                f"line {fault['number']} opens a quote that runs over the next rows; close it, "
                "or set --no-quotes if quotes are plain text in this file"
            )
        raise ValueError(
            f"line {fault['number']} has {'more' if fault['cells'] > dialect.width else 'fewer'} "
            f"cells than the header ({fault['cells']}, not {dialect.width}); quote the cells that "
            "hold the separator, or set --separator"
        )
    return total_labels(lines, separator) if find_totals and has_totals else {}


def total_labels(lines: pl.LazyFrame, separator: str) -> dict[str, int]:
    """Excel puts "North Total" under the rows of "North". Elsewhere that may be a product's name."""
    line, edge = pl.col("line"), re.escape(separator).replace("\\\t", "\t")
    may_be_label = line.str.contains(f'(?i)(^|{edge}|[" ])({_TOTAL}|ergebnis)["\\s]*($|{edge})')
    candidates = lines.select("number", "line", above=line.shift()).filter(may_be_label).collect()

    def cells(line: str | None) -> list[str]:
        return [cell.strip() for cell in next(csv.reader([line or ""], delimiter=separator), [])]

    labels: dict[str, int] = {}
    for number, text, above in candidates.iter_rows():
        for cell in cells(text):
            group = re.fullmatch(_GROUP_TOTAL, cell, re.IGNORECASE)
            if re.fullmatch(_TOTAL, cell, re.IGNORECASE) or (group and group[1] in cells(above)):
                labels.setdefault(cell, number)
    return labels
