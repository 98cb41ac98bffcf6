"""Numbers in text, with a decimal point or a decimal comma."""

from collections.abc import Sequence
from enum import Enum, auto

import polars as pl

from polars_nmae.core.errors import fail_if

MISSING = ["na", "n/a", "#n/a", "<na>", "null", "none", "\\n"]
SAMPLE_ROWS = 1_000
_SPACES = " \u00a0\u202f'\u2019"
_MINUS = "\u2212"


class Decimals(Enum):
    COMMA = auto()
    POINT = auto()
    PLAIN = auto()
    """Nothing in the file says which, so 1.234 is read as usual and 1,234 is refused."""
    UNKNOWN = auto()
    """Nor does the separator, so both are refused."""


def _is_spelled(text: pl.Expr, style: Decimals) -> pl.Expr:
    mark, group = (",", ".") if style is Decimals.COMMA else (r"\.", ",")
    group = group if style in (Decimals.COMMA, Decimals.POINT) else ""
    whole = rf"(\d*|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    fraction = "" if style is Decimals.UNKNOWN else rf"({mark}\d*)?"
    return text.str.contains(rf"^[-+{_MINUS}]?{whole}{fraction}([eE][-+]?\d+)?$")


def find_decimals(numbers: pl.LazyFrame, separator: str, is_comma: bool | None) -> Decimals:
    """Go by the first value that can be read only one way, such as 0,5 or 1,234.5."""
    if is_comma is not None:
        return Decimals.COMMA if is_comma else Decimals.POINT
    text = pl.col("value")
    as_comma, as_point = (_is_spelled(text, style) for style in (Decimals.COMMA, Decimals.POINT))
    # Among commas, a decimal comma is too rare to be worth a pass over the whole file.
    for rows in [numbers.head(SAMPLE_ROWS), *([] if separator == "," else [numbers])]:
        telling = rows.unpivot().filter(as_comma != as_point).select(as_comma).head(1).collect()
        if telling.height:
            return Decimals.COMMA if telling.item() else Decimals.POINT
    # Between tabs, 1.234 beside 987 may be thousands; with three decimals throughout, hardly.
    is_whole = ~text.str.contains(".", literal=True) & text.str.contains(r"\d$")
    has_wholes = numbers.head(SAMPLE_ROWS).unpivot().select(is_whole.any()).collect().item()
    is_open = separator == ";" or (separator != "," and has_wholes)
    return Decimals.UNKNOWN if is_open else Decimals.PLAIN


def parse_numbers(text: pl.Expr, where: str, style: Decimals, missing: Sequence[str]) -> pl.Expr:
    """Float64, or a failed query that shows the first value that is no number."""
    if missing:
        text = pl.when(~text.is_in(list(missing))).then(text)
    plain = text.cast(pl.Float64, strict=False)
    if style in (Decimals.COMMA, Decimals.UNKNOWN):
        plain = pl.when(~text.str.contains(".", literal=True)).then(plain)
    # The costly steps see only the cells that are left, and pass quickly over the nulls.
    odd = pl.when(plain.is_null()).then(text)
    odd = pl.when(~odd.str.to_lowercase().is_in(MISSING)).then(odd)
    marks = {",": ".", ".": ""} if style is Decimals.COMMA else {",": ""}
    spelling = {**marks, _MINUS: "-", **dict.fromkeys(_SPACES, "")}
    spelled = pl.when(_is_spelled(odd, style)).then(odd).str.replace_many(spelling)
    number = spelled.cast(pl.Float64, strict=False)
    unclear = "whose decimal mark is unclear; set --decimal-comma or --decimal-point"
    if style in (Decimals.COMMA, Decimals.POINT):
        unclear = f"which is not a number with the decimal {style.name.lower()} in use"
    advice = (
        pl.when(odd.str.contains(r"^[-+\d.,]*\d[.,]\d[\d.,]*$"))
        .then(pl.lit(unclear))
        .otherwise(
            pl.lit("which is not a number; if it means that there is none, name it with --missing")
        )
    )
    message = f"{where} holds '" + odd.str.head(40) + "', " + advice
    return fail_if(number.is_null(), message, otherwise=plain.fill_null(number))
