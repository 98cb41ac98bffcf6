"""A column as small integer codes, and the conditions on it as ranges of codes with their SQL."""

import math
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_nmae.analyses.worst.bins import round_edges, spread_sample
from polars_nmae.uncertainty.layout import Floats, Mask

# Deciles, and the two tails where errors like to gather.
_LEVELS = (0.02, *(tenth / 10 for tenth in range(1, 10)), 0.98)
_WIDEST_INNER_RANGE = 4


@dataclass(frozen=True)
class Condition:
    """The codes from `start` up to but not including `stop`."""

    start: int
    stop: int
    sql: str
    words: str


@dataclass(frozen=True, eq=False)
class Encoded:
    codes: NDArray[np.uint32 | np.uint8]
    size: int
    conditions: list[Condition]
    considered: float = 1.0
    """Conditions looked at for each one kept, since a pick among them counts as a search too."""

    def holds(self, condition: Condition) -> Mask:
        # Unsigned codes below the start wrap round to large numbers.
        return self.codes - condition.start < condition.stop - condition.start


def encode(
    values: pl.Series, name: str, excess: Floats, *, min_rows: int, most: int, depth: int
) -> Encoded:
    """`most` caps the number of distinct values that get a code of their own."""
    dtype = values.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null):
        return _levels(values, name, excess, min_rows, most)
    # The ranges of many ordered values would multiply into too many candidates in a deep search.
    return _ranges(values, name, min(most, 32 if depth <= 2 else 12))


def _levels(values: pl.Series, name: str, excess: Floats, min_rows: int, most: int) -> Encoded:
    rows = pl.LazyFrame({"value": values, "excess": excess})
    levels = (
        rows.group_by("value")
        .agg(pl.len(), strength=pl.col("excess").sum() / pl.len().sqrt())
        .filter(pl.col("len") >= min_rows)
        .collect()
    )
    kept = (
        levels.sort("strength", "value", descending=True)["value"].head(most).sort(nulls_last=True)
    )
    size = len(kept) + 1
    if values.dtype in (pl.String, pl.Categorical):
        known = pl.Enum(kept.drop_nulls().cast(pl.String))
        code = pl.col("value").cast(pl.String).cast(known, strict=False).to_physical()
        code = code.cast(pl.UInt32).fill_null(len(kept))
        if kept.has_nulls():
            code = code - pl.col("value").is_null()
    else:
        code = pl.col("value").replace_strict(
            kept, pl.arange(len(kept), eager=True), default=len(kept)
        )
    conditions = [_equal_to(value, name, at) for at, value in enumerate(kept)]
    return Encoded(_run(rows, code, size), size, conditions, levels.height / max(len(kept), 1))


def _ranges(values: pl.Series, name: str, most: int) -> Encoded:
    dtype, column = values.dtype, _quoted(name)
    subject, shown = column, name
    if isinstance(dtype, pl.Datetime) and dtype.time_zone is not None:
        # A local hour can come twice, so the edges are in UTC, which the SQL cast gives too.
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        subject, shown = f"{column}::timestamp", f"{name} (UTC)"
    sample = spread_sample(values)
    distinct = sample.unique(maintain_order=True)
    is_few = len(distinct) <= most
    edges = distinct[1:].to_list() if is_few else round_edges(sample, _LEVELS)
    if is_few and dtype == pl.Float32:
        edges = [float(str(np.float32(edge))) for edge in edges]

    # Coding rows with the very literals that are reported makes each segment select just its rows.
    value, bins = pl.col("value"), len(edges) + 1
    reached = (pl.sql_expr(f"value >= {_literal(edge)}").cast(pl.UInt8) for edge in edges)
    code = sum(reached, value.is_null().cast(pl.UInt8) * 0)
    has_nan = dtype.is_float() and values.is_nan().any()
    conditions: list[Condition] = []
    for special, is_there in ((None, values.has_nulls()), (math.nan, has_nan)):
        if is_there:
            at = bins + len(conditions)
            code = pl.when(value.eq_missing(special)).then(at).otherwise(code)
            conditions.append(_equal_to(special, name, at))
    size = bins + len(conditions)

    is_discrete = dtype.is_integer() or dtype == pl.Date
    is_exact = is_few and is_discrete and values.is_in(distinct.implode()).all()

    def between(start: int, stop: int) -> Condition:
        if is_exact and stop - start == 1:
            return _equal_to(distinct[start], name, start)
        sql, words = [], f"{name} is not missing"
        if start > 0:
            sql.append(f"{subject} >= {_literal(edges[start - 1])}")
            words = f"{shown} ≥ {_spelled(edges[start - 1])}"
        if stop < bins:
            sql.append(f"{subject} < {_literal(edges[stop - 1])}")
            lower = f"{_spelled(edges[start - 1])} ≤ " if start > 0 else ""
            words = f"{lower}{shown} < {_spelled(edges[stop - 1])}"
        elif has_nan:
            sql.append(f"{column} <> {_literal(math.nan)}")
        return Condition(start, stop, " AND ".join(sql) or f"{column} IS NOT NULL", words)

    conditions += [
        between(start, stop)
        for start in range(bins if len(distinct) else 0)
        for stop in range(start + 1, bins + 1)
        if start == 0 or stop == bins or stop - start <= _WIDEST_INNER_RANGE
    ]
    return Encoded(_codes(values, code, size), size, conditions)


def _codes(values: pl.Series, code: pl.Expr, size: int) -> NDArray[np.uint32 | np.uint8]:
    """Where whole numbers repeat, each is coded once and the rows look theirs up."""
    rows, numbers = pl.LazyFrame({"value": values}), values.to_physical()
    least: Any = numbers.min()
    most: Any = numbers.max()
    is_whole = (values.dtype.is_integer() or values.dtype == pl.Date) and least is not None
    if not is_whole or most - least > len(values) // 10 or max(most, -least) >= 2**63:
        return _run(rows, code, size)
    each = pl.Series([*range(least, most + 1), None], dtype=numbers.dtype).cast(values.dtype)
    table = pl.Series(_run(pl.LazyFrame({"value": each}), code, size))
    offset = pl.col("value").to_physical().cast(pl.Int64) - least
    return _run(rows, pl.lit(table).gather(offset.fill_null(len(table) - 1)), size)


def _equal_to(value: Any, name: str, code: int) -> Condition:
    if value is None:
        return Condition(code, code + 1, f"{_quoted(name)} IS NULL", f"{name} is missing")
    sql = f"{_quoted(name)} = {_literal(value)}"
    return Condition(code, code + 1, sql, f"{name} = {_spelled(value)}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _spelled(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _run(rows: pl.LazyFrame, code: pl.Expr, size: int) -> NDArray[np.uint32 | np.uint8]:
    dtype = pl.UInt8 if size < 256 else pl.UInt32
    return rows.select(code.cast(dtype)).collect().to_series().to_numpy()


def _literal(value: Any) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float() if math.isnan(value):
            return "'NaN'::double"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
        case time():
            return f"TIME '{value}'"
        case timedelta():
            return f"{value // timedelta(microseconds=1)} * INTERVAL '1 microsecond'"
    return str(value)
