"""Conditions in SQL, as `--where`, `--before` and `--after` take them."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import polars as pl

from polars_nmae.cli.csv.dates import spells_dates
from polars_nmae.core.columns import literal_column
from polars_nmae.inputs.frames import collect

Kind: TypeAlias = Literal["time", "text", "number", "truth", "unknown"]

_ORDER = r"(<=|>=|<(?!>)|(?<!<)>|(not\s+)?between\b)"
_COMPARISON = rf"({_ORDER}|!?=|<>|(not\s+)?in\s*\(|is\s+(not\s+)?)"
_QUOTED = "'(?:[^']|'')*'"
_VALUES: dict[Kind, str] = {
    "time": r"(date|timestamp)\s*''",
    "text": "''",
    "number": r'(?<![\w"])[-+]?\.?\d[\d.]*',
    "truth": r"\b(true|false)\b",
}


def condition(sql: str, schema: Mapping[str, pl.DataType] | None = None) -> pl.Expr:
    """With `schema`, a date is one in the zone of the times that it meets. Polars takes UTC."""
    if re.search(r"(?i)timestamp\s*'[^']*:\d\d[\d.]* ?[z+-]", sql):  # Polars would drop it
        raise ValueError(f"{sql!r} has a time with an offset; write it in the column's own zone")
    try:
        expr = pl.sql_expr(sql)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read the SQL condition {sql!r}: {error}") from None
    if schema is None:
        return expr
    for name, kind in compared_with([sql]).items():
        if kind == "time" and getattr(schema.get(name), "time_zone", None):
            # An expression's columns can be replaced only in its text.
            column, clock = pl.col(name), pl.col(name).dt.replace_time_zone(None)
            whole, old, new = (
                json.dumps(json.loads(e.meta.serialize(format="json")))
                for e in (expr, column, clock)
            )
            expr = pl.Expr.deserialize(io.StringIO(whole.replace(old, new)), format="json")
    return expr


def conjuncts(expr: pl.Expr) -> list[pl.Expr]:
    """The parts between its ANDs."""
    sides = expr.meta.pop()[::-1]
    if len(sides) == 2 and (sides[0] & sides[1]).meta.eq(expr):
        return [part for side in sides for part in conjuncts(side)]
    return [expr]


def compared_with(conditions: Sequence[str]) -> dict[str, Kind]:
    """What each column in the conditions is compared with, which says how to read its text."""
    sql = re.sub(_QUOTED, "''", " ; ".join(conditions))

    def kind(name: str) -> Kind:
        column = _column(name)
        if re.search(rf"(?i)\bfrom\s+{column}\s*\)|{column}\s*(::|as\s)\s*(date|timestamp)", sql):
            return "time"
        found = (k for k, value in _VALUES.items() if _beside(name, _COMPARISON, value).search(sql))
        return next(
            found, "text" if _beside(name, r"(not\s+)?i?like", "").search(sql) else "unknown"
        )

    return {name: kind(name) for c in conditions for name in condition(c).meta.root_names()}


def require_true_order(rows: pl.LazyFrame, conditions: Sequence[str]) -> None:
    """As text, '10' is less than '2', and '01/03/2024' is before '20/02/2024'."""
    schema = rows.collect_schema()
    for sql, name in ((c, name) for c in conditions for name in condition(c).meta.root_names()):
        if schema.get(name) != pl.String:
            continue
        text = literal_column(name)
        # Dates that start with the year and pad the month keep their order.
        misleads = text.str.contains(r"\d") & ~text.str.contains(r"^\d{4}-(Q\d|W?\d\d)($|-\d\d)")
        is_ordered = _beside(name, _ORDER, "").search(sql)
        values = [*collect(rows.select(text).filter(misleads).head(1))[name]] if is_ordered else []
        for value in [*values, *_spelled_otherwise(rows, name, sql)]:
            raise ValueError(
                f"column {name!r} holds text such as {value!r}, which {sql!r} would compare by its "
                "letters; in rows, compare it only with numbers, or with dates as DATE '2024-02-20'"
            )


def _spelled_otherwise(rows: pl.LazyFrame, name: str, sql: str) -> list[str]:
    """The column's dates that are not spelled like a date in quotes that they meet."""
    quoted = rf"{_QUOTED}(\s*(,|and)\s*{_QUOTED})*"
    for match in _beside(name, _COMPARISON, quoted).finditer(sql):
        for date in re.findall(r"'(\d[^']{4,}\d[^']*)'", match[0]):
            first = collect(rows.select(literal_column(name)).drop_nulls().head(100)).to_series()
            shape, shapes = re.sub(r"\d", "0", date), first.str.replace_all(r"\d", "0")
            # A day is the start of its times, and a month of its days.
            is_start = re.match(rf"{_column(name)}\s*(>=|<)\s*'", match[0])
            is_alike = shapes.str.starts_with(shape) if is_start else shapes == shape
            if not is_alike.any() and spells_dates(first):
                return [first[0]]
    return []


def _column(name: str) -> str:
    return rf'(?<!\w)"?{re.escape(name)}"?(?!\w)'


def _beside(name: str, operator: str, value: str) -> re.Pattern[str]:
    column = _column(name)
    return re.compile(rf"(?i){column}\s*{operator}\s*{value}|{value}\s*{operator}\s*{column}")
