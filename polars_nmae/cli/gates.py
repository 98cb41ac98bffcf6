"""Gates. They pass only if each segment was judged or exempt, one was judged, and none failed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import polars as pl

import polars_nmae as pn
from polars_nmae.cli.jobs import Job
from polars_nmae.core.errors import unknown

_ACTUALS, _SCORED, _LEAST = "gate:actuals", "gate:scored", "gate:least"


class Gate(Protocol):
    def fault(self, row: dict[str, Any]) -> str | None:
        """Why a row of the table fails, if it does."""


@dataclass(frozen=True)
class Limit:
    column: str
    side: str
    value: float

    def fault(self, row: dict[str, Any]) -> str | None:
        if _is_undefined(score := row[self.column]):
            return f"{self.column} is {'null' if score is None else 'NaN'}"
        is_broken = score > self.value if self.side == "above" else score < self.value
        return f"{self.column} {score:.6g} is {self.side} {self.value:g}" if is_broken else None


@dataclass(frozen=True)
class Worse:
    """For a table from `with_least`."""

    share: float
    reference: str

    def fault(self, row: dict[str, Any]) -> str | None:
        difference, reference, least = row["difference"], row[self.reference], row[_LEAST]
        if _is_undefined(difference):
            return "there are not two scores to compare"
        allowed = self.share * abs(reference)
        scores = f"{reference + difference:.6g} against {reference:.6g}"
        if difference > allowed and _is_undefined(least):
            return (
                f"{scores} is over {100 * self.share:g}% worse, and there is too little to test it"
            )
        return (
            f"{scores} is surely over {100 * self.share:g}% worse"
            if difference > allowed and least > allowed
            else None
        )


def _is_undefined(value: float | None) -> bool:
    return value is None or math.isnan(value)


def limits(**specs_by_side: Sequence[str]) -> list[Limit]:
    found = []
    for side, specs in specs_by_side.items():
        for spec in specs:
            column, _, text = spec.rpartition("=")
            value = pl.Series([text.strip()]).cast(pl.Float64, strict=False).fill_nan(None).item()
            if not column or value is None:
                raise ValueError(
                    f"--fail-{side} {spec}: write a column and a number, as in nmae=0.2"
                )
            found.append(Limit(column.strip(), side, value))
    return found


def require_columns(found: Sequence[Limit], schema: pl.Schema) -> None:
    scores = schema.names()[schema.names().index("pred") + 1 :]
    for limit in found:
        if limit.column not in scores:
            is_bound = limit.column.endswith(("_low", "_high"))
            advice = "bounds need --ci" if is_bound else "add metrics with --metric"
            problem = unknown("column", limit.column, scores)
            raise ValueError(f"--fail-{limit.side}: {problem} ({advice})")


def coverage(job: Job, table: pl.DataFrame, gated: Sequence[str]) -> pl.DataFrame:
    """For each segment and model: the rows with an actual, and those that the metrics scored.

    `table` is one of `evaluate` without `sum_to`. Only the `gated` metrics count, or else all.
    """
    names = _names(table)
    labels = [name.removesuffix("_low").removesuffix("_high") for name in gated]
    own = [name for name in table.columns[len(names) :] if name.endswith("_n")]
    counted = [name for name in own if name[:-2] in labels or not labels]
    actuals = (pl.col("n") + pl.col("n_missing") - pl.col("n_missing_actual")).alias(_ACTUALS)
    found = table.select(
        pl.nth(range(len(names))), pl.min_horizontal("n", *counted).alias(_SCORED), actuals
    )
    if not isinstance(job.data, pn.Summary):
        return found
    # A model that is absent from a batch has no cell there, so the others tell how many rows it had.
    cells = job.data.evaluate().group_by(job.data.keys or pl.lit(0)).agg(actuals.max())
    sums = pn.evaluate(
        cells,
        pl.lit(0),
        _ACTUALS,
        {_ACTUALS: "total_error"},
        by=job.options.by,
        subtotals=job.options.subtotals,
    )
    grid = sums.select(*names[:-1], pl.col(_ACTUALS).cast(pl.Int64))
    grid = grid.join(pl.DataFrame({"pred": job.preds or job.data.preds}), how="cross")
    return _joined(grid, found.drop(_ACTUALS), names).with_columns(pl.col(_SCORED).fill_null(0))


def with_least(table: pl.DataFrame, strict: pl.DataFrame) -> pl.DataFrame:
    """Adds the lower ends of `strict`, the same table at a higher confidence."""
    names = _names(table)
    least = strict.select(pl.nth(range(len(names))), pl.col("difference_low").alias(_LEAST))
    return _joined(table, least, names)


def on_shared_rows(covered: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """A comparison scores only the rows that both models have."""
    shared = table.select(pl.nth(range(len(_names(table)))), "n")
    return (
        _joined(covered, shared, _names(table))
        .with_columns(pl.min_horizontal(_SCORED, "n"))
        .drop("n")
    )


def judge(
    table: pl.DataFrame,
    covered: pl.DataFrame,
    gates: Sequence[Gate],
    min_rows: int,
    max_missing: float,
) -> tuple[bool, list[str]]:
    """Whether the table passes, and a line for each segment at fault or exempt."""
    names, exempt, faults = _names(table), [], []
    rows = _joined(table, covered, names, "full")
    for row in rows.iter_rows(named=True):
        segment, actuals = _segment(row, names), row[_ACTUALS]
        if actuals is not None and actuals < max(min_rows, 1):
            reason = f"under {min_rows} rows" if actuals else "no actuals"
            exempt.append(f"exempt, {reason}: {segment}")
            continue
        found = [fault for gate in gates if (fault := gate.fault(row))]
        faults += [f"FAILED: {segment}: {fault}" for fault in found or _gap(row, max_missing)]
    if len(exempt) == rows.height:
        faults.append("FAILED: no segment could be judged")
    return not faults, [*exempt, *faults]


def earlier_gaps(covered: pl.DataFrame, min_rows: int, max_missing: float) -> list[str]:
    """A period that is the yardstick of another must have been scored as fully."""
    rows = covered.filter(pl.col(_ACTUALS) >= min_rows).iter_rows(named=True)
    return [
        f"FAILED: {_segment(row, _names(covered))}: in the earlier period, {gap}"
        for row in rows
        for gap in _gap(row, max_missing)
    ]


def _gap(row: dict[str, Any], max_missing: float) -> list[str]:
    actuals = row[_ACTUALS] or 0
    unscored = actuals - (row[_SCORED] or 0)
    is_wide = unscored > max_missing * actuals + 1e-9
    return [f"{unscored:,} of {actuals:,} rows with an actual went unscored"] if is_wide else []


def _segment(row: dict[str, Any], names: Sequence[str]) -> str:
    keys = ", ".join(f"{name}={'null' if row[name] is None else row[name]}" for name in names)
    return f"{keys} (n={row[_SCORED] or 0})"


def _names(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("pred") + 1]


def _joined(
    left: pl.DataFrame, right: pl.DataFrame, names: list[str], how: Any = "left"
) -> pl.DataFrame:
    plain = {name: f"gate:{index}" for index, name in enumerate(names)}  # "^k$" would be a pattern
    joined = left.rename(plain).join(
        right.rename(plain),
        list(plain.values()),
        how,
        nulls_equal=True,
        coalesce=True,
        maintain_order="left_right",
    )
    return joined.rename({new: old for old, new in plain.items()})
