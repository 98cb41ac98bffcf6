"""`summarize`, `Summary` and `merge`."""

import json
import secrets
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
    BATCH,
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
from polars_nmae.inputs import (
    Columns,
    History,
    PathLike,
    StorageOptions,
    atomic_write,
    is_url,
    write_object,
)
from polars_nmae.summaries.definition import (
    BATCHES_KEY,
    METADATA_KEY,
    Definition,
    computed_inputs,
    describe_metric,
    require_alike,
)
from polars_nmae.summaries.merging import stacked_cells


def _needs(metrics: Mapping[str, Metric]) -> Needs:
    return partial(needs, [Score(label, metric) for label, metric in metrics.items()])


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored):
    """Mergeable statistics per key and prediction. Get one from `summarize` or `read_summary`."""

    _cells: pl.DataFrame
    """One row for each batch, key and prediction."""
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

    def write_parquet(
        self, path: PathLike, *, storage_options: StorageOptions | None = None
    ) -> None:
        """Write one Parquet file, atomically: `path` keeps its old content until all is written.

        Parameters
        ----------
        path
            A path, or a URL such as `s3://bucket/scores/2024-05-01.parquet`.
        storage_options
            For a URL: credentials, an endpoint and the like, as `pl.scan_parquet` takes them.
        """
        batches = json.dumps(self._cells[BATCH].unique().to_list())
        metadata = {METADATA_KEY: self._definition.to_json(), BATCHES_KEY: batches}
        if is_url(name := str(path).removeprefix("file://")):
            return write_object(self._cells, name, metadata, storage_options)
        with atomic_write(path) as stream:
            self._cells.write_parquet(stream, metadata=metadata)

    def _source(self) -> CellSource:
        cells = self._cells.lazy().with_columns(pl.col(PRED).cast(pl.Enum(self.preds)))
        stored = [name for name in self._cells.columns if name not in (*self.keys, PRED, BATCH)]
        return CellSource(cells, self.weight is not None, stored, self._definition.common_rows)


def _new_batch(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.lit(secrets.randbits(63), pl.Int64).alias(BATCH))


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
    storage_options: StorageOptions | None = None,
) -> Summary:
    """Scan the rows once, now, and keep what is needed to score them later with other batches.

    The arguments are those of `evaluate`. Metrics that need a quantile or rank are refused.
    Each call makes a batch with an identity of its own, so that it cannot be merged twice.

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
        storage_options=storage_options,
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
    require_distinct("columns of the summary", [*keys, PRED, BATCH, *statistics], advice)
    definition = Definition(
        actual=bound.actual,
        keys=keys,
        weight=bound.weight,
        common_rows=common_rows,
        history=history.settings() if history else None,
        metrics=described,
        common_among=sorted(bound.preds) if common_rows else [],
        computed=computed_inputs(actual=actual, weight=weight),
        polars_version=pl.__version__,
    )
    cells = source.statistics(_needs(labelled), bound.segments).select(
        *(pl.col(key_column(key)).alias(key) for key in keys),
        pl.col(PRED).cast(pl.String),
        *statistics,
    )
    return Summary(_new_batch(source.collect(cells)), definition, labelled)


def merge(summaries: Iterable[Summary]) -> Summary:
    """One summary of all the rows behind `summaries`.

    Parameters
    ----------
    summaries
        They must be defined alike, and must not hold the same part of a batch twice.
    """
    return stacked({f"summary {index + 1}": summary for index, summary in enumerate(summaries)})


def stacked(summaries: Mapping[str, Summary]) -> Summary:
    """All cells in one summary; the mapping's keys say in errors which one is meant."""
    if not summaries:
        raise ValueError("there are no summaries to merge")
    for name, summary in summaries.items():
        if not isinstance(summary, Summary):
            raise TypeError(f"{name} is a {type(summary).__name__}, not a pn.Summary")
    definition = require_alike({name: summary._definition for name, summary in summaries.items()})
    cells = stacked_cells({name: s._cells for name, s in summaries.items()}, definition.keys)
    return Summary(cells, definition, next(iter(summaries.values()))._metrics)


def as_one_batch(parts: Mapping[str, Summary]) -> Summary:
    """The parts of one job, added up so that the result is no larger than one of them."""
    whole = stacked(parts)
    merged = whole._source().statistics(_needs(whole._metrics), Segments(tuple(whole.keys)))
    return replace(whole, _cells=_new_batch(merged.cast({PRED: pl.String}).collect()))
