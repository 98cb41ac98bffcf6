"""The scores of each level of segments, with intervals where those come cheap."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl

from polars_nmae.analyses.evaluation import evaluation_table
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.segments import GROUPING, level_label
from polars_nmae.reporting.bins import count_distinct
from polars_nmae.uncertainty import BLOCKS

Levels: TypeAlias = dict[tuple[str, ...], pl.DataFrame]
"""`evaluate`'s table for each set of keys."""

# An interval takes a cell for each segment, model and unit.
MOST_CELLS = 1_500_000


def table_of(bound: Bound, confidence: float | None = None) -> pl.DataFrame:
    return bound.collect(evaluation_table(replace(bound, ci=confidence)))


def column_of(bound: Bound, name: str) -> pl.Series:
    return bound.collect(bound.source.frame.select(name)).to_series()


def levels_of(bound: Bound, levels: Sequence[Sequence[str]], ci: float | None = None) -> Levels:
    keys = [key for key in bound.segments.keys if any(key in level for level in levels)]
    parts = table_of(bound.by(keys, levels), ci).partition_by(GROUPING, as_dict=True)
    return {
        tuple(level): _without(parts[level_label(level),], {*keys, GROUPING} - {*level})
        for level in levels
    }


def _without(table: pl.DataFrame, names: set[str]) -> pl.DataFrame:
    return pl.DataFrame([column for column in table if column.name not in names])


def with_intervals(levels: Levels, bound: Bound, rows: int, confidence: float) -> Levels:
    """With the ends of the interval of the only metric of `bound`, where the cells are few."""
    [lead] = bound.metrics
    units = math.prod(count_distinct(column_of(bound, name)) for name in bound.units.columns)
    units *= BLOCKS if bound.checks_blocks else 1
    found: Levels = {}
    for keys in sorted(levels, key=len, reverse=True):
        cells = min(levels[keys].height * units, rows * len(bound.preds))
        if keys not in found and cells <= MOST_CELLS:
            coarser = [other for other in levels if other not in found and set(other) <= set(keys)]
            found |= levels_of(bound, coarser, confidence)
    ends = {keys: [table[f"{lead}_low"], table[f"{lead}_high"]] for keys, table in found.items()}
    return {keys: table.hstack(ends.get(keys, [])) for keys, table in levels.items()}
