"""What some batches of a summary lack: a model, or the statistics of a metric.

A model that was left out of a batch has no cell there. The other models tell how many rows that is,
which count as its missing predictions.
"""

from collections.abc import Sequence

import polars as pl

from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, PRED, SCORED_ROWS, key_column
from polars_nmae.engine.stored import BATCH, LACKING

_ROWS, _ACTUALS = "gap:rows", "gap:actuals"


def with_gaps(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Adds a cell without a batch wherever a model has fewer rows, or actuals, than another."""
    if _has_every_model_in_every_batch(cells):
        return cells
    columns = {key: key_column(key) for key in keys}
    counts = {_ROWS: pl.col(ALL_ROWS), _ACTUALS: pl.col(ALL_ROWS) - pl.col(NO_ACTUAL)}
    cell = [*columns.values(), PRED]
    own = cells.rename(columns).group_by(cell).agg(**{n: c.sum() for n, c in counts.items()})
    most = own.group_by(cell[:-1] or pl.lit(0)).agg(pl.max(*counts))
    grid = most.join(own.select(pl.col(PRED).unique()), how="cross")
    both = grid.join(own, cell, "left", suffix=":own", nulls_equal=True)
    rows, actuals = (pl.col(name) - pl.col(f"{name}:own").fill_null(0) for name in counts)
    gaps = both.filter((rows > 0) | (actuals > 0)).select(
        *cell, rows.alias(ALL_ROWS), (rows - actuals).alias(NO_ACTUAL)
    )
    gaps = gaps.rename({column: key for key, column in columns.items()})
    others = (
        pl.Series(name, [0 if dtype.is_integer() and name != BATCH else None], dtype)
        for name, dtype in cells.schema.items()
        if name not in gaps
    )
    gaps = gaps.hstack([column.new_from_index(0, gaps.height) for column in others])
    return cells.vstack(gaps[cells.columns])


def with_lacking(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Adds, for each statistic that some batches did not store, the count of their scored rows."""
    scored, columns = pl.col(SCORED_ROWS), {}
    for name in (c.name for c in cells if c.has_nulls() and c.name not in {*keys, BATCH}):
        # An extreme is also null where its own scope, named in brackets, has no rows.
        own = SCORED_ROWS + "".join(name.partition("[")[1:])
        has_rows = pl.col(own if own in cells.columns else SCORED_ROWS).ne_missing(0)
        if (
            lacking := cells.select(scored * (pl.col(name).is_null() & has_rows)).to_series()
        ).sum():
            columns[LACKING + name] = pl.lit(lacking)
        if name == own:
            columns[name] = pl.col(name).fill_null(scored)
    return cells.with_columns(**columns) if columns else cells


def _has_every_model_in_every_batch(cells: pl.DataFrame) -> bool:
    each = cells.group_by(BATCH, PRED).agg(pl.sum(ALL_ROWS))
    batches = each[BATCH].n_unique()
    is_full = each.height == batches * each[PRED].n_unique()
    return is_full and (each.is_empty() or each.n_unique([BATCH, ALL_ROWS]) == batches)
