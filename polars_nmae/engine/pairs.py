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
from polars_nmae.engine.cells import VALUES_PER_RUN, Cells, joined, scan
from polars_nmae.engine.estimates import checks_persistence
from polars_nmae.engine.linear import (
    Linear,
    averaged,
    linearise,
    spread,
    sum_of_squares,
    unless_too_persistent,
)
from polars_nmae.engine.moments import Difference, Signs, products, signed_error
from polars_nmae.engine.segments import ALL_ROWS
from polars_nmae.engine.shared_rows import Pair, batches, on_shared_rows, own_drivers
from polars_nmae.engine.tables import statistics_of
from polars_nmae.uncertainty.delta import difference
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
    error: Floats
    """The standard error of the difference."""
    degrees: Floats
    statistic: Floats
    p_value: Floats
    has_test: Mask
    win_rate: Floats
    units: Floats


@np.errstate(all="ignore")
def pair_tests(bound: Bound, pairs: Sequence[Pair]) -> tuple[pl.DataFrame, PairTests]:
    """The keys of the segments, and the test of each pair of positions in `bound.preds`."""
    with_signed = checks_persistence(bound)
    bound, chosen = batches(bound.with_units(), pairs)
    found = []
    for batch in chosen:
        shared, sides = on_shared_rows(bound, [pairs[at] for at in batch])
        keys, runs = zip(*_tests(shared, sides, with_signed=with_signed), strict=True)
        found.append(joined(runs, axis=1))
    order = np.argsort(np.concatenate(chosen))
    return pl.concat(keys), PairTests(*(values[order] for values in joined(found, axis=0)))


def _tests(
    bound: Bound, pairs: Sequence[Pair], *, with_signed: bool
) -> Iterator[tuple[pl.DataFrame, PairTests]]:
    """From one scan, for each of its runs."""
    source, own = bound.source, own_drivers(bound)
    traces = [source.trace(bound.metric, pred) for pred in bound.preds]
    of_models = [
        statistics_of(
            source.row_counts(pred)[:1], [trace], [signed_error(trace.scope)] * with_signed
        )
        for pred, trace in zip(bound.preds, traces, strict=True)
    ]
    of_pairs = [_moments(traces[a], traces[b], own) for a, b in pairs if bound.units.are_rows]
    trace = traces[0]
    factors, names = _factors(trace, trace, own), of_models[0].keys() - {ALL_ROWS}
    for run in scan(bound, [*of_models, *of_pairs], {driver.name for driver in trace.drivers}):
        is_present, rows = run.parts[trace.count.name] > 0, run.parts[ALL_ROWS]
        if run.pattern is not None and bound.has_rows:
            is_present &= (run.pattern >> np.arange(len(traces))[:, None]) % 2 == 1
        is_complete = is_present.all()
        step, found = max(VALUES_PER_RUN // max(rows.shape[1], 1), 1), []
        for chunk in (slice(start, start + step) for start in range(0, len(pairs), step)):
            first, second = np.array(pairs[chunk]).T
            keep = None if is_complete else is_present[first] & is_present[second]
            ours, theirs = run.cells(names, first, keep), run.cells(names, second, keep)
            moments = run.cells(of_pairs[0], chunk, keep).totals if of_pairs else {}
            # A summary may lack one of the two models in a part, and the other then has its rows.
            either = run.parts_of_cells.sum(np.maximum(rows[first], rows[second]))
            all_rows = (run.layout.cells if run.layout else run.partition).sum(either)
            found.append(_test(trace, factors, ours, theirs, moments, all_rows))
        yield run.keys, joined(found, axis=0)


def _factors(ours: Trace, theirs: Trace, own: frozenset[str]) -> list[Statistic]:
    """The statistics in which the difference of the scores is linear, the extra loss first.

    With slopes s and terms t, a cell's influence is s₁t₁ − s₂t₂. It is taken in the equal form
    s₁(t₁ − t₂) + (s₁ − s₂)t₂, which keeps its digits when the two models are alike. An extreme
    has no terms, but as a normalizer it cannot turn the sign of the difference either.
    """
    pairs = [(a, b) for a, b in zip(ours.drivers, theirs.drivers, strict=True) if a.has_terms]
    differences: list[Statistic] = [Difference.of(a, b) for a, b in pairs if b.name in own]
    # A built-in loss gets one slope for both models, so that s₁ − s₂ is zero.
    return differences + [b for _, b in (pairs[1:] if ours.metric.is_built_in else pairs)]


def _moments(ours: Trace, theirs: Trace, own: frozenset[str]) -> dict[str, Statistic]:
    """What the scan takes for one pair where the rows are the units."""
    second = products([*_factors(ours, theirs, own), theirs.weight], 2)
    signs = Signs(theirs.scope, _SIGNS, ours.drivers[0], theirs.drivers[0])
    taken = (s for s in second if s.name not in theirs.statistics and not isinstance(s, Difference))
    return by_name([signs, *taken])


def _test(
    trace: Trace,
    factors: Sequence[Statistic],
    ours: Cells,
    theirs: Cells,
    moments: Mapping[str, Floats],
    all_rows: Floats,
) -> PairTests:
    totals, terms = {**theirs.totals, **moments}, {**theirs.terms}
    for factor in (factor for factor in factors if isinstance(factor, Difference)):
        name = factor.theirs.name
        totals[factor.name] = difference(ours.totals[name], theirs.totals[name])
        terms[factor.name] = difference(ours.terms[name], theirs.terms[name])
    scores, pair = _subtracted(trace, factors, ours, replace(theirs, totals=totals, terms=terms))
    our_score, their_score = (averaged(replace(pair, score=s, slopes={})).score for s in scores)
    pair = averaged(pair)
    # A test counts its units by their weight, even where the scores are ratios to other sums.
    own, layout = spread(pair, pair.trace.weight, with_skew=False), pair.cells.layout
    if ours.groups is None:
        own = unless_too_persistent(own, trace, ours)
    if layout is None or layout.blocks:
        wins = (1 - moments[_SIGNS + trace.scope.suffix] / pair.total(trace.weight)) / 2
    else:
        counted = next(iter(pair.slopes)), pair.trace.weight, pair.trace.count
        wins = win_rate(layout.leading, *map(pair.terms, counted))
    error = np.sqrt(own.variance)
    test = t_test(pair.score, error, own.degrees)
    return PairTests(
        all_rows=all_rows,
        rows=pair.total(pair.trace.count),
        ours=our_score,
        theirs=their_score,
        difference=pair.score,
        has_scores=pair.has_score,
        error=error,
        degrees=own.degrees,
        statistic=test.statistic,
        p_value=test.p_value,
        # Units that all agree say nothing, unless the predictions are identical.
        has_test=pair.has_score & ~np.isnan(own.degrees) & ((error != 0) | (pair.score == 0)),
        win_rate=np.where(np.isnan(pair.score), np.nan, wins),
        units=np.where(pair.has_score, own.units, np.nan),
    )


def _subtracted(
    trace: Trace, factors: Sequence[Statistic], ours: Cells, pair: Cells
) -> tuple[Floats, Linear]:
    """Our score and theirs, and their difference. `pair` has their cells, and the `Difference`s."""
    metric, loss = trace.metric, trace.drivers[0]
    # The formula runs on our totals, on theirs, and on ours with a total loss of 1.
    totals = {n: np.array([c.totals[n] for c in (ours, pair, ours)]) for n in trace.statistics}
    totals[loss.name][2] = 1
    if (nans := totals.get(f"n_nan{trace.scope.suffix}")) is not None:
        nans[:2] = nans[0] + nans[1]  # a NaN of either model spoils both scores
    varied = factors[1:] if metric.is_built_in else factors
    drivers = {f: f.theirs if isinstance(f, Difference) else f for f in varied}
    # Both models take the same steps, so that the errors of their slopes cancel.
    squares = {driver.name: np.zeros_like(totals[loss.name]) for driver in drivers.values()}
    for factor, driver in drivers.items():
        squares[driver.name] += sum_of_squares(pair, factor)
    each = linearise(replace(ours, totals=totals), {trace: list(drivers.values())}, squares)[trace]

    slopes = {}
    if metric.is_built_in:
        # The score is proportional to the total loss, or to its root. For a root,
        # √a − √b = (a − b) / (√a + √b), which makes the test of two RMSEs that of their MSEs.
        roots = np.sqrt(totals[loss.name][:2]).sum(axis=0) if getattr(metric, "root", False) else 1
        slopes[factors[0]] = np.where(roots == 0, 0, each.score[2] / roots)
    for factor, driver in drivers.items():
        our_slope, their_slope, _ = each.slopes[driver]
        slopes[factor] = our_slope if isinstance(factor, Difference) else our_slope - their_slope
    scores, has_scores = each.score[:2], each.has_score[0] & each.has_score[1]
    return scores, Linear(trace, pair, difference(*scores), has_scores, slopes)
