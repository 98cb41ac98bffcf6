"""Pairs of models from a summary, which is only right where both were scored on the same rows."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from polars_nmae.engine.segments import PRED
from polars_nmae.engine.source import ALL_ROWS, BASELINE, BATCH, NO_ACTUAL, SCORED_ROWS

_CELL = "pair:cell"


def paired_cells(
    cells: pl.DataFrame,
    statistics: Sequence[str],
    pairs: Mapping[str, tuple[str, str]],
    count: str,
    *,
    common_rows: bool,
) -> pl.LazyFrame:
    """Each cell of each pair, with the second model's statistics named as the baseline's.

    `count` is the statistic that counts the rows of the metric at hand.
    """
    labels = [name for name in cells.columns if name not in {*statistics, PRED}]
    models = {model for pair in pairs.values() for model in pair}
    number = pl.col(_CELL)
    places = {f"at:{model}": pl.when(pl.col(PRED) == model).then(number).max() for model in models}
    found = cells.lazy().with_row_index(_CELL).group_by(labels).agg(**places).collect()
    own = {model: cells.select(pl.col(statistics).gather(found[f"at:{model}"])) for model in models}

    tables = []
    for name, (ours, theirs) in pairs.items():
        baseline = own[theirs].rename({column: _of_baseline(column) for column in statistics})
        both = found.select(labels).hstack(own[ours]).hstack(baseline)
        if not _have_the_same_rows(both, labels, count, common_rows=common_rows):
            raise ValueError(
                f"the summary cannot pair {ours!r} with {theirs!r}, since they were not scored on "
                "the same rows; summarize them in one call with common_rows=True"
            )
        is_shared = (pl.col(count) > 0) & (pl.col(_of_baseline(count)) > 0)
        nans = (c for c in statistics if c.partition("[")[0] == "n_nan")
        table = both.lazy().with_columns(pl.col(c) + pl.col(_of_baseline(c)) for c in nans)
        tables.append(
            table.with_columns(
                *(pl.coalesce(c, _of_baseline(c)) for c in (ALL_ROWS, NO_ACTUAL)),
                pl.when(is_shared).then(pl.exclude(*labels, ALL_ROWS, NO_ACTUAL)),
                pl.lit(name, pl.Enum(list(pairs))).alias(PRED),
            ).drop_nulls(ALL_ROWS)
        )
    return pl.concat(tables)


def _of_baseline(statistic: str) -> str:
    reducer, _, name = (
        statistic.partition("_") if statistic[:2] != "n[" else ("n", "", statistic[1:])
    )
    return f"{reducer}_{BASELINE}{name}"


def _have_the_same_rows(
    both: pl.DataFrame, labels: Collection[str], count: str, *, common_rows: bool
) -> bool:
    """Equal counts prove nothing, unless each model has every row that has an actual."""

    def ours(name: str) -> pl.Expr:
        return pl.col(name)

    def theirs(name: str) -> pl.Expr:
        return pl.col(_of_baseline(name))

    is_same = (ours(ALL_ROWS) == theirs(ALL_ROWS)) & (ours(count) == theirs(count))
    if not common_rows:
        for side in (ours, theirs):
            is_same &= side(SCORED_ROWS) + side(NO_ACTUAL) == side(ALL_ROWS)
    if not both.select((is_same | (ours(count) == 0) | (theirs(count) == 0)).all()).item():
        return False
    # Models in separate batches may share rows, or not.
    alone = both.filter(ours(ALL_ROWS).is_null() ^ theirs(ALL_ROWS).is_null())
    keys = [pl.col(label) for label in labels if label != BATCH] or [pl.lit(0)]
    sides = alone.group_by(keys).agg(ours(ALL_ROWS).is_null().n_unique())
    return not (sides[ALL_ROWS] > 1).any()
