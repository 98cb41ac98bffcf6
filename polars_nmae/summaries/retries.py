"""Telling that two batches hold the same rows, from their keys and statistics alone."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import polars as pl

from polars_nmae.core.columns import literal_column
from polars_nmae.engine.segments import ALL_ROWS, PRED, SCORED_ROWS
from polars_nmae.engine.stored import BATCH

Shape: TypeAlias = tuple[str, int]
"""A prediction, and a hash of its keys and row counts in one batch."""

_LEAST_ROWS = 100
_LEAST_BITS = 16
_ERROR, _ABSOLUTE = "sum_error", "sum_abs_error"


def fingerprints(cells: pl.DataFrame, keys: Sequence[str]) -> list[tuple[int, Shape, float]]:
    """For each batch and prediction: its shape, and a number that a retry shares with it.

    That number is rounded, since the last digits of a sum depend on the order of its rows.
    """
    size = pl.col(_ERROR).abs() if _ERROR in cells.columns else pl.lit(0.0)
    each = (
        cells.lazy()
        .group_by(BATCH, PRED, maintain_order=True)
        .agg(
            pl.sum(SCORED_ROWS),
            shape=(_cell_hash(keys) // 2**32).sum(),
            size=size.sum().cast(pl.Float32),
        )
    )
    large = each.filter(pl.col(SCORED_ROWS) >= _LEAST_ROWS).drop(SCORED_ROWS).fill_nan(-1)
    return [(batch, (pred, shape), size) for batch, pred, shape, size in large.collect().rows()]


def is_retry(one: pl.DataFrame, other: pl.DataFrame, keys: Sequence[str], alike: int) -> bool:
    """Whether the cells of two batches agree, and in more digits than chance would give.

    `alike` is the number of batches of this shape, any two of which might agree by chance.
    """
    one, other = (cells.sort(_cell_hash(keys)) for cells in (one, other))
    names = (n for n, dtype in one.schema.items() if dtype.is_float() and n not in keys)
    shared = [n for n in names if n in other.columns and one[n].count() and other[n].count()]
    if one.height != other.height or not all(
        one[n].is_close(other[n], rel_tol=1e-9, abs_tol=1e-12, nans_equal=True).all()
        for n in shared
    ):
        return False
    sums = {one[n].abs().cast(pl.Float32).sum(): n for n in shared if n.startswith("sum_")}
    has_both_signs = pl.lit(False)
    if {_ERROR, _ABSOLUTE} <= {*shared}:
        has_both_signs = pl.col(_ABSOLUTE) > pl.col(_ERROR).abs() * (1 + 1e-9)
    bits = (one.select(_bits(name, has_both_signs, shared)).item() for name in sums.values())
    return bool(sum(bits) >= _LEAST_BITS + 2 * math.log2(max(alike - 1, 1)))


def _cell_hash(keys: Sequence[str]) -> pl.Expr:
    return pl.struct(*map(literal_column, sorted(keys)), ALL_ROWS, SCORED_ROWS).hash()


def _bits(name: str, has_both_signs: pl.Expr, names: Sequence[str]) -> pl.Expr:
    """Minus log₂ of the chance that other rows give these sums, which vary by √n times their mean."""
    total, rows = pl.col(name).abs(), pl.col(SCORED_ROWS)
    # A signed sum varies as much as the sum of its terms' sizes.
    spread = (pl.col(_ABSOLUTE) if name == _ERROR and _ABSOLUTE in names else total) / rows.sqrt()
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
