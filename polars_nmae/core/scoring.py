"""Running a formula on columns of statistics, which also shows what statistics it needs."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from polars_nmae.core.guards import nan_if, null_if
from polars_nmae.core.metric import Metric, describe
from polars_nmae.core.rows import Findings, Rows, WeightRefusedError
from polars_nmae.core.scope import Scope
from polars_nmae.core.statistics import Count, Statistic, scored_count, total_weight

Step: TypeAlias = dict[str, pl.Expr]
"""Columns to add to a table, all at once."""
NET_SHARE = 0.5
"""A sum mostly cancels if it is under this share of the sum of its terms' absolute values."""


def inputs_suffix(metric: Metric) -> str:
    """Metrics with the same further inputs have the same complete rows, and so this suffix."""
    return "".join(f"[{role}={describe(value)}]" for role, value in metric.inputs().items())


def narrowed(metric: Metric, complete: Scope) -> Scope:
    """The complete rows, less those that the metric skips."""
    complete = replace(complete, trusts_values=metric.is_built_in)
    skipped = metric.skips(Rows(complete))
    return complete if skipped is None else complete.without(*skipped)


def placeholder_scope(metric: Metric, *, weighted: bool) -> Scope:
    """A scope with no data behind it: enough to name statistics and to score from them."""
    roles = ["actual", "pred", *metric.inputs(), *(["weight"] if weighted else [])]
    inputs = {role: pl.col(role) for role in roles}
    return narrowed(metric, Scope.of_complete_rows(inputs, suffix=inputs_suffix(metric)))


def score(metric: Metric, rows: Rows) -> pl.Expr:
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
    if scope.weight is not None or not rows.findings.null_when_empty:
        weight = rows.take(total_weight(scope))
        rows.findings.tested_for_zero.add(total_weight(scope).name)
        if scope.weight is not None:
            value = nan_if(weight.is_nan(), value)
        value = null_if(weight == 0, value)
    return value


@dataclass(frozen=True, eq=False)
class Trace:
    """A metric's statistics, and its score as an expression on their columns."""

    metric: Metric
    scope: Scope
    statistics: dict[str, Statistic]
    score: pl.Expr
    findings: Findings

    @classmethod
    def of(cls, metric: Metric, scope: Scope) -> "Trace":
        rows = Rows(scope)
        value = score(metric, rows)
        return cls(metric, scope, by_name(rows.findings.statistics), value, rows.findings)

    @property
    def mergeable(self) -> bool:
        return all(statistic.mergeable for statistic in self.statistics.values())

    def moved(self, name: str, value: pl.Expr) -> pl.Expr:
        """The formula without its guards, with one statistic set to `value`."""
        rows = Rows(self.scope, lambda s: value if s.name == name else s.column, smooth=True)
        return self.metric.formula(rows)

    @cached_property
    def drivers(self) -> list[Statistic]:
        """The statistics that set the score, without the total weight and those in guards."""
        rows = Rows(self.scope, smooth=True)
        names = set(self.metric.formula(rows).meta.root_names())
        names -= {total_weight(self.scope).name, *rows.findings.held}
        return [statistic for name, statistic in self.statistics.items() if name in names]

    @property
    def is_smooth(self) -> bool:
        """Whether the score is near enough a function of sums to have a standard error."""
        return bool(self.drivers) and all(statistic.has_terms for statistic in self.drivers)

    @property
    def denominator(self) -> Statistic:
        """What the score is a ratio to: a sum such as that of the actuals, or the total weight."""
        named = (s for s in self.drivers if s.name == self.findings.denominator)
        return next(named, total_weight(self.scope))

    @property
    def mostly_cancels(self) -> pl.Expr:
        """Whether the denominator is small beside its terms, because they have both signs."""
        if self.findings.volume is None:
            return pl.lit(False)
        return self.denominator.column.abs() < NET_SHARE * pl.col(self.findings.volume)


@dataclass(frozen=True)
class Score:
    """One score of a table: the statistics that it needs, and the steps from them to it."""

    label: str
    metric: Metric
    _: KW_ONLY
    counted: str = "n"
    """The key of the statistic that counts its rows."""

    def name(self, part: str = "score") -> str:
        return f"{part}:{self.label}"

    def column(self, part: str = "score") -> pl.Expr:
        return pl.col(self.name(part))

    def statistics(self, trace: Trace) -> Iterable[Statistic]:
        yield from trace.statistics.values()
        yield from (scored_count(trace.scope), total_weight(trace.scope))
        if self.counted != "n":
            yield Count(trace.scope, self.counted)

    def steps(self, trace: Trace) -> list[Step]:
        """Columns to add to a table of statistics; each step may read those before it."""
        rows = pl.col(self.counted + trace.scope.suffix)
        return [{self.name(): trace.score, self.name("n"): rows}]

    @property
    def unit_columns(self) -> list[str]:
        """The columns per value of which it needs its statistics, for `from_units`."""
        return []

    def drivers(self, trace: Trace) -> list[Statistic]:
        """The statistics whose terms it needs per unit."""
        return trace.drivers if trace.is_smooth else []

    def from_units(self, trace: Trace, totals: Any) -> Step:
        """Columns that come from the totals per unit, ahead of `steps`."""
        return {}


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
