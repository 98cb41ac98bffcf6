"""A metric seen for a prediction and a baseline at once, on the rows that both have."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_nmae.core.columns import Input, for_prediction, is_template, to_expr
from polars_nmae.core.errors import fail_if
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Statistic, Sum, scored_count, total_weight
from polars_nmae.tables.intervals import Estimate

_THEIRS = "baseline:"


class Paired(Metric):
    metric: LossMetric
    baseline: Input
    view: Literal["score", "baseline_score", "difference", "loss_difference"]

    @property
    def label(self) -> str:
        return self.metric.label

    @property
    def carries_nan(self) -> bool:  # type: ignore[override]
        return self.metric.carries_nan

    @property
    def is_summable(self) -> bool:
        return self.metric.is_summable

    def inputs(self) -> dict[str, Input]:
        ours = self.metric.inputs()
        name = to_expr(self.baseline, "baseline").meta.output_name()
        theirs = {role: for_prediction(v, name) for role, v in ours.items() if is_template(v)}
        return ours | {_THEIRS + role: v for role, v in {"pred": self.baseline, **theirs}.items()}

    def skips(self, rows: Rows) -> tuple[str, pl.Expr] | None:
        return self.metric.skips(rows)

    def formula(self, rows: Rows) -> pl.Expr:
        metric = self.metric
        swapped = {r.removeprefix(_THEIRS): rows[r] for r in self.inputs() if r.startswith(_THEIRS)}
        theirs = rows.with_inputs(_THEIRS, swapped)
        name, their_loss = metric.loss(theirs)
        extra_loss = rows.sum(f"extra_{name}", metric.loss(rows)[1] - their_loss)
        score, baseline_score = metric.formula(rows), metric.formula(theirs)
        difference = score - baseline_score
        if rows.smooth:
            # The same value, from statistics whose variances do not cancel for similar models.
            their_total = theirs.sum(name, their_loss)
            our_total = (
                (their_total + extra_loss).clip(0) if metric.root else their_total + extra_loss
            )
            difference = metric.finish(our_total, rows) - metric.finish(their_total, rows)
        value = {
            "score": score,
            "baseline_score": baseline_score,
            "difference": difference,
            "loss_difference": extra_loss / rows.weight(),
        }[self.view]
        return rows.undefined_if(score.is_null() | baseline_score.is_null(), value)


@dataclass(frozen=True)
class PairedTest(Estimate):
    """A mean difference with its standard error, and the column "wins": how often it is below 0."""

    one_row_per_time: str | None = None
    """The name of a time column that must not repeat within a segment."""

    def statistics(self, trace: Trace) -> Iterable[Statistic]:
        yield from super().statistics(trace)
        yield self._wins(trace)

    def steps(self, trace: Trace) -> list[dict[str, pl.Expr]]:
        wins = self._wins(trace).column
        rate = wins if self.units.cluster else wins / total_weight(trace.scope).column
        score = self.column()
        rate = pl.when(score.is_nan()).then(score).when(score.is_not_null()).then(rate)
        return [*super().steps(trace), {self.name("wins"): rate}]

    def _wins(self, trace: Trace) -> Statistic:
        [difference] = trace.drivers
        assert isinstance(difference, Sum)
        if self.units.cluster:
            return _ClusterWins(trace.scope, "wins", difference, self.one_row_per_time)
        return Sum(trace.scope, "wins", _win(difference.values))


def _win(difference: pl.Expr) -> pl.Expr:
    return (1 - difference.sign()) / 2


@dataclass(frozen=True, eq=False)
class _ClusterWins(Statistic):
    """The share of clusters won, each counting with its mean row weight."""

    difference: Sum
    one_row_per_time: str | None

    @property
    def in_cells(self) -> bool:
        return False

    def merge_clusters(self) -> pl.Expr:
        rows = scored_count(self.scope).column
        weight = pl.when(rows > 0).then(total_weight(self.scope).column / rows)
        rate = (weight * _win(self.difference.column)).sum() / weight.sum()
        if self.one_row_per_time is None:
            return rate
        message = (
            f"time={self.one_row_per_time!r} repeats within a segment; pass cluster= with the key "
            f"of a series, or cluster={self.one_row_per_time!r} to pool the rows of each time"
        )
        return fail_if(rows.max() > 1, message, otherwise=rate)
