"""The page's other answers, in words."""

from typing import Any

import polars as pl

from polars_nmae.core.trace import NET_SHARE
from polars_nmae.engine.segments import GROUPING
from polars_nmae.plot.labels import counted, number, percent, texts
from polars_nmae.reporting.analysis import NET, Analysis, by_model, divided_by_the_mean
from polars_nmae.reporting.failures import Failures
from polars_nmae.reporting.timeline import PERIOD, Timeline, with_actuals
from polars_nmae.reporting.unscored import Unscored
from polars_nmae.reporting.verdict import Answer, is_finite, joined, why_not_compared

_WORSE, _STOPPED, _UNKNOWN = "{} got worse", "{} has no score", "Too little data to tell for {}"


def p_value(value: float | None) -> str:
    if value is None or not is_finite(value):
        return "no test"
    return ("p < 0.001" if value < 0.001 else f"p = {value:.3f}").replace(" ", "\u00a0")


def where_it_fails(analysis: Analysis) -> Answer:
    failures = analysis.failures
    if failures.why_not:
        return Answer("Not searched", failures.why_not)
    is_root = getattr(analysis.bound.metrics[analysis.lead], "root", False)
    for worst in failures.proven(analysis.alpha):
        return Answer(
            worst["in_words"],
            f"There the {analysis.lead} of {failures.model} is {number(worst['score'])}, against "
            f"{number(worst['rest_score'])} elsewhere. Closing that gap would remove "
            f"{percent(worst['excess_share'])} of all its {'squared ' * is_root}error.",
        )
    headline = "No segment is proven worse"
    text = "The test is cautious, and needs 30 scored rows in a segment."
    if failures.table is not None and not failures.table.is_empty():
        nearest = failures.table.row(0, named=True)
        headline = f"{nearest['in_words']} may be worse"
        text = (
            f"There the {analysis.lead} of {failures.model} is {number(nearest['score'])}, against "
            f"{number(nearest['rest_score'])} elsewhere, but the data cannot rule out chance."
        )
    if clusters := [key for key in analysis.keys if key in analysis.cluster]:
        text += f" Single values of {joined(clusters)} cannot be tested, so look at the charts."
    return Answer(headline, text)


def not_scored(analysis: Analysis) -> Answer:
    def share(unscored: Unscored) -> str:
        return f"{unscored.total:,} ({percent(unscored.total / analysis.rows)})"

    def causes(unscored: Unscored) -> str:
        return "; ".join(
            f"{count:,} with {cause}" for cause, count in unscored.causes.items() if count
        )

    best = analysis.unscored[analysis.best]
    name, most = max(analysis.unscored.items(), key=lambda entry: entry[1].total)
    if not most.total:
        is_checked = analysis.bound.has_rows or analysis.ranking["score"].is_finite().all()
        if not is_checked:
            return Answer("Not known", "No value is missing, but a summary does not count NaN.")
        return Answer("None", "Every row has an actual and every prediction.")
    if all(other == best for other in analysis.unscored.values()):
        return Answer(share(best), f"{causes(best)}.")
    headline = f"{share(best) if best.total else 'None'} for {analysis.best}"
    text = f"{causes(best)}. " if best.total else ""
    if most.total > best.total:
        return Answer(headline, f"{text}{name} has the most, {share(most)}: {causes(most)}.")
    return Answer(headline, f"{text}No other model has more.")


def on_mixed_signs(analysis: Analysis) -> str | None:
    """A warning where a metric divides by a mean in which the actuals mostly cancel."""
    if not (labels := divided_by_the_mean(analysis.bound)):
        return None
    cancels = (pl.col("pred") == analysis.best) & (pl.col(NET) < NET_SHARE)
    counts = {keys: table.filter(cancels).height for keys, table in analysis.levels.items()}
    if not (segments := sum(counts.values())):
        return None
    where = "here" if counts[()] else f"in {counted(segments, 'segment')}"
    return (
        f"{joined(labels)} {'means' if len(labels) == 1 else 'mean'} little {where}: the actuals "
        "have both signs, and their mean is small beside their absolute values. Use wape, which "
        "divides by the mean absolute actual."
    )


def on_baseline(analysis: Analysis, failures: Failures) -> str:
    model, baseline, lead = failures.model, analysis.bound.baseline, analysis.lead
    test = analysis.against_baseline_tests[model]
    if not is_finite(test["difference"]):
        return why_not_compared(model, str(baseline), test, lead)
    overall = (
        f"Overall, {model} has {lead} {number(test['score'])} and {baseline} has "
        f"{number(test['baseline_score'])} ({p_value(test['p_adjusted'])})."
    )
    if failures.why_not:
        return f"{overall} {failures.why_not}"
    has_segments = bool(failures.proven(analysis.alpha))
    if test["difference"] > 0 and analysis.is_clear(test["p_adjusted"]):
        most = " These segments hold much of that, and others may be worse too." * has_segments
        return f"{overall} So {model} is worse on the whole.{most}"
    if has_segments:
        return f"{overall} In these segments {model} is the worse of the two."
    return f"{overall} No segment was found where {model} is worse by more than chance."


def on_time(analysis: Analysis, timeline: Timeline) -> list[Answer]:
    if timeline.change is None:
        return []
    periods = with_actuals(timeline.scores)
    start = f"The {timeline.width} from " if timeline.width else f"{timeline.time} = "
    names = periods.to_frame().with_columns(name=start + texts(periods))
    own = timeline.scores.filter(pl.col("pred") == analysis.best).join(names, PERIOD)
    return [
        _worst_period(analysis, own),
        _latest(analysis, timeline.change, timeline.key, names["name"][-1]),
    ]


def _worst_period(analysis: Analysis, periods: pl.DataFrame) -> Answer:
    # A period of a few rows, such as a last one cut short, would be the worst by chance.
    solid = periods.filter(pl.col("score").is_finite())
    solid = solid.filter(pl.col("n") >= pl.col("n").median() / 4)
    if solid.is_empty():
        return Answer("No period has a score", "")
    worst = solid.top_k(1, by="score").row(0, named=True)
    usual = solid.select(pl.median("score")).item()
    return Answer(
        worst["name"],
        f"The {analysis.lead} of {analysis.best} is {number(worst['score'])}, against "
        f"{number(usual)} in the median period.",
    )


def _latest(analysis: Analysis, change: pl.DataFrame, key: str | None, period: str) -> Answer:
    is_total = pl.col(GROUPING) == "total" if key else pl.lit(True)
    totals, best = by_model(change.filter(is_total)), analysis.best

    def moved(row: dict[str, Any]) -> str:
        if not row["n_after"]:
            return f"{row['pred']} has no scored row."
        return (
            f"{row['pred']} has {analysis.lead} {number(row['after'])} on "
            f"{counted(row['n_after'], analysis.noun)}, against {number(row['before'])} before "
            f"({p_value(row['p_value'])})."
        )

    headlines = {name: _direction(row, analysis) for name, row in totals.items()}
    sentences = [f"{period}: {moved(totals[best])}"] if best in totals else []
    segments = change.filter(
        ~is_total, pl.col("pred") == best, pl.col("p_adjusted") < analysis.alpha
    )
    for side, rows in {
        "worse": pl.col("difference") > 0,
        "better": pl.col("difference") < 0,
    }.items():
        if key is not None and (values := texts(segments.filter(rows)[key]).to_list()):
            sentences.append(f"It got clearly {side} where {key} is {joined(values)}.")
    troubled = [name for name, words in headlines.items() if words in (_WORSE, _STOPPED)]
    sentences += [moved(totals[name]) for name in troubled if name != best]
    name = next(iter(troubled), best)
    return Answer(headlines.get(name, _UNKNOWN).format(name), " ".join(sentences))


def _direction(test: dict[str, Any], analysis: Analysis) -> str:
    if test["n_before"] and not is_finite(test["after"]):
        return _STOPPED
    if not is_finite(test["p_value"]):
        return _UNKNOWN
    if not analysis.is_clear(test["p_value"]):
        return "No clear change for {}"
    return _WORSE if test["difference"] > 0 else "{} got better"
