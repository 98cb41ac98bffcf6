"""Making sure that the two models of each pair are scored on the same rows."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_nmae.core.algebra import tree_reduce
from polars_nmae.core.columns import is_template, literal_column
from polars_nmae.core.metric import LossMetric, Metric
from polars_nmae.core.rows import Rows
from polars_nmae.core.trace import Inputs, inputs_suffix, trace_of
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import PATTERN, by_model, numbered, to_frame
from polars_nmae.engine.rows import RowSource
from polars_nmae.engine.segments import ALL_ROWS, NO_ACTUAL, SCORED_ROWS
from polars_nmae.engine.stored import BATCH, StoredSource
from polars_nmae.inputs.frames import reusable

Pair: TypeAlias = tuple[int, int]
"""The positions of our model and theirs."""

# Each pair may take columns of the scan, and each model may double its patterns of nulls.
_MODELS_PER_SCAN = 12


def batches(bound: Bound, pairs: Sequence[Pair]) -> tuple[Bound, list[list[int]]]:
    """The positions of the pairs that each scan takes, and data that can be read that often."""
    models = len(bound.preds)
    is_small = models <= _MODELS_PER_SCAN or len(pairs) <= models
    if is_small or not bound.has_rows or (_have_same_rows(bound) and not bound.units.are_rows):
        return bound, [list(range(len(pairs)))]
    tiles: dict[Pair, list[int]] = {}
    half = _MODELS_PER_SCAN // 2
    for at, (ours, theirs) in enumerate(pairs):
        tiles.setdefault((ours // half, theirs // half), []).append(at)
    return bound.on(reusable(bound.source.frame)), list(tiles.values())


def on_shared_rows(bound: Bound, pairs: Sequence[Pair]) -> tuple[Bound, Sequence[Pair]]:
    """Data whose scan has each part wholly inside or outside a pair's rows, and the pairs in it."""
    if isinstance(bound.source, StoredSource):
        return _of_summary(bound, bound.source, pairs), pairs
    used = sorted({model for pair in pairs for model in pair})
    bound = bound.only([bound.preds[at] for at in used])
    pairs = [(used.index(ours), used.index(theirs)) for ours, theirs in pairs]
    if _have_same_rows(bound):
        return bound.summed(), pairs
    # Patterns multiply the cells, which pays where they save many pairs their own columns.
    statistics = bound.source.trace(bound.metric).statistics.values()
    only_adds_up = all(s.is_additive for s in statistics) and not bound.sum_to
    if only_adds_up and len(pairs) > len(used) and not bound.units.are_rows:
        return _by_pattern(bound, bound.rows("a pattern")), pairs
    bound, pairs = _each_pair_masked(bound, pairs, None)
    bound, skipped = bound.summed(), bound.metric.skips(Rows(_placeholders(bound).complete_rows()))
    if skipped is not None and _depends_on_model(bound.metric, [skipped[1]]):
        bound, pairs = _each_pair_masked(bound, pairs, bound.metric)
    return bound, pairs


def own_drivers(bound: Bound) -> frozenset[str]:
    """The names of the drivers that differ between models, unlike Σy. A loss always counts."""
    drivers = trace_of(bound.metric, _placeholders(bound)).drivers
    own = [s for s in drivers if _depends_on_model(bound.metric, s.operands)]
    loss = drivers[:1] if isinstance(bound.metric, LossMetric) else []
    return frozenset(statistic.name for statistic in (*loss, *own))


def _placeholders(bound: Bound) -> Inputs:
    return Inputs.placeholders(bound.metric, weighted=bound.weight is not None)


def _depends_on_model(metric: Metric, exprs: Iterable[pl.Expr]) -> bool:
    roles = {"pred", *(role for role, column in metric.inputs().items() if is_template(column))}
    return any(roles.intersection(expr.meta.root_names()) for expr in exprs)


def _have_same_rows(bound: Bound) -> bool:
    """Whether that is known without reading them, as it is if no prediction has a null."""
    masks = (bound.source.trace(bound.metric, pred).scope.scored for pred in bound.preds)
    return len({None if mask is None else mask.meta for mask in masks}) == 1


def _by_pattern(bound: Bound, source: RowSource) -> Bound:
    """Give each row a bit for each model that scores it.

    A model's sums then need no test for nulls, since those of a part that it lacks are discarded.
    """
    scopes = (source.trace(bound.metric, pred).scope for pred in source.preds)
    bits = (
        (pl.lit(True) if scope.scored is None else scope.scored.fill_null(False)).cast(pl.UInt16)
        * 2**at
        for at, scope in enumerate(scopes)
    )
    frame = source.frame.with_columns(tree_reduce(operator.add, bits).alias(PATTERN))
    suffix = inputs_suffix(bound.metric)
    inputs = (model.inputs[suffix].items() for model in source.models.values())
    untested = {column for own in inputs for role, column in own if role != "weight"}
    actual, models = source.models[source.preds[0]].inputs[suffix]["actual"], source.models
    if bound.weight is not None:  # a negative weight is refused only in a row with an actual
        untested.discard(actual)
    elif actual not in source.never_null:
        frame = frame.with_columns(pl.col(actual).is_null().cast(pl.UInt8).alias(NO_ACTUAL))
        models = {name: replace(m, tallies={NO_ACTUAL: NO_ACTUAL}) for name, m in models.items()}
    frame = frame.with_columns(pl.col(untested - source.never_null).fill_null(0.0))
    source = replace(source, frame=frame, models=models, never_null=source.never_null | untested)
    return replace(bound, source=source, by_pattern=True)


def _each_pair_masked(
    bound: Bound, pairs: Sequence[Pair], skips_of: Metric | None
) -> tuple[Bound, list[Pair]]:
    """Take each model's statistics once for each of its pairs, on the rows of that pair."""
    preds = bound.preds
    groups = [{f"{at}:ours": preds[a], f"{at}:theirs": preds[b]} for at, (a, b) in enumerate(pairs)]
    source = bound.rows("a pair").sharing(groups, skips_of)
    return replace(bound, source=source), [(2 * at, 2 * at + 1) for at in range(len(pairs))]


def _of_summary(bound: Bound, source: StoredSource, pairs: Sequence[Pair]) -> Bound:
    """A summary can pair two models only if, in each cell, they have the same rows or one has none."""
    count, keys = source.trace(bound.metric).count.name, [*map(literal_column, source.keys)]
    frame = bound.collect(source.frame)
    cell = numbered(frame, [*keys, pl.col(BATCH)])
    rows, complete, no_actual, scored = (
        by_model(frame, name, len(source.preds), cell)
        for name in (ALL_ROWS, SCORED_ROWS, NO_ACTUAL, count)
    )
    # Equal counts prove nothing, unless each model has every row that has an actual.
    is_whole = (complete + no_actual == rows) | source.common_rows
    same_keys = np.zeros(rows.shape[1], np.intp)
    if not rows.all():
        same_keys[cell] = numbered(frame, keys or [pl.lit(0)])
    for a, b in (pair for pair in pairs if pair[0] != pair[1]):
        is_same = (rows[a] == rows[b]) & (scored[a] == scored[b]) & is_whole[a] & is_whole[b]
        # Two batches with the same keys and a different model each may share rows, or not.
        alone = (
            same_keys[(scored[one] > 0) & (rows[other] == 0)] for one, other in ((a, b), (b, a))
        )
        if not (is_same | (scored[a] == 0) | (scored[b] == 0)).all() or np.isin(*alone).any():
            raise ValueError(
                f"the summary cannot pair {source.preds[a]!r} with {source.preds[b]!r}, since they "
                "were not scored on the same rows; summarize them in one call with common_rows=True"
            )
    if scored.all():
        return bound
    states = to_frame({str(at): s for at, s in enumerate(np.sign(rows) + np.sign(scored))})
    pattern = pl.Series(PATTERN, numbered(states, [pl.col(name) for name in states.columns])[cell])
    return replace(bound.on(frame.with_columns(pattern).lazy()), by_pattern=True)
