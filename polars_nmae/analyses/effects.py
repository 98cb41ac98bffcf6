"""Splitting the change of a pooled score into each segment's rate effect and mix effect."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nmae.core.metric import LossMetric
from polars_nmae.core.scoring import Step, Trace
from polars_nmae.core.statistics import Sum, total_weight
from polars_nmae.uncertainty import Estimate, Period


@dataclass(frozen=True)
class Splittable(Estimate):
    """Adds "loss" and "size", whose ratio is the score or its square; null if there are none."""

    @property
    def is_root(self) -> bool:
        return bool(getattr(self.metric, "root", False))

    def steps(self, trace: Trace) -> list[Step]:
        size, loss = trace.denominator, pl.lit(None, pl.Float64)
        if self._is_ratio(trace):
            loss = trace.moved(size.name, pl.lit(1.0)).pow(2 if self.is_root else 1)
            if size.name == total_weight(trace.scope).name:
                # Such as a MAPE with a missed zero, which leaves the total without a score too.
                loss = pl.when(self.column().is_not_null() | (size.column == 0)).then(loss)
        columns = {self.name("loss"): loss, self.name("size"): size.column.cast(pl.Float64)}
        return [*super().steps(trace), columns]

    def _is_ratio(self, trace: Trace) -> bool:
        metric, size = self.metric, trace.denominator
        is_known = metric.is_built_in or getattr(type(metric), "finish", None) is LossMetric.finish
        others = [driver for driver in trace.drivers if driver is not size]
        if not is_known or len(others) != 1 or not isinstance(others[0], Sum):
            return False
        is_divided = size.name in trace.moved("", pl.lit(0)).meta.root_names()
        return is_divided and not (self.is_root and size in trace.drivers)


def effects(old: Period, new: Period, level: Sequence[str], *, is_root: bool) -> Step:
    """Over the segments of one `level`, the two add up to the change of their pooled score."""
    losses, sizes, totals = [], [], []
    for period in (old, new):
        size = period("size").fill_null(0)
        total = size.sum().over(level)
        losses.append(period("loss").fill_null(0))
        sizes.append(size * total.sign())  # a normalizer counts by its absolute value
        totals.append(total.abs())
    pooled = [loss.sum().over(level) / total for loss, total in zip(losses, totals, strict=True)]
    shares = [size / total for size, total in zip(sizes, totals, strict=True)]
    rates = [loss / size for loss, size in zip(losses, sizes, strict=True)]
    contribution = losses[1] / totals[1] - losses[0] / totals[0]
    whole = contribution - (pooled[0] + pooled[1]) / 2 * (shares[1] - shares[0])
    # A segment that is new, gone or has no volume has no rate to compare.
    has_rates = old("score").is_not_null() & new("score").is_not_null()
    rate = (
        pl.when(has_rates).then((shares[0] + shares[1]) / 2 * (rates[1] - rates[0])).otherwise(0.0)
    )
    roots = pooled[0].sqrt() + pooled[1].sqrt()
    scale = pl.when(roots > 0).then(roots).otherwise(1.0) if is_root else pl.lit(1.0)
    lacks_loss = pl.any_horizontal(
        p("size").is_not_null() & p("loss").is_null() for p in (old, new)
    )
    is_defined = ~lacks_loss.any().over(level) & (totals[0] != 0) & (totals[1] != 0)
    return {
        "rate_effect": pl.when(is_defined).then(rate / scale),
        "mix_effect": pl.when(is_defined).then((whole - rate) / scale),
    }
