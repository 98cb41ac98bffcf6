"""A workbook's first visible sheet. Numbers stay numbers, and other cells read as in a CSV file."""

import datetime as dt
import re
import zipfile
from typing import Any

import polars as pl

from polars_nmae.cli.csv.cells import (
    HEAD_LINES,
    CsvOptions,
    filled,
    header_line,
    wanted_cells,
    without_totals,
)
from polars_nmae.cli.csv.lines import total_labels
from polars_nmae.cli.csv.numbers import find_decimals, parse_numbers
from polars_nmae.cli.headers import Wanted
from polars_nmae.core.errors import needs_extra
from polars_nmae.inputs.frames import collect
from polars_nmae.inputs.listing import File


def scan_workbook(file: File, wanted: Wanted, options: CsvOptions) -> pl.LazyFrame:
    grid = _grid(file.name)
    head = ["\t".join(_spelled(cell) or "" for cell in row) for row in grid[:HEAD_LINES]]
    start = header_line(head, wanted) if options.skip_rows is None else options.skip_rows
    header = [_spelled(cell) or "" for row in grid[start : start + 1] for cell in row]
    cells = {str(at): [row[at] for row in grid[start + 1 :]] for at in range(len(header))}
    rows = pl.LazyFrame([_texts(at, column) for at, column in cells.items()])
    found = wanted_cells(filled(rows).collect(), header, wanted)
    numbers = {name: at for name, at in found.items() if wanted.is_spelled_number(name)}

    lines = rows.select(line=pl.concat_str(pl.all().fill_null(""), separator="\t"))
    totals = total_labels(lines.with_row_index("number", start + 2), "\t")
    for at in {*numbers.values()}:
        values = [cell if type(cell) in (int, float) else None for cell in cells[at]]
        rows = rows.with_columns(pl.Series(f"{at}:number", values, pl.Float64))
        rows = rows.with_columns(pl.when(pl.col(f"{at}:number").is_null()).then(at))
    rows = without_totals(filled(rows), totals, options)
    # Nothing in a workbook says what the marks in its text mean, as among semicolons.
    style = find_decimals(rows.select(sorted({*numbers.values()})), ";", options.decimal_comma)
    missing = pl.Series(options.missing, dtype=pl.String).cast(pl.Float64, strict=False)
    columns = {name: pl.col(at) for name, at in found.items()}
    for name, at in numbers.items():
        number = pl.when(~pl.col(f"{at}:number").is_in(missing.implode())).then(f"{at}:number")
        where = f"{file.label}: column {name!r}"
        columns[name] = number.fill_null(parse_numbers(pl.col(at), where, style, options.missing))
    return collect(rows.select(**columns), height=0).lazy()


def _grid(path: str) -> list[list[Any]]:
    with needs_extra("excel"):
        import python_calamine as calamine
    is_ods = path.lower().endswith(".ods")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            shown = (calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet)
            names = [s.name for s in book.sheets_metadata if (s.visible, s.typ) == shown]
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in names[:1]
            ]
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a workbook that can be read ({error})") from None
    if not sheets or not sheets[0].height:
        raise ValueError("its first visible sheet is empty")
    grid: list[list[Any]] = sheets[0].to_python(skip_empty_area=False, preserve_errors=True)
    if is_ods:  # the library does not say which of its cells are merged
        content = zipfile.Path(path, "content.xml").read_bytes()
        if re.search(rb'number-rows-spanned="(?!1")', content):
            raise ValueError("it has cells that are merged across rows; save it as .xlsx")
    for (top, left), (bottom, _) in [] if is_ods else sheets[0].merged_cell_ranges:
        for row in grid[top + 1 : bottom + 1] if left < len(grid[0]) else []:
            row[left] = grid[top][left]
    return grid


def _texts(name: str, cells: list[Any]) -> pl.Series:
    if any(type(cell) is dt.datetime for cell in cells):  # midnight arrives as a date
        cells = [dt.datetime.combine(c, dt.time()) if type(c) is dt.date else c for c in cells]
    return pl.Series(name, list(map(_spelled, cells)), pl.String)


def _spelled(cell: Any) -> str | None:
    if isinstance(cell, float):  # a spreadsheet keeps 15 digits
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    # An error, such as #DIV/0!, has a value.
    text = str(cell).lower() if isinstance(cell, bool) else str(getattr(cell, "value", cell))
    return text.strip() or None
