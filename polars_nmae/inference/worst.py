"""`worst_segments`: where a model fails."""

import math
from functools import partial
from typing import Any, TypedDict, Unpack, overload

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_count
from polars_nmae.core.metric import Metric
from polars_nmae.inference.losses import to_loss_metric
from polars_nmae.tables.arguments import Columns
from polars_nmae.tables.binding import bind
from polars_nmae.tables.grouping import key_column
from polars_nmae.tables.history import History
from polars_nmae.tables.request import default_cluster
from polars_nmae.tables.scores import Score

MAX_COMBINATIONS = 1_000
MAX_CANDIDATES = 20_000_000
MAX_TOP = 100
_CONDITIONS_PER_COLUMN = 60

_SCHEMA = pl.Schema(
    {"segment": pl.String, "n": pl.Int64}
    | dict.fromkeys(["score", "rest_score", "excess_share", "p_adjusted"], pl.Float64)
)


class _Options(TypedDict, total=False):
    metric: str | Metric
    weight: Input | None
    cluster: Columns | None
    history: History | None
    max_depth: int
    min_rows: int
    top: int


@overload
def worst_segments(  # type: ignore[overload-overlap]
    data: pl.LazyFrame,
    actual: str | pl.Expr,
    pred: str | pl.Expr,
    *,
    over: Columns,
    **options: Unpack[_Options],
) -> pl.LazyFrame: ...
@overload
def worst_segments(
    data: object,
    actual: str | pl.Expr,
    pred: str | pl.Expr,
    *,
    over: Columns,
    **options: Unpack[_Options],
) -> pl.DataFrame: ...
def worst_segments(
    data: Any,
    actual: str | pl.Expr,
    pred: str | pl.Expr,
    *,
    over: Columns,
    metric: str | Metric = "mae",
    weight: Input | None = None,
    cluster: Columns | None = None,
    history: History | None = None,
    max_depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
) -> pl.DataFrame | pl.LazyFrame:
    """Search for the segments that hold the most excess error.

    Parameters
    ----------
    data, actual, weight, history
        As in `evaluate`. The columns used are loaded into memory.
    pred
        One prediction.
    over
        The columns to search. Numbers and dates are cut into ranges, and null is a value.
    metric
        A metric that is built on a loss per row, such as "mae", "nmae", "rmse" or "mase".
    cluster
        Keys whose rows move together, for the p-values. By default the series of `history`.
    max_depth
        The most columns that one segment combines.
    min_rows
        The fewest scored rows that a segment, and the rest, must have.
    top
        The most findings to return.

    Returns
    -------
    `segment` (a predicate for `pl.sql_expr`), `n`, `score`, `rest_score`, `excess_share` and
    `p_adjusted`, which allows for the whole search. Findings below 0.05 come first.
    """
    loss = to_loss_metric(metric, "worst_segments")
    for option, value in {"max_depth": max_depth, "min_rows": min_rows, "top": top}.items():
        require_count(option, value)
    require(top <= MAX_TOP, "top", top, f"at most {MAX_TOP}")
    units = {"cluster": default_cluster(cluster, history, None, None)}
    panel, keys = bind(
        data, actual, pred, [loss], by=over, units=units, weight=weight, history=history
    )
    require(len(panel.preds) == 1, "pred", panel.preds, "one prediction")
    require(bool(keys.by), "over", over, "at least one column")
    panel.trace(Score("score", loss))  # refuses a weight that the metric cannot take
    schema = panel.rows.collect_schema()
    for name, expr in keys.by.items():
        _require_searchable(name, expr, schema[key_column(name)])
    depth = min(max_depth, len(keys.by))
    _require_small_search(len(keys.by), depth)

    from polars_nmae.inference.excess import find_worst  # loads NumPy and SciPy

    arguments = (panel, loss, list(keys.by), keys.unit_columns["cluster"])
    search = partial(find_worst, *arguments, depth=depth, min_rows=min_rows, top=top)

    def table() -> pl.DataFrame:
        return pl.DataFrame(search(), _SCHEMA, orient="row")

    return pl.defer(table, schema=_SCHEMA) if isinstance(data, pl.LazyFrame) else table()


def _require_searchable(name: str, expr: pl.Expr, dtype: pl.DataType) -> None:
    if not expr.meta.is_column():
        raise ValueError(
            f"over takes columns, so that a segment can name them; add {name!r} with with_columns"
        )
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        raise TypeError(f"over column {name!r} has dtype {dtype}; use text, numbers or dates")


def _require_small_search(columns: int, depth: int) -> None:
    counts = {size: math.comb(columns, size) for size in range(1, depth + 1)}
    candidates = sum(count * _CONDITIONS_PER_COLUMN**size for size, count in counts.items())
    if sum(counts.values()) > MAX_COMBINATIONS or candidates > MAX_CANDIDATES:
        raise ValueError(
            f"{columns} columns at max_depth={depth} are too large a search (the limits are "
            f"{MAX_COMBINATIONS:,} combinations of columns and {MAX_CANDIDATES:,} candidates); "
            "pass fewer columns or a lower max_depth"
        )
