"""One column from another library, or from plain Python, as a Series with the same values."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import polars as pl


def is_instance(data: Any, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its library, so there is no need to.
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def is_array(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def to_series(name: str, values: Any) -> pl.Series:
    if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Index"):
        return _from_pandas(name, values)
    if is_instance(values, "numpy.ma", "MaskedArray"):
        is_masked = pl.Series(sys.modules["numpy.ma"].getmaskarray(values))
        return to_series(name, values.data).set(is_masked, None)
    is_objects = is_instance(values, "numpy", "ndarray") and values.dtype == object
    if is_objects or isinstance(values, list | tuple):
        return _from_objects(name, list(values))
    return pl.Series(name, values)


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """Polars takes the dtype from the first value, and then cuts 0.9 to 0 or drops text."""
    kinds = set(map(type, values)) - {type(None)}
    if missing := {kind for kind in kinds if kind.__name__ in ("NAType", "NaTType")}:  # pandas'
        return _from_objects(name, [None if type(value) in missing else value for value in values])
    if len(kinds) <= 1:
        return pl.Series(name, values)
    if all(issubclass(kind, Integral) for kind in kinds):
        return pl.Series(name, [None if value is None else int(value) for value in values])
    if all(issubclass(kind, Real | Decimal) for kind in kinds):
        return pl.Series(name, [None if value is None else float(value) for value in values])
    # As text, mixed objects serve as keys, and are refused as numbers.
    return pl.Series(name, [None if value is None else str(value) for value in values])


def _from_pandas(name: str, values: Any) -> pl.Series:
    import pyarrow as pa

    if is_instance(values.dtype, "pandas", "PeriodDtype"):
        starts = _from_pandas(name, sys.modules["pandas"].PeriodIndex(values).start_time)
        is_days = values.dtype.name.removeprefix("period[").lstrip("0123456789")[0] in "BDWMQY"
        return starts.dt.date() if is_days else starts
    array = None
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        array = pa.array(values, from_pandas=True)
    if array is None:
        return _from_objects(name, values.to_numpy(object, na_value=None).tolist())
    if "extension<pandas." in str(array.type):  # intervals
        array = pa.array(values.astype("string"), from_pandas=True)
    series = pl.Series(name, array)
    # Arrow-backed columns keep their NaN through the conversion.
    is_extension = not hasattr(values.dtype, "char")
    return series.fill_nan(None) if series.dtype.is_float() and is_extension else series
