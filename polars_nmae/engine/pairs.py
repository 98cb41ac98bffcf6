"""Tests of pairs of models. A pair is a subtraction along the model axis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_nmae.core.scoring import by_name
from polars_nmae.core.statistics import Statistic
from polars_nmae.core.trace import Trace
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.cells import VALUES_PER_RUN, Cells, Run, joined, scan
from polars_nmae.engine.estimates import (
    apply_formula,
    averaged,
    checks_persistence,
    linearise,
    spread_of,
    sum_of_squares,
    unless_too_persistent,
)
from polars_nmae.engine.moments import Difference, Signs, products, signed_error
from polars_nmae.engine.segments import ALL_ROWS
from polars_nmae.engine.shared_rows import Pair, Pairing, batches, on_shared_rows, own_drivers
from polars_nmae.uncertainty import delta
from polars_nmae.uncertainty.intervals import critical_value
from polars_nmae.uncertainty.layout import Floats, Mask
from polars_nmae.uncertainty.significance import t_test, win_rate

_SIGNS = "sum of signs"


class PairTests(NamedTuple):
    """Arrays of pair × segment, on the rows that the two models share."""

    all_rows: Floats
    rows: Floats
    ours: Floats
    theirs: Floats
    difference: Floats
    has_scores: Mask
    margin: Floats
    """Half the width of the interval for the difference."""
    statistic: Floats
    p_value: Floats
    has_test: Mask
    win_rate: Floats
    units: Floats


@np.errstate(all="ignore")
def pair_tests(bound: Bound, pairs: Sequence[Pair]) -> tuple[pl.DataFrame, PairTests]:
    """The keys of the segments, and the test of each pair of positions in `bound.preds`."""
    bound, with_signed = bound.with_units(for_tests=True), checks_persistence(bound)
    bound, chosen = batches(bound, pairs)
    found = []
    for batch in chosen:
        pairing = on_shared_rows(bound, [pairs[at] for at in batch])
        keys, runs = zip(*_tests(pairing, with_signed=with_signed), strict=True)
        found.append(joined(runs, axis=1))
    order = np.argsort(np.concatenate(chosen))
    return pl.concat(keys), PairTests(*(values[order] for values in joined(found, axis=0)))


def _tests(pairing: Pairing, *, with_signed: bool) -> Iterator[tuple[pl.DataFrame, PairTests]]:
    bound, pairs = pairing.bound, pairing.pairs
    source, own = bound.source, own_drivers(bound)
    traces = [source.trace(bound.metric, pred) for pred in bound.preds]
    wanted = [
        by_name([source.row_counts(pred)[0], *trace.statistics.values()])
        | by_name([signed_error(trace.scope)] if with_signed else [])
        for pred, trace in zip(bound.preds, traces, strict=True)
    ]
    if bound.units.are_rows:
        wanted += [_moments(traces[a], traces[b], own) for a, b in pairs]
    # A test counts its units by their weight, even where the scores are ratios to other sums.
    trace = replace(traces[0], usage=replace(traces[0].usage, denominator=None))
    with_terms = {driver.name for driver in trace.drivers}
    for run in scan(bound, wanted, with_terms, by_pattern=pairing.by_pattern):
        is_present = run.stacked(trace.count.name, range(len(traces))) > 0
        if run.pattern is not None and bound.has_rows:
            is_present &= (run.pattern >> np.arange(len(traces))[:, None]) % 2 == 1
        step, found = max(VALUES_PER_RUN // max(is_present.shape[1], 1), 1), []
        for start in range(0, len(pairs), step):
            first, second = map(list, zip(*pairs[start : start + step], strict=True))
            keep = None if is_present.all() else is_present[first] & is_present[second]
            ours, theirs = (run.cells(side, keep, skip=[ALL_ROWS]) for side in (first, second))
            moments = {}
            if bound.units.are_rows:
                entries = range(len(traces) + start, len(traces) + start + len(first))
                moments = run.cells(entries, keep).totals
            all_rows = _all_rows(run, first, second)
            found.append(_test(trace, own, ours, theirs, moments, all_rows, bound.confidence))
        yield run.keys, joined(found, axis=0)


def _factors(ours: Trace, theirs: Trace, own: frozenset[str]) -> list[Statistic]:
    """The statistics in which the difference of the scores is linear, the extra loss first.

    Our slope × our term − their slope × their term is taken as our slope × the terms' difference
    + the slopes' difference × their term, which does not cancel for similar models. An extreme
    has no terms, but as a normalizer it cannot turn the sign of the difference either.
    """
    pairs = [(a, b) for a, b in zip(ours.drivers, theirs.drivers, strict=True) if a.has_terms]
    differences: list[Statistic] = [Difference.of(a, b) for a, b in pairs if b.name in own]
    # A built-in loss gets one slope for both models, so that their difference is zero.
    return differences + [b for _, b in pairs[ours.metric.is_built_in :]]


def _moments(ours: Trace, theirs: Trace, own: frozenset[str]) -> dict[str, Statistic]:
    """What the scan takes for one pair where the rows are the units."""
    second = products([*_factors(ours, theirs, own), theirs.weight], 2)
    signs = Signs(theirs.scope, _SIGNS, ours.drivers[0], theirs.drivers[0])  # type: ignore[arg-type]
    taken = (s for s in second if s.name not in theirs.statistics and not isinstance(s, Difference))
    return by_name([signs, *taken])


def _all_rows(run: Run, first: Sequence[int], second: Sequence[int]) -> Floats:
    """The rows of each segment, scored or not. In a summary, one model may lack some parts."""
    columns = [
        (run.parts[a][ALL_ROWS], run.parts[b][ALL_ROWS]) for a, b in zip(first, second, strict=True)
    ]
    is_shared = all(column is columns[0][0] for pair in columns for column in pair)
    rows = np.array([np.where(a > 0, a, b) for a, b in (columns[:1] if is_shared else columns)])
    totals = run.partition.sum(run.parts_of_cells.sum(rows))
    totals = run.groups.sum(totals) if run.groups else totals
    return np.broadcast_to(totals, (len(first), totals.shape[1]))


def _test(
    trace: Trace,
    own: frozenset[str],
    ours: Cells,
    theirs: Cells,
    moments: Mapping[str, Floats],
    all_rows: Floats,
    confidence: float,
) -> PairTests:
    factors, terms, totals = _factors(trace, trace, own), {**theirs.terms}, {**theirs.totals}
    for factor in factors:
        if isinstance(factor, Difference):
            name = factor.theirs.name
            terms[factor.name] = delta.difference(ours.terms[name], theirs.terms[name])
            totals[factor.name] = delta.difference(ours.totals[name], theirs.totals[name])
    pair = Cells(terms, totals | dict(moments), ours.partition, ours.groups, ours.layout)
    scores, has_scores, slopes = _first_order(trace, factors, ours, theirs, pair)
    linear = linearise(trace, pair, delta.difference(*scores), has_scores, slopes)
    spread = spread_of(trace, pair, linear, slopes, with_skew=False)
    spread = unless_too_persistent(spread, trace, [ours, theirs])

    difference, error = linear.score, np.sqrt(spread.variance)
    # Units that all agree say nothing, unless the predictions are identical.
    has_test = linear.has_score & ~np.isnan(spread.degrees) & ((error != 0) | (difference == 0))
    if pair.layout is None or pair.layout.blocks or linear.terms is None:
        signs = moments[_SIGNS + trace.scope.suffix]
        wins = (1 - signs / totals[trace.weight.name]) / 2
    else:
        wins = win_rate(
            pair.layout.leading, linear.terms.loss, linear.terms.weight, linear.terms.rows
        )
    return PairTests(
        all_rows,
        linear.rows,
        averaged(trace, pair, scores[0], has_scores),
        averaged(trace, pair, scores[1], has_scores),
        difference,
        linear.has_score,
        critical_value(confidence, spread.degrees) * error,
        *t_test(difference, error, spread.degrees),
        has_test,
        np.where(np.isnan(difference), np.nan, wins),
        np.where(linear.has_score, spread.units, np.nan),
    )


def _first_order(
    trace: Trace, factors: Sequence[Statistic], ours: Cells, theirs: Cells, pair: Cells
) -> tuple[Floats, Mask, dict[Statistic, Floats]]:
    """Our score and theirs, where both are defined, and the difference's slope for each factor."""
    metric, loss = trace.metric, trace.drivers[0]
    both = {name: np.array([ours.totals[name], theirs.totals[name]]) for name in trace.statistics}
    if (nans := f"n_nan{trace.scope.suffix}") in both:  # a NaN of either model spoils both scores
        both[nans] = np.array([both[nans].sum(axis=0)] * 2)
    # Both models take the same steps, so that the errors of their slopes cancel.
    squares: dict[Statistic, Floats] = {}
    for factor in factors[metric.is_built_in :]:
        driver = factor.theirs if isinstance(factor, Difference) else factor
        squares[driver] = squares.get(driver, 0) + np.array([sum_of_squares(pair, factor)] * 2)
    per_loss = trace.formula_at(loss, pl.lit(1.0)) if metric.is_built_in else None
    values, has_score, each = apply_formula(trace, both, squares, {"per loss": per_loss})

    slopes = {}
    if metric.is_built_in:
        # The score is a factor times the total loss, or times its root. For a root,
        # √a − √b = (a − b) / (√a + √b), which makes the test of two RMSEs that of their MSEs.
        roots = np.sqrt(both[loss.name]).sum(axis=0) if getattr(metric, "root", False) else 1
        slopes[factors[0]] = np.where(roots == 0, 0, values["per loss"][0] / roots)
    for factor in factors[metric.is_built_in :]:
        if isinstance(factor, Difference):
            slopes[factor] = each[factor.theirs][0]
        else:
            slopes[factor] = each[factor][0] - each[factor][1]
    return values["score"], has_score[0] & has_score[1], slopes
