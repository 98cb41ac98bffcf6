"""`Expr.metrics`: one typed method for each metric."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import polars as pl

from polars_nmae import metrics
from polars_nmae.core.columns import Input, to_expr
from polars_nmae.core.expression import metric_expression
from polars_nmae.core.metric import Metric
from polars_nmae.metrics.normalizers import Normalizer
from polars_nmae.metrics.percentage import Zeros
from polars_nmae.metrics.scaled import MASE_SCALE, MSSE_SCALE

Pred: TypeAlias = Input | Sequence[str]
Weight: TypeAlias = Input | None


class MetricsNamespace:
    """Scores predictions of the expression that it is called on.

    Each method returns a Float64 aggregation named `<pred>_<label>`. A prediction or a weight is
    a column name, an expression or a number, and the prediction may select several columns.
    """

    def __init__(self, actual: pl.Expr) -> None:
        self._actual = actual

    def score(self, metric: Metric, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Score with any `Metric`, built in or your own.

        Examples
        --------
        >>> frame = pl.DataFrame({"y": [1, 3], "a": [2, 3], "b": [1, 7]})
        >>> frame.select(pn.actual("y").score(pn.MAE(), pl.exclude("y"))).to_dicts()
        [{'a_mae': 0.5, 'b_mae': 2.0}]
        """
        return metric_expression(metric, self._actual, pred, weight)

    def mae(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Mean absolute error."""
        return self.score(metrics.MAE(), pred, weight=weight)

    def nmae(
        self, pred: Pred, *, normalizer: Normalizer = "mean", weight: Weight = None
    ) -> pl.Expr:
        """Normalized mean absolute error.

        Parameters
        ----------
        pred
            The prediction; a selector gives one output column for each.
        normalizer
            What MAE is divided by: the actuals' "mean", "mean_abs", "range", "std", "iqr",
            "median" or "max", a positive number, or `pl.col(name)` for that column's mean.
        weight
            Row weights, which weigh the normalizer too.

        Examples
        --------
        >>> frame = pl.DataFrame({"y": [10, 20, 90], "pred": [12, 16, None]})
        >>> y = pl.col("y").metrics
        >>> frame.select(y.nmae("pred"), y.nmae("pred", normalizer="range"))
        shape: (1, 2)
        ┌───────────┬─────────────────┐
        │ pred_nmae ┆ pred_nmae_range │
        │ ---       ┆ ---             │
        │ f64       ┆ f64             │
        ╞═══════════╪═════════════════╡
        │ 0.2       ┆ 0.3             │
        └───────────┴─────────────────┘
        """
        return self.score(metrics.NMAE(normalizer=normalizer), pred, weight=weight)

    def wape(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Sum of absolute errors over the sum of absolute actuals."""
        return self.score(metrics.WAPE(), pred, weight=weight)

    def medae(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Median absolute error."""
        return self.score(metrics.MedAE(), pred, weight=weight)

    def max_error(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Largest absolute error."""
        return self.score(metrics.MaxError(), pred, weight=weight)

    def error_quantile(self, pred: Pred, *, quantile: float, weight: Weight = None) -> pl.Expr:
        """A quantile of the absolute errors. Only the median takes a weight."""
        return self.score(metrics.ErrorQuantile(quantile=quantile), pred, weight=weight)

    def within(
        self, pred: Pred, *, tolerance: float, relative: bool = False, weight: Weight = None
    ) -> pl.Expr:
        """Share of rows off by at most `tolerance`, or if `relative` by that share of |actual|."""
        return self.score(
            metrics.Within(tolerance=tolerance, relative=relative), pred, weight=weight
        )

    def mse(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Mean squared error."""
        return self.score(metrics.MSE(), pred, weight=weight)

    def rmse(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Root mean squared error."""
        return self.score(metrics.RMSE(), pred, weight=weight)

    def nrmse(
        self, pred: Pred, *, normalizer: Normalizer = "mean", weight: Weight = None
    ) -> pl.Expr:
        """RMSE over a normalizer; see `nmae` for the choices."""
        return self.score(metrics.NRMSE(normalizer=normalizer), pred, weight=weight)

    def r2(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Coefficient of determination, also known as Nash-Sutcliffe efficiency."""
        return self.score(metrics.R2(), pred, weight=weight)

    def explained_variance(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """One minus the variance of the errors over that of the actuals."""
        return self.score(metrics.ExplainedVariance(), pred, weight=weight)

    def msle(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Mean squared error of log(1 + value); NaN if a value is negative."""
        return self.score(metrics.MSLE(), pred, weight=weight)

    def rmsle(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Square root of `msle`."""
        return self.score(metrics.RMSLE(), pred, weight=weight)

    def huber(self, pred: Pred, *, delta: float = 1.0, weight: Weight = None) -> pl.Expr:
        """Mean Huber loss: squared up to `delta`, linear beyond it."""
        return self.score(metrics.Huber(delta=delta), pred, weight=weight)

    def log_cosh(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Mean of log(cosh(error))."""
        return self.score(metrics.LogCosh(), pred, weight=weight)

    def bias(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Mean of prediction minus actual."""
        return self.score(metrics.Bias(), pred, weight=weight)

    def nbias(
        self, pred: Pred, *, normalizer: Normalizer = "mean", weight: Weight = None
    ) -> pl.Expr:
        """Bias over a normalizer; see `nmae` for the choices."""
        return self.score(metrics.NBias(normalizer=normalizer), pred, weight=weight)

    def total_error(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Sum of prediction minus actual, also known as cumulative forecast error."""
        return self.score(metrics.TotalError(), pred, weight=weight)

    def mape(self, pred: Pred, *, zeros: Zeros = "null", weight: Weight = None) -> pl.Expr:
        """Mean of |error| / |actual|; null if a zero actual is missed, unless `zeros="skip"`."""
        return self.score(metrics.MAPE(zeros=zeros), pred, weight=weight)

    def mdape(self, pred: Pred, *, zeros: Zeros = "null", weight: Weight = None) -> pl.Expr:
        """Median of |error| / |actual|; zero actuals as in `mape`."""
        return self.score(metrics.MdAPE(zeros=zeros), pred, weight=weight)

    def mpe(self, pred: Pred, *, zeros: Zeros = "null", weight: Weight = None) -> pl.Expr:
        """Mean of error / |actual|; zero actuals as in `mape`."""
        return self.score(metrics.MPE(zeros=zeros), pred, weight=weight)

    def smape(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Symmetric MAPE, from 0 to 2."""
        return self.score(metrics.SMAPE(), pred, weight=weight)

    def maape(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Mean of arctan(|error| / |actual|), from 0 to π/2."""
        return self.score(metrics.MAAPE(), pred, weight=weight)

    def mase(self, pred: Pred, *, scale: Input = MASE_SCALE, weight: Weight = None) -> pl.Expr:
        """Mean of |error| / scale. `History.scales` gives the default column."""
        return self.score(metrics.MASE(scale=scale), pred, weight=weight)

    def msse(self, pred: Pred, *, scale: Input = MSSE_SCALE, weight: Weight = None) -> pl.Expr:
        """Mean of error² / scale. `History.scales` gives the default column."""
        return self.score(metrics.MSSE(scale=scale), pred, weight=weight)

    def rmsse(self, pred: Pred, *, scale: Input = MSSE_SCALE, weight: Weight = None) -> pl.Expr:
        """Square root of `msse`."""
        return self.score(metrics.RMSSE(scale=scale), pred, weight=weight)

    def rmae(self, pred: Pred, *, baseline: Input, weight: Weight = None) -> pl.Expr:
        """MAE over the MAE of `baseline`, on the rows that both have."""
        return self.score(metrics.RMAE(baseline=baseline), pred, weight=weight)

    def pearson(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Pearson correlation of actual and prediction."""
        return self.score(metrics.Pearson(), pred, weight=weight)

    def spearman(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Spearman rank correlation. It refuses a weight."""
        return self.score(metrics.Spearman(), pred, weight=weight)

    def ccc(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Lin's concordance correlation coefficient."""
        return self.score(metrics.CCC(), pred, weight=weight)

    def kge(self, pred: Pred, *, weight: Weight = None) -> pl.Expr:
        """Kling-Gupta efficiency, in its 2009 form."""
        return self.score(metrics.KGE(), pred, weight=weight)

    def tweedie_deviance(self, pred: Pred, *, power: float, weight: Weight = None) -> pl.Expr:
        """Mean Tweedie deviance; `power` 1 is Poisson and 2 is gamma."""
        return self.score(metrics.TweedieDeviance(power=power), pred, weight=weight)

    def pinball(self, pred: Pred, *, quantile: float, weight: Weight = None) -> pl.Expr:
        """Mean pinball loss of `pred` as the forecast of `quantile`."""
        return self.score(metrics.Pinball(quantile=quantile), pred, weight=weight)

    def coverage(self, lower: Input, upper: Input, *, weight: Weight = None) -> pl.Expr:
        """Share of actuals from `lower` to `upper`, ends included. Named after `lower`."""
        return self.score(metrics.Coverage(lower, upper), lower, weight=weight)

    def interval_width(self, lower: Input, upper: Input, *, weight: Weight = None) -> pl.Expr:
        """Mean of `upper` minus `lower`. Named after `lower`."""
        return self.score(metrics.IntervalWidth(lower, upper), lower, weight=weight)

    def interval_score(
        self, lower: Input, upper: Input, *, level: float, weight: Weight = None
    ) -> pl.Expr:
        """Winkler score of an interval meant to hold `level` of the rows. Named after `lower`."""
        return self.score(metrics.IntervalScore(lower, upper, level=level), lower, weight=weight)

    def crps(self, quantiles: Mapping[float, Input], *, weight: Weight = None) -> pl.Expr:
        """CRPS from a mapping of quantile to column. Named after the lowest quantile's column."""
        return self.score(metrics.CRPS(quantiles), quantiles[min(quantiles)], weight=weight)

    def scaled_crps(self, quantiles: Mapping[float, Input], *, weight: Weight = None) -> pl.Expr:
        """`crps` over the mean absolute actual."""
        return self.score(metrics.ScaledCRPS(quantiles), quantiles[min(quantiles)], weight=weight)


pl.api.register_expr_namespace("metrics")(MetricsNamespace)


def actual(values: str | pl.Expr) -> MetricsNamespace:
    """The same as `pl.col(values).metrics`, in a form that type checkers can follow.

    It also keeps working when another package has registered `Expr.metrics`.
    """
    return MetricsNamespace(to_expr(values, "actual"))
