"""The tables that a report presents, all from data that was bound and read once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.analyses import comparison_table, evaluation_table, ranking_table, worst_table
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.engine import ALL_ROWS, GROUPING, Bound, key_column, level_label, users_name
from polars_nmae.metrics import Bias
from polars_nmae.reporting.binning import Distributions, distributions, periods

MODELS_CHARTED = 4


@dataclass(frozen=True, eq=False)
class Analysis:
    bound: Bound
    rows: int
    confidence: float
    lead: str
    """The label of the metric that ranks models and segments."""
    ranking: list[str]
    scores: pl.DataFrame
    comparison: pl.DataFrame | None
    baseline_comparison: pl.DataFrame | None
    worst: pl.DataFrame | None
    why_no_search: str | None
    over_time: pl.DataFrame | None
    period: str | None
    distributions: Distributions | None

    @property
    def keys(self) -> list[str]:
        return self.bound.segments.keys

    @property
    def metrics(self) -> dict[str, Metric]:
        return dict(self.bound.metrics)

    @property
    def cluster(self) -> list[str]:
        return [users_name(column) for column in self.bound.units.cluster]

    @property
    def time(self) -> str | None:
        return self.bound.units.time and users_name(self.bound.units.time)

    @property
    def alpha(self) -> float:
        return 1 - self.confidence

    @property
    def intervals(self) -> str:
        return f"{100 * self.confidence:g}% intervals"

    @property
    def best(self) -> str:
        return self.ranking[0]

    @property
    def has_winner(self) -> bool:
        score = self.level().filter(pl.col("pred") == self.best)[self.lead]
        return bool(score.is_finite().any())

    @property
    def charted(self) -> list[str]:
        return self.ranking[:MODELS_CHARTED]

    def level(self, *keys: str) -> pl.DataFrame:
        return self.scores.filter(pl.col(GROUPING) == level_label(keys))


def analyse(bound: Bound, confidence: float) -> Analysis:
    lead = next(label for label, metric in bound.metrics.items() if isinstance(metric, LossMetric))
    bound = bound.in_memory()
    source, keys, time = bound.source, bound.segments.keys, bound.units.time
    collect, plain = (
        source.collect,
        replace(bound.by([]), sum_to=(), average_over=(), summed_history=None),
    )
    if not (rows := collect(plain.scores([]).select(pl.max(ALL_ROWS))).item()):
        raise ValueError("there are no rows to report on")
    levels = [[], *([key] for key in keys), keys[:2], keys]
    scores = collect(evaluation_table(bound.by(keys, levels), confidence))
    overall = replace(bound.by([]), metrics={lead: bound.metrics[lead]}, baseline=None)
    ranking = collect(ranking_table(overall, confidence))["pred"].to_list()

    def against(name: str | None) -> pl.DataFrame | None:
        if name is None or len(ranking) < 2:
            return None
        return collect(comparison_table(replace(overall, baseline=name), confidence))

    searched = {users_name(column): column for column in (*bound.segments.finest, time) if column}
    worst, why_no_search = _search(overall.only(ranking[:1]), list(searched.values()))

    charted = ranking[:MODELS_CHARTED]
    over_time, period = None, None
    if time is not None:
        start, period = periods(source.column(time), users_name(time))
        has_bias = source.has_rows or source.trace(Bias()).statistics.keys() <= source.schema.keys()
        by_period = replace(
            overall.only(charted).by(["period"]),
            source=source.only(charted).with_columns(start.alias(key_column("period"))),
            metrics={"score": bound.metrics[lead]} | ({"bias": Bias()} if has_bias else {}),
        )
        over_time = collect(evaluation_table(by_period, confidence))
    return Analysis(
        bound=bound,
        rows=rows,
        confidence=confidence,
        lead=lead,
        ranking=ranking,
        scores=scores,
        comparison=against(ranking[0]),
        baseline_comparison=against(bound.baseline),
        worst=worst,
        why_no_search=why_no_search,
        over_time=over_time,
        period=period,
        distributions=_distributions(bound.only(charted)) if source.has_rows else None,
    )


def _distributions(bound: Bound) -> Distributions | None:
    source = bound.source.as_rows("a distribution")
    inputs = {name: source.complete_rows(name).inputs for name in bound.preds}
    preds = {name: columns["pred"] for name, columns in inputs.items()}
    return distributions(source.collect(source.rows), inputs[bound.preds[0]]["actual"], preds)


def _search(best: Bound, over: Sequence[str]) -> tuple[pl.DataFrame | None, str | None]:
    if not over:
        return None, "No keys were given to search."
    if not best.source.has_rows:
        return None, "The search works on single rows, which a summary does not keep."
    if best.sum_to or best.average_over:
        return None, "The search works on single rows, and these scores are of sums or averages."
    try:
        return worst_table(best, over).collect(), None
    except (ValueError, TypeError) as reason:
        return None, f"No search was possible: {reason}."
