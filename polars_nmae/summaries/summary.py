"""`summarize`, `Summary` and `merge`."""

import json
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import polars as pl

from polars_nmae.analyses.public import evaluate
from polars_nmae.core.columns import Input, literal_column, to_expr
from polars_nmae.core.errors import require_distinct, unknown
from polars_nmae.core.metric import Metric
from polars_nmae.core.scoring import by_name
from polars_nmae.core.statistics import taken_among
from polars_nmae.core.trace import Inputs, trace_of
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound, Source
from polars_nmae.engine.options import Options
from polars_nmae.engine.rows import Wanted, row_counts
from polars_nmae.engine.segments import PRED, Subtotals
from polars_nmae.engine.stored import BATCH, Stored, StoredSource, refuse_if_rows_matter
from polars_nmae.engine.tables import wanted_by
from polars_nmae.inputs.columns import Columns
from polars_nmae.inputs.history import History
from polars_nmae.inputs.stores import PathLike, StorageOptions
from polars_nmae.inputs.writing import write_parquet
from polars_nmae.metrics import Bias
from polars_nmae.metrics.catalogue import Metrics
from polars_nmae.summaries.definition import (
    BATCHES_KEY,
    METADATA_KEY,
    WRITE_KEY,
    Definition,
    computed_inputs,
    describe_metric,
    require_alike,
)
from polars_nmae.summaries.gaps import with_gaps, with_lacking
from polars_nmae.summaries.merging import Stack, merged


def _to_store(source: Source, metrics: Mapping[str, Metric]) -> Wanted:
    """With the signed errors, from which intervals over time tell how long errors persist."""
    return [taken_among(own) for own in wanted_by(source, [*metrics.values(), Bias()])]


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored):
    """Mergeable statistics per key and prediction. Get one from `summarize` or `read_summary`."""

    _stack: Stack
    """One row for each batch, key and prediction."""
    _definition: Definition
    _metrics: dict[str, Metric]
    _gaps: pl.DataFrame | None = None
    """After a filter, the cells that it kept of those that `with_gaps` gave the whole."""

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
        return self._all_cells[PRED].unique(maintain_order=True).to_list()

    def __repr__(self) -> str:
        return f"Summary(keys={self.keys}, preds={self.preds}, metrics={list(self._metrics)})"

    def filter(self, *predicates: pl.Expr, **constraints: Any) -> "Summary":
        """Keep the part of the summary whose keys match, as `DataFrame.filter` would.

        Parameters
        ----------
        *predicates
            Conditions on its keys, or on `pred`, the name of the model.
        **constraints
            A value that a key must have.

        Returns
        -------
        A `Summary`.

        Examples
        --------
        >>> summary = pn.summarize({"day": [1, 2], "y": 10, "p": [11, 14]}, "y", "p", by="day")
        >>> summary.filter(pl.col("day") > 1).evaluate()["mae"].item()
        4.0
        """
        known = [*self.keys, PRED]
        names = [name for p in predicates for name in to_expr(p, "a filter").meta.root_names()]
        for name in {*names, *constraints} - set(known):
            raise ValueError(f"a summary is filtered on its keys: {unknown('key', name, known)}")
        refuse_if_rows_matter(self._all_cells.select(map(literal_column, known)), predicates)
        equal = (literal_column(name).eq(value) for name, value in constraints.items())
        kept = self._all_cells.filter(*predicates, *equal)
        is_gap = pl.col(BATCH).is_null()
        stack = Stack((kept.remove(is_gap),), self.keys)
        return replace(self, _stack=stack, _gaps=kept.filter(is_gap))

    def evaluate(
        self,
        *,
        by: Columns | None = None,
        subtotals: Subtotals = None,
        window: str | timedelta | None = None,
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
            Keys of the summary, or expressions of them. By default all; `[]` gives the total.
        subtotals, window, average_over
            As in `pn.evaluate`.
        metrics
            By default the stored ones. Any metric that needs only the stored sums works too.
        ci, cluster, time
            Intervals, as in `pn.evaluate`. A summary keeps no single rows, so they need one of its
            keys as `time` or `cluster`.

        Returns
        -------
        A DataFrame with a row for each segment and prediction.

        Examples
        --------
        >>> summary = pn.summarize({"day": [1, 2], "y": 10, "p": [11, 14]}, "y", "p", by="day")
        >>> summary.evaluate(by=[], metrics="wape")["wape"].item()
        0.25
        """
        return evaluate(
            self,
            metrics=metrics,
            by=self.keys if by is None else by,
            subtotals=subtotals,
            window=window,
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

        Returns
        -------
        None.

        Examples
        --------
        >>> pn.summarize({"y": [10], "p": [15]}, "y", "p").write_parquet("monday.parquet")
        """
        metadata = {
            METADATA_KEY: self._definition.to_json(),
            BATCHES_KEY: json.dumps(self._stack.cells[BATCH].unique().to_list()),
            WRITE_KEY: secrets.token_hex(8),
        }
        write_parquet(self._stack.cells, path, metadata, storage_options)

    @cached_property
    def _all_cells(self) -> pl.DataFrame:
        cells = self._stack.cells
        if self._gaps is not None and self._gaps.height:
            cells = cells.vstack(self._gaps)
        return with_gaps(cells, self.keys)

    @cached_property
    def _with_lacking(self) -> pl.DataFrame:
        return with_lacking(self._all_cells, self.keys)

    def _source(self) -> StoredSource:
        preds, keys, cells = self.preds, self.keys, self._with_lacking
        return StoredSource(
            cells.lazy().with_columns(pl.col(PRED).cast(pl.Enum(preds))),
            preds,
            keys,
            stored=frozenset(cells.columns) - {*keys, PRED, BATCH},
            metrics=self._metrics,
            actual=self.actual,
            weight=self.weight,
            common_rows=self._definition.common_rows,
            height=cells.height,
        )


def _new_batch(bound: Bound, wanted: Wanted) -> Stack:
    keys = bound.segments.keys
    cells = bound.source.statistics(wanted, bound.segments).select(
        *bound.segments.leading(),
        pl.col(PRED).cast(pl.String),
        *wanted[0],
        pl.lit(secrets.randbits(63), pl.Int64).alias(BATCH),
    )
    return Stack((bound.collect(cells),), keys)


def stored_statistics(weighted: bool, metrics: Iterable[Metric]) -> list[str]:
    """The names of the columns that these metrics need."""
    counts = row_counts(Inputs.placeholders(None, weighted=weighted).complete_rows())
    traces = (trace_of(m, Inputs.placeholders(m, weighted=weighted)) for m in metrics)
    read = (statistic for trace in traces for statistic in trace.statistics.values())
    return list(taken_among(by_name([*counts, *read])))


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
    """Reduce a batch of rows to the few sums that are needed to score it, alone or with others.

    Parameters
    ----------
    data, actual, pred, weight, common_rows, history, storage_options
        As in `evaluate`. The rows are read at once, even from a LazyFrame.
    metrics
        As in `evaluate`, except for those that need an exact quantile or a rank.
    by
        The finest keys that you will ask for later. Include the date, for intervals and tests.

    Returns
    -------
    A `Summary`. Each call gives its batch an identity, so that merging it twice is an error.

    Examples
    --------
    >>> monday = pn.summarize({"y": [10], "p": [15]}, "y", "p", "nmae")
    >>> tuesday = pn.summarize({"y": [90], "p": [95]}, "y", "p", "nmae")
    >>> pn.merge([monday, tuesday]).evaluate().select("n", "nmae").row(0)
    (2, 0.1)
    """
    bound = bind(data, actual, pred, metrics, Options.among(locals()))
    source, labelled, keys = bound.rows("summarize"), dict(bound.metrics), bound.segments.keys
    described = {label: describe_metric(metric) for label, metric in labelled.items()}
    if refused := [label for label, m in labelled.items() if not source.trace(m).mergeable]:
        raise ValueError(
            f"{', '.join(refused)} cannot go into a summary, because exact quantiles and ranks "
            "need all rows at once; give a quantile of the errors an accuracy=, such as 0.01, or use "
            "pn.evaluate on the rows"
        )
    wanted = _to_store(source, labelled)
    advice = "rename the key with .alias()"
    require_distinct("columns of the summary", [*keys, PRED, BATCH, *wanted[0]], advice)
    definition = Definition(
        actual=bound.actual,
        keys=keys,
        weight=bound.weight,
        common_rows=common_rows,
        history=history.settings() if history else None,
        metrics=described,
        computed=computed_inputs(actual=actual, weight=weight),
        polars_version=pl.__version__,
    )
    return Summary(_new_batch(bound, wanted), definition, labelled)


def merge(summaries: Iterable[Summary]) -> Summary:
    """One summary of all the rows behind `summaries`.

    Parameters
    ----------
    summaries
        They must have the same actual, keys and weight, and no rows in common. A score is null
        wherever one that has rows there lacks its statistics.

    Returns
    -------
    A `Summary`, whose scores are those of all the rows pooled.

    Examples
    --------
    >>> days = [pn.summarize({"y": [10], "p": [p]}, "y", "p", "mae") for p in (11, 15)]
    >>> pn.merge(days).evaluate().select("n", "mae").row(0)
    (2, 3.0)
    """
    return stacked({f"summary {index + 1}": summary for index, summary in enumerate(summaries)})


def stacked(summaries: Mapping[str, Summary], *, are_distinct: bool = False) -> Summary:
    """All cells in one summary; the mapping's keys say in errors which one is meant."""
    if not summaries:
        raise ValueError("there are no summaries to merge")
    for name, summary in summaries.items():
        if not isinstance(summary, Summary):
            raise TypeError(f"{name} is a {type(summary).__name__}, not a pn.Summary")
    definition = require_alike({name: summary._definition for name, summary in summaries.items()})
    stack = merged({name: s._stack for name, s in summaries.items()}, are_distinct=are_distinct)
    metrics = {label: metric for s in summaries.values() for label, metric in s._metrics.items()}
    return Summary(stack, definition, metrics)


def as_one_batch(parts: Mapping[str, Summary]) -> Summary:
    """The parts of one job, added up so that the result is no larger than one of them."""
    whole = stacked(parts, are_distinct=True)
    bound = bind(whole, None, None, None, Options(by=list(map(literal_column, whole.keys))))
    return replace(whole, _stack=_new_batch(bound, _to_store(bound.source, whole._metrics)))
