"""The arguments that name keys: `by`, `sum_to`, `average_over`, `cluster` and `time`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from polars_nmae.core.errors import listed, require
from polars_nmae.engine.segments import group_column, key_column
from polars_nmae.inputs import Columns, History, Resolver, as_list, literal_column
from polars_nmae.uncertainty import Units, choose_units


class Keys:
    def __init__(
        self,
        resolver: Resolver,
        by: Columns | None,
        by_role: str,
        groups: Mapping[str, Columns | None],
    ) -> None:
        """A name may refer to an expression that an earlier argument gave that name."""
        self._resolver = resolver
        self.by = resolver.many(by, by_role)
        self._groups: dict[str, pl.Expr] = {}
        self._names = {role: self._add(v, role) for role, v in groups.items() if v is not None}

    def columns(self, role: str) -> list[str]:
        return [group_column(name) for name in self._names.get(role, ())]

    def exprs(self) -> list[pl.Expr]:
        return [
            *(expr.alias(key_column(name)) for name, expr in self.by.items()),
            *(expr.alias(group_column(name)) for name, expr in self._groups.items()),
        ]

    def units(
        self, history: History | None, *, of_summary: bool = False, takes_only_date: bool = False
    ) -> Units:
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


def require_row_count_free(keys: pl.DataFrame, exprs: Iterable[pl.Expr]) -> None:
    """Refuse a mean, a median or a rank of a summary's keys, which would count cells, not rows.

    Such an expression gives itself away when the least or the greatest key is repeated.
    """
    for expr in (e.meta.undo_aliases() for e in exprs if isinstance(e, pl.Expr)):
        names = list(dict.fromkeys(expr.meta.root_names()))
        if not names or keys.is_empty() or expr.meta.is_column_selection():
            continue
        used = keys[names].unique().sort(map(literal_column, names), nulls_last=True)
        for end in (0, -1):
            repeated = pl.concat([used, used[[end] * max(used.height, 1000)]])
            if not repeated.select(expr).head(used.height).equals(used.select(expr)):
                raise ValueError(
                    f"{expr} depends on how many rows each key has, and a summary has no rows; "
                    "use a fixed value, .min() or .max() in place of a mean, a median or a rank"
                )


def _is_date(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime)
