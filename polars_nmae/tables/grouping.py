"""Keys and subtotals.

Inside a query, user columns go by prefixed names, so that they cannot collide with statistics
or with each other.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, TypeAlias

import polars as pl

from polars_nmae.core.errors import require, require_distinct, unknown

Subtotals: TypeAlias = Literal["rollup", "cube"] | Sequence[str | Sequence[str]] | None

PRED = "pred"
GROUPING = "grouping"
MAX_CUBE_KEYS = 8


def key_column(name: str) -> str:
    return f"key:{name}"


def unit_column(name: str) -> str:
    """The column of a key given as `sum_to`, `average_over` or `cluster`."""
    return f"unit:{name}"


def aggregate(frame: pl.LazyFrame, by: Sequence[str], exprs: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    named = [expr.alias(name) for name, expr in exprs.items()]
    return frame.group_by(by).agg(named) if by else frame.select(named)


@dataclass(frozen=True)
class Grouping:
    keys: tuple[str, ...]
    sets: tuple[tuple[str, ...], ...] | None = None
    """The keys of each level of the table, coarsest first; None without subtotals."""
    spread: bool = False
    """Whether the frame at hand already holds each level's own rows."""

    @classmethod
    def of(cls, names: Iterable[str], subtotals: Subtotals) -> "Grouping":
        keys = tuple(names)
        if subtotals is None:
            return cls(keys)
        sets = sorted(
            dict.fromkeys(_key_sets(keys, subtotals)),
            key=lambda level: (len(level), [keys.index(key) for key in level]),
        )
        require_distinct("levels", map(level_label, sets), "rename the key with .alias()")
        return cls(keys, tuple(sets))

    @property
    def key_columns(self) -> list[str]:
        return [key_column(key) for key in self.keys]

    @property
    def columns(self) -> list[str]:
        """What tells the table's segments apart, in sort order."""
        return self.key_columns if self.sets is None else [GROUPING, *self.key_columns]

    @property
    def finest_columns(self) -> list[str]:
        return self.columns if self.spread else self.key_columns

    def aggregate(
        self, rows: pl.LazyFrame, units: Sequence[str], exprs: Mapping[str, pl.Expr]
    ) -> pl.LazyFrame:
        """Aggregate the rows anew for each level and, within it, each value of `units`."""
        if self.sets is None or self.spread:
            return aggregate(rows, [*self.columns, *units], exprs)
        rows = rows.cache()
        tables = [aggregate(rows, [*map(key_column, level), *units], exprs) for level in self.sets]
        return self._stacked(tables, rows)

    def merge(
        self,
        cells: pl.LazyFrame,
        units: Sequence[str],
        merges: Mapping[str, pl.Expr],
        *,
        is_grouped: bool = True,
        sort: bool = False,
    ) -> pl.LazyFrame:
        """Like `aggregate`, but each level comes from the nearest finer one.

        Cells that `is_grouped` serve as the finest level as they are, so they must be in order
        already if `sort` is to order the whole.
        """

        def merged(finer: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
            table = aggregate(finer, [*columns, *units], merges)
            return table.sort(*columns, *units, nulls_last=True) if sort else table

        if self.sets is None or self.spread:
            return cells if is_grouped else merged(cells, self.columns)
        if not is_grouped:
            cells = merged(cells, self.key_columns)
        # Without caches, a filter on the result would be pushed into a scan for each level.
        tables = {self.keys: cells.select(*self.key_columns, *units, *merges).cache()}
        for level in reversed(self.sets):
            nearest = min((finer for finer in tables if set(level) <= set(finer)), key=len)
            if level not in tables:
                tables[level] = merged(tables[nearest], list(map(key_column, level))).cache()
        return self._stacked([tables[level] for level in self.sets], cells)

    def _stacked(self, tables: Sequence[pl.LazyFrame], source: pl.LazyFrame) -> pl.LazyFrame:
        schema, levels = source.collect_schema(), []
        for index, (level, table) in enumerate(zip(self.sets or (), tables, strict=True)):
            dropped = [key_column(key) for key in self.keys if key not in level]
            nulls = [pl.lit(None, schema[column]).alias(column) for column in dropped]
            levels.append(table.with_columns(*nulls, pl.lit(index, pl.Int64).alias(GROUPING)))
        return pl.concat(levels, how="diagonal")

    def present(self, segments: pl.LazyFrame, outputs: Sequence[pl.Expr]) -> pl.LazyFrame:
        """The table that users see: keys, level and prediction, then `outputs`."""
        leading = [pl.col(key_column(key)).alias(key) for key in self.keys]
        if self.sets is not None:
            labels = dict(enumerate(map(level_label, self.sets)))
            leading.append(pl.col(GROUPING).replace_strict(labels, return_dtype=pl.String))
        columns = [*leading, pl.col(PRED).cast(pl.String), *outputs]
        advice = "rename the key with .alias(), or the metric with metrics={'name': metric}"
        require_distinct("output columns", (c.meta.output_name() for c in columns), advice)
        return segments.select(columns)


def level_label(level: Sequence[str]) -> str:
    return ", ".join(level) or "total"


def _key_sets(keys: tuple[str, ...], subtotals: Subtotals) -> list[tuple[str, ...]]:
    sizes = range(len(keys) + 1)
    if subtotals == "rollup":
        return [keys[:size] for size in sizes]
    if subtotals == "cube":
        if len(keys) > MAX_CUBE_KEYS:
            raise ValueError(
                f"a cube takes at most {MAX_CUBE_KEYS} keys, and {len(keys)} would give "
                f"{2 ** len(keys)} levels; list the ones you need, as in subtotals=[['a'], ['b']]"
            )
        return [level for size in sizes for level in combinations(keys, size)]
    is_list = isinstance(subtotals, list | tuple) and len(subtotals) > 0
    require(is_list, "subtotals", subtotals, "None, 'rollup', 'cube' or a list of key lists")
    levels = [[level] if isinstance(level, str) else list(level) for level in subtotals or ()]
    for name in (name for level in levels for name in level):
        require(isinstance(name, str), "a key in subtotals", name, "the name of a key of by=")
        if name not in keys:
            raise ValueError(
                f"subtotals may only use the keys of by=: {unknown('key', name, keys)}"
            )
    return [tuple(key for key in keys if key in level) for level in levels]
