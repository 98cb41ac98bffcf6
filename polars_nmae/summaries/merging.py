"""Stacking the cells of several summaries, so that no row can be counted twice."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_nmae.engine.segments import PRED
from polars_nmae.engine.stored import BATCH
from polars_nmae.inputs import common_dtype


def stacked_cells(frames: Mapping[str, pl.DataFrame], keys: Sequence[str]) -> pl.DataFrame:
    """The mapping's keys say in errors which summary is meant."""
    first = next(iter(frames.values()))
    filled = {name: frame for name, frame in frames.items() if frame.height} or {"": first}
    casts = [pl.selectors.by_name(key).cast(_shared_dtype(key, filled)) for key in keys]
    shared = [name for name in first.columns if all(name in frame for frame in filled.values())]
    alike = {name: f[shared].with_columns(casts) for name, f in filled.items()}
    _require_distinct_batches(alike, keys)
    return pl.concat(alike.values())


def _require_distinct_batches(frames: Mapping[str, pl.DataFrame], keys: Sequence[str]) -> None:
    """Parts of one batch may meet, as long as they share no cell."""
    batches = [batch for frame in frames.values() for batch in frame[BATCH].unique()]
    if len(set(batches)) == len(batches):
        return
    cell = [BATCH, PRED, *keys]
    cells = pl.concat(
        frame[cell].with_columns(pl.lit(name).alias("summary:name"))
        for name, frame in frames.items()
    )
    owners = cells.group_by(cell, maintain_order=True).agg("summary:name")["summary:name"]
    for one, other, *_ in owners.filter(owners.list.len() > 1).head(1).to_list():
        raise ValueError(
            f"{one} and {other} hold the same rows, which would be counted twice; one is a copy "
            "of the other or was merged from it, so leave one out"
        )


def _shared_dtype(key: str, frames: Mapping[str, pl.DataFrame]) -> pl.DataType:
    # A batch whose key is null throughout may have been given any dtype.
    typed = {name: f[key] for name, f in frames.items() if f[key].null_count() < f.height}
    (first_name, first), *others = (typed or {name: f[key] for name, f in frames.items()}).items()
    shared = first.dtype
    for name, values in others:
        try:
            shared = common_dtype(key, shared, values.dtype, (first_name, name))
        except TypeError:
            raise ValueError(
                f"{name} cannot be merged with {first_name}: "
                f"its key {key!r} is {values.dtype} against {first.dtype}"
            ) from None
    if shared != pl.Int128 or first.dtype == pl.Int128:
        return shared
    # Other libraries cannot read Int128.
    for dtype in (pl.Int64(), pl.UInt64()):
        if all(v.cast(dtype, strict=False).count() == v.count() for v in typed.values()):
            return dtype
    raise ValueError(f"no 64-bit integer holds every value of the key {key!r}; cast it to text")
