"""The steps of `worst_segments` that read rows: excess loss, the search, and the scores."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.metric import LossMetric
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Trace
from polars_nmae.core.statistics import Sum
from polars_nmae.inference.conditions import encode
from polars_nmae.inference.search import SIGNIFICANCE, Finding, Search
from polars_nmae.inference.significance import Sample
from polars_nmae.tables.grouping import GROUPING, Grouping, key_column
from polars_nmae.tables.panel import Panel
from polars_nmae.tables.scores import Score
from polars_nmae.tables.segments import score_segments
from polars_nmae.tables.sources import collect

# Columns with many values keep their most suspect ones, so that all tables stay within this.
_MOST_CELLS = 4_000_000
_FINDINGS_PER_PASS = 10
_SLOPE_STEP = 1e-6


def find_worst(
    panel: Panel,
    metric: LossMetric,
    over: Sequence[str],
    cluster: Sequence[str],
    *,
    depth: int,
    min_rows: int,
    top: int,
) -> list[tuple[str, int, float, float, float, float]]:
    trace = panel.trace_for(panel.preds[0], Score("score", metric))
    scored = trace.scope.scored
    rows = collect(panel.rows if scored is None else panel.rows.filter(scored))
    sample = _sample(rows, trace, cluster)
    if sample is None or rows.height < 2 * min_rows:
        return []
    most = max(int((_MOST_CELLS / math.comb(len(over), depth)) ** (1 / depth)), 12)
    columns = [
        encode(
            rows[key_column(name)], name, sample.excess, min_rows=min_rows, most=most, depth=depth
        )
        for name in over
    ]
    findings = Search(columns, sample, depth=depth, min_rows=min_rows, top=top).findings()

    panel = replace(panel, rows=rows.lazy(), never_null=frozenset(rows.columns), single_use=False)
    table = []
    for start in range(0, len(findings), _FINDINGS_PER_PASS):
        batch = findings[start : start + _FINDINGS_PER_PASS]
        for finding, (score, rest_score, share) in zip(
            batch, _scores(panel, metric, batch), strict=True
        ):
            if score is not None and rest_score is not None and score > rest_score:
                sql = " AND ".join(c.sql for c in finding.candidate.conditions.values())
                # The part of its loss that would go if it scored as the rest does.
                excess = share * (1 - (rest_score / score) ** (2 if metric.root else 1))
                table.append((sql, finding.size, score, rest_score, excess, finding.p_adjusted))
    return sorted(table, key=lambda row: (row[5] >= SIGNIFICANCE, -row[4]))


def _sample(rows: pl.DataFrame, trace: Trace, cluster: Sequence[str]) -> Sample | None:
    """Each row's pull on the score, which for NMAE sets its error against its actual's size.

    None where no row stands out from another.
    """
    totals = collect(rows.lazy().select(**{n: s.aggregate() for n, s in trace.statistics.items()}))
    score = totals.select(trace.score).item()
    if rows.is_empty() or score == 0:
        return None
    if score is None or not math.isfinite(score):
        cause = "is undefined" if score is None else f"is {score}"
        advice = "choose another metric" if score is None else "filter out the rows that make it so"
        raise ValueError(f"{trace.metric.label} {cause} on these rows, so nothing ranks; {advice}")
    assert isinstance(trace.metric, LossMetric)
    _, loss = trace.metric.loss(Rows(trace.scope))
    if trace.metric.bounds[0] < 0 and rows.select((loss < 0).any()).item():
        raise ValueError(f"{trace.metric.label} has negative losses, so it has no shares of excess")
    terms = []
    for driver in (s for s in trace.drivers if isinstance(s, Sum) and totals[s.name].item() != 0):
        moved = trace.moved(driver.name, driver.column * (1 + _SLOPE_STEP))
        slope = totals.select((moved - score) / (driver.column * _SLOPE_STEP)).item()
        terms.append(driver.row_terms() * slope)
    frame = collect(rows.lazy().select(pull=pl.sum_horizontal(terms), size=terms[0]))
    pull = frame["pull"].to_numpy()
    weight = (
        None
        if trace.scope.weight is None
        else rows.select(trace.scope.weight).to_series().to_numpy()
    )
    excess = pull - (pull.mean() if weight is None else weight * (pull.sum() / weight.sum()))
    if np.abs(excess).max() <= 10 * _SLOPE_STEP * frame["size"].max():  # type: ignore[operator]
        return None
    clusters = None
    if cluster:
        numbers = rows.lazy().select(cluster).unique().sort(cluster).with_row_index("number")
        numbered = rows.lazy().join(numbers, on=cluster, nulls_equal=True, maintain_order="left")
        clusters = numbered.select("number").collect().to_series().to_numpy().astype(np.intp)
    return Sample(excess, weight, clusters)


class _TotalLoss(LossMetric):
    carries_nan = True
    metric: LossMetric

    def inputs(self) -> dict[str, Input]:
        return self.metric.inputs()

    def skips(self, rows: Rows) -> tuple[str, pl.Expr] | None:
        return self.metric.skips(rows)

    def loss(self, rows: Rows) -> tuple[str, pl.Expr]:
        return self.metric.loss(rows)

    def finish(self, total_loss: pl.Expr, rows: Rows) -> pl.Expr:
        return total_loss


def _scores(
    panel: Panel, metric: LossMetric, findings: Sequence[Finding]
) -> list[tuple[float | None, float | None, float]]:
    """Each segment's score, the rest's, and its share of the loss: a subtotal per segment."""
    names = [f"finding {index}" for index in range(len(findings))]
    flags = [pl.Series(key_column(n), f.mask) for n, f in zip(names, findings, strict=True)]
    panel = replace(panel, rows=panel.rows.collect().with_columns(flags).lazy())
    score, loss = Score("score", metric), Score("loss", _TotalLoss(metric=metric))
    sides = score_segments(panel, [score, loss], Grouping.of(names, [[name] for name in names]))
    # Each level has two rows, sorted so that the rest comes first.
    summary = sides.group_by(GROUPING, maintain_order=True).agg(
        inside=score.column().last(),
        outside=score.column().first(),
        share=loss.column().last() / loss.column().sum(),
    )
    return collect(summary.drop(GROUPING)).rows()
