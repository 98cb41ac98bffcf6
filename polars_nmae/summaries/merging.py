"""Stacking the cells of several summaries, so that no row can be counted twice."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_nmae.engine.segments import PRED
from polars_nmae.engine.stored import BATCH
from polars_nmae.inputs.dtypes import stacked
from polars_nmae.inputs.frames import collect
from polars_nmae.inputs.opening import open_data


def stacked_cells(frames: Mapping[str, pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """The mapping's keys say in errors which summary is meant."""
    first = next(iter(frames.values()))
    filled = {name: frame for name, frame in frames.items() if frame.height} or {"": first}
    shared = [name for name in first.columns if all(name in frame for frame in filled.values())]
    # A batch whose key is null throughout may have been given any dtype.
    parts = {name: open_data(_with_untyped_blanks(f, keys)) for name, f in filled.items()}
    try:
        cells = collect(stacked(parts).scan(shared).frame, height=0)
    except TypeError as error:
        raise ValueError(f"the summaries cannot be merged: the key {error}") from None
    cells = cells.with_columns(_storable(cells[key], first[key].dtype) for key in keys)
    _require_distinct_batches(cells, filled, keys)
    return cells


def _with_untyped_blanks(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    blank = [key for key in keys if cells[key].null_count() == cells.height]
    return cells.with_columns(pl.lit(None).alias(key) for key in blank) if blank else cells


def _require_distinct_batches(
    cells: pl.DataFrame, frames: Mapping[str, pl.DataFrame], keys: Sequence[str]
) -> None:
    """Parts of one batch may meet, as long as they share no cell."""
    batches = [batch for frame in frames.values() for batch in frame[BATCH].unique()]
    if len(set(batches)) == len(batches):
        return
    cell = [BATCH, PRED, *keys]
    names = pl.concat(
        pl.repeat(name, f.height, dtype=pl.String, eager=True) for name, f in frames.items()
    )
    cells = cells[cell].with_columns(names.alias("summary:name"))
    owners = cells.group_by(cell, maintain_order=True).agg("summary:name")["summary:name"]
    for one, other, *_ in owners.filter(owners.list.len() > 1).head(1).to_list():
        raise ValueError(
            f"{one} and {other} hold the same rows, which would be counted twice; one is a copy "
            "of the other or was merged from it, so leave one out"
        )


def _storable(key: pl.Series, first: pl.DataType) -> pl.Series:
    if key.dtype == pl.Null:
        return key.cast(first)
    if key.dtype != pl.Int128 or first == pl.Int128:
        return key
    # Other libraries cannot read Int128.
    for dtype in (pl.Int64(), pl.UInt64()):
        if (narrow := key.cast(dtype, strict=False)).count() == key.count():
            return narrow
    raise ValueError(
        f"no 64-bit integer holds every value of the key {key.name!r}; cast it to text"
    )
