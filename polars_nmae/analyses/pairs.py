"""A metric seen for two predictions at once, on the rows that both have."""

from collections.abc import Mapping

import polars as pl

from polars_nmae.core.metric import LossMetric, Metric, Wrapper
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Score
from polars_nmae.engine import BASELINE, Bound
from polars_nmae.metrics.catalogue import METRICS
from polars_nmae.uncertainty import PairedTest


def loss_metric(bound: Bound, caller: str) -> LossMetric:
    [metric] = bound.metrics.values()
    if not isinstance(metric, LossMetric):
        losses = ", ".join(name for name, cls in METRICS.items() if issubclass(cls, LossMetric))
        raise ValueError(
            f"{caller} cannot use {metric.label}, which is not built on a loss per row; "
            f"use one of {losses}"
        )
    if metric.direction != "lower":
        raise ValueError(f"{caller} takes a lower loss as better, but {metric.label} does not")
    return metric


class _OfPair(Wrapper):
    metric: LossMetric

    def of_baseline(self, rows: Rows) -> Rows:
        inputs = rows.scope.inputs.items()
        theirs = {r.removeprefix(BASELINE): v for r, v in inputs if r.startswith(BASELINE)}
        return rows.with_inputs(BASELINE, theirs)

    def where_both_are_defined(self, rows: Rows, value: pl.Expr) -> pl.Expr:
        ours, theirs = self.metric.formula(rows), self.metric.formula(self.of_baseline(rows))
        return rows.undefined_if(ours.is_null() | theirs.is_null(), value)


class OurScore(_OfPair):
    def formula(self, rows: Rows) -> pl.Expr:
        return self.where_both_are_defined(rows, self.metric.formula(rows))


class BaselineScore(_OfPair):
    def formula(self, rows: Rows) -> pl.Expr:
        return self.where_both_are_defined(rows, self.metric.formula(self.of_baseline(rows)))


class Difference(_OfPair):
    bounds = Metric.bounds
    is_mean_loss = False

    def formula(self, rows: Rows) -> pl.Expr:
        metric, theirs = self.metric, self.of_baseline(rows)
        (name, our_loss), (_, their_loss) = metric.loss(rows), metric.loss(theirs)
        extra_loss = rows.gap(name, our_loss, theirs, their_loss)
        if not rows.smooth:
            return self.where_both_are_defined(rows, metric.formula(rows) - metric.formula(theirs))
        # The same value, from statistics whose variances do not cancel for similar models.
        their_total = theirs.sum(name, their_loss)
        # An extreme has no variance, but as a normalizer it cannot turn the sign either.
        metric.formula(rows)
        rows.findings.held.update(s.name for s in rows.findings.statistics if not s.has_terms)
        if not metric.is_built_in:
            return metric.finish(their_total + extra_loss, rows) - metric.finish(their_total, rows)
        if not metric.root:
            return metric.finish(extra_loss, rows)
        # √a − √b = (a − b) / (√a + √b), which makes the test of RMSE that of MSE.
        roots = rows.held(rows.sum(name, our_loss).sqrt() + their_total.sqrt())
        return metric.finish(pl.lit(1.0), rows) * extra_loss / roots


def pair_table(
    bound: Bound, pairs: Mapping[str, tuple[str, str]], metric: LossMetric, confidence: float
) -> tuple[pl.LazyFrame, Score, Score, PairedTest]:
    """The table of the named pairs, and the scores that read it: ours, theirs and the test."""
    ours = Score("ours", OurScore(metric=metric))
    theirs = Score("theirs", BaselineScore(metric=metric))
    test = PairedTest("difference", Difference(metric=metric), confidence, bound.units)
    return bound.paired(pairs).scores([ours, theirs, test]), ours, theirs, test
