"""Which rows a metric scores, and with what weight."""

import math
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_nmae.core.algebra import peeled, tree_reduce


@dataclass(frozen=True, eq=False)
class Scope:
    """A metric's Float64 inputs by role ("actual", "pred", "weight", ...) and its row mask."""

    inputs: Mapping[str, pl.Expr]
    scored: pl.Expr | None
    """True for the rows that count; None where all are known to."""
    suffix: str = ""
    """Ends the name of each statistic, to keep apart those taken over other rows."""
    weight_name: str = "weight"
    is_countable: bool = False
    """Whether the rows are known to be few enough for Polars' own 32-bit counts."""
    trusts_values: bool = False
    """Whether the formula is known to give a Float64 value for every scored row."""

    @classmethod
    def of_complete_rows(
        cls,
        inputs: Mapping[str, pl.Expr],
        *,
        never_null: Collection[str] = (),
        mask: pl.Expr | None = None,
        suffix: str = "",
        weight_name: str = "weight",
        is_countable: bool = False,
    ) -> "Scope":
        """The rows within `mask` that have every input, and a weight other than zero."""
        tests = [value.is_not_null() for role, value in inputs.items() if role not in never_null]
        if mask is not None:
            tests.append(mask)
        if "weight" in inputs:
            tests.append(inputs["weight"] != 0)
        scored = tree_reduce(operator.and_, tests) if tests else None
        return cls(inputs, scored, suffix, weight_name, is_countable)

    def without(self, name: str, skipped: pl.Expr) -> "Scope":
        return replace(self, scored=self.among(~skipped), suffix=f"{self.suffix}[skip={name}]")

    @property
    def weight(self) -> pl.Expr | None:
        return self.inputs.get("weight")

    def has_nan(self) -> pl.Expr:
        return tree_reduce(operator.or_, (values.is_nan() for values in self.inputs.values()))

    def operand(self, values: pl.Expr) -> pl.Expr:
        """A formula's row values as Float64, with NaN where it gives a scored row no value."""
        if self.trusts_values:
            return values
        return self._for_each_row(values).cast(pl.Float64).fill_null(math.nan)

    def among(self, condition: pl.Expr) -> pl.Expr:
        return self._for_each_row(condition) if self.scored is None else self.scored & condition

    def nulled(self, values: pl.Expr) -> pl.Expr:
        return values if self.scored is None else pl.when(self.scored).then(values)

    def zeroed(self, values: pl.Expr) -> pl.Expr:
        """Zero for the rows that are not scored. Polars sums zeros faster than it skips nulls."""
        if self.scored is None:
            return values
        # With the mask inside the function, Polars masks x once for x, |x| and x².
        outer, inner = peeled(values)
        if outer is not None:
            return outer(self.zeroed(inner))
        return pl.when(self.scored).then(values).otherwise(0.0)

    def weighted(self, values: pl.Expr) -> pl.Expr:
        """Each row's term of a weighted sum."""
        terms = self.zeroed(values)
        return terms if self.weight is None else terms * self.row_weights()

    def row_weights(self) -> pl.Expr:
        if self.weight is not None:
            return self.zeroed(self.weight)
        scored = self.inputs["actual"].is_not_null() if self.scored is None else self.scored
        return scored.cast(pl.Float64)

    def weight_sum(self, power: int = 1) -> pl.Expr:
        """The sum of the weights, or of their squares; without weights, a plain count."""
        if self.weight is not None:
            return self.row_weights().pow(power).sum()
        return self.count(self.scored).cast(pl.Float64)

    def count(self, condition: pl.Expr | None) -> pl.Expr:
        """The rows where `condition` holds, or all. Polars' own counts wrap past 2³²."""
        if self.is_countable:
            return (pl.len() if condition is None else condition.sum()).cast(pl.Int64)
        if condition is None:
            condition = self.inputs["actual"].is_null().is_not_null()
        return condition.cast(pl.UInt8).sum()  # in Int64

    def _for_each_row(self, values: pl.Expr) -> pl.Expr:
        """Polars would aggregate a constant once for the group, not once for each row."""
        if values.meta.root_names():
            return values
        return pl.when(self.inputs["actual"].is_null().is_not_null()).then(values)
