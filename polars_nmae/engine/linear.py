"""A score to first order in its statistics, from which its variance follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polars_nmae.core.sketches import without_sketches
from polars_nmae.core.statistics import Statistic
from polars_nmae.core.trace import Inputs, Trace, trace_of
from polars_nmae.engine.cells import Cells, to_array, to_frame
from polars_nmae.engine.moments import product, products
from polars_nmae.engine.segments import SIGNED_ERROR, SUMMED_ROWS
from polars_nmae.metrics import MeanPred
from polars_nmae.uncertainty import delta, variances
from polars_nmae.uncertainty.layout import Floats, Mask
from polars_nmae.uncertainty.variances import Spread

# The step of a numerical derivative, as a share of how much the statistic varies.
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Linear:
    """Arrays of model × segment."""

    trace: Trace
    cells: Cells
    score: Floats
    has_score: Mask
    slopes: Mapping[Statistic, Floats]
    """The score's derivative for each statistic but the total weight, the loss first."""
    numerator: Floats | float = np.nan
    mostly_cancels: Mask | bool = False
    is_averaged: bool = False

    def total(self, statistic: Statistic) -> Floats:
        return self.cells.totals[statistic.name]

    def terms(self, statistic: Statistic) -> Floats:
        return self.cells.terms[statistic.name]

    def sum_of_terms(self, statistic: Statistic) -> Floats:
        return self.total(statistic) if statistic.is_sum_of_terms else np.zeros_like(self.score)

    def summed_rows(self) -> Floats:
        """The user's rows in each segment's scored sums or, without `sum_to`, its scored rows."""
        name, groups = SUMMED_ROWS + self.trace.scope.suffix, self.cells.groups
        rows = self.cells.totals.get(name, self.total(self.trace.count))
        return rows if groups is None else groups.sum(rows * self.has_score)

    @cached_property
    def all_slopes(self) -> dict[Statistic, Floats]:
        """With the slope for the total weight that makes a segment's influences add up to zero."""
        rise = sum(slope * self.sum_of_terms(statistic) for statistic, slope in self.slopes.items())
        return {**self.slopes, self.trace.weight: -rise / self.total(self.trace.weight)}

    def influences(self) -> tuple[Floats, Floats]:
        slopes, terms = list(self.all_slopes.values()), list(map(self.terms, self.all_slopes))
        return delta.influences(slopes, terms, self.cells.partition)


def linearise(
    cells: Cells,
    drivers: Mapping[Trace, Sequence[Statistic]],
    squares: Mapping[str, Floats] | None = None,
) -> dict[Trace, Linear]:
    """Each trace's score, and its slopes for these drivers, from one `select`.

    The steps of the derivatives follow from each driver's `sum_of_squares`, or from `squares`.
    """
    columns, exprs = dict[str, Floats](), {}
    for at, (trace, own) in enumerate(drivers.items()):
        columns |= {name: cells.totals[name] for name in without_sketches(trace.statistics)}
        for s in own:
            size = sum_of_squares(cells, s) if squares is None else squares[s.name]
            columns[f"step:{s.name}"] = _STEP * np.sqrt(np.abs(size))
            exprs[f"{at}:slope:{s.name}"] = trace.slopes[s.name]
        exprs |= {f"{at}:score": trace.score, f"{at}:cancels": trace.mostly_cancels}
        if trace.numerator is not None:
            exprs[f"{at}:numerator"] = trace.numerator
    frame, found = to_frame(columns).with_columns(**exprs), {}
    for at, (trace, own) in enumerate(drivers.items()):
        has_score = cells.totals[trace.count.name] > 0
        names = (name for name in exprs if name.startswith(f"{at}:"))
        values = {n.partition(":")[2]: to_array(frame[n]).reshape(has_score.shape) for n in names}
        if (score := frame[f"{at}:score"]).has_nulls():
            has_score &= score.is_not_null().to_numpy().reshape(has_score.shape)
        slopes = {s: values[f"slope:{s.name}"] for s in own}
        further = values.get("numerator", np.nan), values["cancels"] > 0
        found[trace] = Linear(trace, cells, values["score"], has_score, slopes, *further)
    return found


def sum_of_squares(cells: Cells, statistic: Statistic) -> Floats:
    """Of its terms: by row where the scan took that sum, and otherwise by cell."""
    if (of_rows := cells.totals.get(product(statistic, statistic).name)) is not None:
        return of_rows
    return cells.partition.sum(cells.terms[statistic.name] ** 2)


def averaged(linear: Linear) -> Linear:
    """With `average_over`, the weighted mean of the groups' scores. Otherwise `linear` itself."""
    trace, groups, layout = linear.trace, linear.cells.groups, linear.cells.layout
    if groups is None or layout is None:
        return linear
    terms = delta.terms_of_mean(
        linear.score,
        linear.has_score,
        linear.influences()[0],
        linear.terms(trace.weight),
        linear.terms(trace.count),
        linear.cells.partition,
    )
    mean = trace_of(MeanPred(), Inputs.placeholders(None, weighted=True))
    names = [mean.drivers[0].name, mean.weight.name, mean.count.name]
    total, weight = map(layout.cells.sum, terms[:2])
    rows = groups.sum(linear.has_score * linear.total(trace.count))
    totals = dict(zip(names, (total, weight, rows), strict=True))
    cells = Cells(totals, dict(zip(names, terms, strict=True)), layout.cells, None, layout)
    has_score = (rows > 0) & (sum(map(linear.cells.per_segment, trace.lacking)) == 0)
    slopes = {mean.drivers[0]: 1 / weight}
    return Linear(mean, cells, total / weight, has_score, slopes, total, is_averaged=True)


def spread(
    linear: Linear, size: Statistic, *, with_skew: bool, of_rows: Spread | None = None
) -> Spread:
    """`size` is what weighs each unit in their effective number.

    `of_rows` is the spread if the rows were independent, where the scan has no sums for that.
    """
    trace, layout = linear.trace, linear.cells.layout
    if layout is None:
        return of_rows or _spread_of_rows(linear, size, with_skew=with_skew)
    weights, sizes = linear.terms(trace.weight), linear.terms(size)
    loss = linear.terms(trace.drivers[0]) if with_skew else None
    found = delta.spread_of_cells(layout, *linear.influences(), weights, sizes, loss)
    if layout.blocks is None:
        return unless_too_persistent(found, trace, linear.cells)
    of_rows = of_rows or _spread_of_rows(linear, size, with_skew=with_skew)
    # A NaN among the weights or in the denominator leaves no count of units, and so no test.
    degrees = np.where(np.isnan(of_rows.units), np.nan, of_rows.degrees)
    return variances.rows_unless_blocks_differ(of_rows._replace(degrees=degrees), found)


def least_variance(of_groups: Linear, linear: Linear) -> Floats:
    """That of a share of rows is the binomial one, and a sketch is no surer than its accuracy.

    `linear` is `of_groups`, averaged.
    """
    score, trace = linear.score, of_groups.trace
    if trace.metric.is_proportion:
        return score * (1 - score) / linear.total(linear.trace.count)
    return np.nan_to_num(trace.usage.accuracy * score) ** 2


def unless_too_persistent(found: Spread, trace: Trace, cells: Cells) -> Spread:
    """Without degrees of freedom where the signed errors of a short series last too long."""
    layout, error = cells.layout, cells.terms.get(SIGNED_ERROR + trace.scope.suffix)
    if error is None or layout is None:
        return found
    weight, rows = cells.terms[trace.weight.name], cells.terms[trace.count.name]
    is_lasting = variances.is_too_persistent(layout, error, weight, rows)
    return found._replace(degrees=np.where(is_lasting, np.nan, found.degrees))


def _spread_of_rows(linear: Linear, size: Statistic, *, with_skew: bool) -> Spread:
    def sums(factors: Sequence[Statistic], order: int) -> list[Floats]:
        return [linear.sum_of_terms(moment) for moment in products(factors, order)]

    trace, slopes = linear.trace, linear.all_slopes
    squares = delta.squared_influences(list(slopes.values()), sums(list(slopes), 2))
    kish = np.maximum(linear.total(size) ** 2 / sums([size], 2)[0], 1)
    skew = np.zeros_like(kish)
    if with_skew:
        both = [trace.drivers[0], trace.weight]
        mean = linear.total(both[0]) / linear.total(both[1])
        skew = delta.skewness(mean, sums(both, 2), sums(both, 3))
    return variances.independent(squares, kish, linear.total(trace.count), skew)
