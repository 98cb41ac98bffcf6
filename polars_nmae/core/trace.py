"""Running a formula on columns of statistics, which also shows what statistics it needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_nmae.core.metric import Metric, cached_if_built_in, describe
from polars_nmae.core.rows import Rows, Usage
from polars_nmae.core.scope import Scope
from polars_nmae.core.scoring import by_name, narrowed, score
from polars_nmae.core.statistics import Statistic, Sum, scored_count, total_weight

NET_SHARE = 0.5
"""A sum mostly cancels if it is under this share of the sum of its terms' absolute values."""


@dataclass(frozen=True, eq=False)
class Trace:
    """A metric's statistics, and its score as an expression on their columns."""

    metric: Metric
    scope: Scope
    statistics: dict[str, Statistic]
    """Those of the formula, and `count` and `weight`."""
    count: Statistic
    weight: Statistic
    score: pl.Expr
    usage: Usage
    lacking: tuple[str, ...] = ()
    """In a summary, the counts of the rows whose batch did not store one of the statistics."""

    @property
    def mergeable(self) -> bool:
        return all(statistic.mergeable for statistic in self.statistics.values())

    def formula_at(self, statistic: Statistic, value: pl.Expr) -> pl.Expr:
        """The formula without its guards, with one statistic set to `value`."""
        name = statistic.name
        rows = Rows(self.scope, lambda s: value if s.name == name else s.column, smooth=True)
        return self.metric.formula(rows)

    @cached_property
    def in_formula(self) -> frozenset[str]:
        """The names of the statistics that set the score, as opposed to those only in guards."""
        return frozenset(self.metric.formula(Rows(self.scope, smooth=True)).meta.root_names())

    @cached_property
    def drivers(self) -> list[Statistic]:
        """Those that set the score, other than the total weight. A loss comes first."""
        names = self.in_formula - {self.weight.name}
        return [statistic for name, statistic in self.statistics.items() if name in names]

    @property
    def is_smooth(self) -> bool:
        """Whether the delta method applies. It does not to a score that rests on an extreme."""
        return bool(self.drivers) and all(statistic.has_terms for statistic in self.drivers)

    @property
    def denominator(self) -> Statistic:
        """What the score is a ratio to: a sum such as that of the actuals, or the total weight."""
        return next((s for s in self.drivers if s.name == self.usage.denominator), self.weight)

    @cached_property
    def mostly_cancels(self) -> pl.Expr:
        """Whether the denominator is small beside its terms, because they have both signs."""
        if self.usage.volume is None:
            return pl.lit(False)
        return self.denominator.column.abs() < NET_SHARE * pl.col(self.usage.volume)

    @property
    def is_root(self) -> bool:
        return bool(getattr(self.metric, "root", False))

    @cached_property
    def numerator(self) -> pl.Expr | None:
        """The sum whose ratio to `denominator` is the score or, for a root, its square."""
        metric, size, is_root = self.metric, self.denominator, self.is_root
        steps = (getattr(metric, name, metric.formula) for name in ("formula", "finish"))
        is_known = all(step.__module__.startswith("polars_nmae.") for step in steps)
        others = [driver for driver in self.drivers if driver is not size]
        is_ratio = len(others) == 1 and isinstance(others[0], Sum) and size.name in self.in_formula
        if not (is_known and is_ratio) or (is_root and size in self.drivers):
            return None
        return self.formula_at(size, pl.lit(1.0)).pow(2 if is_root else 1)

    @cached_property
    def slopes(self) -> dict[str, pl.Expr]:
        """The derivative for each driver, as a central difference so that any formula will do.

        Each reads its step from the column "step:<name>".
        """
        slopes = {}
        for driver in self.drivers:
            step = pl.col(f"step:{driver.name}")
            above, below = driver.column + step, driver.column - step
            rise = self.formula_at(driver, above) - self.formula_at(driver, below)
            slopes[driver.name] = pl.when(above != below).then(rise / (above - below)).otherwise(0)
        return slopes


class Inputs(NamedTuple):
    """The columns on which one model is scored by one metric."""

    columns: tuple[tuple[str, str], ...]
    """Each role with its column."""
    suffix: str = ""
    never_null: frozenset[str] = frozenset()
    """The roles that need no test for nulls."""
    mask: str | None = None
    """A Boolean column that is false for rows to leave out."""
    weight_name: str = "weight"
    is_countable: bool = False

    @classmethod
    def placeholders(cls, metric: Metric | None, *, weighted: bool) -> "Inputs":
        """With no data behind them: enough to name statistics and to score from them."""
        roles = ["actual", "pred", *(metric.inputs() if metric else ()), *["weight"] * weighted]
        return cls(tuple(zip(roles, roles, strict=True)), inputs_suffix(metric) if metric else "")

    def complete_rows(self) -> Scope:
        return Scope.of_complete_rows(
            {role: pl.col(name) for role, name in self.columns},
            never_null=self.never_null,
            mask=None if self.mask is None else pl.col(self.mask),
            suffix=self.suffix,
            weight_name=self.weight_name,
            is_countable=self.is_countable,
        )


def inputs_suffix(metric: Metric) -> str:
    """Metrics with the same further inputs have the same complete rows, and so this suffix."""
    return "".join(f"[{role}={describe(value)}]" for role, value in metric.inputs().items())


@cached_if_built_in
def trace_of(metric: Metric, inputs: Inputs) -> Trace:
    rows = Rows(narrowed(metric, inputs.complete_rows()))
    value, count, weight = score(metric, rows), scored_count(rows.scope), total_weight(rows.scope)
    statistics = by_name([*rows.usage.statistics, count, weight])
    kept = statistics[count.name], statistics[weight.name]
    return Trace(metric, rows.scope, statistics, *kept, value, rows.usage)
