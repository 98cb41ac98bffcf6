"""The commands, and the exit code."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import cyclopts
import polars as pl
from cyclopts import Parameter

import polars_nmae as pn
from polars_nmae.cli import gates, output
from polars_nmae.cli.conditions import condition
from polars_nmae.cli.csv import CsvOptions
from polars_nmae.cli.files import typed_keys
from polars_nmae.cli.jobs import Job, opened
from polars_nmae.cli.options import Grouping, Scoring, Sources, Table
from polars_nmae.core.errors import plain_errors, require, require_fraction
from polars_nmae.inputs import collect

GATE_FAILED, BAD_INPUT = 1, 2
_MAX_MISSING = 0.05

app = cyclopts.App(
    name="polars-nmae",
    help="Score predictions in Parquet, CSV or Arrow files, or from stored summaries.",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)

Files = Annotated[list[str], Parameter(help="Files, folders, globs or URLs of rows or summaries.")]
Baseline = Annotated[str | None, Parameter(help="The prediction to measure the others against.")]
CommonRows = Annotated[bool, Parameter(help="Score only the rows that every prediction has.")]
IfWorse = Annotated[
    float | None,
    Parameter(
        help="Exit with 1 if a segment is surely worse by more than this share, such as 0.02."
    ),
]
_SCORING, _SOURCES, _GROUPING, _TABLE, _CSV = (
    Scoring(),
    Sources(),
    Grouping(),
    Table(),
    CsvOptions(),
)


@app.command
def evaluate(
    files: Files,
    /,
    *,
    common_rows: CommonRows = False,
    scoring: Scoring = _SCORING,
    sources: Sources = _SOURCES,
    grouping: Grouping = _GROUPING,
    table: Table = _TABLE,
    csv: CsvOptions = _CSV,
) -> int:
    """Print or write a table of scores."""
    has_units = grouping.ci is not None or bool(grouping.cluster)
    require(grouping.ci is not None or not has_units, "--ci", None, "given with --cluster")
    with opened(
        files, scoring, sources, grouping, csv, output=table.path, has_units=has_units
    ) as job:
        if has_units and (date := job.only_date()):
            output.tell([f"taking {date!r} as the time; choose with --time or --independent-rows"])
            job = replace(job, scoring=replace(job.scoring, time=date))
        own: dict[str, Any] = {
            "metrics": job.metrics or None,
            "subtotals": table.subtotals,
            "common_rows": common_rows,
        }
        scores = _table(pn.evaluate(**job.arguments(has_units=has_units), **own), table)
        verdict = _judged(job, scores, table, own["metrics"], common_rows=common_rows, plain=scores)
    return _finish(scores, scoring, table, verdict)


@app.command
def compare(
    files: Files,
    /,
    *,
    baseline: Baseline,
    fail_if_worse: IfWorse = None,
    scoring: Scoring = _SCORING,
    sources: Sources = _SOURCES,
    grouping: Grouping = _GROUPING,
    table: Table = _TABLE,
    csv: CsvOptions = _CSV,
) -> int:
    """Test each prediction against a baseline."""
    with opened(
        files, scoring, sources, grouping, csv, output=table.path, baseline=baseline
    ) as job:
        own = {"baseline": baseline, "metric": job.metric, "subtotals": table.subtotals}
        run = partial(pn.compare, **job.arguments(), **own)
        tests = _table(run(), table)
        judged, worse = _if_worse(tests, run, job, fail_if_worse, "baseline_score")
        verdict = _judged(job, judged, table, job.metric, worse, is_paired=True)
    return _finish(tests, scoring, table, verdict)


@app.command
def rank(
    files: Files,
    /,
    *,
    baseline: Baseline = None,
    scoring: Scoring = _SCORING,
    sources: Sources = _SOURCES,
    grouping: Grouping = _GROUPING,
    table: Table = _TABLE,
    csv: CsvOptions = _CSV,
) -> int:
    """Rank the predictions, and say which of them may be the best."""
    with opened(
        files, scoring, sources, grouping, csv, output=table.path, baseline=baseline
    ) as job:
        own = {"baseline": baseline, "metric": job.metric, "subtotals": table.subtotals}
        ranking = _table(pn.rank(**job.arguments(), **own), table)
        verdict = _judged(job, ranking, table, job.metric)
    return _finish(ranking, scoring, table, verdict)


@app.command
def change(
    files: Files,
    /,
    *,
    before: str,
    after: str,
    fail_if_worse: IfWorse = None,
    scoring: Scoring = _SCORING,
    sources: Sources = _SOURCES,
    grouping: Grouping = _GROUPING,
    table: Table = _TABLE,
    csv: CsvOptions = _CSV,
) -> int:
    """Show what changed between two periods, and whether the model or the mix did it.

    Parameters
    ----------
    before
        A SQL condition that picks the rows of the earlier period.
    after
        The same for the later period.
    """
    with opened(
        files, scoring, sources, grouping, csv, output=table.path, conditions=[before, after]
    ) as job:
        own = {"before": condition(before), "after": condition(after), "metric": job.metric}
        run = partial(pn.change, **job.arguments(), **own, subtotals=table.subtotals)
        changes = _table(run(), table)
        judged, worse = _if_worse(changes, run, job, fail_if_worse, "before")
        earlier, later = job.where(condition(before)), job.where(condition(after))
        verdict = _judged(later, judged, table, job.metric, worse, earlier=earlier)
    return _finish(changes, None, table, verdict)


@app.command
def summarize(
    files: Files,
    /,
    *,
    path: Annotated[str, Parameter(name="--output", help="A path or a URL.")],
    common_rows: CommonRows = False,
    scoring: Scoring = _SCORING,
    sources: Sources = _SOURCES,
    csv: CsvOptions = _CSV,
) -> int:
    """Write a summary of the rows, to be scored later with others."""
    with opened(files, scoring, sources, Grouping(), csv, output=path, has_units=False) as job:
        # The time is kept as a key, since later tests need it.
        by = [key for key in dict.fromkeys([*scoring.by, scoring.time]) if key is not None]
        summary = pn.summarize(
            job.data,
            job.actual or "",
            job.preds or [],
            job.metrics or None,
            by=by,
            weight=scoring.weight,
            common_rows=common_rows,
            history=job.history,
        )
    summary.write_parquet(path, storage_options=sources.storage_options())
    return 0


@app.command
def report(
    files: Files,
    /,
    *,
    path: Annotated[Path, Parameter(name="--output", help="By default report.html.")] = Path(
        "report.html"
    ),
    baseline: Baseline = None,
    title: Annotated[str | None, Parameter(help="The page's heading.")] = None,
    scoring: Scoring = _SCORING,
    sources: Sources = _SOURCES,
    grouping: Grouping = _GROUPING,
    csv: CsvOptions = _CSV,
) -> int:
    """Write the error report, one HTML file."""
    with opened(files, scoring, sources, grouping, csv, output=path, baseline=baseline) as job:
        arguments = job.arguments()
        if not isinstance(job.data, pn.Summary):
            rows = collect(job.data.scan(list(job.data.names)).frame)
            arguments["data"] = typed_keys(
                rows, [k for k in scoring.by if k not in sources.series], [], None
            )
        page = pn.report(**arguments, metrics=job.metrics or None, baseline=baseline, title=title)
    page.write_html(path)
    return 0


def _table(result: pl.DataFrame | pl.LazyFrame, table: Table) -> pl.DataFrame:
    """The options are checked before the rows are read."""
    output.choose_format(table.format, table.path)
    require_fraction("--max-missing", table.max_missing or 0, closed=True)
    gates.require_columns(_limits(table), result.collect_schema())
    return result if isinstance(result, pl.DataFrame) else collect(result)


def _limits(table: Table) -> list[gates.Limit]:
    return gates.limits(above=table.fail_above, below=table.fail_below)


def _if_worse(
    tests: pl.DataFrame, run: Callable[..., Any], job: Job, share: float | None, reference: str
) -> tuple[pl.DataFrame, list[gates.Gate]]:
    """Each row's one-sided test gets an equal part of the chance of a false alarm."""
    if share is None:
        return tests, []
    require_fraction("--fail-if-worse", share, closed=True)
    stored = job.data.metrics if isinstance(job.data, pn.Summary) else {}
    metric = stored.get(job.metric, job.metric)
    if getattr(metric, "direction", "lower") != "lower":
        raise ValueError(
            f"--fail-if-worse needs a metric of which lower is better, not {metric.label}"
        )
    chance = min(2 * (1 - job.confidence) / max(tests.height, 1), 0.5)
    strict = collect(run(ci=1 - chance).lazy())
    return gates.with_least(tests, strict), [gates.Worse(share, reference)]


def _judged(
    job: Job,
    scores: pl.DataFrame,
    table: Table,
    metrics: Any,
    further: Sequence[gates.Gate] = (),
    *,
    common_rows: bool = False,
    plain: pl.DataFrame | None = None,
    is_paired: bool = False,
    earlier: Job | None = None,
) -> tuple[bool, list[str]]:
    """`plain` is the table of `evaluate`, if that is at hand."""
    limits = _limits(table)
    if not limits and not further and table.max_missing is None:
        return True, []
    gated = [] if plain is None else [limit.column for limit in limits]

    def coverage(job: Job, plain: pl.DataFrame | None = None) -> pl.DataFrame:
        if plain is None or job.grouping.sum_to:
            arguments = job.arguments(has_units=False)
            arguments.update(sum_to=None, common_rows=common_rows, subtotals=table.subtotals)
            plain = collect(pn.evaluate(**arguments, metrics=metrics).lazy())
        return gates.coverage(job, plain, gated, table.subtotals)

    covered = coverage(job, plain)
    if is_paired:
        covered = covered.filter(pl.col("pred").is_in(scores["pred"].implode()) | scores.is_empty())
        covered = covered if job.grouping.sum_to else gates.on_shared_rows(covered, scores)
    allowed = _MAX_MISSING if table.max_missing is None else table.max_missing
    passed, lines = gates.judge(scores, covered, [*limits, *further], table.min_rows, allowed)
    gaps = gates.earlier_gaps(coverage(earlier), table.min_rows, allowed) if earlier else []
    return passed and not gaps, [*lines, *gaps]


def _finish(
    scores: pl.DataFrame, scoring: Scoring | None, table: Table, verdict: tuple[bool, list[str]]
) -> int:
    """A failed gate is exit 1 whatever happens to the output."""
    passed, lines = verdict
    scores = output.in_natural_order(scores, scoring.by) if scoring else scores
    try:
        output.write(scores, output.choose_format(table.format, table.path), table.path)
    except Exception as error:
        if passed:
            raise
        lines = [*lines, _one_line(error)]
    output.tell(lines)
    return 0 if passed else GATE_FAILED


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with plain_errors():
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (Exception, pl.exceptions.PanicException) as error:
        output.tell([_one_line(error)])
        return BAD_INPUT


def _one_line(error: BaseException) -> str:
    """In the command's own terms, where the library names its arguments."""
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    if cause.startswith("cannot compare 'date/datetime/time' to a string"):
        cause = "a condition compares a date with text; write the date as DATE '2024-02-20'"
    cause = cause.replace("cluster=[]", "--independent-rows").replace(
        "common_rows=True", "--common-rows"
    )
    return "polars-nmae: " + re.sub(r"\b(time|cluster|cutoff)=(?=['\s])", r"--\1 ", cause).replace(
        "  ", " "
    )
