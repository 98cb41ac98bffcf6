"""The five-metric table as its peers compute it. Masks appear only where the data has nulls."""

from collections.abc import Sequence

import polars as pl


def hand_written(
    rows: pl.LazyFrame,
    preds: Sequence[str],
    levels: Sequence[Sequence[str]],
    *,
    nulls: bool = False,
    weighted: bool = False,
) -> pl.DataFrame:
    exprs = {}
    for pred in preds:
        error = pl.col(pred) - pl.col("y")
        y = pl.when(pl.col(pred).is_not_null()).then("y") if nulls else pl.col("y")
        w = pl.col("w")
        total = (pl.when(error.is_not_null()).then(w) if nulls else w).sum()

        def mean(values: pl.Expr, w: pl.Expr = w, total: pl.Expr = total) -> pl.Expr:
            return (values * w).sum() / total if weighted else values.mean()

        mae = mean(error.abs())
        five = [mae, mae / mean(y), mean(error.pow(2)).sqrt(), mean(error), mae / mean(y.abs())]
        exprs |= {f"{pred} {at}": expr for at, expr in enumerate(five)}
    queries = [
        rows.group_by(level).agg(**exprs) if level else rows.select(**exprs) for level in levels
    ]
    return pl.concat(pl.collect_all(queries), how="diagonal")


def bare_sums(
    rows: pl.LazyFrame, preds: Sequence[str], keys: Sequence[str], *, nulls: bool, weighted: bool
) -> pl.LazyFrame:
    """The sums that the table needs, per cell: no subtotals, no order and no scores."""
    sums, y = {"rows": pl.len()}, pl.col("y").cast(pl.Float64)
    for pred in preds:
        error = pl.col(pred).cast(pl.Float64) - y
        own, actual = (pred, pl.when(error.is_not_null()).then(y)) if nulls else ("", y)
        terms = {f"e{pred}": error, f"a{pred}": error.abs(), f"s{pred}": error.pow(2)}
        terms |= {f"y{own}": actual, f"v{own}": actual.abs()}
        sums |= {n: (t * pl.col("w") if weighted else t).sum() for n, t in terms.items()}
        sums |= {f"n{pred}": error.count()} if nulls else {}
    return rows.group_by(keys).agg(**sums, **({"w": pl.sum("w")} if weighted else {}))


def grouping_sets(
    source: str,
    preds: Sequence[str],
    levels: Sequence[Sequence[str]],
    *,
    nulls: bool = False,
    weighted: bool = False,
    by_sums: bool = False,
) -> str:
    """On sorted rows DuckDB's sum is much quicker than its avg, hence `by_sums`; else they tie."""
    columns = list(dict.fromkeys(key for level in levels for key in level))
    for pred in preds:
        error = f"({pred} - y)"
        y, w = (f"(case when {error} is not null then {c} end)" if nulls else c for c in "yw")

        count = f"count({error})" if nulls else "count(*)"

        def mean(values: str, w: str = w, count: str = count) -> str:
            if weighted:
                return f"(sum({values} * w) / sum({w}))"
            return f"(sum({values}) / {count})" if by_sums else f"avg({values})"

        mae = mean(f"abs({error})")
        five = [
            mae,
            f"{mae} / {mean(y)}",
            f"sqrt({mean(f'{error} * {error}')})",
            mean(error),
            f"{mae} / {mean(f'abs({y})')}",
        ]
        columns += [f"{sql} as {pred}_{at}" for at, sql in enumerate(five)]
    sets = ", ".join(f"({', '.join(level)})" for level in levels)
    return f"select {', '.join(columns)} from {source} group by grouping sets ({sets})"
