"""Numbers, keys and findings as people read them."""

import math
import re
from datetime import datetime, time

import polars as pl

from polars_nmae.reporting.analysis import LEVEL, Analysis

ALPHA = round(1 - LEVEL, 6)
_SQL_WORDS = {
    " AND ": " and ",
    " >= ": " ≥ ",
    " <> 'NaN'::double": " is not NaN",
    " = 'NaN'::double": " is NaN",
    " IS NULL": " is missing",
    " IS NOT NULL": " is not missing",
    "::timestamp": " (UTC)",
    "TIMESTAMP ": "",
    "DATE ": "",
}
_SQL_TOKEN = re.compile("|".join([*_SQL_WORDS, r'"(?:[^"]|"")*"', r"'(?:[^']|'')*'"]))
_SQL_RANGE = re.compile(r"""("(?:[^"]|"")*"(?:::timestamp)?) >= ([^"]+) AND \1 < """)


def number(value: float | None) -> str:
    if value is None:
        return "undefined"
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value).replace("inf", "∞")
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:#.4g}".rstrip(".")
    return text.replace("-", "−") if value else "0"


def percent(share: float | None) -> str:
    if share is None or not math.isfinite(share):
        return number(share)
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}".replace("-", "−")


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "no test"
    return ("p < 0.001" if value < 0.001 else f"p = {value:.3f}").replace(" ", "\u00a0")


def key(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "(missing)" if value is None else str(value)


def segment(sql: str) -> str:
    """A `worst_segments` predicate without its SQL spelling."""

    def plain(token: re.Match[str]) -> str:
        text = token[0]
        if text in _SQL_WORDS:
            return _SQL_WORDS[text]
        return text[1:-1].replace(text[0] * 2, text[0]).removesuffix(" 00:00:00")

    return _SQL_TOKEN.sub(plain, _SQL_RANGE.sub(r"\2 ≤ \1 < ", sql))


def verdict(analysis: Analysis) -> tuple[str, str]:
    """Which model is best, as a headline and a sentence on how sure that is."""
    best, lead = analysis.best, analysis.lead
    score = analysis.level().filter(pl.col("pred") == best)[lead].item()
    if score is None or not math.isfinite(score):
        return "No model can be ranked", f"The {lead} of every model is undefined, NaN or infinite."
    if analysis.comparison is None:
        return f"{best}: {lead} {number(score)}", "It is the only model, so nothing was compared."
    tested = analysis.comparison.filter(pl.col("p_adjusted").is_not_nan()).sort(
        "skill", descending=True, nulls_last=True
    )
    if tested.is_empty():
        return f"{best} scores best", "There are too few shared rows or clusters to test its lead."
    behind = (pl.col("p_adjusted") < ALPHA) & (pl.col("difference") > 0)
    rivals = tested.filter(~behind)
    rival = (tested if rivals.is_empty() else rivals).row(0, named=True)
    gain = rival["difference"] / rival["score"] if rival["score"] else 0.0
    side = "lower" if gain >= 0 else "higher"
    gap = f"Its {lead} is {percent(abs(gain))} {side} than that of {rival['pred']}"
    test = p_value(rival["p_adjusted"])
    untested = analysis.comparison.height - tested.height
    caveat = f" Models that could not be tested against it: {untested}." if untested else ""
    if rivals.is_empty():
        return f"{best} is best", f"{gap}, the runner-up. The lead is significant ({test}).{caveat}"
    return f"{best} leads, but not significantly", f"{gap}, which may be chance ({test}).{caveat}"
