"""From a metric's formula to its score: the rules for every metric, and a single aggregation."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, Protocol

import polars as pl

from polars_nmae.core.algebra import nan_if, null_if
from polars_nmae.core.order_statistics import Quantile
from polars_nmae.core.rows import Rows, WeightRefusedError
from polars_nmae.core.scope import Scope
from polars_nmae.core.statistics import Extreme, PerRow, Statistic, Sum, total_weight


class Formula(Protocol):
    """The part of a `Metric` that scoring uses."""

    carries_nan: ClassVar[bool]
    is_built_in: ClassVar[bool]

    @property
    def label(self) -> str: ...

    def formula(self, rows: Rows) -> pl.Expr: ...

    def skips(self, rows: Rows) -> tuple[str, pl.Expr] | None: ...


def narrowed(metric: Formula, complete: Scope) -> Scope:
    """The complete rows, less those that the metric skips."""
    complete = replace(complete, trusts_values=metric.is_built_in)
    skipped = metric.skips(Rows(complete))
    return complete if skipped is None else complete.without(*skipped)


def score(metric: Formula, rows: Rows) -> pl.Expr:
    """The formula, under the rules that hold for every metric."""
    scope = rows.scope
    try:
        value = metric.formula(rows)
    except WeightRefusedError as reason:
        raise ValueError(f"{metric.label} takes no weight: {reason}") from None
    if not metric.is_built_in:
        value = value.cast(pl.Float64)
    if not metric.carries_nan:
        value = nan_if(rows.count("nan", scope.has_nan()) > 0, value)
    if scope.weight is not None or not rows.usage.null_when_empty:
        weight = rows.take(total_weight(scope))
        rows.usage.tested_for_zero.add(total_weight(scope).name)
        if scope.weight is not None:
            value = nan_if(weight.is_nan(), value)
        value = null_if(weight == 0, value)
    return value


def aggregation(metric: Formula, complete: Scope) -> pl.Expr:
    """The score of the rows of any Polars context, with each statistic computed once."""
    scope = narrowed(metric, complete)
    if (sole := _sole_aggregation(metric, scope)) is not None:
        return sole
    rows = Rows(scope, direct=True)
    needed = set(score(metric, rows).meta.root_names())
    statistics = pl.struct(
        (s.aggregate_to_zero() if name in rows.usage.tested_for_zero else s.aggregate()).alias(name)
        for name, s in by_name(rows.usage.statistics).items()
        if name in needed
    )
    # The in-memory engine computes an aggregation as often as it is written, so the formula reads
    # them from a struct. `struct.with_fields` would take a lazy query off the streaming engine.
    fields = Rows(scope, lambda statistic: pl.element().struct.field(statistic.name), direct=True)
    return pl.concat_list(statistics).list.eval(score(metric, fields)).list.first()


def _sole_aggregation(metric: Formula, scope: Scope) -> pl.Expr | None:
    """Polars has a much quicker path for an expression that ends in its only aggregation."""
    if scope.weight is not None:
        return None
    rows = Rows(scope, direct=True)
    value = metric.formula(rows)
    statistic = next((s for s in rows.usage.statistics if value.meta.eq(s.column)), None)
    if not isinstance(statistic, PerRow | Extreme | Quantile):  # the others are 0 without rows
        return None
    if metric.carries_nan:
        return statistic.aggregate()
    if isinstance(statistic, PerRow) and isinstance(total := statistic.total, Sum):
        spoiled = pl.when(scope.has_nan()).then(math.nan).otherwise(total.given)
        return replace(total, given=spoiled).aggregate_per_row()
    return None


def by_name(statistics: Iterable[Statistic]) -> dict[str, Statistic]:
    """Keep one statistic of each name, and make sure that a name means one thing."""
    distinct: dict[str, Statistic] = {}
    for statistic in statistics:
        kept = distinct.setdefault(statistic.name, statistic)
        pairs = zip(kept.operands, statistic.operands, strict=True)
        if kept is not statistic and not all(one.meta.eq(other) for one, other in pairs):
            raise ValueError(
                f"two different statistics are named {statistic.name!r}; in your metric, give "
                "the values a name of their own that includes each option they depend on"
            )
    return distinct
