"""Conditions in SQL, as `--where`, `--before` and `--after` take them."""

import re
from collections.abc import Sequence

import polars as pl

from polars_nmae.core.columns import literal_column
from polars_nmae.inputs import collect

_ORDER = "(<=|>=|<(?!>)|(?<!<)>)"


def condition(sql: str) -> pl.Expr:
    try:
        return pl.sql_expr(sql)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read the SQL condition {sql!r}: {error}") from None


def require_true_order(rows: pl.LazyFrame, conditions: Sequence[str]) -> None:
    """As text, '10' is less than '2', and '01/03/2024' is before '20/02/2024'."""
    schema = rows.collect_schema()
    for sql in conditions:
        for name in condition(sql).meta.root_names():
            if schema.get(name) != pl.String or not _is_ordered_by(name, sql):
                continue
            text = literal_column(name)
            # Dates that start with the year and pad the month keep their order.
            misleads = text.str.contains(r"\d") & ~text.str.contains(
                r"^\d{4}-(Q\d|W?\d\d)($|-\d\d)"
            )
            for value in collect(rows.select(text).filter(misleads).head(1)).to_series():
                raise ValueError(
                    f"column {name!r} holds text such as {value!r}, which {sql!r} would order by its "
                    f"letters; name a date with --time, or write TRY_CAST({name} AS DOUBLE)"
                )


def _is_ordered_by(name: str, sql: str) -> bool:
    column = rf'(?<!\w)"?{re.escape(name)}"?(?!\w)'
    pattern = rf"{column}\s*({_ORDER}|(not\s+)?between\b)|{_ORDER}\s*{column}"
    return re.search(pattern, sql, re.IGNORECASE) is not None
