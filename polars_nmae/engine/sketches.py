"""Taking sketches from rows, with the bin as one more key."""

from collections.abc import Sequence

import polars as pl

from polars_nmae.core.sketches import VALUES, WEIGHTS, Sketch
from polars_nmae.engine.segments import aggregate


def sketched(rows: pl.LazyFrame, keys: Sequence[str], sketch: Sketch, name: str) -> pl.LazyFrame:
    """A row for each value of the keys, with the sketch of its rows under `name`."""
    scope = sketch.scope
    binned = rows.with_columns(sketch.bin_of(scope.nulled(sketch.values)).alias(VALUES))
    weight = scope.count(None) if scope.weight is None else scope.weight.sum()
    bins = aggregate(binned, [*keys, VALUES], {WEIGHTS: weight.cast(pl.Float64)}).sort(VALUES)
    is_scored, values = pl.col(VALUES).is_not_null(), sketch.value_of(pl.col(VALUES))
    lists = {column: pl.col(column).filter(is_scored).implode() for column in (VALUES, WEIGHTS)}
    cells = aggregate(bins.with_columns(values.alias(VALUES)), keys, lists)
    return cells.select(*keys, pl.struct(VALUES, WEIGHTS).alias(name))
