"""The rules of a gate, for one row of a table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from polars_nmae.gates.roles import Roles, Row


class Limit(NamedTuple):
    side: str
    column: str
    value: float

    def is_broken_by(self, value: float) -> bool:
        return value > self.value if self.side == "above" else value < self.value


class Outcome(NamedTuple):
    state: Literal["pass", "fail", "unclear", "exempt"]
    reason: str | None = None
    is_judged: bool = True


@dataclass(frozen=True)
class Rules:
    roles: Roles
    limits: Sequence[Limit]
    max_missing: float
    min_rows: int

    def outcome(self, row: Row) -> Outcome:
        """`row` has only the columns after `pred`, as a key may be named like one of them."""
        roles, least = self.roles, max(self.min_rows, 1)
        earlier = roles.actuals(row, "_before") if roles.period else None
        if earlier is not None and earlier >= least and not row["n_after"] + row["n_missing_after"]:
            if roles.is_search:
                return Outcome("fail", f"no rows since {row['since']}, and {earlier:,} before")
            return Outcome("fail", f"no rows in the later period, and {earlier:,} in the earlier")
        # A search may pick a single day, which says little of a segment's size.
        if (actuals := roles.actuals(row, roles.period) + (earlier or 0) * roles.is_search) < least:
            return Outcome("exempt", f"under {least:,} rows" if actuals else "no actuals", False)
        gaps = [*(self._open_gap(row) if roles.is_search else self._gap(row, roles.period))]
        if earlier is not None and earlier >= least and not roles.is_search:
            gaps += (f"in the earlier period, {gap}" for gap in self._gap(row, "_before"))
        faults = [*self._broken_limits(row), *self._bad_scores(row, has_reference=earlier != 0)]
        doubts: list[str] = []
        for words, is_gross in () if faults else self._spared_by_an_interval(row):
            (faults if is_gross else doubts).append(words)
        if (verdict := row.get("verdict", "pass")) not in ("pass", "unclear") and not faults:
            faults.append(self._beyond_margin(row) if verdict == "fail" else "it has no verdict")
        if gaps or faults:
            return Outcome("fail", "; ".join(dict.fromkeys([*gaps, *faults])))
        if verdict == "unclear" and earlier == 0:
            return Outcome("unclear", "no actuals in the earlier period", False)
        doubts += [self._doubt(row)] if verdict == "unclear" else []
        return Outcome("unclear", "; ".join(doubts)) if doubts else Outcome("pass")

    @cached_property
    def _scores(self) -> list[str]:
        """Those that a limit names, by themselves or by an end of their interval, or else all."""
        named = {limit.column for limit in self.limits}
        scores = self.roles.scores
        return [s for s in scores if named & {s, f"{s}_low", f"{s}_high"}] or [*scores]

    def _gap(self, row: Row, period: str) -> Iterator[str]:
        own = (f"{score}_" for score in self._scores if f"{score}_n" in self.roles.values)
        actuals = self.roles.actuals(row, period)
        unscored = actuals - min(self.roles.scored(row, period, label) for label in ("", *own))
        if unscored > self.max_missing * actuals + 1e-9:
            whose = " by the model or the baseline" * (self.roles.reference == "baseline_score")
            yield f"{unscored:,} of {actuals:,} rows with an actual went unscored{whose}"

    def _open_gap(self, row: Row) -> Iterator[str]:
        if (row["missing"] or 0) > self.max_missing + 1e-9:
            since = "" if row["missing_since"] is None else f" since {row['missing_since']}"
            share = f"{row['missing']:.0%} of the rows with an actual have had no score"
            yield ("no finite score" if row["missing"] == 1 else share) + since

    def _broken_limits(self, row: Row) -> Iterator[str]:
        for limit in self.limits:
            if (value := row[limit.column]) is None or math.isnan(value):
                yield f"{limit.column} is {_spelled(value)}"
            elif limit.is_broken_by(value):
                yield f"{limit.column} {value:.6g} is {limit.side} {limit.value:g}"

    def _spared_by_an_interval(self, row: Row) -> Iterator[tuple[str, bool]]:
        """Scores beyond a limit that the nearer end of their interval keeps, and if they are gross.

        A blow-up widens its own interval, so that end alone would let it pass.
        """
        for limit in self.limits:
            name = limit.column.removesuffix("_low" if limit.side == "above" else "_high")
            if (value := row.get(name)) is None or not limit.is_broken_by(value):
                continue
            is_far = self._is_gross(row, name, limit)
            beyond = f"{'far ' * is_far}{limit.side} {limit.value:g}"
            yield f"{name} {value:.6g} is {beyond}, though {limit.column} is not", is_far

    def _is_gross(self, row: Row, name: str, limit: Limit) -> bool:
        """A loss is best at 0, and a score such as R² at 1. An end past that shows another kind."""
        from polars_nmae.uncertainty.verdicts import is_gross  # loads NumPy

        sizes = [row[name], limit.value, row[limit.column]]
        if name == "difference" and self.roles.reference:
            is_loss = row.get("skill") is not None and limit.side == "above"
            sizes = [(row[self.roles.reference] + size) * is_loss for size in sizes[:2]]
        elif limit.side == "below":
            sizes = [1 - size for size in sizes]
        has_scale = min(sizes) >= 0 and sizes[1] > 0
        return has_scale and bool(is_gross(sizes[0], sizes[1], row[f"n{self.roles.period}"]))

    def _bad_scores(self, row: Row, *, has_reference: bool) -> Iterator[str]:
        """A NaN or infinite prediction counts as scored, so only the score shows it."""
        if "verdict" not in row:
            names = (s for s in self._scores if row[s] is not None and not math.isfinite(row[s]))
        else:
            compared = [*self._scores, *[str(self.roles.reference)] * has_reference]
            names = (s for s in compared if row[s] is None or not math.isfinite(row[s]))
        return (f"{name} is {_spelled(row[name])}" for name in names)

    def _beyond_margin(self, row: Row) -> str:
        untested = ", and there is too little data for a test" * (row["at_worst"] is None)
        return f"{self._both_scores(row)} is worse than the margin allows{untested}"

    def _doubt(self, row: Row) -> str:
        if self.roles.is_search and row["missing"] is None:
            return f"no actuals since {row['missing_since']}"
        if row["at_worst"] is None:
            return f"{self._both_scores(row)}, and there is too little data for a test"
        return f"{self._both_scores(row)} could be up to {row['at_worst']:,.1%} worse"

    def _both_scores(self, row: Row) -> str:
        new, old = row[self.roles.scores[0]], row[str(self.roles.reference)]
        rise = f" ({(new - old) / abs(old):+,.1%})" if old else ""
        since = f" since {row['since']}" if self.roles.is_search else ""
        return f"{new:.6g}{since} against {old:.6g}{rise}"


def _spelled(value: float | None) -> str:
    return "null" if value is None else "NaN" if math.isnan(value) else f"{value:g}"
