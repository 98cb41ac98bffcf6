"""What the columns of each analysis' table mean to a gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from polars_nmae.core.errors import listed

Row: TypeAlias = Mapping[str, Any]
_COUNTS = ("n", "n_missing", "n_missing_actual")
_SEARCHED = ("since", "missing", "missing_since")


@dataclass(frozen=True)
class Roles:
    keys: Sequence[str]
    values: Mapping[str, pl.DataType]
    """The columns after `pred`."""
    scores: Sequence[str]
    reference: str | None = None
    """The score that the one in `scores` is compared with."""
    period: str = ""
    """Ends the names of the counts behind `scores`."""

    @property
    def is_search(self) -> bool:
        """Whether `change` found the periods itself."""
        return bool(self.period) and "since" in self.values

    def scored(self, row: Row, period: str, label: str = "") -> int:
        """The rows in a score. With `sum_to`, `n` counts sums and so is not that."""
        return int(row.get(f"{label}n_summed{period}", row[f"{label}n{period}"]))

    def actuals(self, row: Row, period: str) -> int:
        unscored = row[f"n_missing{period}"] - row[f"n_missing_actual{period}"]
        return int(self.scored(row, period) + unscored)


def roles_of(schema: pl.Schema) -> Roles:
    names = schema.names()
    _require(["pred"], names)
    at = names.index("pred")
    keys, values = names[:at], {name: schema[name] for name in names[at + 1 :]}
    if "n_after" in values and "n" not in values:
        roles = Roles(keys, values, ["after"], "before", "_after")
    elif "baseline_score" in values or "verdict" in values:
        roles = Roles(keys, values, ["score"], "baseline_score")
    elif "contender" in values:
        roles = Roles(keys, values, ["score"])
    else:
        floats = [name for name, dtype in values.items() if dtype.is_float()]
        others = {"n_units", *(f"{name}_{end}" for name in floats for end in ("low", "high"))}
        roles = Roles(keys, values, [name for name in floats if name not in others])
    periods = ("_before", "_after") if roles.period else ("",)
    needed = [*roles.scores, *(count + period for count in _COUNTS for period in periods)]
    needed += filter(None, [roles.reference, "at_worst" * ("verdict" in values)])
    needed += _SEARCHED * bool(roles.period and values.keys() & _SEARCHED)
    _require(needed, list(values))
    return roles


def _require(needed: Sequence[str], present: Sequence[str]) -> None:
    if absent := [name for name in needed if name not in present]:
        raise ValueError(
            "gate takes a table of evaluate, compare, rank or change with all its columns, and "
            f"this one has no {listed(absent)}"
        )
