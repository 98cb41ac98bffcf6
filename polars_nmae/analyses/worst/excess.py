"""The steps of `worst_segments` that read rows: excess loss, the search, and the scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_nmae.analyses.pairs import BaselineScore, Difference
from polars_nmae.analyses.worst.conditions import encode
from polars_nmae.analyses.worst.search import SIGNIFICANCE, Finding, Search
from polars_nmae.analyses.worst.significance import Sample
from polars_nmae.core.algebra import squared
from polars_nmae.core.metric import LossMetric, Wrapper
from polars_nmae.core.rows import Rows
from polars_nmae.core.scoring import Score, Trace
from polars_nmae.core.statistics import Sum
from polars_nmae.engine import GROUPING, Bound, key_column, users_name
from polars_nmae.inputs import collect
from polars_nmae.uncertainty import Units, slopes
from polars_nmae.uncertainty.dependent import Floats, layout_of

# Columns with many values keep their most suspect ones, so that all tables stay within this.
_MOST_CELLS = 4_000_000
_FINDINGS_PER_PASS = 10


def find_worst(
    bound: Bound, metric: LossMetric, over: Sequence[str], *, depth: int, min_rows: int, top: int
) -> list[tuple[str, int, float, float, float, float | None, float, str]]:
    pred = bound.preds[0] if bound.preds[0] != bound.baseline else bound.preds[1]
    has_baseline = bound.baseline is not None
    bound = bound.paired({pred: (pred, bound.baseline)}) if bound.baseline else bound.only([pred])
    source = bound.source.as_rows("worst_segments")
    if (scored := source.trace(metric).scope.scored) is not None:
        source = source.filter(scored)
    bound = replace(bound, source=source).in_memory().with_units(for_tests=True)
    source = bound.source.as_rows("worst_segments")
    rows, trace = source.collect(source.rows), source.trace(metric)
    if not _has_loss(rows, trace, metric) or rows.height < 2 * min_rows:
        return []
    excess = (
        _extra_loss(rows, source.trace(Difference(metric=metric)))
        if has_baseline
        else _excess(rows, trace)
    )
    if not excess.any():
        return []
    most = max(int((_MOST_CELLS / math.comb(len(over), depth)) ** (1 / depth)), 12)
    columns = [
        encode(rows[column], users_name(column), excess, min_rows=min_rows, most=most, depth=depth)
        for column in over
    ]
    sample = _sample(rows, excess, trace.scope.weight, bound.units, against_zero=has_baseline)
    findings = Search(columns, sample, depth=depth, min_rows=min_rows, top=top).findings()

    table = []
    bound = replace(bound, source=replace(source, rows=rows.lazy()))
    for finding, (score, other, share) in zip(
        findings, _scores(bound, metric, findings), strict=True
    ):
        if score is not None and other is not None and score > other:
            conditions = finding.candidate.conditions.values()
            sql, words = (
                " AND ".join(c.sql for c in conditions),
                " and ".join(c.words for c in conditions),
            )
            # The part of its loss that would go if it had the other score.
            avoidable = share * (1 - (other / score) ** (2 if metric.root else 1))
            table.append(
                (
                    sql,
                    finding.size,
                    score,
                    other,
                    avoidable,
                    finding.p_adjusted,
                    round(finding.units, 1),
                    words,
                )
            )
    return sorted(table, key=lambda row: (row[5] is None or row[5] >= SIGNIFICANCE, -row[4]))


def _totals(rows: pl.DataFrame, trace: Trace, **more: pl.Expr) -> pl.DataFrame:
    return collect(
        rows.lazy().select(**{n: s.aggregate() for n, s in trace.statistics.items()}, **more)
    )


def _has_loss(rows: pl.DataFrame, trace: Trace, metric: LossMetric) -> bool:
    score = _totals(rows, trace).select(trace.score).item()
    if rows.is_empty() or score == 0:
        return False
    if score is None or not math.isfinite(score):
        cause = "is undefined" if score is None else f"is {score}"
        advice = "choose another metric" if score is None else "filter out the rows that make it so"
        raise ValueError(f"{metric.label} {cause} on these rows, so nothing ranks; {advice}")
    _, loss = metric.loss(Rows(trace.scope))
    if metric.bounds[0] < 0 and rows.select((loss < 0).any()).item():
        raise ValueError(f"{metric.label} has negative losses, so it has no shares of excess")
    return True


def _excess(rows: pl.DataFrame, trace: Trace) -> Floats:
    """Each row's pull on the score, which for NMAE sets its error against its actual's size."""
    sums = [driver for driver in trace.drivers if isinstance(driver, Sum)]
    squares = {f"{s.name}²": squared(s.row_terms()).sum() for s in sums}
    found = slopes(trace, lambda s: pl.col(f"{s.name}²") if s in sums else pl.lit(0.0))
    totals = _totals(rows, trace, **squares)
    terms = [s.row_terms() * totals.select(found[s]).item() for s in sums]
    pull, weight = pl.sum_horizontal(terms), trace.scope.row_weights()
    mean, size = collect(rows.lazy().select(pull.sum() / weight.sum(), size=terms[0].max())).row(0)
    excess = collect(rows.lazy().select(pull - mean * weight)).to_series().to_numpy()
    stands_out = np.abs(excess).max() > 1e-6 * size
    return excess if stands_out else np.zeros_like(excess)


def _extra_loss(rows: pl.DataFrame, difference: Trace) -> Floats:
    extra = collect(rows.lazy().select(difference.drivers[0].row_terms())).to_series()
    if not extra.is_finite().all():
        raise ValueError("the baseline's loss is not finite; filter out the rows that make it so")
    return extra.to_numpy()


def _sample(
    rows: pl.DataFrame, excess: Floats, weight: pl.Expr | None, units: Units, *, against_zero: bool
) -> Sample:
    weights = None if weight is None else rows.select(weight).to_series().to_numpy()
    if not units.columns:
        return Sample(excess, weights, against_zero)
    keys = rows.lazy().select(units.columns)
    cells = keys.unique().sort(units.columns).with_row_index("cell").collect()
    numbered = keys.join(cells.lazy(), on=units.columns, nulls_equal=True, maintain_order="left")
    cell_of_row = numbered.select("cell").collect().to_series().to_numpy().astype(np.intp)
    layout = layout_of(cells, units)
    return Sample(excess, weights, against_zero, cell_of_row, layout)


class _TotalLoss(Wrapper):
    metric: LossMetric

    def formula(self, rows: Rows) -> pl.Expr:
        return rows.sum(*self.metric.loss(rows))


def _scores(
    bound: Bound, metric: LossMetric, findings: Sequence[Finding]
) -> Iterator[tuple[float | None, float | None, float]]:
    """Each segment's score, the rest's or the baseline's, and its share of the loss."""
    score, loss = Score("score", metric), Score("loss", _TotalLoss(metric=metric))
    theirs = Score("theirs", BaselineScore(metric=metric)) if bound.baseline else None
    for start in range(0, len(findings), _FINDINGS_PER_PASS):
        masks = {
            f"finding {i}": f.mask
            for i, f in enumerate(findings[start : start + _FINDINGS_PER_PASS])
        }
        flags = (pl.lit(pl.Series(mask)).alias(key_column(name)) for name, mask in masks.items())
        flagged = replace(bound, source=bound.source.with_columns(*flags)).in_memory()
        sides = flagged.by(list(masks), [[name] for name in masks]).scores(
            [score, loss, *filter(None, [theirs])]
        )
        # Each level has two rows, sorted so that the rest comes first.
        summary = sides.group_by(GROUPING, maintain_order=True).agg(
            inside=score.column().last(),
            other=theirs.column().last() if theirs else score.column().first(),
            share=loss.column().last() / loss.column().sum(),
        )
        yield from collect(summary.drop(GROUPING)).rows()
