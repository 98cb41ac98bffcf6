"""Metrics of the signed error, which is positive where predictions are too high."""

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.normalizers import Normalized, normalize


class _Signed(Metric):
    direction = "zero"
    carries_nan = True


class Bias(_Signed):
    """Bias: the mean error, positive where predictions are too high on average."""

    equation = "mean(e)"
    source = "utilsforecast `bias`"

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("error", rows.error)


class NBias(Normalized, _Signed):
    """Normalized bias: the mean error as a fraction of a normalizer.

    Null where the normalizer is zero.
    """

    equation = "bias / normalizer"
    source = "defined here"

    def formula(self, rows: Rows) -> pl.Expr:
        return normalize(rows.sum("error", rows.error), rows, self.normalizer)


class TotalError(_Signed):
    """Total error: by how much the predictions overshoot the actuals in all.

    It is also known as the cumulative forecast error.
    """

    equation = "sum(e)"
    source = "utilsforecast `cfe`"

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.sum("error", rows.error)
