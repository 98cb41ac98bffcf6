"""`--fail-above` and `--fail-below`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_nmae.core.errors import unknown


@dataclass(frozen=True)
class Limit:
    column: str
    side: str
    value: float

    def is_broken(self) -> pl.Expr:
        score = pl.col(self.column).cast(pl.Float64).fill_nan(None)
        return (score > self.value if self.side == "above" else score < self.value).fill_null(True)

    def explain(self, score: float | None) -> str:
        if score is None or math.isnan(score):
            return f"{self.column} is {'null' if score is None else 'NaN'}"
        return f"{self.column} {score:.6g} is {self.side} {self.value:g}"


def parse(**specs_by_side: Sequence[str]) -> list[Limit]:
    limits = []
    for side, specs in specs_by_side.items():
        for spec in specs:
            column, _, text = spec.rpartition("=")
            value = pl.Series([text.strip()]).cast(pl.Float64, strict=False).fill_nan(None).item()
            if not column or value is None:
                raise ValueError(
                    f"--fail-{side} {spec}: write a column and a number, as in nmae=0.2"
                )
            limits.append(Limit(column.strip(), side, value))
    return limits


def require_columns(limits: Sequence[Limit], schema: pl.Schema) -> None:
    scores = schema.names()[schema.names().index("pred") + 1 :]
    for limit in limits:
        if limit.column not in scores:
            is_bound = limit.column.endswith(("_low", "_high"))
            advice = "bounds need --ci" if is_bound else "add metrics with --metric"
            problem = unknown("column", limit.column, scores)
            raise ValueError(f"--fail-{limit.side}: {problem} ({advice})")


def judge(table: pl.DataFrame, limits: Sequence[Limit], min_rows: int) -> tuple[bool, list[str]]:
    """Whether the table passes, and a line for each segment at fault or exempt."""
    if not limits:
        return True, []
    if table.is_empty():
        return False, ["FAILED: there are no rows to score"]
    names = table.columns[: table.columns.index("pred") + 1]

    def segment(row: dict[str, object]) -> str:
        return ", ".join(f"{name}={'null' if row[name] is None else row[name]}" for name in names)

    # Counting actuals rather than scored rows keeps a dead model from being exempt.
    is_small = pl.col("n") + pl.col("n_missing") - pl.col("n_missing_actual") < min_rows
    exempt = [
        f"exempt, under {min_rows} rows: {segment(row)} (n={row['n']})"
        for row in table.filter(is_small).iter_rows(named=True)
    ]
    faults = [
        f"FAILED: {segment(row)} (n={row['n']}): {limit.explain(row[limit.column])}"
        for limit in limits
        for row in table.filter(~is_small, limit.is_broken()).iter_rows(named=True)
    ]
    return not faults, [*exempt, *faults]
