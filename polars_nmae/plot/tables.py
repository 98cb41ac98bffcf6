"""Reading an analysis' table into columns with fixed names, whatever the user's are called."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from polars_nmae.core.errors import listed, require, require_count, unknown
from polars_nmae.engine.segments import GROUPING, PRED, key_column, level_label
from polars_nmae.metrics.catalogue import METRICS

Table: TypeAlias = pl.DataFrame | pl.LazyFrame
Keys: TypeAlias = str | Sequence[str] | None

_COUNTS = ("n", "n_missing", "n_missing_actual", "n_summed", "n_units")


@dataclass(frozen=True)
class Level:
    """The rows of a table that belong to one level of its subtotals."""

    table: pl.DataFrame
    keys: list[str]

    @classmethod
    def of(cls, table: Table, by: Keys, analysis: str, needs: Sequence[str] = ("n",)) -> "Level":
        if not isinstance(table, Table):
            kind = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}"
            raise TypeError(f"pass the Polars table that pn.{analysis} gives, not a {kind}")
        table = table.lazy().collect()
        if lacking := [name for name in (PRED, *needs) if name not in table]:
            raise ValueError(
                f"this plot takes the table that pn.{analysis} gives, but this one lacks "
                f"the columns {listed(lacking)}"
            )
        own = [name for name in table.columns[: table.columns.index(PRED)] if name != GROUPING]
        if by is None and GROUPING in table and table[GROUPING].n_unique() == 1:
            by = [key for key in own if f", {key}, " in f", {table[GROUPING][0]}, "]
        keys = own if by is None else [by] if isinstance(by, str) else list(by)
        for key in set(keys) - set(own):
            raise ValueError(unknown("key", key, own))
        if GROUPING in table and not table.is_empty():
            label, levels = level_label([k for k in own if k in keys]), table[GROUPING].unique()
            if label not in levels:
                raise ValueError(
                    f"the table has no level {label!r}; pass by= with the keys of one that it "
                    f"has: {listed(sorted(levels))}"
                )
            table = table.filter(pl.col(GROUPING) == label)
        if table.is_empty():
            raise ValueError("the table has no rows to plot")
        if pl.DataFrame([table[name] for name in (*keys, PRED)]).is_duplicated().any():
            raise ValueError(
                f"the table has several rows for one model and value of {listed(keys) or 'no key'}; "
                f"filter it, or pass by={keys} to pn.{analysis}"
            )
        return cls(table, keys)

    @property
    def models(self) -> list[str]:
        return self.table[PRED].unique(maintain_order=True).to_list()

    def of_model(self, pred: str | None) -> "Level":
        """By default the first model."""
        if pred is not None and pred not in self.models:
            raise ValueError(unknown("pred", pred, self.models))
        chosen = self.models[0] if pred is None else pred
        return replace(self, table=self.table.filter(pl.col(PRED) == chosen))

    def metric(self, label: str | None) -> str:
        """By default the first one."""
        columns = self.table.columns
        labels = [name for name in columns[columns.index(PRED) + 1 :] if name not in _COUNTS]
        require(bool(labels), "table", columns, "one with a column of scores")
        if label is not None and label not in labels:
            raise ValueError(unknown("metric", label, labels))
        return labels[0] if label is None else label

    @property
    def key_columns(self) -> list[str]:
        return [key_column(key) for key in self.keys]

    def select(self, **columns: str) -> pl.DataFrame:
        """The keys, the model, and these columns. One that the table lacks is null."""
        names = dict(zip(self.key_columns, self.keys, strict=True)) | {PRED: PRED} | columns
        absent = pl.lit(None, pl.Float64)
        return self.table.select(
            (pl.lit(self.table[theirs]) if theirs in self.table else absent).alias(ours)
            for ours, theirs in names.items()
        )

    def points(self, metric: str) -> pl.DataFrame:
        """With `score`, `low`, `high`, `n`, and `badness`, which grows as the score gets worse."""
        count = f"{metric}_n" if f"{metric}_n" in self.table else "n"
        points = self.select(score=metric, low=f"{metric}_low", high=f"{metric}_high", n=count)
        names = (name for name in METRICS if f"{metric}_".startswith(f"{name}_"))
        direction = getattr(METRICS.get(max(names, key=len, default="")), "direction", "lower")
        score = pl.col("score").cast(pl.Float64)
        badness = {"higher": -score, "zero": score.abs()}.get(direction, score)
        return points.with_columns(score, badness=badness)


def turn(badness: pl.Expr, rows: pl.Expr, first_model: str, level: Sequence[str] = ()) -> pl.Expr:
    """When a point's turn to be shown comes. Each model picks, and the first one most often.

    The very worst scores belong mostly to the smallest segments, and to chance. So a model picks
    by how far a score lies above its usual one, given the number of rows.
    """
    known, alike = pl.when(badness.is_finite()), [PRED, *level]
    usual = known.then(badness * rows).sum().over(alike) / known.then(rows).sum().over(alike)
    evidence = known.then((badness - usual) * rows.sqrt()).otherwise(0.0)
    place = evidence.rank("ordinal", descending=True).over(PRED)
    return pl.when(pl.col(PRED) == first_model).then(place).otherwise(4 * place - 2)


def most_prominent(points: pl.DataFrame, keys: Sequence[str], top: int) -> tuple[pl.DataFrame, int]:
    """The points of the `top` values of `keys` that stand out most, and how many are left out."""
    require_count("top", top)
    if not keys:
        return points, 0
    rated = points.with_columns(turn=turn(pl.col("badness"), pl.col("n"), points[PRED][0]))
    values = rated.group_by(keys, maintain_order=True).agg(pl.min("turn"))
    kept = values.sort("turn", maintain_order=True).head(top)
    shown = points.join(kept, keys, "semi", nulls_equal=True, maintain_order="left")
    return shown, values.height - kept.height
