"""A column of times in text."""

import polars as pl

_DAYS = [
    *(mark.join(parts) for mark in "-/." for parts in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"))),
    *("%m/%d/%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%Y%m%d"),
    *("%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m", "%m.%Y", "%m/%Y"),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M", "T%H:%M:%S%.f"]
_ZONED = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z"]
_SPELLINGS = [day + clock for day in _DAYS for clock in _CLOCKS] + _ZONED
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)$"


def spells_dates(texts: pl.Series) -> bool:
    """Whether these values can only be dates, in whichever spelling. Numbers never count."""
    texts = texts.drop_nulls()
    if texts.is_empty() or not texts.str.contains(r"\d[-/. ].*[-/. ]\d|\d, \d{4}").all():
        return False
    return any(_read(texts, spelling) is not None for spelling in _SPELLINGS)


def parse_times(texts: pl.Series, time_format: str | None) -> pl.Series:
    """Dates if every value reads as one in exactly one way, or else numbers."""
    distinct = texts.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return texts.cast(pl.Int64)
    readings: dict[str, pl.Series] = {}
    for spelling in [time_format] if time_format else _SPELLINGS:
        if _read(distinct.head(1), spelling) is not None:
            times = _read(distinct, spelling)
            if times is not None and not any(times.equals(other) for other in readings.values()):
                readings[spelling] = times
    where = f"time column {texts.name!r}"
    if len(readings) > 1:
        options = " or ".join(map(repr, readings))
        raise ValueError(
            f"{where} is ambiguous, as in {distinct[0]!r}; set --time-format {options}"
        )
    if readings:
        [times] = readings.values()
        is_dates = (times == times.dt.truncate("1d")).all()
        return texts.replace_strict(distinct, times.dt.date() if is_dates else times, default=None)
    numbers = texts.cast(pl.Float64, strict=False)
    if time_format or numbers.null_count() > texts.null_count():
        raise ValueError(
            f"{where} does not hold numbers, or dates of one spelling like {distinct[0]!r}; "
            "set --time-format, to '%d/%m/%Y' say"
        )
    whole = texts.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == texts.null_count() else numbers


def _read(texts: pl.Series, spelling: str) -> pl.Series | None:
    if spelling in _ZONED and texts.str.extract(_OFFSET).n_unique() == 1:
        # With one offset throughout, the clock as written keeps both the order and the days.
        texts, spelling = texts.str.replace(_OFFSET, ""), spelling.removesuffix("%#z")
    times = texts.str.to_datetime(spelling, strict=False, time_unit="us")
    # %Y would also take the 24 of 01/02/24 as a year, and %Y%m%d a step number as a date.
    is_plausible = times.dt.year().is_between(1700, 2300).all(ignore_nulls=False)
    return times if is_plausible else None
