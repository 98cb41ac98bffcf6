"""Taking sketches from rows, with the bin as one more key."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from polars_nmae.core.sketches import VALUES, WEIGHTS, Sketch
from polars_nmae.engine.segments import aggregate, beside
from polars_nmae.inputs.frames import collect, may_be_stream


def cells_with_sketches(
    rows: pl.LazyFrame,
    keys: Sequence[str],
    sketches: Mapping[str, Sketch],
    aggregations: Mapping[str, pl.Expr],
    merges: Mapping[str, pl.Expr],
) -> pl.LazyFrame:
    """A row for each value of the keys. `merges` join parts of the other `aggregations`."""
    if len(sketches) == 1:
        [(name, sketch)] = sketches.items()
        return _sketched(rows, keys, name, sketch, aggregations, merges)
    # Polars holds all rows for the second of two groupings in one query, so each gets its own scan.
    rows = rows.cache() if (is_stream := may_be_stream(rows)) else rows
    cells = aggregate(rows, keys, aggregations)
    for name, sketch in sketches.items():
        own = _sketched(rows, keys, name, sketch, {}, {})
        own = own if is_stream else pl.defer(partial(collect, own), schema=own.collect_schema())
        cells = beside(cells, own, keys)
    return cells


def _sketched(
    rows: pl.LazyFrame,
    keys: Sequence[str],
    name: str,
    sketch: Sketch,
    aggregations: Mapping[str, pl.Expr],
    merges: Mapping[str, pl.Expr],
) -> pl.LazyFrame:
    scope, values = sketch.scope, pl.col(VALUES)
    binned = rows.with_columns(sketch.row_bins().alias(VALUES))
    weight = scope.count(None) if scope.weight is None else scope.weight.sum()
    bins = aggregate(binned, [*keys, VALUES], {**aggregations, WEIGHTS: weight}).sort(VALUES)
    bins = bins.with_columns(
        sketch.value_of(values).alias(VALUES), pl.col(WEIGHTS).cast(pl.Float64)
    )
    lists = {n: pl.col(n).filter(values.is_not_null()).implode() for n in (VALUES, WEIGHTS)}
    cells = aggregate(bins, keys, {n: merges[n] for n in aggregations} | lists)
    return cells.select(*keys, *aggregations, pl.struct(VALUES, WEIGHTS).alias(name))
