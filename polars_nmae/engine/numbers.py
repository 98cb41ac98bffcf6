"""The arguments that name numbers: the actual, predictions, a weight and metrics' own inputs."""

from collections.abc import Collection, Mapping

import polars as pl

from polars_nmae.core.columns import (
    OR_POINT,
    Input,
    for_prediction,
    is_template,
    quantile_columns,
    quantile_name,
    require_numeric,
    to_weight_expr,
)
from polars_nmae.core.errors import unknown
from polars_nmae.core.metric import Metric
from polars_nmae.core.trace import inputs_suffix
from polars_nmae.engine.rows import ABSENT, Model, RowSource
from polars_nmae.inputs.columns import Columns, Resolver, as_list
from polars_nmae.inputs.frames import rounding_of
from polars_nmae.inputs.history import History
from polars_nmae.inputs.scales import SCALES


class Numbers:
    """Gives each distinct input a Float64 column, and each prediction its `Model`."""

    def __init__(
        self,
        resolver: Resolver,
        actual: Input,
        pred: Columns,
        baseline: Input | None,
        weight: Input | None,
        metrics: Mapping[str, Metric],
        history: History | None,
    ) -> None:
        self._resolver, self._history = resolver, history
        self._inputs: dict[object, tuple[str, pl.Expr, str, str]] = {}
        self.scales: set[str] = set()
        self._quantiles = quantile_columns(resolver.names)
        # A quantile goes by our name for it, whatever its column is called.
        self._columns = {
            quantile_name(name, level): column
            for name, own in self._quantiles.items()
            for level, column in own.items()
        } | {name: name for name in resolver.names}
        self._pointless: set[str] = set()
        actual_name, expr = resolver.one(actual, "actual")
        shared = {"actual": self._add(actual_name, expr, "actual")}
        weight_name = None
        if weight is not None:
            weight_name, expr = resolver.one(weight, "weight")
            if not isinstance(weight, str | pl.Expr):
                to_weight_expr(weight)  # refuses a negative number
            shared["weight"] = self._add(weight_name, expr, "weight")
        self.names = actual_name, weight_name

        preds = resolver.many([*map(self._point, as_list(pred))], "pred")  # type: ignore[list-item]
        if not preds:
            raise ValueError(f"pred={pred} selects no column")
        self.baseline = None
        if baseline is not None:
            name, expr = resolver.one(self._point(baseline), "baseline")
            self.baseline = name if preds.get(name, expr).meta.eq(expr) else "baseline"
            self._add(name, expr, "baseline")
            preds[self.baseline] = expr
        levels = {name: self._quantiles.get(name, {}) for name in preds}
        self.metrics = {label: metric.with_quantiles(levels) for label, metric in metrics.items()}
        self._require_templates_to_match(self.metrics.values(), preds)
        self._models = {}
        for name, expr in preds.items():
            base = {**shared, "pred": self._add(name, expr, "pred")}
            further = {
                inputs_suffix(m): base | self._further(m, name, base) for m in self.metrics.values()
            }
            self._models[name] = Model({"": base, **further})

    def source(self, keys: list[pl.Expr], *, is_summed: bool) -> RowSource:
        history = self._history if self.scales else None
        joined = history.keys_in(self._resolver) if history else []
        scan = self._resolver.scan()
        columns = (expr.alias(column) for column, expr, *_ in self._inputs.values())
        rows = scan.frame.select(*keys, *joined, *columns)
        schema, rounding, never_null = rows.collect_schema(), {}, set()
        for column, expr, name, role in self._inputs.values():
            require_numeric(name, schema[column], role)
            rounding[column] = rounding_of(schema[column])
            if expr.meta.is_column() and name in scan.never_null:
                never_null.add(column)
        if others := [column for column in rounding if schema[column] != pl.Float64]:
            rows = rows.with_columns(pl.col(others).cast(pl.Float64))
        if history and not is_summed:  # sums get their own scales
            rows = history.with_scales(rows, sorted(self.scales))
        if is_summed:
            never_null |= self.scales
        weight_name = self.names[1] or ""
        return RowSource(
            rows, self._models, weight_name, scan.height, frozenset(never_null), rounding
        )

    def _add(self, name: str, expr: pl.Expr, role: str) -> str:
        entry = (f"input:{len(self._inputs)}", expr, name, role)
        return self._inputs.setdefault(expr.meta, entry)[0]

    def _point(self, pred: Input) -> Input:
        """A model may have only quantiles. Its median serves, or any one to count its rows by."""
        if not isinstance(pred, str) or pred in self._resolver.names or pred not in self._quantiles:
            return pred
        own = self._quantiles[pred]
        self._pointless.add(pred)
        return pl.col(own.get(0.5, own[min(own)])).alias(pred)

    def _further(self, metric: Metric, pred: str, base: Mapping[str, str]) -> dict[str, str]:
        columns, needs_point = {}, metric.needs_point
        for role, value in metric.inputs().items():
            filled = for_prediction(value, pred)
            is_absent = isinstance(filled, str) and filled not in self._columns
            if isinstance(value, str) and value in SCALES and (self._history or is_absent):
                if not self._history:
                    raise ValueError(
                        f"{metric.label} needs each series' scale: pass history=pn.History(...), "
                        f"or name a column with pn.{type(metric).__name__}(scale=...)"
                    )
                self.scales.add(value)
                columns[role] = value
            elif is_template(value) and is_absent and role == OR_POINT:
                columns[role], needs_point = base["pred"], True
            elif is_template(value) and is_absent:
                self._inputs[ABSENT] = (ABSENT, pl.lit(None), role, role)
                columns[role] = ABSENT
            else:
                column = self._columns.get(filled, filled) if isinstance(filled, str) else filled
                columns[role] = self._add(*self._resolver.one(column, role), role)
        if pred in self._pointless and not needs_point:
            # The metric does not read the point, so a null median must not cost it a row.
            columns["pred"] = next(iter(columns.values()))
        elif pred in self._pointless and 0.5 not in self._quantiles[pred]:
            raise ValueError(
                f"{metric.label} needs a point forecast or a median, and {pred!r} has neither"
            )
        return columns

    def _require_templates_to_match(
        self, metrics: Collection[Metric], preds: Collection[str]
    ) -> None:
        names = self._columns
        for metric in metrics:
            for role, value in metric.inputs().items():
                filled = [str(for_prediction(value, pred)) for pred in preds if is_template(value)]
                if filled and not any(name in names for name in filled):
                    raise pl.exceptions.ColumnNotFoundError(
                        f"{role}={value!r} of {metric.label} matches a column for no prediction: "
                        + unknown("column", filled[0], names)
                    )
