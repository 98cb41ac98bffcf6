"""Which rows a metric scores, and with what weight."""

import math
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import polars as pl


def as_operand(values: pl.Expr) -> pl.Expr:
    """A formula's row values as Float64. A scored row without one is outside the domain."""
    return values.cast(pl.Float64).fill_null(math.nan)


@dataclass(frozen=True, eq=False)
class Scope:
    """A metric's Float64 inputs by role ("actual", "pred", "weight", ...) and its row mask."""

    inputs: Mapping[str, pl.Expr]
    scored: pl.Expr | None
    """True for the rows that count; None where all are known to."""
    suffix: str = ""
    """Ends the name of each statistic, to keep apart those taken over other rows."""
    weight_name: str = "weight"

    @classmethod
    def of_complete_rows(
        cls,
        inputs: Mapping[str, pl.Expr],
        *,
        never_null: Collection[str] = (),
        suffix: str = "",
        weight_name: str = "weight",
    ) -> "Scope":
        tests = [value.is_not_null() for role, value in inputs.items() if role not in never_null]
        if "weight" in inputs:
            tests.append(inputs["weight"] != 0)
        return cls(inputs, reduce(operator.and_, tests) if tests else None, suffix, weight_name)

    def without(self, name: str, skipped: pl.Expr) -> "Scope":
        return replace(self, scored=self.among(~skipped), suffix=f"{self.suffix}[skip={name}]")

    @property
    def weight(self) -> pl.Expr | None:
        return self.inputs.get("weight")

    def among(self, condition: pl.Expr) -> pl.Expr:
        return condition if self.scored is None else self.scored & condition

    def nulled(self, values: pl.Expr) -> pl.Expr:
        return values if self.scored is None else pl.when(self.scored).then(values)

    def zeroed(self, values: pl.Expr) -> pl.Expr:
        # Polars adds zeros up faster than it steps over nulls.
        return values if self.scored is None else pl.when(self.scored).then(values).otherwise(0.0)

    def weighted(self, values: pl.Expr, *, signless: bool = False) -> pl.Expr:
        """Each row's term of a weighted sum; `signless` allows for terms of either sign."""
        for plain, zeroed, signed in self._common_values:
            if values.meta.eq(plain):
                terms = signed if signless else zeroed
                return terms if self.weight is None else terms * self.row_weights()
        return self.zeroed(values if self.weight is None else values * self.weight)

    @cached_property
    def _common_values(self) -> list[tuple[pl.Expr, pl.Expr, pl.Expr]]:
        """Values that are zero where their input is, so that they can share its one mask.

        Each comes as a formula writes it, masked, and masked without its absolute value.
        Polars computes equal expressions once, such as the squares of e and |e|.
        """
        if "pred" not in self.inputs:
            return []
        actual, error = self.inputs["actual"], self.inputs["pred"] - self.inputs["actual"]
        y, e = self.zeroed(actual), self.zeroed(error)
        forms = [
            (error.abs(), e.abs(), e),
            (actual, y, y),
            (actual.abs(), y.abs(), y),
            (error.pow(2), e.pow(2), e.pow(2)),
            (error, e, e),
        ]
        return [(as_operand(plain), zeroed, signed) for plain, zeroed, signed in forms]

    def row_weights(self) -> pl.Expr:
        if self.weight is not None:
            return self.zeroed(self.weight)
        scored = self.inputs["actual"].is_not_null() if self.scored is None else self.scored
        return scored.cast(pl.Float64)

    def weight_sum(self, power: int = 1) -> pl.Expr:
        """The sum of the weights, or of their squares; without weights, a plain count."""
        if self.weight is not None:
            return self.row_weights().pow(power).sum()
        return (pl.len() if self.scored is None else self.scored.sum()).cast(pl.Float64)
