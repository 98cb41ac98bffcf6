"""Any supported kind of data, as a LazyFrame."""

import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_nmae.core.errors import plain_errors

# Up to here, starting the streaming engine takes longer than it saves.
_SMALL_ROWS = 20_000


@dataclass(frozen=True)
class Source:
    frame: pl.LazyFrame
    never_null: frozenset[str] = frozenset()
    """Columns known to hold no null, whose masks can be left out."""
    single_use: bool = False
    """A stream is empty when it is scanned a second time."""


def load(data: Any, wanted: Collection[str] | None = None) -> Source:
    """`wanted` names the columns that will be read, where the caller knows them."""
    if isinstance(data, pl.LazyFrame):
        return Source(data)
    if (frame := _in_memory(data, wanted)) is not None:
        return Source(frame.lazy(), frozenset(c.name for c in frame if not c.has_nulls()))
    if _is_instance(data, "pyarrow.dataset", "Dataset"):
        return Source(pl.scan_pyarrow_dataset(data))
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pl.Series):
        return Source(pl.scan_arrow_c_stream(data), single_use=True)
    raise TypeError(
        "data must be a Polars or pandas frame, a dict of arrays or an Arrow table, dataset or "
        f"stream, not {type(data).__name__}; for a file, pass pl.scan_parquet(path) or the like"
    )


def collect(query: pl.LazyFrame, *, is_small: bool = False) -> pl.DataFrame:
    with plain_errors():
        return query.collect(engine="in-memory" if is_small else "auto")


def like_input(result: pl.LazyFrame, data: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(data, pl.LazyFrame):
        return result
    return collect(result, is_small=isinstance(data, pl.DataFrame) and data.height <= _SMALL_ROWS)


def same_kind(one: pl.DataType, other: pl.DataType) -> bool:
    """Whether keys of the two dtypes can be matched without changing what they mean."""

    def kind(dtype: pl.DataType) -> object:
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            return "text"
        if isinstance(dtype, pl.Datetime):
            return ("datetime", dtype.time_zone)
        return "integer" if dtype.is_integer() else dtype

    return pl.Null in (one, other) or kind(one) == kind(other)


def _is_instance(data: Any, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its library, so there is no need to.
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _in_memory(data: Any, wanted: Collection[str] | None) -> pl.DataFrame | None:
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, Mapping):
        indexes = [v.index for v in data.values() if _is_instance(v, "pandas", "Series")]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise ValueError("the pandas Series differ in index; align them with pd.DataFrame(...)")
        return pl.DataFrame(dict(data), strict=False)
    if _is_instance(data, "pyarrow", "Table") or _is_instance(data, "pyarrow", "RecordBatch"):
        names = [name for name in data.column_names if wanted is None or name in wanted]
        return _with_unread(pl.DataFrame(data.select(names)), data.column_names)
    if _is_instance(data, "pandas", "DataFrame"):
        levels = [name for name in data.index.names if name is not None]
        columns = {str(name): data.index.get_level_values(name) for name in levels}
        columns |= {str(name): values for name, values in data.items()}
        if data.columns.has_duplicates:
            raise ValueError("the pandas frame has two columns of one name; rename one")
        read = [_from_pandas(n, v) for n, v in columns.items() if wanted is None or n in wanted]
        return _with_unread(pl.DataFrame(read), list(columns))
    return None


def _with_unread(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Converting a column costs time, but its name must stay for "did you mean"."""
    return frame.with_columns(pl.lit(None).alias(n) for n in names if n not in frame.columns)


def _from_pandas(name: str, values: Any) -> pl.Series:
    import pyarrow as pa

    array = None
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        array = pa.array(values, from_pandas=True)
    # As text, mixed objects, periods and intervals serve as keys, and are refused as numbers.
    if array is None or "extension<pandas." in str(array.type):
        array = pa.array(values.astype("string"), from_pandas=True)
    series = pl.Series(name, array)
    # Arrow-backed columns keep their NaN through the conversion.
    is_extension = not hasattr(values.dtype, "char")
    return series.fill_nan(None) if series.dtype.is_float() and is_extension else series
