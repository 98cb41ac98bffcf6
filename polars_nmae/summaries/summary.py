"""`summarize`, `Summary` and `merge`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polars_nmae.core.columns import Input, to_expr
from polars_nmae.core.errors import require_distinct, unknown
from polars_nmae.core.metric import Metric
from polars_nmae.core.statistics import Statistic
from polars_nmae.files import PathLike, atomic_write
from polars_nmae.summaries.definition import Definition, describe_metric
from polars_nmae.tables.arguments import Columns, Metrics, Resolver, as_list, labelled_metrics
from polars_nmae.tables.binding import Keys, bind
from polars_nmae.tables.evaluate import require_interval_options, score_table
from polars_nmae.tables.grouping import PRED, Grouping, Subtotals, aggregate, key_column
from polars_nmae.tables.history import History
from polars_nmae.tables.parts import Parts
from polars_nmae.tables.request import Request
from polars_nmae.tables.scores import Score
from polars_nmae.tables.segments import merges
from polars_nmae.tables.sources import collect, same_kind

METADATA_KEY = "polars_nmae"


class _StoredCells(Parts):
    already_grouped = False

    def __init__(self, cells: pl.LazyFrame, *, weighted: bool) -> None:
        super().__init__(weighted=weighted)
        self._cells = cells

    def cells(self, scores: Sequence[Score], by: Sequence[str], *, sort: bool) -> pl.LazyFrame:
        return self._cells


def _scores(metrics: Mapping[str, Metric]) -> list[Score]:
    return [Score(label, metric) for label, metric in metrics.items()]


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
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
        metrics: str | Sequence[str] | None = None,
        average_over: Columns | None = None,
        ci: float | None = None,
        cluster: Columns | None = None,
    ) -> pl.DataFrame:
        """The table that `pn.evaluate` gives on the summarised rows.

        Parameters
        ----------
        by
            Its keys, or expressions of them. By default all; an empty list gives the total.
        subtotals, average_over
            As in `pn.evaluate`.
        metrics
            The labels to show; by default all.
        ci, cluster
            Intervals, with the values of one of its keys as the independent units.
        """
        require_interval_options(ci, cluster)
        if ci is not None and not as_list(cluster) and not as_list(average_over):
            raise ValueError(
                "a summary keeps no single rows, so its intervals need cluster= set to one of "
                f"its keys: {', '.join(self.keys)}"
            )
        labels = list(self._metrics) if metrics is None else list(map(str, as_list(metrics)))
        for label in set(labels) - set(self._metrics):
            raise ValueError(f"this summary has an {unknown('metric', label, self._metrics)}")
        resolver = Resolver(self._cells.lazy().select(self.keys))
        units = {"average_over": average_over, "cluster": cluster}
        keys = Keys.resolve(resolver, self.keys if by is None else by, units)
        parts = self._parts(keys.exprs())
        request = Request.of(parts, Grouping.of(keys.by, subtotals), keys)
        return collect(score_table(request, {label: self._metrics[label] for label in labels}, ci))

    def write_parquet(self, path: PathLike) -> None:
        """Write one Parquet file, atomically: `path` keeps its old content until all is written."""
        cells = self._compacted()._cells
        with atomic_write(path) as stream:
            cells.write_parquet(stream, metadata={METADATA_KEY: self._definition.to_json()})

    def _parts(self, keys: Iterable[pl.Expr]) -> _StoredCells:
        cells = self._cells.lazy().select(
            *keys, pl.col(PRED).cast(pl.Enum(self.preds)), pl.exclude(PRED, *self.keys)
        )
        return _StoredCells(cells, weighted=self._definition.weight is not None)

    def _compacted(self) -> "Summary":
        columns = [key_column(key) for key in self.keys]
        parts = self._parts(pl.col(key).alias(key_column(key)) for key in self.keys)
        cells = parts.cells([], columns, sort=False)
        statistics = stored_statistics(self._definition, self._metrics)
        merged = aggregate(cells, [*columns, PRED], merges(statistics))
        merged = merged.sort(*columns, PRED, nulls_last=True)
        return replace(self, _cells=_collect_cells(merged, self.keys))


def stored_statistics(definition: Definition, metrics: Mapping[str, Metric]) -> list[Statistic]:
    parts = _StoredCells(pl.LazyFrame(), weighted=definition.weight is not None)
    return list(parts.statistics(_scores(metrics)).values())


def _collect_cells(cells: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    named = [pl.col(key_column(key)).alias(key) for key in keys]
    rest = pl.exclude(PRED, *map(key_column, keys))
    return collect(cells.select(*named, pl.col(PRED).cast(pl.String), rest))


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
    labelled = labelled_metrics(metrics)
    described = {label: describe_metric(metric) for label, metric in labelled.items()}
    panel, keys = bind(
        data,
        actual,
        pred,
        list(labelled.values()),
        by=by,
        weight=weight,
        common_rows=common_rows,
        history=history,
    )
    scores = _scores(labelled)
    if refused := [score.label for score in scores if not panel.trace(score).mergeable]:
        raise ValueError(
            f"{', '.join(refused)} cannot go into a summary, because quantiles and ranks do not "
            "merge; use pn.evaluate on the rows, or count errors under a limit with pn.Within"
        )
    names = [*keys.by, PRED, *panel.statistics(scores)]
    require_distinct("columns of the summary", names, "rename the key with .alias()")
    definition = Definition(
        actual=to_expr(actual, "actual").meta.output_name(),
        keys=list(keys.by),
        weight=panel.weight_name,
        common_rows=common_rows,
        history=history.settings() if history else None,
        metrics=described,
    )
    cells = panel.cells(scores, [key_column(key) for key in keys.by], sort=True)
    return Summary(_collect_cells(cells, definition.keys), definition, labelled)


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
