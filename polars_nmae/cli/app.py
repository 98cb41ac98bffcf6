"""The commands, and the exit code."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import cyclopts
import polars as pl
from cyclopts import Parameter

import polars_nmae as pn
from polars_nmae.analyses.evaluation import evaluation_table
from polars_nmae.cli import gates, output
from polars_nmae.cli.conditions import condition
from polars_nmae.cli.csv import CsvOptions
from polars_nmae.cli.files import typed_keys
from polars_nmae.cli.jobs import Job, opened
from polars_nmae.cli.options import Grouping, Scoring, Sources, Table
from polars_nmae.core.errors import plain_errors, require, require_fraction
from polars_nmae.engine.bound import Frame
from polars_nmae.engine.segments import users_name
from polars_nmae.inputs import collect
from polars_nmae.reporting.document import report_of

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
        job = job.with_options(subtotals=table.subtotals, common_rows=common_rows)
        metrics = job.metrics or None
        bound = job.bound(metrics, takes_only_date=not isinstance(job.data, pn.Summary))
        if bound.units.is_assumed and bound.units.time is not None:
            date = users_name(bound.units.time)
            output.tell([f"taking {date!r} as the time; choose with --time or --independent-rows"])
        scores = _table(evaluation_table(bound), table)
        verdict = _judged(job, scores, table, metrics, plain=scores)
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
    from polars_nmae.analyses.comparison import comparison_table  # loads NumPy

    with opened(
        files, scoring, sources, grouping, csv, output=table.path, baseline=baseline
    ) as job:
        job = job.with_options(subtotals=table.subtotals)

        def run(job: Job) -> Frame:
            return comparison_table(job.bound([job.metric]))

        tests = _table(run(job), table)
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
    from polars_nmae.analyses.ranking import ranking_table

    with opened(
        files, scoring, sources, grouping, csv, output=table.path, baseline=baseline
    ) as job:
        job = job.with_options(subtotals=table.subtotals)
        ranking = _table(ranking_table(job.bound([job.metric])), table)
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
    from polars_nmae.analyses.changes import change_between

    with opened(
        files, scoring, sources, grouping, csv, output=table.path, conditions=[before, after]
    ) as job:
        job = job.with_options(subtotals=table.subtotals)
        periods = condition(before), condition(after)

        def run(job: Job) -> Frame:
            return change_between(
                job.data, job.actual, job.preds, job.metric, job.options, *periods
            )

        changes = _table(run(job), table)
        judged, worse = _if_worse(changes, run, job, fail_if_worse, "before")
        earlier, later = map(job.where, periods)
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
            history=job.options.history,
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
        data = job.data
        if not isinstance(data, pn.Summary):
            rows = collect(data.scan(list(data.names)).frame)
            data = typed_keys(rows, [k for k in scoring.by if k not in sources.series], [], None)
        page = report_of(data, job.actual, job.preds, job.metrics or None, job.options, title)
    page.write_html(path)
    return 0


def _table(result: Frame, table: Table) -> pl.DataFrame:
    """The options are checked before the rows are read."""
    output.choose_format(table.format, table.path)
    require_fraction("--max-missing", table.max_missing or 0, closed=True)
    gates.require_columns(_limits(table), result.collect_schema())
    return result if isinstance(result, pl.DataFrame) else collect(result)


def _limits(table: Table) -> list[gates.Limit]:
    return gates.limits(above=table.fail_above, below=table.fail_below)


def _if_worse(
    tests: pl.DataFrame, run: Callable[[Job], Frame], job: Job, share: float | None, reference: str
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
    chance = min(2 * (1 - (job.options.ci or 0)) / max(tests.height, 1), 0.5)
    strict = collect(run(job.with_options(ci=1 - chance)).lazy())
    return gates.with_least(tests, strict), [gates.Worse(share, reference)]


def _judged(
    job: Job,
    scores: pl.DataFrame,
    table: Table,
    metrics: Any,
    further: Sequence[gates.Gate] = (),
    *,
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
        if plain is None or job.options.sum_to:
            of_rows = job.with_options(baseline=None, sum_to=None, ci=None, cluster=None, time=None)
            plain = collect(evaluation_table(of_rows.bound(metrics)).lazy())
        return gates.coverage(job, plain, gated)

    covered = coverage(job, plain)
    if is_paired:
        covered = covered.filter(pl.col("pred").is_in(scores["pred"].implode()) | scores.is_empty())
        covered = covered if job.options.sum_to else gates.on_shared_rows(covered, scores)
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
