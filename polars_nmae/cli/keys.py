"""Keys that arrive as text, read by one rule in every file and on both sides of a join."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from polars_nmae.cli.conditions import Kind
from polars_nmae.cli.csv.dates import DATE_LIKE, offsets, parse_times, spells_dates
from polars_nmae.cli.csv.numbers import find_decimals, parse_numbers
from polars_nmae.cli.files import Parts
from polars_nmae.core.columns import literal_column
from polars_nmae.inputs.dtypes import is_blank
from polars_nmae.inputs.frames import collect
from polars_nmae.inputs.opening import open_data

_TEXT, _READ = "key:text", "key:read"


@dataclass(frozen=True)
class Key:
    names: Sequence[str]
    """Columns whose values meet, such as a cutoff and a history's time."""
    kind: Kind
    is_joined: bool
    is_only_tested: bool
    """If so, two spellings of a number may become one."""
    time_format: str | None
    decimal_comma: bool | None


def read_alike(tables: Sequence[Parts], key: Key) -> None:
    """Give the key's text, in place, the dtype that its use or the other files call for."""
    typed: dict[str, pl.DataType] = {}
    places: list[tuple[Parts, str, list[str]]] = []
    columns = [(parts, name) for parts in tables for name in key.names]
    for parts, name in columns:
        if labels := [k for k, f in parts.items() if f.collect_schema().get(name) == pl.String]:
            places.append((parts, name, labels))
    for parts, name in columns if places else ():
        for label, frame in parts.items():
            dtype = frame.collect_schema().get(name, pl.Null())
            if (dtype.is_numeric() or dtype.is_temporal()) and not is_blank(open_data(frame), name):
                typed[label] = dtype
    if not places or (key.kind == "text" and not (typed or key.is_joined)):
        return
    texts = [
        collect(pl.concat(parts[label].select(literal_column(name)) for label in labels).unique())
        .to_series()
        .drop_nulls()
        .sort()
        for parts, name, labels in places
    ]
    try:
        readings = _readings(texts, typed, key)
    except ValueError as error:
        raise ValueError(f"{', '.join(labels[0] for *_, labels in places)}: {error}") from None
    if readings is None:  # whole numbers are spelled in one way, so they can be text too
        for parts, label in ((p, label) for p in tables for label in typed if label in p):
            parts[label] = parts[label].cast(dict.fromkeys(key.names, pl.String))
        return
    for (parts, name, labels), text, read in zip(places, texts, readings, strict=True):
        table = pl.LazyFrame({_TEXT: text, _READ: read})
        for label in labels if read.dtype != pl.String else ():
            rows = parts[label].with_columns(literal_column(name).alias(_TEXT))
            rows = rows.join(table, _TEXT, "left", maintain_order="left")
            parts[label] = rows.with_columns(pl.col(_READ).alias(name)).drop(_TEXT, _READ)


def _readings(
    texts: list[pl.Series], typed: Mapping[str, pl.DataType], key: Key
) -> list[pl.Series] | None:
    """What each text means, beside the dtypes of `typed` files. None if those must become text."""
    whole = pl.concat(texts).unique().sort()
    if whole.is_empty() and typed:
        return [pl.Series(dtype=next(iter(typed.values())))] * len(texts)
    if key.kind == "time" or any(dtype.is_temporal() for dtype in typed.values()):
        zone = next(filter(None, (getattr(d, "time_zone", None) for d in typed.values())), None)
        return [
            t.dt.convert_time_zone(zone) if zone and getattr(t.dtype, "time_zone", None) else t
            for t in _times(texts, whole, typed, key)
        ]
    if typed:
        numbers = whole.filter(whole.cast(pl.Float64, strict=False).is_finite())
        are_whole = all(dtype.is_integer() for dtype in typed.values())
        if are_whole and len(numbers) < len(whole) and plain_numbers(numbers).dtype == pl.Int64:
            return None
        for padded in numbers.filter(numbers.str.contains(r"^0\d")).head(1):
            raise ValueError(
                f"{whole.name!r} holds {padded!r}, but numbers in {next(iter(typed))}, so equal "
                "keys might not match; save it as text there too"
            )
    read = plain_numbers(whole) if key.kind != "text" or typed else whole
    if read.dtype != pl.String:
        return _spread(read, whole, texts)
    if typed or key.kind == "number":
        read = _numbers(whole, key)
    elif key.is_joined and (times := _joined_times(texts, whole, key)):
        return times
    elif key.kind != "text" and whole.str.contains("(?i)^(true|false)$").all():
        read = whole.str.to_lowercase() == "true"
    elif key.kind == "truth":
        raise ValueError(
            f"column {whole.name!r} holds text such as {whole[-1]!r}, not true or false"
        )
    elif key.kind == "unknown" and key.is_only_tested and not whole.str.contains(r"^0\d").any():
        with suppress(ValueError):
            read = numbers if (numbers := _numbers(whole, key)).count() else whole
    return _spread(read, whole, texts)


def _spread(read: pl.Series, whole: pl.Series, texts: list[pl.Series]) -> list[pl.Series]:
    return [read.gather(whole.search_sorted(text, "left")) for text in texts]


def _joined_times(texts: list[pl.Series], whole: pl.Series, key: Key) -> list[pl.Series] | None:
    """Dates that have one spelling match as written too, even ambiguous ones."""
    dates = whole.filter(whole.str.contains(DATE_LIKE))
    if not spells_dates(dates.filter(dates.str.contains(r"\d{4}")).head(1)) and not any(
        spells_dates(text.head(100)) for text in texts
    ):
        return None
    try:
        times = _times(texts, whole, {}, key)
    except ValueError:
        if spells_dates(dates) and len(offsets(dates)) == 1:
            return None
        raise
    is_one_spelling = len({value for column in times for value in column}) == len(whole)
    return None if key.kind == "text" and is_one_spelling else times


def _times(
    texts: list[pl.Series], whole: pl.Series, typed: Mapping[str, pl.DataType], key: Key
) -> list[pl.Series]:
    """The clock as written keeps the days, but is in order only under one offset."""
    found = offsets(whole)
    meets_other = any(getattr(dtype, "time_zone", None) for dtype in typed.values())
    meets_other |= key.is_joined and (bool(typed) or None in found)
    keep_clock = len(found - {None}) < 2 and not meets_other
    with suppress(ValueError):  # one table's dates settle the other's, if they are spelled alike
        read = parse_times(whole, key.time_format, keep_clock=keep_clock)
        return _spread(read, whole, texts)
    return [parse_times(text, key.time_format, keep_clock=keep_clock) for text in texts]


def _numbers(texts: pl.Series, key: Key) -> pl.Series:
    rows = pl.LazyFrame({"text": texts})
    style = find_decimals(rows, ";", key.decimal_comma)
    number = parse_numbers(pl.col("text"), f"column {texts.name!r}", style, ())
    numbers = collect(rows.select(number), height=0).to_series()
    merged = texts.filter(numbers.is_duplicated() & numbers.is_not_null())
    if len(merged) and not key.is_only_tested:
        raise ValueError(
            f"column {texts.name!r} is needed as numbers, which would merge keys such as "
            f"{merged[0]!r} with others"
        )
    return numbers


def plain_numbers(texts: pl.Series) -> pl.Series:
    """Numbers if that spells each as it was written, and otherwise the text."""
    for dtype in (pl.Int64, pl.Float64):
        parts = (texts.head(100), texts)  # most text gives itself away at once
        if all(part.cast(dtype, strict=False).cast(pl.String).equals(part) for part in parts):
            return texts.cast(dtype)
    return texts
