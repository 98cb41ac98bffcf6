"""The bridge between Polars and NumPy: one scan, whose cells become arrays of model × cell.

Segments differ in their units, so the arrays are ragged: the cells of one segment follow those of
another, and a `Layout` says which belong together.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_nmae.core.algebra import changes_in
from polars_nmae.core.sketches import SKETCH, BinnedQuantile, Sketch
from polars_nmae.core.statistics import Count, Statistic, scored_count, taken_among
from polars_nmae.core.trace import Trace
from polars_nmae.engine.binned import has_nan, quantile_with_terms
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.rows import RowSource, Wanted
from polars_nmae.engine.segments import PRED, Segments
from polars_nmae.engine.units import Units
from polars_nmae.uncertainty.layout import Floats, Indices, Layout, Mask, Partition

VALUES_PER_RUN = 400_000
"""Arrays of about this size stay in the processor's cache, and bound the working memory."""
PATTERN = "unit:pattern"
"""Which models have a scored row. It cuts cells into parts that a pair has whole or not at all."""

Column: TypeAlias = NDArray[Any] | tuple[Floats, Mask]
"""Values, or values and where they are not null."""
_Arrays = TypeVar("_Arrays", bound=tuple[Any, ...])


@dataclass(frozen=True, eq=False)
class Cells:
    """Statistics by name, with a row for each model. Null is NaN here."""

    totals: Mapping[str, Floats]
    """A statistic's value for each segment or, with `average_over`, for each group."""
    terms: Mapping[str, Floats]
    """What each cell adds to that."""
    partition: Partition
    """The cells behind each of the totals."""
    groups: Partition | None = None
    """With `average_over`, the groups of each segment."""
    layout: Layout | None = None
    """None where the rows are the units."""

    @classmethod
    def of_totals(cls, frame: pl.DataFrame) -> "Cells":
        """Each row of `frame` is a segment, whose rows are its units."""
        totals = {column.name: to_array(column)[None] for column in frame}
        return cls(totals, totals, Partition(np.ones(frame.height, np.intp)))

    def per_segment(self, name: str) -> Floats:
        return self.totals[name] if self.groups is None else self.groups.sum(self.totals[name])


@dataclass(frozen=True, eq=False)
class Run:
    """Some whole segments of a scan. Without a `PATTERN`, each cell is one part."""

    keys: pl.DataFrame
    """The columns that tell the segments apart, with a row for each."""
    rows: pl.DataFrame
    """The keys and the units of each part."""
    statistics: Mapping[str, Statistic]
    parts: Mapping[str, Floats]
    """Each statistic for each part, with a row for each model that it was wanted for."""
    unmergeable: Mapping[str, Floats]
    """Likewise, the totals of those that cannot be added up from parts."""
    sketches: Mapping[str, Sequence[pl.Series]]
    """Likewise, each part's sketch."""
    parts_of_cells: Partition
    partition: Partition
    groups: Partition | None
    layout: Layout | None

    def cells(
        self, names: Collection[str], models: Indices | slice, keep: Mask | None = None
    ) -> Cells:
        """These statistics of these models, from the parts that each is to `keep`."""
        parts = {name: self.parts[name][models] for name in names if name in self.parts}
        if keep is not None:
            parts = {name: np.where(keep, values, 0.0) for name, values in parts.items()}
        totals, terms = {}, {}
        for name, values in parts.items():
            statistic = self.statistics[name]
            if not statistic.has_terms:
                totals[name] = self._extreme(statistic, parts)
                continue
            if statistic.companions:
                values = self._over_segments(statistic.part_terms(), parts)
            terms[name] = self.parts_of_cells.sum(values)
            totals[name] = self.partition.sum(terms[name]) + 0.0  # which turns -0.0 into 0.0
        for name in self.unmergeable.keys() & names:
            totals[name] = self.unmergeable[name][models]
            terms.setdefault(name, np.zeros((len(totals[name]), len(self.parts_of_cells.lengths))))
        for name in names:
            if isinstance(quantile := self.statistics[name], BinnedQuantile):
                rows = totals[scored_count(quantile.scope).name]
                totals[name], terms[name] = self._binned(quantile, models, keep, rows)
        return Cells(totals, terms, self.partition, self.groups, self.layout)

    def spoilt(self, trace: Trace) -> Mask:
        """The parts that leave any score which holds them without a finite value."""
        found = np.zeros(self.parts[trace.count.name].shape, bool)
        for name, statistic in trace.statistics.items():
            if isinstance(statistic, Count) and name not in {*trace.in_formula, trace.count.name}:
                found |= self.parts[name] > 0  # such as the rows that are NaN
            elif statistic.is_additive:
                found |= ~np.isfinite(self.parts[name])
            elif name in self.sketches:
                found |= np.array([has_nan(sketches) for sketches in self.sketches[name]])
        return found

    def _binned(
        self, quantile: BinnedQuantile, models: Indices | slice, keep: Mask | None, rows: Floats
    ) -> tuple[Floats, Floats]:
        sketches = self.sketches[quantile.sketch.name]
        keep = np.ones((len(rows), self.rows.height), bool) if keep is None else keep
        parts = Partition(self.partition.sum(self.parts_of_cells.lengths).astype(np.intp))
        each = zip(np.arange(len(sketches))[models], keep, rows, strict=True)
        found = [quantile_with_terms(quantile, sketches[m], own, parts, n) for m, own, n in each]
        values, terms = map(np.array, zip(*found, strict=True))
        return values, self.parts_of_cells.sum(terms)

    def _extreme(self, statistic: Statistic, parts: Mapping[str, Floats]) -> Floats:
        has_rows = scored_count(statistic.scope).column > 0
        merged = statistic.merge(lambda s: pl.when(has_rows).then(s.column))
        first_parts = self.parts_of_cells.starts[self.partition.starts]
        return self._over_segments(merged, parts)[:, first_parts]

    def _over_segments(self, expr: pl.Expr, parts: Mapping[str, Floats]) -> Floats:
        """For a statistic that does not simply add up: its own rule, which is an expression."""
        columns = {name: parts[name] for name in expr.meta.root_names()}
        shape, segments = next(iter(columns.values())).shape, len(self.partition.lengths)
        numbers = np.arange(shape[0] * segments).reshape(shape[0], segments)
        segment = self.parts_of_cells.repeat(self.partition.repeat(numbers))
        frame = to_frame({**columns, "segment": segment}).select(expr.over("segment"))
        return to_array(frame.to_series()).reshape(shape)


def scan(bound: Bound, wanted: Wanted, with_terms: Collection[str]) -> Iterator[Run]:
    """Read the data. `with_terms` names the unmergeable statistics whose terms are needed."""
    statistics = {name: s for own in wanted for name, s in own.items()}
    taken = taken_among(statistics)
    apart = {name for name, s in statistics.items() if not s.mergeable}
    outer, groups = bound.segments.columns, list(bound.average_over)
    segments = bound.segments.split(groups)
    units = [column for column in bound.units.columns if column not in groups]
    within = [*units, PATTERN] if bound.by_pattern else units
    if apart and units:
        bound, per_cell = bound.in_memory(), taken.keys() - (apart - set(with_terms))
        frame, parts = _collected(bound, wanted, per_cell, segments, within)
        _, unmergeable = _collected(bound, wanted, apart, segments, [])
    else:
        frame, parts = _collected(bound, wanted, taken, segments, within)
        unmergeable = {name: parts.pop(name) for name in apart}
    sketches = {name: parts.pop(name) for name, s in taken.items() if isinstance(s, Sketch)}

    is_segment = starts(frame, outer)
    is_group = starts(frame, segments.columns) if groups else is_segment
    is_cell = np.ones(frame.height, bool)
    if bound.by_pattern:
        is_cell = starts(frame, [*segments.columns, *units])
    firsts, done = np.flatnonzero(is_segment), 0
    cuts = firsts[1:][np.diff(firsts * len(wanted) // VALUES_PER_RUN) > 0]
    for start, end in pairwise([0, *cuts.tolist(), frame.height]):
        rows, run = frame.slice(start, end - start), slice(start, end)
        cells, count, layout = is_cell[run], int(is_group[run].sum()), None
        if bound.units.columns:
            of_cells = rows[np.flatnonzero(cells)] if bound.by_pattern else rows
            in_segments = Partition.starting_at(is_segment[run][cells])
            layout = layout_of(of_cells, bound.units, in_segments, is_sorted=not groups)
        yield Run(
            keys=rows[outer or rows.columns[:1]][np.flatnonzero(is_segment[run])],
            rows=rows,
            statistics=statistics,
            parts=_stacked(parts, start, end - start),
            unmergeable=_stacked(unmergeable, done, count),
            sketches={name: [own[run] for own in each] for name, each in sketches.items()},
            parts_of_cells=Partition.starting_at(cells),
            partition=Partition.starting_at(is_group[run][cells]),
            groups=Partition.starting_at(is_segment[run][is_group[run]]) if groups else None,
            layout=layout,
        )
        done += count


def layout_of(cells: pl.DataFrame, units: Units, each: Partition, *, is_sorted: bool) -> Layout:
    """`is_sorted` says that each segment has one cell for each value of the units, in order."""

    def by(columns: Sequence[str]) -> Partition:
        if is_sorted and list(columns) == units.columns:
            return each
        values = pl.struct(columns) if len(columns) > 1 else pl.col(columns[0])
        codes = cells.select(values.rank("dense").fill_null(0).cast(pl.Int64))
        return each.by(codes.to_series().to_numpy())

    times, blocks = (None if key is None else by([key]) for key in (units.time, units.block))
    ways = len(units.clusters) + (times is not None and not units.is_time_spare)
    crossed, clusters = by(units.columns) if ways > 1 else None, tuple(map(by, units.clusters))
    rules = units.horizon, units.is_time_spare, units.has_verdicts
    return Layout(each, clusters, times, crossed, blocks, *rules)


def _collected(
    bound: Bound, wanted: Wanted, names: Collection[str], segments: Segments, within: Sequence[str]
) -> tuple[pl.DataFrame, dict[str, list[pl.Series]]]:
    """A sorted row for each part, and for each of the `names` the column of each model."""
    source, found = bound.source, dict[str, list[pl.Series]]()
    wanted = [{name: s for name, s in own.items() if name in names} for own in wanted]
    if isinstance(source, RowSource):
        query, columns = source.scan(wanted, segments, within)
        frame = bound.collect(query)
        for name, column in (entry for own in columns for entry in own.items()):
            found.setdefault(name, []).append(frame.get_column(column))
        return frame, found
    # A summary has a row for each part and model. A model that it lacks there gets zeros.
    frame = bound.collect(source.statistics(wanted, segments, within))
    is_first = starts(frame, [*segments.columns, *within])
    part, models = np.cumsum(is_first) - 1, len(wanted)
    is_complete = frame.height == models * is_first.sum()
    for name in source.stored.intersection(names):
        if is_complete:
            found[name] = [frame[name].gather_every(models, at) for at in range(models)]
        elif frame[name].dtype == SKETCH:
            rows = by_model(frame.with_row_index("row:", 1), "row:", models, part) - 1
            found[name] = [
                frame[name].gather(pl.Series(r, dtype=pl.Int64).replace(-1, None)) for r in rows
            ]
        else:
            found[name] = [pl.Series(values) for values in by_model(frame, name, models, part)]
    return frame[np.flatnonzero(is_first)], found


def by_model(frame: pl.DataFrame, name: str, models: int, cell: Indices) -> Floats:
    """A summary's column as an array of model × cell, given the cell of each row."""
    grid = np.zeros((models, cell.max(initial=-1) + 1))
    grid[frame[PRED].to_physical().to_numpy(), cell] = to_array(frame[name])
    return grid


def numbered(frame: pl.DataFrame, keys: Sequence[pl.Expr]) -> Indices:
    """For each row, a number from 0 that it shares with the rows of the same keys."""
    rows = frame.lazy().with_row_index("row:number")
    first = rows.select(pl.first("row:number").over(keys)).collect().to_series().to_numpy()
    return (np.cumsum(first == np.arange(len(first))) - 1)[first]  # type: ignore[no-any-return]


def starts(frame: pl.DataFrame, keys: Sequence[str]) -> Mask:
    """The rows at which the keys of a sorted frame take a new value."""
    is_first = np.zeros(frame.height, bool)
    if keys:
        is_first |= frame.select(pl.any_horizontal(changes_in(keys))).to_series().to_numpy()
    is_first[:1] = True
    return is_first


def _stacked(columns: Mapping[str, list[pl.Series]], start: int, length: int) -> dict[str, Floats]:
    return {
        name: np.array([to_array(column.slice(start, length)) for column in each])
        for name, each in columns.items()
    }


def to_array(column: pl.Series) -> Floats:
    """A ladder of order statistics, which comes as a struct, gives one more axis."""
    values = column.struct.field("rungs") if isinstance(column.dtype, pl.Struct) else column
    return values.to_numpy().astype(np.float64, copy=False)


def to_frame(columns: Mapping[str, Column], order: Indices | slice = slice(None)) -> pl.DataFrame:
    """A column from each array, flattened and then taken in `order`."""
    found = []
    for name, column in columns.items():
        values, is_known = column if isinstance(column, tuple) else (column, None)
        found.append(pl.Series(name, values.ravel()[order]))
        if is_known is not None and not is_known.all():
            found[-1].scatter(np.flatnonzero(~is_known.ravel()[order]), None)
    return pl.DataFrame(found)


def to_table(
    bound: Bound,
    keys: pl.DataFrame,
    preds: Sequence[str],
    columns: Mapping[str, Column],
    order: Indices | None = None,
) -> pl.DataFrame:
    """A row for each segment and prediction, from arrays of model × segment.

    `order` has the rows' positions in the flattened arrays; by default, segment by segment.
    """
    if order is None:
        order = np.arange(len(preds) * keys.height).reshape(len(preds), keys.height).T.ravel()
    model, segment = np.divmod(order, max(keys.height, 1))
    labels = list(keys[bound.segments.columns][segment]) if bound.segments.columns else []
    return to_frame(columns, order).hstack([*labels, pl.Series(PRED, preds, pl.String)[model]])


def joined(pieces: Iterable[_Arrays], axis: int = -1) -> _Arrays:
    """Concatenate named tuples of arrays, field by field."""
    first, *others = pieces
    if not others:
        return first
    return type(first)(*(np.concatenate(field, axis) for field in zip(first, *others, strict=True)))
