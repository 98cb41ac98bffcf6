"""Totals of every candidate segment, from a few passes over the rows and running sums."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from polars_nmae.analyses.worst.conditions import Encoded
from polars_nmae.analyses.worst.significance import Sample
from polars_nmae.uncertainty.layout import Floats, Indices

# Columns are packed into blocks so that a pass has about this many cells, which stay in cache.
_CELLS_PER_PASS = 50_000


class Crosstabs:
    """Rows, weight, loss and squared loss in each cell of every combination of columns."""

    def __init__(self, columns: Sequence[Encoded], depth: int, sample: Sample) -> None:
        self._columns = columns
        blocks = _blocks([column.size for column in columns], _CELLS_PER_PASS ** (1 / depth))
        self._packed = {block: self._pack(block) for block in blocks}
        passes = list(combinations(blocks, min(depth, len(blocks))))
        weights = [] if sample.weight is None else [sample.weight]
        values = [None, sample.excess, sample.excess**2, *weights]
        self._tables = {blocks: self._count(blocks, slice(None), values) for blocks in passes}
        self._pass_of = {
            combination: blocks
            for blocks in passes
            for size in range(1, depth + 1)
            for combination in combinations(sum(blocks, ()), size)
        }
        self.combinations = sorted(self._pass_of, key=lambda columns: (len(columns), columns))

    def change(self, rows: Indices, before: Floats, after: Floats) -> None:
        changes = [after - before, after**2 - before**2]
        for blocks, table in self._tables.items():
            table[1:3] += self._count(blocks, rows, changes)

    def whole(self) -> Floats:
        table = next(iter(self._tables.values()))
        return np.asarray(table.reshape(len(table), -1).sum(axis=1))

    def segment_totals(self, combination: tuple[int, ...]) -> Floats:
        """The totals for each choice of one condition per column."""
        blocks = self._pass_of[combination]
        others = [a for a, column in enumerate(sum(blocks, ()), 1) if column not in combination]
        table: Floats = self._tables[blocks].sum(axis=tuple(others))
        for axis, index in enumerate(combination, start=1):
            conditions = self._columns[index].conditions
            running = np.insert(table.cumsum(axis), 0, 0.0, axis)
            starts, stops = np.array([(c.start, c.stop) for c in conditions], int).reshape(-1, 2).T
            table = running.take(stops, axis) - running.take(starts, axis)
        return table

    def _pack(self, block: tuple[int, ...]) -> np.typing.NDArray[np.unsignedinteger]:
        first, *others = (self._columns[index] for index in block)
        packed = first.codes.astype(np.min_scalar_type(math.prod(self._sizes(block))))
        for column in others:
            packed = packed * column.size + column.codes
        return packed

    def _sizes(self, block: Sequence[int]) -> list[int]:
        return [self._columns[index].size for index in block]

    def _count(
        self,
        blocks: tuple[tuple[int, ...], ...],
        rows: Indices | slice,
        values: Sequence[Floats | None],
    ) -> Floats:
        cells = self._packed[blocks[0]][rows].astype(np.intp)
        for block in blocks[1:]:
            cells *= math.prod(self._sizes(block))
            cells += self._packed[block][rows]
        shape = self._sizes(sum(blocks, ()))
        totals = [np.bincount(cells, value, math.prod(shape)) for value in values]
        return np.array(totals, dtype=np.float64).reshape(len(values), *shape)


def _blocks(sizes: Sequence[int], most_cells: float) -> list[tuple[int, ...]]:
    blocks: list[tuple[int, ...]] = []
    for index, size in enumerate(sizes):
        if blocks and size * math.prod(sizes[other] for other in blocks[-1]) <= most_cells:
            blocks[-1] += (index,)
        else:
            blocks.append((index,))
    return blocks
