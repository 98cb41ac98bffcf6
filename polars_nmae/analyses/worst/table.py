"""The table of `worst_segments`: its limits, each row's excess loss, and the findings' scores."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from polars_nmae.analyses.worst.conditions import encode
from polars_nmae.analyses.worst.search import Finding, Search
from polars_nmae.analyses.worst.significance import Sample
from polars_nmae.core.errors import require, require_count
from polars_nmae.core.metric import LossMetric
from polars_nmae.core.rows import Rows
from polars_nmae.core.statistics import Statistic, Sum
from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound, Frame
from polars_nmae.engine.cells import Cells, layout_of
from polars_nmae.engine.linear import linearise
from polars_nmae.engine.moments import Difference, product
from polars_nmae.engine.segments import key_column, users_name
from polars_nmae.engine.tables import score_table
from polars_nmae.engine.units import Units
from polars_nmae.inputs.frames import collect
from polars_nmae.uncertainty.layout import Floats, Partition
from polars_nmae.uncertainty.verdicts import is_gross

MAX_COMBINATIONS = 1_000
MAX_CANDIDATES = 20_000_000
MAX_TOP = 100
_CONDITIONS_PER_COLUMN = 60
# The limit on the cells of all cross tables. A column with more values keeps its worst ones.
_MOST_CELLS = 4_000_000
_FINDINGS_PER_PASS = 10


def worst_table(
    bound: Bound, over: Sequence[str], max_depth: int = 2, min_rows: int = 30, top: int = 10
) -> Frame:
    """The findings for the first prediction, with each segment also `in_words`."""
    for option, value in {"max_depth": max_depth, "min_rows": min_rows, "top": top}.items():
        require_count(option, value)
    require(top <= MAX_TOP, "top", top, f"at most {MAX_TOP}")
    metric, schema = bound.loss_metric("worst_segments"), bound.source.frame.collect_schema()
    for column in over:
        if schema[column].is_nested() or schema[column] in (pl.Binary, pl.Object):
            raise TypeError(
                f"over column {users_name(column)!r} has dtype {schema[column]}; "
                "use text, numbers or dates"
            )
    depth = min(max_depth, len(over))
    _require_small_search(len(over), depth)
    other = "rest_score" if bound.baseline is None else "baseline_score"
    numbers = dict.fromkeys(["score", other, "excess_share", "p_adjusted", "n_units"], pl.Float64())
    columns = {"segment": pl.String(), "n": pl.Int64(), **numbers, "in_words": pl.String()}

    def table() -> pl.DataFrame:
        found = _find_worst(bound.by([]), metric, over, depth=depth, min_rows=min_rows, top=top)
        return pl.DataFrame(found, columns, orient="row")

    return pl.defer(table, schema=columns) if bound.is_lazy else table()


def _require_small_search(columns: int, depth: int) -> None:
    counts = {size: math.comb(columns, size) for size in range(1, depth + 1)}
    candidates = sum(count * _CONDITIONS_PER_COLUMN**size for size, count in counts.items())
    if sum(counts.values()) > MAX_COMBINATIONS or candidates > MAX_CANDIDATES:
        raise ValueError(
            f"{columns} columns at max_depth={depth} are too large a search (the limits are "
            f"{MAX_COMBINATIONS:,} combinations of columns and {MAX_CANDIDATES:,} candidates); "
            "pass fewer columns or a lower max_depth"
        )


def _find_worst(
    bound: Bound, metric: LossMetric, over: Sequence[str], *, depth: int, min_rows: int, top: int
) -> list[tuple[str, int, float, float, float, float | None, float, str]]:
    pred = next(name for name in bound.preds if name != bound.baseline)
    has_baseline = bound.baseline is not None
    bound = bound.only([pred] if bound.baseline is None else [pred, bound.baseline])
    source = bound.rows("worst_segments")
    scored = source.frame.filter(True, *source.scored_by_all(metric, bound.preds))
    bound = bound.on(scored).in_memory().with_units()
    rows = bound.collect(bound.source.frame)
    trace, *theirs = (bound.source.trace(metric, name) for name in bound.preds)
    if not _has_loss(rows, trace, metric) or rows.height < 2 * min_rows:
        return []
    excess = _extra_loss(rows, trace, *theirs) if has_baseline else _excess(rows, trace)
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
    for finding, score, other, share in _listed(findings, _scores(bound.on(rows.lazy()), findings)):
        conditions = finding.candidate.conditions.values()
        sql, words = (
            " AND ".join(c.sql for c in conditions),
            " and ".join(c.words for c in conditions),
        )
        # The share of all loss that would go if the segment had the other score.
        avoidable = share * (1 - (other / score) ** (2 if metric.root else 1))
        numbers = finding.size, score, other, avoidable, finding.p_adjusted, round(finding.units, 1)
        table.append(((not finding.is_significant, -avoidable), (sql, *numbers, words)))
    return [row for _, row in sorted(table, key=lambda entry: entry[0])[:top]]


def _listed(
    findings: Sequence[Finding], scores: Iterable[tuple[float | None, float | None, float]]
) -> list[tuple[Finding, float, float, float]]:
    """Those that are significant, and the worst of each overlapping set that is gross or untested."""
    worse = [
        (finding, score, other, share)
        for finding, (score, other, share) in zip(findings, scores, strict=True)
        if score is not None and other is not None and score > other
    ]
    listed = [entry for entry in worse if entry[0].is_significant]
    for finding, score, other, share in sorted(worse, key=lambda entry: entry[2] / entry[1]):
        if finding.p_adjusted is None or is_gross(score, other, finding.size):
            rows = np.flatnonzero(finding.mask)
            if not any(earlier.overlaps(finding.candidate, rows) for earlier, *_ in listed):
                listed.append((finding, score, other, share))
    return listed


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
    """Each row's influence on the score. For NMAE, that sets its error against its actual."""
    sums: list[Statistic] = [driver for driver in trace.drivers if isinstance(driver, Sum)]
    squares = {square.name: square.aggregate() for square in map(product, sums, sums)}
    totals = Cells.of_totals(_totals(rows, trace, **squares))
    slopes = linearise(totals, {trace: sums})[trace].slopes
    terms = [s.row_terms() * slope.item() for s, slope in slopes.items()]
    total, weight = pl.sum_horizontal(terms), trace.scope.row_weights()
    mean, size = collect(rows.lazy().select(total.sum() / weight.sum(), size=terms[0].max())).row(0)
    excess = collect(rows.lazy().select(total - mean * weight)).to_series().to_numpy()
    stands_out = np.abs(excess).max() > 1e-6 * size
    return excess if stands_out else np.zeros_like(excess)


def _extra_loss(rows: pl.DataFrame, ours: Trace, theirs: Trace) -> Floats:
    difference = Difference.of(ours.drivers[0], theirs.drivers[0]).row_terms()
    extra = collect(rows.lazy().select(difference)).to_series()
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
    layout = layout_of(cells, units, Partition(np.array([cells.height])), is_sorted=True)
    return Sample(excess, weights, against_zero, cell_of_row, layout)


def _scores(
    bound: Bound, findings: Sequence[Finding]
) -> Iterator[tuple[float | None, float | None, float]]:
    """Each segment's score, the rest's or the baseline's, and its share of the loss."""
    trace, models = bound.source.trace(bound.metric), len(bound.preds)
    for start in range(0, len(findings), _FINDINGS_PER_PASS):
        masks = {
            f"finding {i}": f.mask
            for i, f in enumerate(findings[start : start + _FINDINGS_PER_PASS])
        }
        flags = (pl.lit(pl.Series(mask)).alias(key_column(name)) for name, mask in masks.items())
        flagged = bound.on(bound.source.frame.with_columns(flags)).in_memory()
        table = score_table(flagged.by(list(masks), [[name] for name in masks]))
        sides = collect(table.select(score=trace.score, loss=trace.drivers[0].column))
        # Each finding has a row for each model on the rest, and then one for each on the segment.
        for scores, losses in sides.iter_slices(2 * models):
            other = scores[0] if bound.baseline is None else scores[-1]
            yield scores[models], other, losses[models] / (losses[0] + losses[models])
