"""Stacking the cells of summaries, in time that grows only with the new ones, and no row twice."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product

import polars as pl

from polars_nmae.core.columns import literal_column
from polars_nmae.engine.segments import PRED
from polars_nmae.engine.stored import BATCH
from polars_nmae.inputs.dtypes import shared_dtypes, stacked
from polars_nmae.inputs.frames import Data, Scan, collect
from polars_nmae.summaries.retries import Print, Shape, fingerprints, is_retry

# Batches that hardly vary all look alike, so a new one is compared only with the last few.
_MOST_COMPARED = 4


@dataclass
class _Ledger:
    """What tells whether a further batch is one of those seen."""

    batches: set[int] = field(default_factory=set)
    alike: dict[Shape, int] = field(default_factory=dict)
    """The number of batches of each shape."""
    prints: dict[tuple[Shape, float], tuple[Print, ...]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Stack:
    """A summary's cells, in parts that are put together only when they are read."""

    parts: Sequence[pl.DataFrame]
    """Their keys have the same dtypes. Their statistics may differ."""
    keys: Sequence[str]

    @cached_property
    def cells(self) -> pl.DataFrame:
        """A statistic is null in the batches that lack it."""
        if len(self.parts) == 1:
            return self.parts[0]
        return pl.concat(self.parts, how="diagonal", rechunk=True)

    @cached_property
    def ledger(self) -> _Ledger:
        found = _Ledger(set(self.cells[BATCH].unique().to_list()))
        for shape, size, own in fingerprints(self.cells, self.keys):
            found.alike[shape] = found.alike.get(shape, 0) + 1
            earlier = found.prints.get((shape, size), ())[1 - _MOST_COMPARED :]
            found.prints[shape, size] = (*earlier, own)
        return found

    @property
    def has_lookalikes(self) -> bool:
        return any(len(batches) > 1 for batches in self.ledger.prints.values())


def merged(stacks: Mapping[str, Stack], *, are_distinct: bool = False) -> Stack:
    """The mapping's keys say in errors which summary is meant.

    With `are_distinct`, the summaries are known to come from different files of rows.
    """
    stacks = _with_like_keys(stacks)
    parts = reduce(operator.iadd, (stack.parts for stack in stacks.values()), list[pl.DataFrame]())
    whole = Stack(parts, next(iter(stacks.values())).keys)
    if not are_distinct:
        vars(whole)["ledger"] = _checked(stacks)
    return whole


def _checked(stacks: Mapping[str, Stack]) -> _Ledger:
    """The ledger of all. Copying the largest's would be slow, so it is taken and added to."""
    names = list(stacks)
    largest = max(names, key=lambda name: len(stacks[name].ledger.batches))
    keys, repeats = stacks[largest].keys, False
    whole = vars(stacks[largest]).pop("ledger", None) or replace(stacks[largest]).ledger
    for name in (name for name in names if name != largest):
        own = stacks[name].ledger
        repeats |= not whole.batches.isdisjoint(own.batches)
        whole.batches |= own.batches
        whole.alike |= {shape: whole.alike.get(shape, 0) + n for shape, n in own.alike.items()}
        for (shape, size), batches in own.prints.items():
            seen = whole.prints.get((shape, size), ())
            for one, other in product(seen, batches):
                if one.batch != other.batch and is_retry(one, other, keys, whole.alike[shape]):
                    owner = next(n for n in names if one.batch in stacks[n].ledger.batches)
                    raise ValueError(
                        f"{' and '.join(sorted([owner, name], key=names.index))} hold the same "
                        "rows, which would be counted twice: their keys and statistics are equal. "
                        "Leave one out, and let a retry overwrite its file"
                    )
            whole.prints[shape, size] = (*seen, *batches)[-_MOST_COMPARED:]
    if repeats:
        _require_distinct_cells(stacks, keys)
    return whole


def _require_distinct_cells(stacks: Mapping[str, Stack], keys: Sequence[str]) -> None:
    """Parts of one batch may meet, as long as they share no cell."""
    cell, name = list(map(literal_column, [BATCH, PRED, *keys])), "summary:name"
    cells = pl.concat(s.cells.select(*cell, pl.lit(n).alias(name)) for n, s in stacks.items())
    owners = cells.group_by(cell, maintain_order=True).agg(name)[name]
    for one, other, *_ in owners.filter(owners.list.len() > 1).head(1).to_list():
        raise ValueError(
            f"{one} and {other} hold the same rows, which would be counted twice; one is a copy "
            "of the other or was merged from it, so leave one out"
        )


def _with_like_keys(stacks: Mapping[str, Stack]) -> Mapping[str, Stack]:
    """Only the summaries whose keys have other dtypes than the whole are put together and cast."""
    first = next(iter(stacks.values()))
    own = {name: {k: s.parts[0][k].dtype for k in first.keys} for name, s in stacks.items()}
    usual = next(iter(own.values()))
    if all(dtypes == usual for dtypes in own.values()):
        return stacks
    data = {name: _keys_of(stack) for name, stack in stacks.items()}
    shared = shared_dtypes(data)
    wanted = {key: usual[key] if d == pl.Null else d for key, (d, _) in shared.items()}
    shared = {key: (wanted[key], owner) for key, (_, owner) in shared.items()}
    try:
        cast = {
            name: collect(stacked({name: data[name]}, shared).scan(list(wanted)).frame, height=0)
            for name in stacks
            if own[name] != wanted
        }
    except TypeError as error:
        raise ValueError(f"the summaries cannot be merged: the key {error}") from None
    for key, dtype in wanted.items():
        if dtype == pl.Int128 and all(dtypes[key] != dtype for dtypes in own.values()):
            narrow = _storable(pl.concat([keys[key] for keys in cast.values()]))
            cast = {name: keys.with_columns(keys[key].cast(narrow)) for name, keys in cast.items()}
    return {
        name: Stack((stack.cells.with_columns(list(cast[name])),), stack.keys)
        if name in cast
        else stack
        for name, stack in stacks.items()
    }


def _keys_of(stack: Stack) -> Data:
    """A key that is null throughout may have been given any dtype, so it gets none."""
    blank = [k for k in stack.keys if all(p[k].null_count() == p.height for p in stack.parts)]
    schema = pl.Schema(
        {k: pl.Null() if k in blank else stack.parts[0][k].dtype for k in stack.keys}
    )
    nulls = [pl.lit(None).alias(key) for key in blank]
    return Data(stack.keys, lambda: schema, lambda _: Scan(stack.cells.lazy().with_columns(nulls)))


def _storable(key: pl.Series) -> pl.DataType:
    """Other libraries cannot read Int128."""
    for dtype in (pl.Int64(), pl.UInt64()):
        if key.cast(dtype, strict=False).count() == key.count():
            return dtype
    raise ValueError(
        f"no 64-bit integer holds every value of the key {key.name!r}; cast it to text"
    )
