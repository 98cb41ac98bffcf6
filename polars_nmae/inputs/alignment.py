"""`align`: forecasts and actuals from two tables, long or wide, as one row per case."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, Literal

import polars as pl

from polars_nmae.core.columns import literal_column, quantile_name, require_numeric
from polars_nmae.core.errors import fail_if, listed, require, require_choice, require_distinct
from polars_nmae.inputs.columns import Columns, Resolver
from polars_nmae.inputs.dtypes import with_like_keys
from polars_nmae.inputs.frames import Data, collect, reusable
from polars_nmae.inputs.matches import refuse_no_match, require_one_actual, require_shared_cases
from polars_nmae.inputs.opening import open_data
from polars_nmae.inputs.stores import StorageOptions

MAX_FORECAST_COLUMNS = 5_000
_SLOT, _REPEATS = "align:slot", "align:repeats"
_ROW, _THEIR_ROW = "align:row", "align:their row"
SIDES = ("the forecasts", "the actuals")


def align(
    forecasts: Any,
    actuals: Any = None,
    *,
    on: str | Sequence[str] | Mapping[str, str],
    value: str | None = None,
    model: str | None = None,
    quantile: str | None = None,
    keep: Columns | None = None,
    how: Literal["full", "left"] = "full",
    storage_options: StorageOptions | None = None,
) -> Any:
    """Join forecasts to their actuals, with one row per case and a column per model and quantile.

    Two actuals for one key, or two forecasts for one case, model and level, raise an error that
    shows the key. So do tables that share no key, and models that a further column keeps apart. No
    row is doubled, and none is lost.

    Parameters
    ----------
    forecasts, actuals
        Any data that `evaluate` takes. Leave `actuals` out if the forecasts' table holds them.
    on
        The keys that the two tables share, or a dict from each name in `forecasts` to its name in
        `actuals`. Without `actuals`, it includes each key that is a number.
    value
        The column of forecasts in a long table. Leave it out for a column per model.
    model
        The column that names each forecast's model. Without it, `value` gives the name.
    quantile
        The column of each forecast's quantile level, which is null for a point forecast.
    keep
        The further keys that tell cases apart, such as the horizon. By default all other columns
        of a long table, and those that are not numbers in a wide one.
    how
        "full" keeps actuals that have no forecast, so that they count as missing. "left" drops
        them. Forecasts without an actual always stay.
    storage_options
        For a URL: credentials, an endpoint and the like, as `pl.scan_parquet` takes them.

    Returns
    -------
    The keys, the actuals' columns, and `<model>` or `<model>-q<level>` for the forecasts. A model
    without point forecasts has its median as `<model>`. It is a LazyFrame if an input is one, and
    otherwise a DataFrame.

    Examples
    --------
    >>> log = {"day": [1, 1, 2], "model": ["a", "b", "a"], "sales": [9, 12, 21]}
    >>> truth = {"day": [1, 2, 3], "y": [10, 20, 30]}
    >>> pn.align(log, truth, on="day", value="sales", model="model")
    shape: (3, 4)
    ┌─────┬─────┬──────┬──────┐
    │ day ┆ y   ┆ a    ┆ b    │
    │ --- ┆ --- ┆ ---  ┆ ---  │
    │ i64 ┆ i64 ┆ i64  ┆ i64  │
    ╞═════╪═════╪══════╪══════╡
    │ 1   ┆ 10  ┆ 9    ┆ 12   │
    │ 2   ┆ 20  ┆ 21   ┆ null │
    │ 3   ┆ 30  ┆ null ┆ null │
    └─────┴─────┴──────┴──────┘
    """
    tables = [t if t is None else open_data(t, storage_options) for t in (forecasts, actuals)]
    return aligned(*tables, on=on, value=value, model=model, quantile=quantile, keep=keep, how=how)


def aligned(
    opened: Any,
    truth: Data | None,
    *,
    on: str | Sequence[str] | Mapping[str, str],
    value: str | None,
    model: str | None,
    quantile: str | None,
    keep: Columns | None,
    how: str,
    actual: str | None = None,
) -> Any:
    """`actual` is the column of actual values, where the caller knows it."""
    require_choice("how", how, ("full", "left"))
    require(value is not None or not (model or quantile), "value", value, "the column of forecasts")
    resolver = Resolver(opened)
    keys = list(resolver.many(list(on) if isinstance(on, Mapping) else on, "on"))
    require(bool(keys), "on", on, "at least one key")
    roles = {"value": value, "model": model, "quantile": quantile}
    named = [resolver.one(name, role)[0] for role, name in roles.items() if name is not None]
    require_distinct(
        "of on, value, model and quantile", [*keys, *named], "give each its own column"
    )
    others = [name for name in resolver.names if name not in {*keys, *named}]
    is_chosen = keep is not None
    if keep is None:
        keep = [name for name in others if value or not resolver.preview[name].is_numeric()]
    kept = {
        name: e for name, e in resolver.many(keep, "keep").items() if name not in {*keys, *named}
    }
    wide = [] if value else [name for name in resolver.many(others, "pred") if name not in kept]
    rows = resolver.scan().frame.select(
        *map(literal_column, [*keys, *named, *wide]), *kept.values()
    )

    # A connection has one result open at a time, so a stream is read before the next is opened.
    is_long = bool(value and (model or quantile))
    rows = (reusable(rows) if is_long or not opened.is_lazy else rows).with_row_index(_ROW)
    case, order = [*keys, *kept], [_ROW]
    if value and is_long:
        cases, models = _pivoted(rows, case, value, model, quantile)
    else:
        advice = "name the columns that tell them apart in keep="
        cases = _once_each(rows, case, "forecasts", advice)
        models = {value: pl.lit(True)} if value else {}
    schema = rows.collect_schema()
    numbers = [name for name in kept if schema[name].is_numeric()]
    if actual is not None or (is_chosen and len(numbers) > 1):
        numbers = [name for name in numbers if name == actual]
    if truth is not None:
        theirs = [on[key] for key in keys] if isinstance(on, Mapping) else keys
        cases, their_keys = _joined(cases, case, truth, dict(zip(theirs, keys, strict=True)), how)
        order = [_ROW, _THEIR_ROW]

    def checked(result: pl.DataFrame) -> pl.DataFrame:
        has_forecast = pl.col(_ROW).is_not_null()
        if truth is None:
            if numbers:
                require_one_actual(result, models, case, numbers)
        elif not result.select((has_forecast & pl.col(_THEIR_ROW).is_not_null()).any()).item():
            refuse_no_match(
                result.filter(has_forecast)[keys], their_keys, may_be_early=how == "left"
            )
        if kept and len(models) > 1 and not is_chosen:
            require_shared_cases(result, models, keys, list(kept))
        return result

    # Sorting once is much quicker than keeping the order through each step.
    cases = cases.sort(order, nulls_last=True)
    if opened.is_lazy or (truth is not None and truth.is_lazy):
        whole = {"predicate_pushdown": False, "projection_pushdown": False, "slice_pushdown": False}
        return cases.map_batches(checked, **whole).drop(order)  # type: ignore[arg-type]
    return checked(collect(cases)).drop(order)


def _joined(
    cases: pl.LazyFrame, case: list[str], actuals: Data, keys: Mapping[str, str], how: Any
) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The cases with their actuals, and the actuals' keys."""
    Resolver(actuals).many(list(keys), "on")
    observed = [name for name in actuals.names if name not in keys]
    ours, on = cases.collect_schema(), list(keys.values())
    if shared := [name for name in observed if name in ours]:
        raise ValueError(
            f"both tables have {listed(shared)}; add a key to on=, or drop or rename one"
        )
    truth = actuals.scan(list(actuals.names)).frame.rename(keys).with_row_index(_THEIR_ROW)
    truth = truth if actuals.is_lazy else reusable(truth)
    cases, truth = with_like_keys(cases, truth, {key: key for key in on}, SIDES)
    advice = "keep one of them, or add the key that tells them apart to on="
    joined = cases.join(
        _once_each(truth, on, "actuals", advice), on, how, nulls_equal=True, coalesce=True
    )
    columns = dict.fromkeys([*case, *observed, *ours, _THEIR_ROW])
    return joined.select(map(literal_column, columns)), truth.select(map(literal_column, on))


def _once_each(rows: pl.LazyFrame, keys: Sequence[str], what: str, advice: str) -> pl.LazyFrame:
    firsts = rows.group_by(keys).agg(pl.all().first(), (pl.len() > 1).alias(_REPEATS))
    return _unless_repeated(firsts, keys, what, advice)


def _unless_repeated(
    rows: pl.LazyFrame, keys: Sequence[str], what: str, advice: str
) -> pl.LazyFrame:
    """As a filter, the check stays in a query whatever columns that selects."""
    # Only the keys at fault are spelled out.
    values = (pl.when(_REPEATS).then(key).cast(pl.String).str.replace_all('"', "'") for key in keys)
    pairs = (f"{key}=" + value.fill_null("null") for key, value in zip(keys, values, strict=True))
    message = f"there are two {what} for " + pl.concat_str(pairs, separator=", ") + f"; {advice}"
    return rows.filter(fail_if(pl.col(_REPEATS), message, pl.lit(0.0)) == 0).drop(_REPEATS)


def _pivoted(
    rows: pl.LazyFrame, case: list[str], value: str, model: str | None, quantile: str | None
) -> tuple[pl.LazyFrame, dict[str, pl.Expr]]:
    """The cases, and for each model whether it has a forecast in one."""
    require_numeric(value, rows.collect_schema()[value], "value")
    labels = [name for name in (model, quantile) if name is not None]
    distinct = collect(rows.select(labels).unique().head(MAX_FORECAST_COLUMNS + 1))
    if distinct.height > MAX_FORECAST_COLUMNS:
        raise ValueError(
            f"{listed(labels)} would give over {MAX_FORECAST_COLUMNS:,} columns of forecasts"
        )
    names = distinct[model].cast(pl.String) if model else pl.Series([value] * distinct.height)
    if names.has_nulls():
        raise ValueError(f"model column {model!r} holds a null; name that model, or drop its rows")
    levels = _levels(distinct[quantile]) if quantile else [None] * distinct.height
    found = list(zip(names, levels, strict=True))
    slots = sorted(set(found), key=lambda slot: (slot[0], slot[1] is not None, slot[1]))
    number = {slot: index for index, slot in enumerate(slots)}
    numbered = distinct.with_columns(pl.Series(_SLOT, [number[slot] for slot in found], pl.UInt16))

    slot = pl.col(_SLOT)
    columns = {
        name if level is None else quantile_name(name, level): pl.when(slot == index)
        .then(value)
        .max()
        for (name, level), index in number.items()
    }
    medians = {
        name: quantile_name(name, 0.5)
        for name, level in slots
        if level == 0.5 and (name, None) not in number
    }
    require_distinct("columns", [*case, *columns, *medians], "rename the model or the key")
    cases = (
        rows.join(numbered.lazy(), labels, nulls_equal=True)
        .group_by(case)
        .agg(
            *(e.alias(name) for name, e in columns.items()),
            pl.col(_ROW).min(),
            (slot.n_unique() < pl.len()).alias(_REPEATS),
        )
        .with_columns(literal_column(median).alias(name) for name, median in medians.items())
    )
    advice = "keep one of them, or name the columns that tell them apart in keep="
    models = {
        name: pl.any_horizontal(literal_column(column).is_not_null() for _, column in own)
        for name, own in groupby(zip(slots, columns, strict=True), lambda pair: pair[0][0])
    }
    return _unless_repeated(cases, case, "forecasts of one model and level", advice), models


def _levels(values: pl.Series) -> list[float | None]:
    """By way of text, so that a Float32 0.1 is 0.1."""
    levels = values.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).round(10)
    is_bad = values.is_not_null() & ~levels.is_between(0, 1).fill_null(False)
    if is_bad.any():
        raise ValueError(
            f"quantile column {values.name!r} holds {values.filter(is_bad)[0]!r}; a level is a "
            "fraction from 0 to 1, or null for a point forecast"
        )
    return levels.to_list()
