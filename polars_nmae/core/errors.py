"""Clear errors: for a wrong argument, from inside a query, and for a missing extra."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Real

import polars as pl

_MARK = "polars-nmae: "
_NAMES_SHOWN = 12
# A URL's query and password, and a store's reply, which may quote the request's signature.
_SECRETS = re.compile(r"""\?[\w.-]+=[^\s'"]*|(?<=://)[^/\s:]*:[^/\s]*@|(?s:</Code>.*)""")


def listed(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names))


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    """Say that `name` is not known, with the nearest name or else the known ones."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?"
    more = ", ..." if len(known) > _NAMES_SHOWN else ""
    return f"unknown {kind} {name!r}; there are: {listed(list(known)[:_NAMES_SHOWN])}{more}"


def without_secrets(text: str) -> str:
    return _SECRETS.sub("", text)


def strip_secrets(error: BaseException, known: Iterable[str] = ()) -> None:
    """In place and down the chain, since a log may show an error that `from None` hides."""
    known, chain = [secret for secret in known if len(secret) > 3], [error]
    for link in chain:
        text = without_secrets(str(link))
        for secret in known:
            text = text.replace(secret, "...")
        if text != str(link):
            link.args = (text,)
        # A chain can be a circle.
        chain += [e for e in (link.__cause__, link.__context__) if e and e not in chain]


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def require(holds: bool, option: str, value: object, expected: str) -> None:
    if not holds:
        raise ValueError(f"{option} must be {expected}, not {value!r}")


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    known = isinstance(value, str | bool) and value in choices
    require(known, option, value, f"one of {listed(choices)}")


def require_fraction(option: str, value: float, *, closed: bool = False) -> None:
    holds = is_number(value) and (0 <= value <= 1 if closed else 0 < value < 1)
    require(holds, option, value, "a fraction between 0 and 1 (write 0.9 for 90%)")


def require_count(option: str, value: int) -> None:
    holds = is_number(value) and value >= 1 and not isinstance(value, float)
    require(holds, option, value, "a whole number of at least 1")


def require_distinct(kind: str, names: Iterable[str], advice: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ValueError(f"two {kind} are named {name!r}; {advice}")
        seen.add(name)


def fail_if(condition: pl.Expr, message: str | pl.Expr, otherwise: pl.Expr) -> pl.Expr:
    """Stop the query with `message` where `condition` holds.

    Polars has no raising expression. A strict cast of text fails with the text in its error,
    and unlike a Python callback it keeps the query on the streaming engine.
    """
    text = pl.lit(_MARK + message) if isinstance(message, str) else pl.lit(_MARK) + message
    return pl.when(condition).then(text).cast(pl.Float64).fill_null(otherwise)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a `fail_if` into a ValueError that holds only its message. No URL keeps its secrets."""
    try:
        yield
    except pl.exceptions.InvalidOperationError as error:
        # Any other error may quote the query, and with it a message that does not apply.
        if found := re.match(f'conversion from .*?{_MARK}(.*?)"(?:, "|, …|\\])', str(error)):
            raise ValueError(found[1]) from None
        raise
    except (OSError, pl.exceptions.ComputeError) as error:
        strip_secrets(error)
        raise


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Say how to install a library that the imports inside this block miss."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this feature needs {error.name}, which comes with the extra [{extra}]; "
            f'in a checkout of polars-nmae, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
