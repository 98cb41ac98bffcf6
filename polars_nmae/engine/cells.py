"""The bridge from Polars to NumPy: one scan, whose cells become arrays of model × cell.

Segments differ in their units, so the arrays are ragged: the cells of one segment follow those of
another, and a `Layout` says which belong together.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl

from polars_nmae.core.algebra import changes_in
from polars_nmae.core.statistics import Statistic, scored_count
from polars_nmae.engine.bound import Bound, Outputs
from polars_nmae.engine.rows import RowSource, Wanted
from polars_nmae.engine.segments import PRED, Segments
from polars_nmae.engine.units import Units
from polars_nmae.uncertainty.layout import Floats, Indices, Layout, Mask, Partition

VALUES_PER_RUN = 400_000
"""Arrays of about this size stay in the processor's cache, and bound the working memory."""
PATTERN = "unit:pattern"
"""Which models have a scored row. It cuts cells into parts that a pair has whole or not at all."""

_Columns: TypeAlias = Sequence[Mapping[str, pl.Series]]
_Arrays = TypeVar("_Arrays", bound=tuple[Any, ...])


@dataclass(frozen=True, eq=False)
class Cells:
    """Statistics by name, with a row for each model. Null is NaN here."""

    terms: dict[str, Floats]
    """What each cell adds to a statistic."""
    totals: dict[str, Floats]
    """Its value for each segment or, with `average_over`, for each group."""
    partition: Partition
    """The cells behind each of the totals."""
    groups: Partition | None = None
    """With `average_over`, the groups of each segment."""
    layout: Layout | None = None
    """None where the rows are the units, and each segment has a single cell."""


@dataclass(frozen=True, eq=False)
class Run:
    """Some whole segments of a scan. Without a `PATTERN`, each cell is one part."""

    keys: pl.DataFrame
    """The columns that tell the segments apart, with a row for each."""
    pattern: Indices | None
    wanted: Wanted
    parts: Sequence[Mapping[str, Floats]]
    """For each entry of `wanted`, the statistics of each part."""
    unmergeable: Sequence[Mapping[str, Floats]]
    """Likewise for each segment, or for each group of `average_over`."""
    parts_of_cells: Partition
    partition: Partition
    groups: Partition | None
    layout: Layout | None

    def stacked(self, name: str, models: Sequence[int]) -> Floats:
        return np.array([self.parts[model][name] for model in models])

    def cells(
        self, models: Sequence[int], keep: Mask | None = None, skip: Collection[str] = ()
    ) -> Cells:
        """For these entries of `wanted`, from the parts that each is to `keep`."""
        statistics, first = self.wanted[models[0]], self.parts[models[0]]
        parts = {name: self.stacked(name, models) for name in first if name not in skip}
        if keep is not None:
            parts = {name: np.where(keep, values, 0.0) for name, values in parts.items()}
        terms, totals = {}, {}
        for name, values in parts.items():
            statistic = statistics[name]
            if not statistic.has_terms:
                totals[name] = self._extreme(statistic, parts)
                continue
            if statistic.companions:
                values = self._over_segments(statistic.part_terms(), parts)
            terms[name] = self.parts_of_cells.sum(values)
            totals[name] = self.partition.sum(terms[name]) + 0.0  # which turns -0.0 into 0.0
        for name in self.unmergeable[models[0]]:
            totals[name] = np.array([self.unmergeable[model][name] for model in models])
            terms.setdefault(name, np.zeros((len(models), len(self.parts_of_cells.lengths))))
        return Cells(terms, totals, self.partition, self.groups, self.layout)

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
        columns["segment"] = self.parts_of_cells.repeat(self.partition.repeat(numbers))
        return to_array(flat_frame(columns).select(expr.over("segment")).to_series()).reshape(shape)


def scan(
    bound: Bound, wanted: Wanted, with_terms: Collection[str], *, by_pattern: bool = False
) -> Iterator[Run]:
    """Read the data. `with_terms` names the unmergeable statistics whose terms are needed."""
    outer, groups = bound.segments.columns, list(bound.average_over)
    segments = bound.segments.split(groups)
    units = [column for column in bound.units.columns if column not in groups]
    within = [*units, PATTERN] if by_pattern else units
    # The keys of a segment, of a group, of a cell and of a part.
    depths = [outer, segments.columns, [*segments.columns, *units], [*segments.columns, *within]]

    apart = [{n: s for n, s in own.items() if not s.mergeable} for own in wanted]
    if any(apart) and units:
        bound = bound.in_memory()
        per_cell = [
            {n: s for n, s in own.items() if s.mergeable or n in with_terms} for own in wanted
        ]
        frame, starts, parts = _collected(bound, per_cell, segments, within, depths)
        *_, unmergeable = _collected(bound, apart, segments, [], [])
    else:
        frame, starts, found = _collected(bound, wanted, segments, within, depths)
        pairs = list(zip(found, apart, strict=True))
        parts = [{n: c for n, c in own.items() if n not in other} for own, other in pairs]
        unmergeable = [{n: own[n] for n in other} for own, other in pairs]

    is_segment, is_group, is_cell, _ = starts
    firsts, done = np.flatnonzero(is_segment), 0
    _, leading = np.unique(firsts * len(wanted) // VALUES_PER_RUN, return_index=True)
    for start, end in pairwise([0, *firsts[leading[1:]].tolist(), len(is_cell)]):
        rows, run = frame.slice(start, end - start), slice(start, end)
        cells, count = is_cell[run], int(is_group[run].sum())
        layout = None
        if bound.units.columns:
            in_segments = Partition.starting_at(is_segment[run][cells])
            of_cells = rows if cells.all() else rows[np.flatnonzero(cells)]
            layout = layout_of(of_cells, bound.units, in_segments, is_sorted=not groups)
        yield Run(
            keys=rows[np.flatnonzero(is_segment[run])].select(outer),
            pattern=rows[PATTERN].to_numpy().astype(np.intp) if by_pattern else None,
            wanted=wanted,
            parts=_arrays(parts, start, end - start),
            unmergeable=_arrays(unmergeable, done, count),
            parts_of_cells=Partition.starting_at(cells),
            partition=Partition.starting_at(is_group[run][cells]),
            groups=Partition.starting_at(is_segment[run][is_group[run]]) if groups else None,
            layout=layout,
        )
        done += count


def layout_of(cells: pl.DataFrame, units: Units, each: Partition, *, is_sorted: bool) -> Layout:
    """`is_sorted` says that each segment has a cell for each value of the units, in order."""

    def by(columns: Sequence[str]) -> Partition | None:
        if not columns:
            return None
        if is_sorted and list(columns) == units.columns:
            return each
        values = pl.struct(columns) if len(columns) > 1 else pl.col(columns[0])
        codes = cells.select(values.rank("dense").fill_null(0).cast(pl.Int64))
        return each.by(codes.to_series().to_numpy())

    times, blocks = ([] if column is None else [column] for column in (units.time, units.block))
    crossed = by(units.columns) if units.cluster and times else None
    return Layout(each, by(units.cluster), by(times), crossed, by(blocks), units.horizon)


def _collected(
    bound: Bound,
    wanted: Wanted,
    segments: Segments,
    within: Sequence[str],
    depths: Sequence[Sequence[str]],
) -> tuple[pl.DataFrame, list[Mask], _Columns]:
    """The sorted parts; where each of the `depths` of keys changes; and each model's columns."""
    source = bound.source
    if isinstance(source, RowSource):
        query, names = source.scan(wanted, segments, within)
    else:
        query = source.statistics(wanted, segments, within)
    # A scan of rows has a row for each part, so there its deepest keys change at every row.
    deepest = depths[-1] if depths and bound.has_rows else None
    flags = {
        f"starts:{len(keys)}": pl.any_horizontal(changes_in(keys))
        for keys in depths
        if keys and keys != deepest
    }
    frame, starts = bound.collect(query.with_columns(**flags) if flags else query), []
    for keys in depths:
        name, is_first = f"starts:{len(keys)}", np.full(frame.height, keys == deepest)
        is_first |= frame[name].to_numpy() if name in flags else False
        is_first[:1] = True
        starts.append(is_first)
    if isinstance(source, RowSource):
        columns = frame.to_dict()
        return frame, starts, [{n: columns[c] for n, c in own.items()} for own in names]

    # A summary has a row for each part and model. A model that it lacks there gets zeros.
    is_part, models = starts[-1], frame[PRED].to_physical().to_numpy()
    part, wide = np.cumsum(is_part) - 1, [dict[str, pl.Series]() for _ in wanted]
    for name in source.stored.intersection(wanted[0]):
        grid = np.zeros((len(wanted), np.count_nonzero(is_part)))
        grid[models, part] = to_array(frame[name])
        for own, values in zip(wide, grid, strict=True):
            own[name] = pl.Series(values)
    return frame[np.flatnonzero(is_part)], [is_first[is_part] for is_first in starts], wide


def _arrays(columns: _Columns, start: int, length: int) -> list[dict[str, Floats]]:
    """A column that several models share is converted once."""
    distinct = {id(column): column for own in columns for column in own.values()}
    arrays = {key: to_array(column.slice(start, length)) for key, column in distinct.items()}
    return [{name: arrays[id(column)] for name, column in own.items()} for own in columns]


def to_array(column: pl.Series) -> Floats:
    """A ladder of order statistics, which comes as a struct, gives one more axis."""
    values = column.struct.field("rungs") if column.dtype == pl.Struct else column
    return values.to_numpy().astype(np.float64, copy=False)


def flat_frame(columns: Mapping[str, np.typing.NDArray[Any]]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, values.ravel()) for name, values in columns.items()])


def joined(pieces: Sequence[_Arrays], axis: int) -> _Arrays:
    """Concatenate named tuples of arrays, field by field."""
    if len(pieces) == 1:
        return pieces[0]
    return type(pieces[0])(*(np.concatenate(field, axis) for field in zip(*pieces, strict=True)))


def to_table(
    bound: Bound,
    keys: pl.DataFrame,
    preds: Sequence[str],
    all_rows: Floats,
    outputs: Outputs,
    values: Sequence[Any],
    order: Indices | None = None,
) -> pl.DataFrame:
    """The table that users see, from an array of model × segment for each of the `outputs`.

    A pair of arrays is the values and where they are not null. `order` has the rows' positions in
    the flattened arrays; by default they go by segment, and then by model.
    """
    if order is None:
        order = np.arange(all_rows.size).reshape(all_rows.shape).T.ravel()
    if not bound.has_rows:  # a summary may lack a model in some segments
        order = order[all_rows.ravel()[order] > 0]
    model, segment = np.divmod(order, max(all_rows.shape[1], 1))
    leading = bound.segments.leading()
    columns = list(keys.select(leading)[segment]) if leading else []
    columns.append(pl.Series(PRED, preds, pl.String)[model])
    for (name, dtype), value in zip(outputs, values, strict=True):
        columns.append(to_series(name, *(a.ravel()[order] for a in _as_tuple(value)), dtype=dtype))
    return pl.DataFrame(columns)


def to_series(
    name: str, values: Floats, known: Mask | None = None, *, dtype: type[pl.DataType] = pl.Float64
) -> pl.Series:
    column = pl.Series(name, values.astype(np.int64) if dtype == pl.Int64 else values)
    return column if known is None or known.all() else column.scatter(np.flatnonzero(~known), None)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
