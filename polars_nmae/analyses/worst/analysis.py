"""The function, its limits and its table."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.core.errors import require, require_count
from polars_nmae.core.metric import Metric
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Frame, lazy_if_data_is
from polars_nmae.engine.options import Options
from polars_nmae.engine.segments import (
    users_name,
)
from polars_nmae.inputs import Columns, History, StorageOptions, as_list

MAX_COMBINATIONS = 1_000
MAX_CANDIDATES = 20_000_000
MAX_TOP = 100
_CONDITIONS_PER_COLUMN = 60


@lazy_if_data_is
def worst_segments(
    data: Any,
    actual: str | pl.Expr,
    pred: str | pl.Expr,
    *,
    over: Columns,
    metric: str | Metric = "mae",
    baseline: Input | None = None,
    weight: Input | None = None,
    history: History | None = None,
    cluster: Columns | None = None,
    time: str | pl.Expr | None = None,
    max_depth: int = 2,
    min_rows: int = 30,
    top: int = 10,
    storage_options: StorageOptions | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    """Search for the segments that hold the most excess error.

    Parameters
    ----------
    data, actual, weight, history, cluster, time, storage_options
        As in `evaluate`. The columns used are loaded into memory.
    pred
        One prediction.
    over
        The columns to search. Numbers and dates are cut into ranges, and null is a value.
    metric
        A loss metric, such as "mae", "nmae", "rmse" or "mase". Bias, R² and medians are not.
    baseline
        Search for where `pred` is worse than this prediction, not worse than it is elsewhere.
    max_depth
        The most columns that one segment combines.
    min_rows
        The fewest scored rows that a segment, and the rest, must have.
    top
        The most findings to return.

    Returns
    -------
    `segment` (a predicate for `pl.sql_expr`), `n`, `score`, `rest_score` (or `baseline_score`),
    `excess_share`, `p_adjusted`, which allows for the whole search, and `n_units`. Findings below
    0.05 come first.

    Examples
    --------
    >>> rows = {"shop": list("abcd") * 50, "y": [0] * 200, "pred": [1, 2, 9, 2, 2, 1, 8, 1] * 25}
    >>> pn.worst_segments(rows, "y", "pred", over="shop").row(0)[:4]
    ('"shop" = \\'c\\'', 50, 8.5, 1.5)
    """
    for option, value in {"max_depth": max_depth, "min_rows": min_rows, "top": top}.items():
        require_count(option, value)
    require(top <= MAX_TOP, "top", top, f"at most {MAX_TOP}")
    for column in as_list(over):
        if isinstance(column, pl.Expr) and not column.meta.is_column_selection():
            raise ValueError(
                f"over takes columns, so that a segment can name them; add {column} with with_columns"
            )
    # Findings are judged at 5%.
    options = Options.among({**locals(), "by": over, "ci": 0.95})
    bound = bind(data, actual, pred, {"": metric}, options, by_role="over")
    models = [name for name in bound.preds if name != bound.baseline]
    require(len(models) == 1, "pred", models, "one prediction other than the baseline")
    require(bool(bound.segments.finest), "over", over, "at least one column")
    table = worst_table(bound, bound.segments.finest, max_depth, min_rows, top)
    return table.drop("in_words")


def worst_table(
    bound: Bound, over: Sequence[str], max_depth: int = 2, min_rows: int = 30, top: int = 10
) -> Frame:
    """The findings for the first prediction, with each segment also `in_words`."""
    metric, schema = bound.loss_metric("worst_segments"), bound.source.frame.collect_schema()
    for column in over:
        if schema[column].is_nested() or schema[column] in (pl.Binary, pl.Object):
            raise TypeError(
                f"over column {users_name(column)!r} has dtype {schema[column]}; "
                "use text, numbers or dates"
            )
    depth = min(max_depth, len(over))
    _require_small_search(len(over), depth)
    other = "rest_score" if bound.baseline is None else "baseline_score"
    numbers = dict.fromkeys(["score", other, "excess_share", "p_adjusted", "n_units"], pl.Float64())
    columns = {"segment": pl.String(), "n": pl.Int64(), **numbers, "in_words": pl.String()}

    def table() -> pl.DataFrame:
        from polars_nmae.analyses.worst.excess import find_worst  # loads NumPy and SciPy

        found = find_worst(bound.by([]), metric, over, depth=depth, min_rows=min_rows, top=top)
        return pl.DataFrame(found, columns, orient="row")

    return pl.defer(table, schema=columns) if bound.is_lazy else table()


def _require_small_search(columns: int, depth: int) -> None:
    counts = {size: math.comb(columns, size) for size in range(1, depth + 1)}
    candidates = sum(count * _CONDITIONS_PER_COLUMN**size for size, count in counts.items())
    if sum(counts.values()) > MAX_COMBINATIONS or candidates > MAX_CANDIDATES:
        raise ValueError(
            f"{columns} columns at max_depth={depth} are too large a search (the limits are "
            f"{MAX_COMBINATIONS:,} combinations of columns and {MAX_CANDIDATES:,} candidates); "
            "pass fewer columns or a lower max_depth"
        )
