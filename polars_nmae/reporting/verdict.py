"""Which model is best, in words, and what that rests on."""

import math
from dataclasses import dataclass
from typing import Any

from polars_nmae.metrics import MAPE
from polars_nmae.plot.labels import counted, number, percent
from polars_nmae.reporting.analysis import Analysis, by_model
from polars_nmae.reporting.unscored import INFINITY, NAN
from polars_nmae.uncertainty.verdicts import is_gross

_MOST_NAMED = 3
_BEATEN = "beaten"


@dataclass(frozen=True)
class Answer:
    headline: str
    text: str


def is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def joined(words: list[str]) -> str:
    if len(words) > _MOST_NAMED + 1:
        words = [*words[:_MOST_NAMED], f"{len(words) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def standings(analysis: Analysis) -> dict[str, str]:
    is_alone, tests = analysis.ranking["contender"].sum() == 1, by_model(analysis.comparison)

    def standing(name: str, row: dict[str, Any]) -> str:
        if row["contender"]:
            return "best" if is_alone else "may be best"
        if not is_finite(row["score"]):
            return "no score"
        test = tests.get(name)
        if test and is_finite(test["difference"]) and test["difference"] > 0:
            if analysis.is_clear(test["p_adjusted"]):
                return _BEATEN
            if is_gross(test["score"], test["baseline_score"], test["n"]):
                return "far worse"
        return "beaten by another"

    return {name: standing(name, row) for name, row in by_model(analysis.ranking).items()}


def verdict(analysis: Analysis) -> Answer:
    ranks, best = by_model(analysis.ranking), analysis.best
    reasons: dict[str, list[str]] = {}
    for name, row in ranks.items():
        if not is_finite(row["score"]):
            reasons.setdefault(_why_no_score(analysis, row), []).append(name)
    unranked = [f"Not ranked: {joined(names)}, since {why}." for why, names in reasons.items()]
    scored = [name for name, row in ranks.items() if is_finite(row["score"])]
    if not scored:
        headline, sentences = "No model can be ranked", []
    elif len(ranks) == 1:
        headline = f"{best}: {analysis.lead} {number(ranks[best]['score'])}"
        sentences = ["It is the only model, so nothing was compared."]
    elif len(scored) == 1:
        headline, sentences = f"Only {best} has a score", []
    else:
        headline, sentences = _among_several(analysis, scored[1])
    most = max(ranks.values(), key=lambda row: row["n"])
    if scored and ranks[best]["n"] < 0.9 * most["n"]:
        share = percent(ranks[best]["n"] / most["n"])
        sentences.append(f"{best} is scored on only {share} as many rows as {most['pred']}.")
    return Answer(headline, " ".join([*sentences, *unranked[:_MOST_NAMED]]))


def _among_several(analysis: Analysis, second: str) -> tuple[str, list[str]]:
    best, tests = analysis.best, by_model(analysis.comparison)
    contenders = analysis.ranking.filter("contender")["pred"].to_list()
    if not contenders:
        return "No model is clearly best", [
            "Each is beaten by another on the rows that the two share."
        ]
    gap, rivals = _gap(analysis, tests[second]), contenders[1:]
    if not rivals:
        is_tested = set(standings(analysis).values()) <= {"best", _BEATEN, "no score"}
        how = f", with {analysis.percent} confidence" if is_tested else " or far worse"
        return f"{best} is best", [gap, f"Every other model is beaten{how}."]
    if tests[second]["difference"] == 0:
        return f"{best} and {second} tie", [gap]
    if not any(is_finite(tests[name]["p_value"]) for name in rivals):
        why = f"There is too little independent data to test {best} against {joined(rivals)}."
        return "The data cannot tell which is best", [gap, why]
    return f"{best} leads, but it may be chance", [
        gap,
        f"The data cannot tell it from {joined(rivals)}.",
    ]


def _gap(analysis: Analysis, test: dict[str, Any]) -> str:
    best, other, lead = analysis.best, test["pred"], analysis.lead
    if not is_finite(test["difference"]):
        return why_not_compared(best, other, test, lead)
    rows = f"On the {counted(test['n'], analysis.noun)} that they share"
    if test["difference"] == 0:
        return f"{rows}, they have the same {lead}."
    ours, theirs = number(test["baseline_score"]), number(test["score"])
    side = "lower" if test["difference"] > 0 else "higher"
    size = (
        f", {percent(abs(test['difference']) / test['score'])} {side}" if test["score"] > 0 else ""
    )
    return f"{rows}, {other} has {lead} {theirs} and {best} has {ours}{size}."


def why_not_compared(one: str, other: str, test: dict[str, Any], lead: str) -> str:
    if test["n"]:
        return f"{one} and {other} cannot be compared, since one of them has no finite {lead}."
    return f"{one} and {other} have no scored rows in common."


def _why_no_score(analysis: Analysis, row: dict[str, Any]) -> str:
    lead, causes = analysis.lead, analysis.unscored[row["pred"]].causes
    metric = analysis.bound.metrics[lead]
    if not row["n"]:
        return "no row could be scored"
    if row["score"] is None and isinstance(metric, MAPE):
        return f'{lead} divides by actuals that are zero; use wape, or pn.MAPE(zeros="skip")'
    if row["score"] is None:
        return f"{lead} would divide by zero"
    for cause in filter(causes.get, (NAN, INFINITY)):
        return f"{cause} in {counted(causes[cause], 'row')} makes {lead} {number(row['score'])}"
    return f"a row holds NaN, ∞ or a value that {lead} cannot take"


def basis(analysis: Analysis) -> str:
    """What the intervals and tests take as independent."""
    groups, noun = " and ".join(analysis.cluster), analysis.noun
    together = [f"{noun}s with the same {groups}"] if groups else []
    if analysis.timeline is not None and not analysis.bound.units.is_time_spare:
        together.append(f"{noun}s that are close in {analysis.timeline.time or 'time'}")
    counts = (
        table.filter(pred=analysis.best)["n_units"].item()
        for table in (analysis.ranking, analysis.totals)
    )
    units = next(filter(None, counts), None)
    worth = (
        f" The data is worth about {counted(round(units), 'independent observation')}."
        if units
        else ""
    )
    if together:
        return (
            f"Intervals and tests allow for similar errors in {', and in '.join(together)}.{worth}"
        )
    return (
        f"Intervals and tests take the {noun}s as independent. If they are not, as in a time series, "
        f"the page claims too much: name the time or the cluster.{worth}"
    )
