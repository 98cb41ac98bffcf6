"""A column of times in text."""

import re

import polars as pl

_DAYS = [
    *(mark.join(parts) for mark in "-/." for parts in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"))),
    *("%m/%d/%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%Y%m%d"),
    *("%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m", "%m.%Y", "%m/%Y"),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M", "T%H:%M:%S%.f"]
_ZONED = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z"]
_ZONED += ["%Y-%m-%dT%H:%M%#z", "%Y-%m-%d %H:%M%#z"]
_SPELLINGS = [day + clock for day in _DAYS for clock in _CLOCKS] + _ZONED
DATE_LIKE = r"\d[-/. ].*[-/. ]\d|\d, \d{4}"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)$"


def spells_dates(texts: pl.Series) -> bool:
    """Whether these values can only be dates, in whichever spelling. Numbers never count."""
    texts = texts.drop_nulls()
    if texts.is_empty() or not texts.str.contains(DATE_LIKE).all():
        return False
    return any(_read(texts, spelling) is not None for spelling in _SPELLINGS)


def offsets(texts: pl.Series) -> set[str | None]:
    """None stands for times that have none."""
    return set(texts.drop_nulls().str.extract(rf":\d\d(?:\.\d+)?{_OFFSET}").unique())


def parse_times(texts: pl.Series, time_format: str | None, *, keep_clock: bool = True) -> pl.Series:
    """Distinct texts as dates, if each reads as one in exactly one way, or else as numbers.

    With `keep_clock`, an offset is dropped, which keeps the days as written.
    """
    if texts.is_empty():
        return texts.cast(pl.Int64)
    readings: dict[str, pl.Series] = {}
    # The format settles one file's spelling, and another may have ISO dates.
    is_iso = re.match(r"\d{4}-\d\d-", texts[0]) and not str(time_format).startswith("%Y-")
    for spelling in [time_format] if time_format and not is_iso else _SPELLINGS:
        if _read(texts.head(1), spelling, keep_clock) is not None:
            times = _read(texts, spelling, keep_clock)
            if times is not None and not any(times.equals(other) for other in readings.values()):
                readings[spelling] = times
    where = f"time column {texts.name!r}"
    if len(readings) > 1:
        options = " or ".join(map(repr, readings))
        raise ValueError(f"{where} is ambiguous, as in {texts[0]!r}; set --time-format {options}")
    if readings:
        [times] = readings.values()
        is_dates = times.dtype == pl.Datetime("us") and (times == times.dt.truncate("1d")).all()
        return times.dt.date() if is_dates else times
    numbers = texts.cast(pl.Float64, strict=False)
    if time_format or numbers.has_nulls():
        raise ValueError(
            f"{where} does not hold numbers, or dates of one spelling: it runs from {texts[0]!r} "
            f"to {texts[-1]!r}; set --time-format, to '%d/%m/%Y' say"
        )
    if not (whole := texts.cast(pl.Int64, strict=False)).has_nulls():
        numbers = whole
    # As numbers, the periods 2024.1 and 2024.10 are one, and 2024.10 comes before 2024.9.
    are_periods = texts.str.contains(r"^\d{4}\.([1-9]|[1-4]\d|5[0-3])$").all()
    if numbers.n_unique() < len(texts) or (are_periods and texts.str.len_bytes().n_unique() > 1):
        raise ValueError(
            f"{where} holds values such as {texts[-1]!r}, which as numbers would merge or change "
            "their order; set --time-format, to '%Y.%m' say, or write them in one way"
        )
    return numbers


def _read(texts: pl.Series, spelling: str, keep_clock: bool = False) -> pl.Series | None:
    if keep_clock and spelling in _ZONED:
        texts, spelling = texts.str.replace(_OFFSET, ""), spelling.removesuffix("%#z")
    if "%m" in spelling and not re.search("%-?[de]", spelling):
        texts, spelling = texts + " 1", spelling + " %d"
    times = texts.str.to_datetime(spelling, strict=False, time_unit="us")
    # %Y would also take the 24 of 01/02/24 as a year, and %Y%m%d a step number as a date.
    is_plausible = times.dt.year().is_between(1700, 2300).all(ignore_nulls=False)
    return times if is_plausible else None
