"""Conditions in SQL, as `--where`, `--before` and `--after` take them."""

import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

import polars as pl

from polars_nmae.core.columns import literal_column
from polars_nmae.inputs.frames import collect

Kind: TypeAlias = Literal["time", "text", "number", "unknown"]

_ORDER = r"(<=|>=|<(?!>)|(?<!<)>|(not\s+)?between\b)"
_COMPARISON = rf"({_ORDER}|!?=|<>|(not\s+)?(in\s*\(|i?like))"
_VALUES: dict[Kind, str] = {
    "time": r"(date|timestamp)\s*''",
    "text": "''",
    "number": r'(?<![\w"])[-+]?\.?\d[\d.]*',
}


def condition(sql: str) -> pl.Expr:
    try:
        return pl.sql_expr(sql)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read the SQL condition {sql!r}: {error}") from None


def conjuncts(expr: pl.Expr) -> list[pl.Expr]:
    """The parts between its ANDs."""
    sides = expr.meta.pop()[::-1]
    if len(sides) == 2 and (sides[0] & sides[1]).meta.eq(expr):
        return [part for side in sides for part in conjuncts(side)]
    return [expr]


def compared_with(conditions: Sequence[str]) -> dict[str, Kind]:
    """What each column in the conditions is compared with, which says how to read its text."""
    sql = re.sub("'([^']|'')*'", "''", " ; ".join(conditions))

    def kind(name: str) -> Kind:
        patterns = {kind: _beside(name, _COMPARISON, value) for kind, value in _VALUES.items()}
        return next((kind for kind, pattern in patterns.items() if pattern.search(sql)), "unknown")

    return {name: kind(name) for c in conditions for name in condition(c).meta.root_names()}


def require_true_order(rows: pl.LazyFrame, conditions: Sequence[str]) -> None:
    """As text, '10' is less than '2', and '01/03/2024' is before '20/02/2024'."""
    schema = rows.collect_schema()
    for sql in conditions:
        for name in condition(sql).meta.root_names():
            if schema.get(name) != pl.String or not _beside(name, _ORDER, "").search(sql):
                continue
            text = literal_column(name)
            # Dates that start with the year and pad the month keep their order.
            misleads = text.str.contains(r"\d") & ~text.str.contains(
                r"^\d{4}-(Q\d|W?\d\d)($|-\d\d)"
            )
            for value in collect(rows.select(text).filter(misleads).head(1)).to_series():
                raise ValueError(
                    f"column {name!r} holds text such as {value!r}, which {sql!r} would order by its "
                    f"letters; in rows, compare it with a number or with DATE '2024-02-20'"
                )


def _beside(name: str, operator: str, value: str) -> re.Pattern[str]:
    column = rf'(?<!\w)"?{re.escape(name)}"?(?!\w)'
    return re.compile(rf"(?i){column}\s*{operator}\s*{value}|{value}\s*{operator}\s*{column}")
