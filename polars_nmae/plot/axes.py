"""An axis for a key that has an order: a number, a date, a time or a duration."""

from typing import Any

import polars as pl

from polars_nmae.plot.labels import inert

_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_DAY = 86_400_000


def is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


def positions(keys: pl.Series, name: str) -> tuple[pl.Series, dict[str, Any]]:
    """A number for each key, null if it has no place, and the encoding of the field "x"."""
    axis: dict[str, Any] = {"title": inert(name), "tickCount": 6}
    if keys.dtype in (pl.Date, pl.Datetime):
        # Wall-clock time on a UTC scale reads the same in every viewer's time zone.
        places = (keys if keys.dtype == pl.Date else keys.dt.replace_time_zone(None)).dt.epoch("ms")
        if (places % _DAY == 0).all() and (places - places.min() < 8 * _DAY).all():
            axis |= {"tickCount": "day", "format": "%b %d"}
        return places, {"field": "x", "type": "temporal", "scale": {"type": "utc"}, "axis": axis}
    if keys.dtype.is_temporal():
        seconds = keys.cast(pl.Duration("ns")) if keys.dtype == pl.Time else keys
        seconds = seconds.dt.total_seconds(fractional=True)
        longest = max(seconds.abs().drop_nulls(), default=0)
        unit = next((unit for unit, size in _SECONDS.items() if longest >= 2 * size), "seconds")
        keys, axis["title"] = seconds / _SECONDS[unit], f"{name} ({unit})"
    places = keys.cast(pl.Float64)
    places = places.set(~places.is_finite().fill_null(False), None)
    if (places == places.floor()).all():  # such as years, which take no comma
        axis |= {"format": "d", "tickMinStep": 1}
    scale = {"zero": False, "nice": False, "padding": 8}
    return places, {"field": "x", "type": "quantitative", "scale": scale, "axis": axis}


def stretch_number(x: pl.Expr, series: list[str]) -> pl.Expr:
    """Numbers the stretches of each series, which a line may join. The rows are sorted by `x`."""
    usual_step = x.unique().sort().diff().quantile(0.5, "lower")
    return (x.diff().over(series) > 1.6 * usual_step).fill_null(False).cum_sum().over(series)
