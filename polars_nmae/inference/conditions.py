"""A column as small integer codes, and the conditions on it as ranges of codes with their SQL."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_nmae.tables.bins import round_edges, spread_sample

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

# Deciles, and the two tails where errors like to gather.
_LEVELS = (0.02, *(tenth / 10 for tenth in range(1, 10)), 0.98)
_WIDEST_INNER_RANGE = 4


@dataclass(frozen=True)
class Condition:
    """The codes from `start` up to but not including `stop`."""

    start: int
    stop: int
    sql: str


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
    column = '"' + name.replace('"', '""') + '"'
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null):
        return _levels(values, column, excess, min_rows, most)
    # The ranges of many ordered values would multiply into too many candidates in a deep search.
    return _ranges(values, column, min(most, 32 if depth <= 2 else 12))


def _levels(values: pl.Series, column: str, excess: Floats, min_rows: int, most: int) -> Encoded:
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
    conditions = [
        Condition(at, at + 1, f"{column} {'IS NULL' if v is None else f'= {_literal(v)}'}")
        for at, v in enumerate(kept)
    ]
    return Encoded(_run(rows, code, size), size, conditions, levels.height / max(len(kept), 1))


def _ranges(values: pl.Series, column: str, most: int) -> Encoded:
    dtype = values.dtype
    sample = spread_sample(values)
    distinct = sample.unique(maintain_order=True)
    is_few = len(distinct) <= most
    edges = distinct[1:].to_list() if is_few else round_edges(sample, _LEVELS)
    if is_few and dtype == pl.Float32:
        edges = [float(str(np.float32(edge))) for edge in edges]
    is_zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
    # The cast gives UTC, as do the literals; Polars 2.0 has no timestamptz.
    subject = f"{column}::timestamp" if is_zoned else column
    literals = [_literal(edge) for edge in edges]

    # Coding rows with the very SQL that is reported makes each segment select exactly its rows.
    def test(sql: str) -> pl.Expr:
        return pl.sql_expr(sql.replace(column, '"value"', 1))

    bins = len(edges) + 1
    zero = pl.col("value").is_null().cast(pl.UInt8) * 0
    code = sum((test(f"{subject} >= {edge}").cast(pl.UInt8) for edge in literals), zero)
    special = [f"{column} IS NULL"] if values.has_nulls() else []
    has_nan = dtype.is_float() and values.is_nan().any()
    special += [f"{column} = 'NaN'::double"] if has_nan else []
    for at, predicate in enumerate(special, start=bins):
        code = pl.when(test(predicate)).then(at).otherwise(code)

    is_discrete = dtype.is_integer() or dtype == pl.Date
    is_exact = is_few and is_discrete and values.drop_nulls().n_unique() == len(distinct)
    not_nan = [f"{column} <> 'NaN'::double"] if has_nan else []

    def sql(start: int, stop: int) -> str:
        if is_exact and stop - start == 1:
            return f"{column} = {_literal(distinct[start])}"
        lower = [f"{subject} >= {literals[start - 1]}"] if start > 0 else []
        upper = [f"{subject} < {literals[stop - 1]}"] if stop < bins else not_nan
        return " AND ".join([*lower, *upper]) or f"{column} IS NOT NULL"

    conditions = [
        Condition(at, at + 1, predicate) for at, predicate in enumerate(special, start=bins)
    ]
    conditions += [
        Condition(start, stop, sql(start, stop))
        for start in range(bins if len(distinct) else 0)
        for stop in range(start + 1, bins + 1)
        if start == 0 or stop == bins or stop - start <= _WIDEST_INNER_RANGE
    ]
    size = bins + len(special)
    return Encoded(_run(pl.LazyFrame({"value": values}), code, size), size, conditions)


def _run(rows: pl.LazyFrame, code: pl.Expr, size: int) -> NDArray[np.uint32 | np.uint8]:
    dtype = pl.UInt8 if size < 256 else pl.UInt32
    return rows.select(code.cast(dtype)).collect().to_series().to_numpy()


def _literal(value: Any) -> str:
    match value:
        case bool():
            return str(value).upper()
        case str():
            return "'" + value.replace("'", "''") + "'"
        case datetime(tzinfo=None):
            return f"TIMESTAMP '{value}'"
        case datetime():
            return _literal(value.astimezone(UTC).replace(tzinfo=None))
        case date():
            return f"DATE '{value}'"
        case time():
            return f"TIME '{value}'"
        case timedelta():
            return f"{value // timedelta(microseconds=1)} * INTERVAL '1 microsecond'"
    return str(value)
