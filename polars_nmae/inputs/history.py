"""`History`: each series' scale for MASE, MSSE and RMSSE."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import polars as pl

from polars_nmae.core.columns import require_numeric
from polars_nmae.core.errors import require, require_choice, require_distinct
from polars_nmae.inputs.columns import Resolver
from polars_nmae.inputs.frames import reusable, rounding_of, same_kind
from polars_nmae.inputs.opening import open_data
from polars_nmae.inputs.seasons import ACTUAL, RUN, TIME, Season, naive_errors
from polars_nmae.metrics.scaled import MASE_SCALE, MSSE_SCALE

SCALES = {MASE_SCALE: pl.col(ACTUAL).abs(), MSSE_SCALE: pl.col(ACTUAL).pow(2)}


class History:
    """The past of each series, from which MASE, MSSE and RMSSE take their scale.

    A scale is the mean absolute (or squared) change between values one season apart.

    Parameters
    ----------
    train
        The past values, in any order and any form that `evaluate` takes.
    actual
        The column of values.
    series
        The key or keys of a series; the scored data must have them too.
    time
        An integer, Date or Datetime column.
    season
        A distance in time, never a number of rows: an integer for integer times, otherwise a
        duration such as "24h", "7d" or "1mo".
    cutoff
        A column of the scored data. Each row's scale then uses the history up to that time.
    leading_zeros
        "skip" starts each series at its first value that is not zero.

    Examples
    --------
    >>> train = pl.DataFrame({"id": "a", "t": [1, 2, 4, 5], "y": [10, 13, 50, 51]})
    >>> pn.History(train, "y", series="id", time="t", season=1).scales().collect().to_dicts()
    [{'id': 'a', 'mase_scale': 2.0, 'msse_scale': 5.0}]
    """

    def __init__(
        self,
        train: Any,
        actual: str,
        *,
        series: str | Sequence[str],
        time: str,
        season: int | str | timedelta,
        cutoff: str | None = None,
        leading_zeros: Literal["keep", "skip"] = "keep",
    ) -> None:
        require_choice("leading_zeros", leading_zeros, ("keep", "skip"))
        self.series = [series] if isinstance(series, str) else list(series)
        self.time, self.cutoff = time, cutoff
        self.leading_zeros = leading_zeros
        self.join_keys = [*self.series, *([cutoff] if cutoff else [])]
        for name in (actual, time, *self.join_keys):
            require(isinstance(name, str), "each column of a History", name, "a column name")
        require_distinct("keys", self.join_keys, "name it in series= or in cutoff=, not in both")

        opened = open_data(train)
        resolver = Resolver(opened)
        keys = resolver.many(self.series, "series")
        _, times = resolver.one(time, "time")
        _, values = resolver.one(actual, "actual")
        rows = resolver.scan().frame.select(*keys.values(), times.alias(TIME), values.alias(ACTUAL))
        schema = rows.collect_schema()
        require_numeric(actual, schema[ACTUAL], "actual")
        self.season = Season.of(season, time, schema[TIME])
        self._rounding = rounding_of(schema[ACTUAL])
        self._key_dtypes = {name: schema[name] for name in keys}
        if cutoff:
            self._key_dtypes[cutoff] = schema[TIME]
        rows = rows.with_columns(pl.col(ACTUAL).cast(pl.Float64))
        self._rows = rows if opened.is_lazy else reusable(rows)

    def scales(self) -> pl.LazyFrame:
        """The series keys, `mase_scale` and `msse_scale`, to join to the rows to be scored.

        With `cutoff` there is a row for every time in the history, under the cutoff's name,
        with the scale known by then.
        """
        return self._deferred(list(SCALES))

    def settings(self) -> dict[str, Any]:
        """What shapes the scales besides the data, which a summary records."""
        return {"season": self.season.length, "leading_zeros": self.leading_zeros}

    def keys_in(self, resolver: Resolver) -> list[pl.Expr]:
        """The columns of the scored data that `with_scales` needs."""
        return [resolver.one(n, "history key")[1].alias(f"history:{n}") for n in self.join_keys]

    def with_scales(self, rows: pl.LazyFrame, scales: list[str]) -> pl.LazyFrame:
        schema = rows.collect_schema()
        dtypes = {
            f"history:{name}": _common_dtype(name, schema[f"history:{name}"], dtype)
            for name, dtype in self._key_dtypes.items()
        }
        table = self._deferred(scales).rename({name: f"history:{name}" for name in self.join_keys})
        rows, table = rows.cast(dtypes), table.cast(dtypes)  # type: ignore[arg-type]
        on = [f"history:{name}" for name in self.series]
        if self.cutoff is None:
            if not on:
                return rows.join(table, how="cross")
            return rows.join(table, on=on, how="left", nulls_equal=True)
        time = f"history:{self.cutoff}"
        # An as-of join never matches null keys, so null is spelled apart from every value.
        spelled = [("=" + pl.col(name).cast(pl.String)).fill_null("").alias(name) for name in on]
        rows, table = rows.with_columns(spelled).sort(time), table.with_columns(spelled)
        return rows.join_asof(table, on=time, by=on or None, check_sortedness=False)

    def _deferred(self, scales: list[str]) -> pl.LazyFrame:
        # How best to pair the values depends on their order, which only the rows can tell.
        schema = self._key_dtypes | dict.fromkeys(scales, pl.Float64())
        return pl.defer(partial(self._compute, scales), schema=schema)

    def _compute(self, scales: list[str]) -> pl.DataFrame:
        errors, series = naive_errors(
            self._rows.collect(),
            self.series,
            self.season,
            self._rounding,
            skip_leading_zeros=self.leading_zeros == "skip",
        )
        if self.cutoff is None:
            table = errors.group_by(RUN).agg(SCALES[name].mean().alias(name) for name in scales)
        else:
            seen = pl.col(ACTUAL).cum_count().over(RUN)
            so_far = {name: SCALES[name].fill_null(0).cum_sum().over(RUN) for name in scales}
            means = {name: pl.when(seen > 0).then(total / seen) for name, total in so_far.items()}
            table = errors.select(RUN, pl.col(TIME).alias(self.cutoff), **means)
        table = table.join(series.lazy(), on=RUN, maintain_order="left")
        result = table.select(*self.join_keys, *scales).collect()
        return result if self.join_keys or result.height else result.clear(1)


def _common_dtype(name: str, in_data: pl.DataType, in_history: pl.DataType) -> pl.DataType:
    if in_data == in_history or in_data == pl.Null:
        return in_history
    if in_data == pl.Date and isinstance(in_history, pl.Datetime) and not in_history.time_zone:
        return in_history
    if in_history == pl.Date and isinstance(in_data, pl.Datetime) and not in_data.time_zone:
        return in_data
    if not same_kind(in_data, in_history):
        raise TypeError(
            f"{name!r} is {in_data} in the scored data but {in_history} in the history; cast one"
        )
    if in_data.is_integer():
        return pl.Int128()
    return in_data if in_data.is_temporal() or in_history == pl.Null else pl.String()
