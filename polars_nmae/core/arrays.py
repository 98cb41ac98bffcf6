"""Scoring lists, arrays, tensors and Series, through the same expression as a query."""

import math
import sys
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import polars as pl

from polars_nmae.core.columns import require_numeric
from polars_nmae.core.errors import plain_errors
from polars_nmae.core.expression import aggregation
from polars_nmae.core.metric import Metric, describe
from polars_nmae.core.scope import Scope
from polars_nmae.core.values import is_array, is_instance, to_series

Shape = tuple[int, ...]
# From here on, working in pieces that fit the cache repays the start of the streaming engine.
_STREAMING_ROWS = 200_000


def score_arrays(
    metric: Metric, actual: Any, pred: Any, weight: Any, further: Mapping[str, Any] | None = None
) -> float | None:
    """`further` holds the arrays behind the column names in the metric's own inputs."""
    arrays = {"actual": actual, "pred": pred} | ({} if weight is None else {"weight": weight})
    for role, value in metric.inputs().items():
        if isinstance(value, Real):
            arrays[role] = value
        elif further and describe(value) in further:
            arrays[role] = further[describe(value)]
        else:
            raise TypeError(
                f"{metric.label} reads the column {describe(value)!r}, which arrays do not have; "
                f"give its {role} as a number, or use pn.evaluate on a frame"
            )
    _require_aligned([a.index for a in arrays.values() if _is_pandas(a)], "index")
    _require_aligned(
        [a.columns for a in arrays.values() if _is_pandas(a) and a.ndim > 1], "columns"
    )
    actuals, shape = _flattened(arrays.pop("actual"), "actual")
    columns = [actuals, *(_fitted(array, role, shape) for role, array in arrays.items())]
    frame = pl.DataFrame(columns)
    # A metric of one's own may have options that its equality does not tell apart.
    build = _expression if metric.is_built_in else _expression.__wrapped__
    expr = build(metric, tuple(frame.columns))
    with plain_errors():
        if frame.height < _STREAMING_ROWS:
            return frame.select(expr).item()  # type: ignore[no-any-return]
        return frame.lazy().select(expr).collect().item()  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def _expression(metric: Metric, roles: tuple[str, ...]) -> pl.Expr:
    return aggregation(metric, Scope.of_complete_rows({role: pl.col(role) for role in roles}))


def _is_pandas(array: Any) -> bool:
    return is_instance(array, "pandas", "Series") or is_instance(array, "pandas", "DataFrame")


def _require_aligned(labels: list[Any], axis: str) -> None:
    """Values pair by position, which is in doubt if the same labels come in another order."""
    for other in labels[1:]:
        if (
            len(other) == len(labels[0])
            and not other.equals(labels[0])
            and other.isin(labels[0]).all()
        ):
            raise ValueError(
                f"the pandas objects have the same {axis} in another order; pair them by label "
                "with .reindex_like(), or by position with .to_numpy()"
            )


def _fitted(array: Any, role: str, shape: Shape) -> pl.Series:
    size = math.prod(shape)
    if isinstance(array, Real):
        return pl.repeat(float(array), size, dtype=pl.Float64, eager=True).alias(role)
    values, own = _flattened(array, role)
    if own == shape or {own, shape} == {(size,), (size, 1)}:
        return values
    if role == "weight" and own == shape[:1]:
        return values.gather(pl.int_range(size, eager=True) // max(math.prod(shape[1:]), 1))
    raise ValueError(f"{role} has shape {own}, but actual has shape {shape}")


def _flattened(array: Any, role: str) -> tuple[pl.Series, Shape]:
    if is_instance(array, "torch", "Tensor"):
        array = array.detach().cpu().double().numpy()
    if is_instance(array, "numpy", "ndarray"):
        flat = sys.modules["numpy"].ravel(array)
        return _numbers(to_series(role, flat)), array.shape
    if isinstance(array, pl.DataFrame) or is_instance(array, "pandas", "DataFrame"):
        columns = array if isinstance(array, pl.DataFrame) else (c for _, c in array.items())
        values = pl.select(pl.concat_arr(_numbers(to_series(role, c)) for c in columns)).to_series()
    elif isinstance(array, str | Mapping) or not hasattr(array, "__len__"):
        raise TypeError(f"{role} must be an array of numbers, not {array!r}")
    elif isinstance(array, list | tuple) and array and is_array(array[0]):
        parts, shapes = zip(*(_flattened(part, role) for part in array), strict=True)
        if len(set(shapes)) > 1:
            raise ValueError(f"the rows of {role} differ in length")
        return pl.concat(parts), (len(parts), *shapes[0])
    else:
        values = to_series(role, array)
    shape = [len(values)]
    while isinstance(values.dtype, pl.Array):
        shape.append(values.dtype.size)
        values = values.reshape((-1,)) if values.is_empty() else values.arr.explode()
    return _numbers(values), tuple(shape)


def _numbers(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Float64:
        return values
    require_numeric(values.name, values.dtype, "the")
    return values.cast(pl.Float64)
