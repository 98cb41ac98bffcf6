"""`gate` and its result."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import NoReturn

import polars as pl

from polars_nmae.core.errors import is_number, require, require_choice, require_fraction, unknown
from polars_nmae.gates.roles import Roles, Row, roles_of
from polars_nmae.gates.rules import Limit, Rules
from polars_nmae.inputs.frames import collect

_MAX_MISSING = 0.05
_MOST_LISTED = 50
_NONE_JUDGED = "no segment could be judged"


class GateResult:
    """The decision of `gate`, with the rows behind it. It has no truth value; ask `passed`.

    Attributes
    ----------
    passed : bool
        Whether a row was judged and none failed.
    failures, unclear, exempt : pl.DataFrame
        Those rows of the table, each with a `reason`. With `strict`, unclear rows are in both of
        the first two.
    table : pl.DataFrame
        The whole table, with `gate` ("pass", "fail", "unclear" or "exempt") and `reason`.
    """

    def __init__(self, table: pl.DataFrame, rules: Rules, *, strict: bool) -> None:
        values = table[list(rules.roles.values)]
        outcomes = [rules.outcome(row) for row in values.iter_rows(named=True)]
        state, reason = (_unused(name, table) for name in ("gate", "reason"))
        states = pl.Series(state, [outcome.state for outcome in outcomes], pl.String)
        reasons = pl.Series(reason, [outcome.reason for outcome in outcomes], pl.String)
        is_unclear, explained = states == "unclear", table.hstack([reasons])
        if strict:
            reasons = reasons.zip_with(~is_unclear, "unclear: " + reasons)
            states = states.replace("unclear", "fail")
        self.table = table.hstack([states, reasons])
        self.failures = table.hstack([reasons]).filter(states == "fail")
        self.unclear = explained.filter(is_unclear)
        self.exempt = explained.filter(states == "exempt")
        self._roles, self._strict = rules.roles, strict
        if not any(outcome.is_judged for outcome in outcomes):
            whole = pl.DataFrame({reason: _NONE_JUDGED})
            self.failures = pl.concat([self.failures, whole], how="diagonal")
        self.passed = self.failures.is_empty()
        counts = Counter(outcome.state for outcome in outcomes)
        self._headline = (
            f"The gate {'passed' if self.passed else 'failed'}: {counts['fail']:,} failed, "
            f"{counts['unclear']:,} unclear, {counts['exempt']:,} exempt, {counts['pass']:,} passed"
        )

    def require(self) -> None:
        """Raise an AssertionError that lists the rows at fault, unless the gate passed.

        A gate that passes with unclear or exempt rows logs them as a warning.

        Returns
        -------
        None.

        Examples
        --------
        >>> pn.gate(pn.evaluate({"y": [1, 2], "p": [3, 8]}, "y", "p"), above={"mae": 2}).require()
        Traceback (most recent call last):
        AssertionError: The gate failed: 1 failed, 0 unclear, 0 exempt, 0 passed
        FAILED: pred=p (n=2): mae 4 is above 2
        """
        __tracebackhide__ = True  # pytest then shows the caller's line
        if not self.passed:
            raise AssertionError(repr(self))
        if self.unclear.height or self.exempt.height:
            logging.getLogger("polars_nmae").warning("%r", self)

    def __repr__(self) -> str:
        return "\n".join([self._headline, *self._lines(_MOST_LISTED)])

    def __bool__(self) -> NoReturn:
        raise TypeError("a gate's result is neither true nor false; use .passed or .require()")

    def _lines(self, most: int) -> Iterator[str]:
        """A line for each row that did not pass, up to `most` of each kind."""
        unclear = self.unclear.head(0) if self._strict else self.unclear
        for word, rows in (
            ("FAILED", self.failures),
            ("unclear", unclear),
            ("exempt", self.exempt),
        ):
            for row in rows.head(most).iter_rows(named=True):
                reason = row[rows.columns[-1]]
                if row["pred"] is None:
                    yield f"{word}: {reason}"
                elif word == "exempt":
                    yield f"{word}, {reason}: {self._segment(row)}"
                else:
                    yield f"{word}: {self._segment(row)}: {reason}"
            if rows.height > most:
                yield f"{word}: {rows.height - most:,} more"

    def _segment(self, row: Row) -> str:
        keys, level = [*self._roles.keys], None
        if keys[-1:] == ["grouping"] and {*f"{row['grouping']}".split(", ")} <= {"total", *keys}:
            level = row[keys.pop()]  # a subtotal, whose other keys are null
            keys = [key for key in keys if key in level.split(", ") and level != "total"]
        named = [f"{key}={'null' if row[key] is None else row[key]}" for key in keys]
        words = ", ".join([*(named or filter(None, [level])), f"pred={row['pred']}"])
        return f"{words} (n={row[f'n{self._roles.period}']})"


def gate(
    table: pl.DataFrame | pl.LazyFrame,
    *,
    above: Mapping[str, float] | None = None,
    below: Mapping[str, float] | None = None,
    max_missing: float | None = None,
    min_rows: int = 0,
    strict: bool = False,
) -> GateResult:
    """Decide whether a table is good enough, for a release or a daily job.

    A row fails if it breaks a limit, if its `verdict` is "fail", or if too many of its rows went
    unscored. The gate also fails if no row could be judged.

    Parameters
    ----------
    table
        From `evaluate`, `compare`, `rank` or `change`, with all its columns.
    above, below
        For some columns, a limit. A value beyond it fails, and so does null or NaN.
    max_missing
        The largest share of the rows with an actual that may go unscored. By default 0.05.
    min_rows
        Segments with fewer rows that have an actual are exempt, as are those with none.
    strict
        Whether an unclear row fails too.

    Returns
    -------
    A `GateResult`, with `passed`, `failures`, `unclear`, `exempt` and `require()`.

    Examples
    --------
    >>> rows = {"shop": list("aabb"), "y": [10, 20, 30, 40], "p": [11, 19, 30, None]}
    >>> result = pn.gate(pn.evaluate(rows, "y", "p", by="shop"), above={"mae": 2})
    >>> result.passed, result.failures["shop", "reason"].rows()
    (False, [('b', '1 of 2 rows with an actual went unscored')])
    """
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise TypeError(f"gate takes the table of an analysis, not {type(table).__name__}")
    roles = roles_of(table.collect_schema())
    limits = [*_limits("above", above, roles), *_limits("below", below, roles)]
    is_only_for_gaps = max_missing is not None and not strict
    if roles.reference and not ("verdict" in roles.values or limits or is_only_for_gaps):
        raise ValueError(
            "this table has no verdict, so a worse model would pass; pass margin= to "
            f"{'change' if roles.period else 'compare'}, such as margin=0.02"
        )
    max_missing = _MAX_MISSING if max_missing is None else max_missing
    require_fraction("max_missing", max_missing, closed=True)
    require(is_number(min_rows) and min_rows >= 0, "min_rows", min_rows, "0 or more")
    require_choice("strict", strict, (False, True))
    table = table if isinstance(table, pl.DataFrame) else collect(table)
    return GateResult(table, Rules(roles, limits, max_missing, min_rows), strict=strict)


def _limits(side: str, limits: Mapping[str, float] | None, roles: Roles) -> Iterator[Limit]:
    require(isinstance(limits, Mapping | None), side, limits, "a dict such as {'mae': 5}")
    numbers = [
        name for name, kind in roles.values.items() if kind.is_numeric() or kind == pl.Boolean
    ]
    for column, value in (limits or {}).items():
        if column not in numbers:
            is_end = f"{column}".endswith(("_low", "_high"))
            advice = "bounds need ci=" if is_end else "add metrics with metrics="
            if roles.reference or "contender" in roles.values:
                advice = f"this table has its metric in {roles.scores[0]!r}"
            raise ValueError(f"{side}=: {unknown('column', f'{column}', numbers)} ({advice})")
        is_limit = isinstance(value, Real) and not math.isnan(value)
        require(is_limit, f"the limit of {column}", value, "a number")
        yield Limit(side, column, float(value))


def _unused(name: str, table: pl.DataFrame) -> str:
    """A key may be called "reason" too."""
    return _unused(f"gate_{name}", table) if name in table.columns else name
