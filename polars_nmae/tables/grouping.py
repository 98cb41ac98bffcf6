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
        require_distinct("levels", map(_label, sets), "rename the key with .alias()")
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
        self,
        frame: pl.LazyFrame,
        units: Sequence[str],
        exprs: Mapping[str, pl.Expr],
        *,
        is_finest: bool = False,
    ) -> pl.LazyFrame:
        """Aggregate for each segment of each level and, within it, each value of `units`.

        `is_finest` says that `frame` is already the result for the level with all keys.
        """

        def level_of(columns: Sequence[str]) -> pl.LazyFrame:
            if is_finest and len(columns) == len(self.finest_columns):
                return frame.select(*columns, *units, *exprs)
            return aggregate(frame, [*columns, *units], exprs)

        if self.sets is None or self.spread:
            return level_of(self.columns)
        # Without this, a filter on the result would be pushed into a scan for each level.
        frame, schema, levels = frame.cache(), frame.collect_schema(), []
        for index, level in enumerate(self.sets):
            kept = [key_column(key) for key in level]
            dropped = [pl.lit(None, schema[c]).alias(c) for c in self.key_columns if c not in kept]
            number = pl.lit(index, pl.Int64).alias(GROUPING)
            levels.append(level_of(kept).with_columns(*dropped, number))
        return pl.concat(levels, how="diagonal")

    def present(self, segments: pl.LazyFrame, outputs: Sequence[pl.Expr]) -> pl.LazyFrame:
        """The table that users see: keys, level and prediction, then `outputs`."""
        leading = [pl.col(key_column(key)).alias(key) for key in self.keys]
        if self.sets is not None:
            labels = dict(enumerate(map(_label, self.sets)))
            leading.append(pl.col(GROUPING).replace_strict(labels, return_dtype=pl.String))
        columns = [*leading, pl.col(PRED).cast(pl.String), *outputs]
        advice = "rename the key with .alias(), or the metric with metrics={'name': metric}"
        require_distinct("output columns", (c.meta.output_name() for c in columns), advice)
        return segments.select(columns)


def _label(level: Sequence[str]) -> str:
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
