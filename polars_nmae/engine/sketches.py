"""Taking sketches from rows, with the bin as one more key."""

from collections.abc import Sequence

import polars as pl

from polars_nmae.core.sketches import VALUES, WEIGHTS, Sketch
from polars_nmae.engine.segments import aggregate


def sketched(rows: pl.LazyFrame, keys: Sequence[str], sketch: Sketch, name: str) -> pl.LazyFrame:
    """A row for each value of the keys that has scored rows, with their sketch under `name`."""
    scope = sketch.scope
    binned = rows.with_columns(sketch.bin_of(scope.nulled(sketch.values)).alias(VALUES))
    weight = scope.count(None) if scope.weight is None else scope.weight.sum()
    bins = aggregate(binned, [*keys, VALUES], {WEIGHTS: weight.cast(pl.Float64)}).sort(VALUES)
    bins = bins.drop_nulls(VALUES).with_columns(sketch.value_of(pl.col(VALUES)).alias(VALUES))
    cells = aggregate(
        bins, keys, {column: pl.col(column).implode() for column in (VALUES, WEIGHTS)}
    )
    return cells.select(*keys, pl.struct(VALUES, WEIGHTS).alias(name))
