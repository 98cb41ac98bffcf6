"""The size of what is scored, to show beside a score."""

import polars as pl

from polars_nmae.core.metric import Metric
from polars_nmae.core.rows import Rows


class MeanActual(Metric):
    """Mean actual: the volume behind a score, on the rows that are scored."""

    equation = "mean(y)"
    source = "defined here"
    direction = "none"

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("actual", rows.actual)


class MeanPred(Metric):
    """Mean prediction: beside the mean actual, per bin of the prediction, a calibration curve."""

    equation = "mean(p)"
    source = "defined here"
    direction = "none"

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.mean("pred", rows.pred)
