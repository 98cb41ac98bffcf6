"""From a call's data and options to a `Bound`. Every check comes before any row is read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input, literal_column
from polars_nmae.core.errors import listed, require, unknown
from polars_nmae.core.metric import Metric
from polars_nmae.engine.bound import Bound, Source
from polars_nmae.engine.numbers import Numbers
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import Segments, group_column, key_column
from polars_nmae.engine.stored import Stored, StoredSource, refuse_if_rows_matter
from polars_nmae.engine.units import Units, choose_units
from polars_nmae.inputs import Columns, History, Resolver, as_list, open_data
from polars_nmae.metrics.catalogue import Metrics, labelled_metrics


def bind(
    data: Any,
    actual: str | pl.Expr | None,
    pred: Columns | None,
    metrics: Metrics | None,
    options: Options,
    *,
    further_keys: Mapping[str, pl.Expr] | None = None,
    by_role: str = "by",
    takes_only_date: bool = False,
) -> Bound:
    """With `takes_only_date`, the data's one column of dates is the time if nothing is named."""
    source: Source
    history, summed_history, units = options.history, None, Units()
    if isinstance(data, Stored):
        _refuse_options_of_rows(options)
        source = data._source()
        labelled = labelled_metrics(metrics, source.metrics)
        cells = source.frame.select(map(literal_column, source.keys))
        keys = _Keys(Resolver(open_data(cells)), options, by_role, further_keys)
        if options.ci is not None:
            units = keys.units(None, of_summary=True, takes_only_date=takes_only_date)
        if keys.columns("sum_to"):
            raise ValueError("sum_to needs single rows, which a summary does not keep")
        refuse_if_rows_matter(cells.collect(), keys.exprs())
        source = replace(source, frame=source.frame.with_columns(keys.exprs()))
        source, baseline = _picked(source, pred, options.baseline)
        _require_stored(source, labelled)
        names, is_lazy = (source.actual, source.weight), False
        require(actual in (None, names[0]), "actual", actual, f"{names[0]!r}, as in the summary")
    else:
        if actual is None or pred is None:
            raise TypeError("pass the columns of the actual values and of the predictions")
        opened = open_data(data, options.storage_options)
        resolver, labelled = Resolver(opened), labelled_metrics(metrics)
        numbers = Numbers(
            resolver, actual, pred, options.baseline, options.weight, labelled, history
        )
        keys, labelled = _Keys(resolver, options, by_role, further_keys), numbers.metrics
        if options.ci is not None:
            units = keys.units(history, of_summary=False, takes_only_date=takes_only_date)
        source = numbers.source(keys.exprs(), is_summed=bool(keys.columns("sum_to")))
        if options.common_rows:
            source = source.sharing([{name: name for name in source.preds}])
        names, baseline, is_lazy = numbers.names, numbers.baseline, opened.is_lazy
        if keys.columns("sum_to"):
            _require_summable(labelled, numbers.scales, weighted=options.weight is not None)
            summed_history = history if numbers.scales else None
    for metric in labelled.values():
        source.trace(metric)  # refuses a weight that the metric cannot take
    if units.time is not None:
        units = replace(units, horizon=options.horizon)
    else:
        horizon = options.horizon
        require(horizon in (None, 1), "horizon", horizon, "left out unless time= is given")
    return Bound(
        source,
        *names,
        labelled,
        Segments.of(keys.by, options.subtotals),
        units,
        options.ci,
        keys.columns("sum_to"),
        keys.columns("average_over"),
        baseline,
        is_lazy,
        summed_history,
    )


class _Keys:
    """The options that name keys. A name may refer to an expression of an earlier option."""

    def __init__(
        self,
        resolver: Resolver,
        options: Options,
        by_role: str,
        further: Mapping[str, pl.Expr] | None,
    ) -> None:
        roles = ("sum_to", "average_over", "cluster", "time")
        groups = {role: getattr(options, role) for role in roles} | dict(further or {})
        self._resolver = resolver
        self.by = resolver.many(options.by, by_role)
        self._groups: dict[str, pl.Expr] = {}
        self._names = {role: self._add(v, role) for role, v in groups.items() if v is not None}

    def columns(self, role: str) -> list[str]:
        return [group_column(name) for name in self._names.get(role, ())]

    def exprs(self) -> list[pl.Expr]:
        return [
            *(expr.alias(key_column(name)) for name, expr in self.by.items()),
            *(expr.alias(group_column(name)) for name, expr in self._groups.items()),
        ]

    def units(self, history: History | None, *, of_summary: bool, takes_only_date: bool) -> Units:
        resolver, times = self._resolver, self._names.get("time", [None])
        require(len(times) == 1, "time", times, "one column")

        def dtype(name: str) -> pl.DataType:
            return (
                resolver.dtype(self._groups[name])
                if name in self._groups
                else resolver.preview[name]
            )

        def unnamed_dates() -> list[str]:
            keys = {name for name, expr in self.by.items() if expr.meta.is_column_selection()}
            return [n for n, d in resolver.preview.items() if _is_date(d) and n not in keys]

        has_time = history is not None and history.time in resolver.names
        chosen = choose_units(
            cluster=self._names.get("cluster"),
            time=times[0],
            sum_to=self._names.get("sum_to", []),
            average_over=self._names.get("average_over", []),
            series=history.series if history else [],
            history_time=history.time if history and has_time else None,
            is_date=lambda name: _is_date(dtype(name)),
            unnamed_dates=list if of_summary and not takes_only_date else unnamed_dates,
            takes_only_date=takes_only_date,
        )
        if of_summary and chosen.are_rows:
            raise ValueError(
                "a summary keeps no single rows, so its intervals and tests need time= or "
                f"cluster= set to one of its keys: {listed(resolver.names) or 'it has none'}"
            )
        self._add([name for name in chosen.columns if name not in self._groups], "history key")
        if chosen.time is not None:
            kind = dtype(chosen.time)
            if not (kind.is_numeric() or kind.is_temporal() or kind == pl.Null):
                raise TypeError(
                    f"time column {chosen.time!r} has dtype {kind}; make it a date, a time or a "
                    "number, for example with .str.to_date(), so that it has an order"
                )
        return replace(
            chosen,
            cluster=tuple(map(group_column, chosen.cluster)),
            time=None if chosen.time is None else group_column(chosen.time),
        )

    def _add(self, values: Columns, role: str) -> list[str]:
        names = self._resolver.names
        known = {name: e for name, e in self.by.items() if name not in names} | self._groups
        named = [known.get(v, v) if isinstance(v, str) else v for v in as_list(values)]
        exprs = self._resolver.many(named, role)  # type: ignore[arg-type]
        for name, expr in exprs.items():
            if not self._groups.setdefault(name, expr).meta.eq(expr):
                raise ValueError(f"two different keys are named {name!r}; .alias() one of them")
        return list(exprs)


def _is_date(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime)


def _refuse_options_of_rows(options: Options) -> None:
    given = {
        "weight": options.weight,
        "common_rows": options.common_rows or None,
        "history": options.history,
    }
    for name in (name for name, value in given.items() if value is not None):
        raise ValueError(
            f"{name} cannot be changed once a summary is made; pass it to pn.summarize"
        )


def _picked(
    source: StoredSource, pred: Columns | None, baseline: Input | None
) -> tuple[StoredSource, str | None]:
    """Among stored models, names and selectors work as they do among columns."""
    models = Resolver(open_data(pl.DataFrame(schema=dict.fromkeys(source.preds, pl.Float64))))
    chosen = models.many(source.preds if pred is None else pred, "pred")
    against = models.many(baseline, "baseline")
    for name, expr in (chosen | against).items():
        is_stored = name in source.preds and expr.meta.is_column_selection()
        require(is_stored, "pred", str(expr), "one of the summary's models, not a computation")
    names = list(chosen | against)
    return source if names == source.preds else source.only(names), next(iter(against), None)


def _require_stored(source: StoredSource, metrics: Mapping[str, Metric]) -> None:
    for label, metric in metrics.items():
        if not source.can_score(metric):
            raise ValueError(
                f"this summary has an {unknown('metric', label or metric.label, source.metrics)}"
            )


def _require_summable(metrics: Mapping[str, Metric], scales: set[str], *, weighted: bool) -> None:
    if weighted:
        raise ValueError("sum_to takes no weight, since a sum of rows has none; leave one out")
    for metric in metrics.values():
        are_scales = all(isinstance(v, str) and v in scales for v in metric.inputs().values())
        if metric.is_summable or are_scales:
            continue
        raise ValueError(
            f"{metric.label} cannot be used with sum_to, since its other columns "
            f"({', '.join(metric.inputs())}) do not add up; sum the data first, or for a scale pass history="
        )
