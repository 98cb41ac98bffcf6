"""The calls to `evaluate`, `compare` and `worst_segments` that a report presents."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.inference.compare import compare
from polars_nmae.inference.worst import worst_segments
from polars_nmae.metrics import MAE, Bias
from polars_nmae.reporting.binning import Distributions, distributions, periods
from polars_nmae.tables.arguments import (
    Columns,
    Metrics,
    Resolver,
    as_list,
    columns_read,
    labelled_metrics,
)
from polars_nmae.tables.evaluate import evaluate
from polars_nmae.tables.grouping import GROUPING, level_label
from polars_nmae.tables.history import History
from polars_nmae.tables.request import default_cluster
from polars_nmae.tables.sources import collect, load

LEVEL = 0.95
MODELS_CHARTED = 4


@dataclass(frozen=True, eq=False)
class Analysis:
    actual: str
    keys: list[str]
    metrics: dict[str, Metric]
    lead: str
    """The label of the metric that ranks models and segments."""
    ranking: list[str]
    baseline: str | None
    weight: str | None
    cluster: list[str]
    scores: pl.DataFrame
    comparison: pl.DataFrame | None
    baseline_comparison: pl.DataFrame | None
    worst: pl.DataFrame | None
    why_no_search: str | None
    over_time: pl.DataFrame | None
    period: str | None
    distributions: Distributions | None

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


def analyse(
    data: Any,
    actual: str | pl.Expr,
    pred: Columns,
    metrics: Metrics | None,
    *,
    by: Columns | None,
    time: str | None,
    baseline: str | None,
    weight: Input | None,
    cluster: Columns | None,
    history: History | None,
) -> Analysis:
    labelled = labelled_metrics(metrics)
    if not any(isinstance(metric, LossMetric) for metric in labelled.values()):
        labelled = {"mae": MAE(), **labelled}
    lead = next(label for label, metric in labelled.items() if isinstance(metric, LossMetric))
    cluster = default_cluster(cluster, history, None, None)

    source = load(data)
    resolver = Resolver(source.frame)
    actual_name, actual = resolver.one(actual, "actual")
    preds = resolver.many(pred, "pred") | resolver.many(baseline, "baseline")
    keys, times = resolver.many(by, "by"), resolver.many(time, "time")
    clusters = resolver.many(cluster, "cluster")
    others = [actual, *keys.values(), *times.values(), *clusters.values(), *as_list(weight)]
    others += history.join_keys if isinstance(history, History) else []
    read = columns_read(list(preds.values()), others, labelled.values())
    used = [name for name in resolver.schema if read is None or name in read]
    computed = {name: expr for name, expr in keys.items() if not expr.meta.is_column()}
    for name in set(computed) & set(resolver.schema):
        raise ValueError(f"the computed key {name!r} needs a name of its own; give it an .alias()")
    rows = collect(source.frame.select(*used, **computed))
    if rows.is_empty():
        raise ValueError("there are no rows to report on")

    shared: dict[str, Any] = {"weight": weight, "history": history}
    units: dict[str, Any] = {"cluster": list(clusters.values()), **shared}
    names = list(keys)
    levels = [[], *([name] for name in names), names[:2], names]
    models = list(preds.values())
    scores = evaluate(rows, actual, models, labelled, by=names, subtotals=levels, ci=LEVEL, **units)

    totals = scores.filter(pl.col(GROUPING) == level_label([]))
    alive = [preds[name] for name in totals.filter(pl.col(lead).is_finite())["pred"]]
    fair = totals
    if len(alive) > 1 and (totals["n_missing"] > totals["n_missing_actual"]).any():
        common = evaluate(rows, actual, alive, {lead: labelled[lead]}, common_rows=True, **shared)
        fair = common if common["n"].sum() else totals
    order = fair.sort(lead, nulls_last=True, maintain_order=True)["pred"]
    ranking = list(dict.fromkeys([*order, *preds]))

    def against(name: str | None) -> pl.DataFrame | None:
        if name is None or len(preds) < 2:
            return None
        return compare(rows, actual, models, baseline=preds[name], metric=labelled[lead], **units)

    worst = None
    why_no_search: str | None = "No keys were given to search."
    if over := list(keys | times):
        try:
            worst = worst_segments(
                rows, actual, preds[ranking[0]], over=over, metric=labelled[lead], **units
            )
            why_no_search = None
        except (ValueError, TypeError) as reason:
            why_no_search = f"No search was possible: {reason}."

    charted = {name: preds[name] for name in ranking[:MODELS_CHARTED]}
    over_time, period = None, None
    if time is not None:
        start, period = periods(rows[time])
        pair = {"score": labelled[lead], "bias": Bias()}
        over_time = evaluate(
            rows, actual, list(charted.values()), pair, by=start.alias("period"), ci=LEVEL, **units
        )
    return Analysis(
        actual=actual_name,
        keys=names,
        metrics=labelled,
        lead=lead,
        ranking=ranking,
        baseline=baseline,
        weight=None if weight is None else resolver.one(weight, "weight")[0],
        cluster=list(clusters),
        scores=scores,
        comparison=against(ranking[0]),
        baseline_comparison=against(baseline),
        worst=worst,
        why_no_search=why_no_search,
        over_time=over_time,
        period=period,
        distributions=distributions(rows, actual, charted),
    )
