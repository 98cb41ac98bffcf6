"""`summarize`, `Summary` and `merge`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from polars_nmae.analyses import evaluate
from polars_nmae.core.columns import Input, to_expr
from polars_nmae.core.errors import require_distinct, unknown
from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import Score
from polars_nmae.core.statistics import Statistic
from polars_nmae.engine import (
    PRED,
    CellSource,
    Metrics,
    Needs,
    Segments,
    Stored,
    Subtotals,
    bind,
    key_column,
    needs,
)
from polars_nmae.inputs import Columns, History, PathLike, atomic_write, same_kind
from polars_nmae.summaries.definition import Definition, describe_metric

METADATA_KEY = "polars_nmae"


def _needs(metrics: Mapping[str, Metric]) -> Needs:
    return partial(needs, [Score(label, metric) for label, metric in metrics.items()])


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored):
    """Mergeable statistics per key and prediction. Get one from `summarize` or `read_summary`."""

    _cells: pl.DataFrame
    """May hold several rows for one key and prediction, until `_compacted`."""
    _definition: Definition
    _metrics: dict[str, Metric]

    @property
    def actual(self) -> str:
        """The name of the actual values."""
        return self._definition.actual

    @property
    def weight(self) -> str | None:
        """The name of the weights, if any."""
        return self._definition.weight

    @property
    def keys(self) -> list[str]:
        """The names of its keys."""
        return list(self._definition.keys)

    @property
    def metrics(self) -> dict[str, Metric]:
        """Its metrics, by label."""
        return dict(self._metrics)

    @property
    def preds(self) -> list[str]:
        """The names of its predictions."""
        return self._cells[PRED].unique(maintain_order=True).to_list()

    def __repr__(self) -> str:
        return f"Summary(keys={self.keys}, preds={self.preds}, metrics={list(self._metrics)})"

    def filter(self, *predicates: pl.Expr, **constraints: Any) -> "Summary":
        """Keep the part whose keys (or `pred`) match, as `DataFrame.filter` would."""
        known = [*self.keys, PRED]
        names = [name for p in predicates for name in to_expr(p, "a filter").meta.root_names()]
        for name in {*names, *constraints} - set(known):
            raise ValueError(f"a summary is filtered on its keys: {unknown('key', name, known)}")
        return replace(self, _cells=self._cells.filter(*predicates, **constraints))

    def evaluate(
        self,
        *,
        by: Columns | None = None,
        subtotals: Subtotals = None,
        metrics: Metrics | None = None,
        average_over: Columns | None = None,
        ci: float | None = None,
        cluster: Columns | None = None,
        time: str | pl.Expr | None = None,
    ) -> pl.DataFrame:
        """The table that `pn.evaluate` gives on the summarised rows.

        Parameters
        ----------
        by
            Its keys, or expressions of them. By default all; an empty list gives the total.
        subtotals, average_over
            As in `pn.evaluate`.
        metrics
            Its labels, or any metrics that its statistics allow; by default all its own.
        ci, cluster, time
            Intervals, as in `pn.evaluate`. A summary keeps no single rows, so they need one of its
            keys as `time` or `cluster`.
        """
        return evaluate(
            self,
            metrics=metrics,
            by=self.keys if by is None else by,
            subtotals=subtotals,
            average_over=average_over,
            ci=ci,
            cluster=cluster,
            time=time,
        )

    def write_parquet(self, path: PathLike) -> None:
        """Write one Parquet file, atomically: `path` keeps its old content until all is written."""
        cells = self._compacted()._cells
        with atomic_write(path) as stream:
            cells.write_parquet(stream, metadata={METADATA_KEY: self._definition.to_json()})

    def _source(self) -> CellSource:
        cells = self._cells.lazy().with_columns(pl.col(PRED).cast(pl.Enum(self.preds)))
        return CellSource(cells, weighted=self._definition.weight is not None)

    def _compacted(self) -> "Summary":
        merged = self._source().statistics(_needs(self._metrics), Segments(tuple(self.keys)))
        return replace(self, _cells=merged.with_columns(pl.col(PRED).cast(pl.String)).collect())


def stored_statistics(weighted: bool, metrics: Mapping[str, Metric]) -> dict[str, Statistic]:
    return CellSource(pl.LazyFrame(), weighted).needed(_needs(metrics))


def summarize(
    data: Any,
    actual: str | pl.Expr,
    pred: Columns,
    metrics: Metrics | None = None,
    *,
    by: Columns | None = None,
    weight: Input | None = None,
    common_rows: bool = False,
    history: History | None = None,
) -> Summary:
    """Scan the rows once, now, and keep what is needed to score them later with other batches.

    The arguments are those of `evaluate`. Metrics that need a quantile or rank are refused.

    Examples
    --------
    >>> monday = pn.summarize({"y": [10], "p": [15]}, "y", "p", "nmae")
    >>> tuesday = pn.summarize({"y": [90], "p": [95]}, "y", "p", "nmae")
    >>> pn.merge([monday, tuesday]).evaluate().select("n", "nmae").row(0)
    (2, 0.1)
    """
    bound = bind(
        data,
        actual,
        pred,
        metrics,
        by=by,
        weight=weight,
        common_rows=common_rows,
        history=history,
        needs_units=False,
    )
    source, labelled, keys = (
        bound.source.as_rows("summarize"),
        dict(bound.metrics),
        bound.segments.keys,
    )
    described = {label: describe_metric(metric) for label, metric in labelled.items()}
    if refused := [label for label, m in labelled.items() if not source.trace(m).mergeable]:
        raise ValueError(
            f"{', '.join(refused)} cannot go into a summary, because quantiles and ranks do not "
            "merge; use pn.evaluate on the rows, or count errors under a limit with pn.Within"
        )
    statistics = stored_statistics(weight is not None, labelled)
    advice = "rename the key with .alias()"
    require_distinct("columns of the summary", [*keys, PRED, *statistics], advice)
    definition = Definition(
        actual=bound.actual,
        keys=keys,
        weight=bound.weight,
        common_rows=common_rows,
        history=history.settings() if history else None,
        metrics=described,
    )
    cells = source.statistics(_needs(labelled), bound.segments).select(
        *(pl.col(key_column(key)).alias(key) for key in keys),
        pl.col(PRED).cast(pl.String),
        *statistics,
    )
    return Summary(source.collect(cells), definition, labelled)


def merge(summaries: Iterable[Summary]) -> Summary:
    """One summary of all the rows behind `summaries`, which must be defined alike."""
    named = {f"summary {index + 1}": summary for index, summary in enumerate(summaries)}
    return stacked(named)._compacted()


def stacked(summaries: Mapping[str, Summary]) -> Summary:
    """All cells in one summary; the mapping's keys say in errors which one is meant."""
    if not summaries:
        raise ValueError("there are no summaries to merge")
    for name, summary in summaries.items():
        if not isinstance(summary, Summary):
            raise TypeError(f"{name} is a {type(summary).__name__}, not a pn.Summary")
    require_alike({name: summary._definition for name, summary in summaries.items()})
    first = next(iter(summaries.values()))
    frames = {name: s._cells for name, s in summaries.items() if s._cells.height} or {
        "": first._cells
    }
    casts = {key: _shared_dtype(key, frames) for key in first.keys}
    columns = first._cells.columns
    cells = [frame.select(columns).cast(casts) for frame in frames.values()]  # type: ignore[arg-type]
    return replace(first, _cells=pl.concat(cells))


def require_alike(definitions: Mapping[str, Definition]) -> None:
    (first_name, first), *others = definitions.items()
    for name, definition in others:
        if definition is not first and (difference := first.difference(definition)):
            raise ValueError(f"{name} cannot be merged with {first_name}: it has {difference}")


def _shared_dtype(key: str, frames: Mapping[str, pl.DataFrame]) -> pl.DataType:
    # A batch whose key is null throughout may have been given any dtype.
    typed = {n: f.schema[key] for n, f in frames.items() if f[key].null_count() < f.height}
    (first_name, first), *others = (typed or {n: f.schema[key] for n, f in frames.items()}).items()
    for name, dtype in others:
        if not same_kind(dtype, first):
            raise ValueError(
                f"{name} cannot be merged with {first_name}: "
                f"its key {key!r} is {dtype} against {first}"
            )
    dtypes = {first, *(dtype for _, dtype in others)}
    if len(dtypes) == 1:
        return first
    if first in (pl.String, pl.Categorical, pl.Enum):
        return pl.String()
    return pl.concat(
        [pl.DataFrame(schema={key: d}) for d in dtypes], how="vertical_relaxed"
    ).dtypes[0]
