"""From the user's data and arguments to a panel. Every check here comes before any row is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from polars_nmae.core.columns import (
    Input,
    for_prediction,
    is_template,
    require_numeric,
    to_weight_expr,
)
from polars_nmae.core.errors import require_choice, unknown
from polars_nmae.core.metric import Metric, describe
from polars_nmae.core.scoring import inputs_suffix
from polars_nmae.tables.arguments import Columns, Resolver, as_list, columns_read
from polars_nmae.tables.grouping import key_column, unit_column
from polars_nmae.tables.history import SCALES, History
from polars_nmae.tables.panel import Panel
from polars_nmae.tables.sources import Source, load


@dataclass(frozen=True)
class Keys:
    """The resolved keys of a request."""

    by: dict[str, pl.Expr]
    units: dict[str, pl.Expr]
    unit_columns: dict[str, list[str]]
    """The columns of each argument that names units, such as "cluster"."""

    @classmethod
    def resolve(
        cls, resolver: Resolver, by: Columns | None, units: Mapping[str, Columns | None]
    ) -> "Keys":
        """A name may refer to an expression that an earlier argument gave that name."""
        keys = resolver.many(by, "by")
        computed = {name: expr for name, expr in keys.items() if name not in resolver.schema}
        found: dict[str, pl.Expr] = {}
        columns = {}
        for role, values in units.items():
            known = computed | found
            named = [known.get(v, v) if isinstance(v, str) else v for v in as_list(values)]
            exprs = resolver.many(named, role)  # type: ignore[arg-type]
            for name, expr in exprs.items():
                if not found.setdefault(name, expr).meta.eq(expr):
                    raise ValueError(f"two different keys are named {name!r}; .alias() one of them")
            columns[role] = [unit_column(name) for name in exprs]
        return cls(keys, found, columns)

    def exprs(self) -> list[pl.Expr]:
        return [
            *(expr.alias(key_column(name)) for name, expr in self.by.items()),
            *(expr.alias(unit_column(name)) for name, expr in self.units.items()),
        ]


@dataclass
class _Numbers:
    """Collects the numeric inputs, each cast to Float64 under a name of its own."""

    source: Source
    resolver: Resolver
    exprs: dict[str, pl.Expr] = field(default_factory=dict)
    never_null: set[str] = field(default_factory=set)

    def add(self, name: str, expr: pl.Expr, role: str) -> str:
        require_numeric(name, self.resolver.dtype(expr), role)
        column = f"{'input' if expr.meta.is_column() else 'computed'}:{describe(expr)}"
        self.exprs[column] = expr.cast(pl.Float64)
        if expr.meta.is_column() and name in self.source.never_null:
            self.never_null.add(column)
        return column

    def further(self, metric: Metric, pred: str, *, has_history: bool) -> dict[str, str]:
        columns = {}
        for role, value in metric.inputs().items():
            filled = for_prediction(value, pred)
            is_absent = isinstance(filled, str) and filled not in self.resolver.schema
            if isinstance(value, str) and value in SCALES and (has_history or is_absent):
                if not has_history:
                    raise ValueError(
                        f"{metric.label} needs each series' scale: pass history=pn.History(...), "
                        f"or name a column with pn.{type(metric).__name__}(scale=...)"
                    )
                columns[role] = value
            elif is_template(value) and is_absent:
                columns[role] = self.add(role, pl.lit(None), role)
            else:
                columns[role] = self.add(*self.resolver.one(filled, role), role)
        return columns


def bind(
    data: Any,
    actual: Input,
    pred: Columns,
    metrics: Sequence[Metric],
    *,
    by: Columns | None = None,
    units: Mapping[str, Columns | None] | None = None,
    weight: Input | None = None,
    common_rows: bool = False,
    history: History | None = None,
) -> tuple[Panel, Keys]:
    require_choice("common_rows", common_rows, (False, True))
    if history is not None and not isinstance(history, History):
        raise TypeError(f"history must be a pn.History(...), not {type(history).__name__}")
    units = units or {}
    others = [actual, weight, by, *units.values(), history.join_keys if history else None]
    wanted = columns_read(as_list(pred), (v for other in others for v in as_list(other)), metrics)
    source = load(data, wanted)
    resolver = Resolver(source.frame)
    numbers = _Numbers(source, resolver)

    shared = {"actual": numbers.add(*resolver.one(actual, "actual"), "actual")}
    weight_name = None
    if weight is not None:
        to_weight_expr(weight)  # refuses a negative number
        weight_name, expr = resolver.one(weight, "weight")
        shared["weight"] = numbers.add(weight_name, expr, "weight")
    preds = resolver.many(pred, "pred")
    if not preds:
        raise ValueError(f"pred={pred} selects no column")
    _require_templates_to_match(metrics, preds, resolver.schema.names())
    pred_columns = {name: numbers.add(name, expr, "pred") for name, expr in preds.items()}
    if common_rows and not numbers.never_null.issuperset(pred_columns.values()):
        everywhere = pl.all_horizontal(expr.is_not_null() for expr in preds.values())
        pred_columns = {
            name: numbers.add(name, pl.when(everywhere).then(expr), "pred")
            for name, expr in preds.items()
        }

    bindings = {}
    for name, column in pred_columns.items():
        bindings[name, ""] = base = {**shared, "pred": column}
        for metric in metrics:
            further = numbers.further(metric, name, has_history=history is not None)
            bindings[name, inputs_suffix(metric)] = base | further

    keys = Keys.resolve(resolver, by, units)
    selected = [*keys.exprs(), *(expr.alias(name) for name, expr in numbers.exprs.items())]
    scales = sorted({c for columns in bindings.values() for c in columns.values()} & set(SCALES))
    if history is not None and scales:
        rows = history.join_scales(source.frame, selected, scales, resolver)
    else:
        rows = source.frame.select(selected)
    never_null = frozenset(numbers.never_null)
    return Panel(rows, list(preds), bindings, weight_name, never_null, source.single_use), keys


def _require_templates_to_match(
    metrics: Iterable[Metric], preds: Iterable[str], names: Sequence[str]
) -> None:
    for metric in metrics:
        for role, value in metric.inputs().items():
            if is_template(value):
                filled = [str(for_prediction(value, pred)) for pred in preds]
                if not set(filled) & set(names):
                    raise pl.exceptions.ColumnNotFoundError(
                        f"{role}={value!r} of {metric.label} matches a column for no prediction: "
                        + unknown("column", filled[0], names)
                    )
