"""`History`: each series' scale for MASE, MSSE and RMSSE."""

from collections.abc import Sequence
from copy import copy
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import polars as pl

from polars_nmae.core.columns import require_numeric
from polars_nmae.core.errors import fail_if, require, require_choice, require_distinct
from polars_nmae.inputs.columns import Resolver
from polars_nmae.inputs.dtypes import common_dtype, with_like_keys
from polars_nmae.inputs.frames import collect, reusable, rounding_of
from polars_nmae.inputs.opening import open_data
from polars_nmae.inputs.scales import LAST, PAIRS, SCALES, scales_of, summed_pairs
from polars_nmae.inputs.seasons import (
    ACTUAL,
    KEY,
    RUN,
    TIME,
    Season,
    seasonal_pairs,
    stamped_period,
)
from polars_nmae.inputs.stores import StorageOptions

CUTOFF = "history:cutoff"
SCORED_TIME = "history:scored time"
SUM = "history:sum"
_NUMBER = "history:series number"
_SIDES = ("the scored data", "the history")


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
        For integer times, a distance in time. For dates, a duration such as "24h", "7d" or "1mo",
        or an integer, which counts observations.
    cutoff
        A column of the scored data. Each row's scale then uses the history up to that time.
    leading_zeros
        "skip" starts each series at its first value that is not zero.
    in_sample
        Let the history include the times that are scored, as when scoring the training data.
    storage_options
        For a URL: credentials, an endpoint and the like, as `pl.scan_parquet` takes them.

    Examples
    --------
    >>> train = pl.DataFrame({"id": "a", "t": [1, 2, 4, 5], "y": [10, 13, 50, 51]})
    >>> pn.History(train, "y", series="id", time="t", season=1).scales().collect().to_dicts()
    [{'id': 'a', 'mase_scale': 2.0, 'msse_scale': 5.0, 'n_pairs': 2}]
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
        in_sample: bool = False,
        storage_options: StorageOptions | None = None,
    ) -> None:
        require_choice("leading_zeros", leading_zeros, ("keep", "skip"))
        require_choice("in_sample", in_sample, (False, True))
        self.series = [series] if isinstance(series, str) else list(series)
        self.time, self.cutoff = time, cutoff
        self.leading_zeros, self.in_sample = leading_zeros, in_sample
        keys = [*self.series, *([cutoff] if cutoff else [])]
        for name in (actual, time, *keys):
            require(isinstance(name, str), "each column of a History", name, "a column name")
        require_distinct("keys", keys, "name it in series= or in cutoff=, not in both")

        opened = open_data(train, storage_options)
        resolver = Resolver(opened)
        named = resolver.many(self.series, "series")
        _, times = resolver.one(time, "time")
        _, values = resolver.one(actual, "actual")
        rows = resolver.scan().frame.select(
            *map(pl.Expr.alias, named.values(), self.series_columns),
            times.alias(TIME),
            values.alias(ACTUAL),
        )
        self._schema = rows.collect_schema()
        require_numeric(actual, self._schema[ACTUAL], "actual")
        self.season = Season.of(season, time, self._schema[TIME])
        rows = rows.with_columns(pl.col(ACTUAL).cast(pl.Float64))
        self._rows = rows if opened.is_lazy else reusable(rows)

    def scales(self) -> pl.LazyFrame:
        """Each series' scales, to join to the scored rows when you use expressions.

        Returns
        -------
        A LazyFrame with the series keys, `mase_scale`, `msse_scale`, and `n_pairs`, the number of
        seasonal changes behind them. With `cutoff`, it has a row for every time in the history,
        in a column named like the cutoff, with the scales as they were known at that time.

        Examples
        --------
        >>> train = {"t": [1, 2, 3], "y": [10, 13, 12]}
        >>> pn.History(train, "y", series=[], time="t", season=1).scales().collect().row(0)
        (2.0, 5.0, 2)
        """
        names = self._series_names | ({CUTOFF: self.cutoff} if self.cutoff else {})
        require_distinct("columns", [*names.values(), *SCALES, PAIRS], "rename the key")
        return self._deferred(list(SCALES), None).drop(LAST).rename(names)

    def loaded(self) -> "History":
        """A copy that holds its rows, and so can be sent to another machine."""
        loaded = copy(self)
        loaded._rows = collect(self._rows).lazy()
        return loaded

    def settings(self) -> dict[str, Any]:
        """What shapes the scales besides the data, which a summary records."""
        return {"season": self.season.length, "leading_zeros": self.leading_zeros}

    @property
    def series_columns(self) -> list[str]:
        return list(self._series_names)

    @property
    def _series_names(self) -> dict[str, str]:
        """The user's name for each of `series_columns`."""
        return {KEY + name: name for name in self.series}

    def keys_in(self, resolver: Resolver) -> list[pl.Expr]:
        """The columns of the scored data that `with_scales` needs."""
        names = self._series_names
        if self.cutoff:
            names[CUTOFF] = self.cutoff
        if self.time in resolver.names and not self.in_sample:
            names[SCORED_TIME] = self.time
        return [resolver.one(name, "history key")[1].alias(as_) for as_, name in names.items()]

    def with_scales(
        self, rows: pl.LazyFrame, scales: list[str], sums: pl.DataFrame | None = None
    ) -> pl.LazyFrame:
        """The rows with their scales. Rows that are sums have a `SUM`, whose series `sums` lists."""
        joined = self._joined(rows, scales, sums)
        if self.cutoff is None:
            return joined

        def at_their_cutoffs() -> pl.DataFrame:
            scored = collect(rows)
            return collect(self._joined(scored.lazy(), scales, sums, scored[CUTOFF].unique()))

        return pl.defer(at_their_cutoffs, schema=joined.collect_schema())

    def _joined(
        self,
        rows: pl.LazyFrame,
        scales: list[str],
        sums: pl.DataFrame | None,
        cutoffs: pl.Series | None = None,
    ) -> pl.LazyFrame:
        table, on = self._deferred(scales, sums, cutoffs), [SUM]
        if sums is None:
            on = self.series_columns
            rows, table = self._matched(rows, table)
        schema, time = rows.collect_schema(), self._schema[TIME]
        if self.cutoff is None:
            rows = (
                rows.join(table, on, "left", nulls_equal=True, maintain_order="left")
                if on
                else rows.join(table, how="cross")
            )
        else:
            dtype = common_dtype(self.cutoff, schema[CUTOFF], time, _SIDES)
            rows, table = (f.with_columns(pl.col(CUTOFF).cast(dtype)) for f in (rows, table))
            if on:  # An as-of join matches neither null nor nested keys, so each gets a number.
                table = table.with_row_index(_NUMBER).with_columns(pl.first(_NUMBER).over(on))
                table = table if cutoffs is None else collect(table).lazy()
                numbers = table.select(*on, _NUMBER).unique(_NUMBER)
                rows = rows.join(numbers, on, "left", nulls_equal=True, maintain_order="left")
            rows = rows.sort(CUTOFF, maintain_order=True).join_asof(
                table.drop(on), on=CUTOFF, by=_NUMBER if on else None, check_sortedness=False
            )
        if SCORED_TIME not in schema:
            return rows
        dtype = common_dtype(self.time, schema[SCORED_TIME], time, _SIDES)
        dtype = time if time == pl.Date else dtype  # a date covers its whole day
        is_known = pl.col(SCORED_TIME).cast(dtype) <= pl.col(LAST).cast(dtype)
        message = (
            f"the history reaches to the {self.time!r} of a scored row or beyond, so its scale would "
            "use values from the future; end the history earlier, pass a cutoff= that is before each "
            "row, or pass History(in_sample=True) if you are scoring a model on its training data"
        )
        return rows.with_columns(fail_if(is_known, message, pl.col(s)).alias(s) for s in scales)

    def _matched(self, rows: pl.LazyFrame, past: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.LazyFrame]:
        """Both frames with the series keys in one dtype."""
        return with_like_keys(rows, past, self._series_names, _SIDES)

    def _deferred(
        self, scales: list[str], sums: pl.DataFrame | None, cutoffs: pl.Series | None = None
    ) -> pl.LazyFrame:
        # How best to pair the values depends on their order, which only the rows can tell.
        series = {name: self._schema[name] for name in self.series_columns}
        keys = series if sums is None else {SUM: sums.schema[SUM]}
        time = self._schema[TIME]
        schema = (
            keys | ({CUTOFF: time} if self.cutoff else {}) | dict.fromkeys(scales, pl.Float64())
        )
        schema |= {PAIRS: pl.Int64(), LAST: time}
        return pl.defer(partial(self._compute, scales, sums, cutoffs, list(schema)), schema=schema)

    def _compute(
        self,
        scales: list[str],
        sums: pl.DataFrame | None,
        cutoffs: pl.Series | None,
        columns: list[str],
    ) -> pl.DataFrame:
        skip_zeros = self.leading_zeros == "skip"
        found, heads = seasonal_pairs(
            self._rows.collect(), self.series_columns, self.season, skip_zeros=skip_zeros
        )
        pairs, keys = found.lazy(), heads.lazy()
        if sums is not None:
            members, keys = self._matched(sums.lazy().rename({SUM: "sum"}), keys)
            on = self.series_columns
            members = (
                members.join(keys, on, nulls_equal=True) if on else members.join(keys, how="cross")
            )
            pairs = summed_pairs(pairs, members.select(RUN, "sum"))
        table = scales_of(
            pairs,
            scales,
            rounding=rounding_of(self._schema[ACTUAL]),
            skip_zeros=skip_zeros,
            stretch=self._stretch(cutoffs),
        )
        table = (
            table.join(keys, on=RUN, maintain_order="left")
            if sums is None
            else table.rename({RUN: SUM})
        )
        if period := stamped_period(found):
            last = pl.col(LAST).dt.truncate(period).dt.offset_by(period)
            table = table.with_columns(
                last.dt.offset_by("-1d" if self.season.dtype == pl.Date else "-1ms")
            )
        result = table.rename({TIME: CUTOFF}, strict=False).select(columns).collect()
        return result if self.series or self.cutoff or result.height else result.clear(1)

    def _stretch(self, cutoffs: pl.Series | None) -> pl.Expr | None:
        """What times share a scale: all, those between two cutoffs, or none."""
        if self.cutoff is None or cutoffs is None:
            return pl.col(TIME) if self.cutoff else None
        dtype = common_dtype(self.cutoff, cutoffs.dtype, self._schema[TIME], _SIDES)
        edges = cutoffs.drop_nulls().cast(dtype).sort()
        return (
            pl.col(TIME)
            .cast(dtype)
            .map_batches(partial(edges.search_sorted, side="left"), pl.UInt32, is_elementwise=True)
        )
