"""Metrics that set the error against a benchmark's."""

import polars as pl

from polars_nmae.core.algebra import squared
from polars_nmae.core.columns import Input
from polars_nmae.core.metric import ErrorLoss, column
from polars_nmae.core.rows import Rows
from polars_nmae.metrics.absolute import MAE

MASE_SCALE = "mase_scale"
MSSE_SCALE = "msse_scale"


class Scaled(ErrorLoss):
    def skips(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "zero_scale", rows["scale"] == 0


class MASE(Scaled):
    """Mean absolute scaled error: below 1 beats the seasonal naive forecast on past data.

    Rows whose scale is zero or null are left out.
    """

    equation = "mean(|e| / scale)"
    source = "the M4 competition"
    scale: Input = column(default=MASE_SCALE, kw_only=True)
    """The mean absolute seasonal change of each row's series. `History` supplies the default."""

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "scaled_abs_error", (rows.error / rows["scale"]).abs()


class MSSE(Scaled):
    """Mean squared scaled error: squared error against the seasonal naive forecast's.

    Rows whose scale is zero or null are left out.
    """

    equation = "mean(e² / scale)"
    source = "utilsforecast `msse`"
    scale: Input = column(default=MSSE_SCALE, kw_only=True)
    """The mean squared seasonal change of each row's series. `History` supplies the default."""

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return "scaled_squared_error", squared(rows.error) / rows["scale"].abs()


class RMSSE(MSSE):
    """Root mean squared scaled error: below 1 beats the seasonal naive forecast on past data.

    Rows whose scale is zero or null are left out.
    """

    equation = "√msse"
    source = "utilsforecast `rmsse`"
    root = True


class RMAE(MAE):
    """Relative MAE: the mean absolute error over a baseline's; below 1 beats the baseline.

    Null where the baseline makes no error.
    """

    equation = "mae / mae of the baseline"
    source = "utilsforecast `rmae`"
    inputs_add_up = True
    baseline: Input = column(kw_only=True)
    """The prediction to beat. Only rows that have both predictions are scored."""

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        baseline_loss = (rows["baseline"] - rows.actual).abs()
        return rows.per(total_loss, "abs_baseline_error", baseline_loss, signed=False)
