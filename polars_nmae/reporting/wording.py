"""Numbers, keys and findings as people read them."""

import math
from datetime import datetime, time

import polars as pl

from polars_nmae.reporting.analysis import Analysis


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


def verdict(analysis: Analysis) -> tuple[str, str]:
    """Which model is best, as a headline and a few sentences on how sure that is."""
    best, lead = analysis.best, analysis.lead
    scores = dict(analysis.level().select("pred", lead).rows())
    unranked = [
        f"{n} is {number(s)}" for n, s in scores.items() if s is None or not math.isfinite(s)
    ]
    caveat = f" Not ranked: the {lead} of {', of '.join(unranked[:3])}." if unranked else ""
    if not analysis.has_winner:
        return "No model can be ranked", f"{caveat.strip()} NaN or ∞ in one row is enough for that."
    if analysis.comparison is None:
        return (
            f"{best}: {lead} {number(scores[best])}",
            "It is the only model, so nothing was compared.",
        )
    if len(unranked) == len(scores) - 1:
        return f"Only {best} has a score", caveat.strip()
    tested = analysis.comparison.filter(pl.col("p_adjusted").is_not_nan())
    if tested.is_empty():
        return f"{best} scores best", f"Too few shared rows or clusters to test its lead.{caveat}"
    if untested := analysis.comparison.height - tested.height - len(unranked):
        caveat += f" Models with too few shared rows for a test: {untested}."

    tested = tested.sort("skill", descending=True, nulls_last=True)
    rivals = tested.filter((pl.col("p_adjusted") >= analysis.alpha) | (pl.col("difference") <= 0))
    rival = (tested if rivals.is_empty() else rivals).row(0, named=True)
    if rival["difference"] == 0:
        return f"{best} and {rival['pred']} tie", f"They have the same {lead}.{caveat}"
    gain = rival["difference"] / rival["score"] if rival["score"] else -1.0
    is_partial = rival["n"] < max(analysis.level()["n"])
    rows = f"On the {rival['n']:,} rows that they share, its" if is_partial else "Its"
    side = "lower" if gain > 0 else "higher"
    gap = f"{rows} {lead} is {percent(abs(gain))} {side} than that of {rival['pred']}"
    test = p_value(rival["p_adjusted"])
    if rivals.is_empty():
        return f"{best} is best", f"{gap}, the runner-up. The lead is significant ({test}).{caveat}"
    if rival["p_adjusted"] < analysis.alpha:
        return "No model is clearly best", f"{gap} ({test}); they predict different rows.{caveat}"
    return f"{best} leads, but not significantly", f"{gap}, which may be chance ({test}).{caveat}"
