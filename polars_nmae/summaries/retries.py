"""Telling that two batches hold the same rows, from their keys and statistics alone."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_nmae.core.columns import literal_column
from polars_nmae.engine.segments import ALL_ROWS, PRED, SCORED_ROWS, SIGNED_ERROR
from polars_nmae.engine.stored import BATCH

Shape: TypeAlias = tuple[str, int]
"""A prediction, and a hash of some cells' keys and row counts."""

_LEAST_ROWS = 100
_LEAST_BITS = 16
_ABSOLUTE = "sum_abs_error"


class Print(NamedTuple):
    """Some cells of one batch and prediction: all of them, or those of one date."""

    cells: pl.DataFrame
    """A frame that holds them, among others."""
    batch: int
    pred: str
    date: int | None

    def own(self, keys: Sequence[str]) -> pl.DataFrame:
        found = self.cells.filter(pl.col(BATCH) == self.batch, pl.col(PRED) == self.pred)
        if self.date is not None:
            found = found.filter(_date_hash(found, keys) == self.date)
        return found.sort(_cell_hash(keys))


def fingerprints(cells: pl.DataFrame, keys: Sequence[str]) -> Iterator[tuple[Shape, float, Print]]:
    """Each with its shape, and a number that a retry shares with it.

    That number is rounded, since the last digits of a sum depend on the order of its rows.
    """
    error = pl.col(SIGNED_ERROR).abs() if SIGNED_ERROR in cells.columns else pl.lit(0.0)
    dates = cells.lazy().group_by(BATCH, PRED, _date_hash(cells, keys).alias("batch:date"))
    sums = dates.agg(pl.sum(SCORED_ROWS), shape=(_cell_hash(keys) // 2**32).sum(), size=error.sum())
    of_dates = sums.collect()
    wholes = of_dates.group_by(BATCH, PRED).agg(pl.sum(SCORED_ROWS, "shape", "size"))
    both = pl.concat([wholes, of_dates], how="diagonal").filter(pl.col(SCORED_ROWS) >= _LEAST_ROWS)
    both = both.unique([BATCH, PRED, "shape"], keep="first").sort(BATCH, PRED, "shape")
    rounded = pl.col("size").cast(pl.Float32).fill_nan(-1)
    for batch, pred, date, shape, size in both.select(
        BATCH, PRED, "batch:date", "shape", rounded
    ).rows():
        yield (pred, shape), size, Print(cells, batch, pred, date)


def is_retry(first: Print, second: Print, keys: Sequence[str], alike: int) -> bool:
    """Whether the cells of two batches agree, and in more digits than chance would give.

    `alike` is the number of batches of this shape, any two of which might agree by chance.
    """
    one, other = first.own(keys), second.own(keys)
    names = (n for n, dtype in one.schema.items() if dtype.is_float() and n not in keys)
    shared = [n for n in names if n in other.columns and one[n].count() and other[n].count()]
    if one.height != other.height or not all(
        one[n].is_close(other[n], rel_tol=1e-9, abs_tol=1e-12, nans_equal=True).all()
        for n in shared
    ):
        return False
    sums = {one[n].abs().cast(pl.Float32).sum(): n for n in shared if n.startswith("sum_")}
    has_both_signs = pl.lit(False)
    if {SIGNED_ERROR, _ABSOLUTE} <= {*shared}:
        has_both_signs = pl.col(_ABSOLUTE) > pl.col(SIGNED_ERROR).abs() * (1 + 1e-9)
    bits = (one.select(_bits(name, has_both_signs, shared)).item() for name in sums.values())
    return bool(sum(bits) >= _LEAST_BITS + 2 * math.log2(max(alike - 1, 1)))


def _date_hash(cells: pl.DataFrame, keys: Sequence[str]) -> pl.Expr:
    dates = (key for key in sorted(keys) if cells[key].dtype in (pl.Date, pl.Datetime))
    return pl.struct(BATCH, *map(literal_column, dates)).hash()


def _cell_hash(keys: Sequence[str]) -> pl.Expr:
    return pl.struct(*map(literal_column, sorted(keys)), ALL_ROWS, SCORED_ROWS).hash()


def _bits(name: str, has_both_signs: pl.Expr, names: Sequence[str]) -> pl.Expr:
    """Minus log₂ of the chance that other rows give these sums, which vary by √n times their mean."""
    total, rows = pl.col(name).abs(), pl.col(SCORED_ROWS)
    # A signed sum varies as much as the sum of its terms' sizes.
    spread = (
        pl.col(_ABSOLUTE) if name == SIGNED_ERROR and _ABSOLUTE in names else total
    ) / rows.sqrt()
    last_digit = 10.0 ** (total.log10().floor() - _digits(total) + 1)
    bits = (2.5 * spread / last_digit).log(2).clip(0)
    # Rows that are all alike have a mean of few digits, or a mean square that is the square of one.
    mean = total / rows
    is_varied = has_both_signs | (pl.min_horizontal(_digits(mean), _digits(mean.sqrt())) > 6)
    return bits.filter(is_varied & bits.is_finite()).sum()


def _digits(values: pl.Expr) -> pl.Expr:
    """The number of significant ones, up to nine."""
    lacks = (~values.round_sig_figs(count).is_close(values, rel_tol=1e-11) for count in range(1, 9))
    return 1 + pl.sum_horizontal(lacks)
