"""From a command's files and flags to the data and `Options` of an analysis."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars_nmae as pn
from polars_nmae.cli.conditions import condition, require_true_order
from polars_nmae.cli.csv import CsvOptions
from polars_nmae.cli.files import as_data, is_summary
from polars_nmae.cli.headers import Wanted
from polars_nmae.cli.metric_specs import parse_metric
from polars_nmae.cli.options import Grouping, Scoring, Sources
from polars_nmae.cli.tables import Reader
from polars_nmae.engine.binding import bind
from polars_nmae.engine.bound import Bound
from polars_nmae.engine.options import Options
from polars_nmae.inputs import SCALES, find_sources
from polars_nmae.metrics.catalogue import Metrics


@dataclass(frozen=True)
class Job:
    data: Any
    """Rows, or a `pn.Summary`."""
    actual: str | None
    preds: list[str] | None
    metrics: list[Any]
    options: Options

    def with_options(self, **changes: Any) -> "Job":
        return replace(self, options=replace(self.options, **changes))

    def bound(self, metrics: Metrics | None, *, takes_only_date: bool = False) -> Bound:
        arguments = self.data, self.actual, self.preds, metrics, self.options
        return bind(*arguments, takes_only_date=takes_only_date)

    @property
    def metric(self) -> Any:
        if len(self.metrics) > 1:
            raise ValueError("this command takes one --metric")
        return self.metrics[0] if self.metrics else "mae"


@contextmanager
def opened(
    files: Sequence[str],
    scoring: Scoring,
    sources: Sources,
    grouping: Grouping,
    csv: CsvOptions,
    *,
    output: Path | str | None,
    baseline: str | None = None,
    conditions: Sequence[str] = (),
    has_units: bool = True,
) -> Iterator[Job]:
    """If a query on the job fails within this block, the error names the file at fault."""
    if grouping.independent_rows and (grouping.cluster or (scoring.time and not sources.history)):
        other = "--cluster" if grouping.cluster else "--time"
        raise ValueError(f"--independent-rows contradicts {other}; leave one out")
    if sources.history_time and not sources.history:
        raise ValueError("--history-time needs --history")
    store, options = sources.storage_options(), _options(scoring, grouping, baseline, has_units)
    found = [find_sources(f, store) if f else [] for f in (files, sources.actuals, sources.history)]
    names, actuals, history = found
    _require_other_file(output, [name for each in found for name in each])
    tests = list(filter(None, [scoring.where, *conditions]))
    tested = [name for sql in tests for name in condition(sql).meta.root_names()]
    if any(is_summary(name, store) for name in names[:1]):
        summary = pn.read_summary(names, storage_options=store)
        if tests and summary.keys:
            values = summary.evaluate(by=[key for key in summary.keys if key in tested])
            require_true_order(values.lazy(), tests)
        yield _of_summary(summary, scoring, sources, options)
        return
    if scoring.actual is None or not scoring.pred:
        raise ValueError("name the columns to score with --actual and --pred")

    with ExitStack() as stack, _progress(names):
        reader = Reader(stack, scoring, sources, csv, tested)
        named = [key for key in (scoring.time, sources.cutoff) if key is not None]
        wanted = _wanted(scoring, sources, grouping, baseline, [*named, *tested])
        if sources.actuals or sources.model or sources.quantile:
            rows, preds = reader.aligned(names, actuals, wanted)
        else:
            is_unsettled = has_units and scoring.time is None and not grouping.cluster
            rows, preds = (
                reader.read(names, replace(wanted, dates=is_unsettled), tested),
                scoring.pred,
            )
        require_true_order(rows, tests)
        if scoring.where:
            rows = rows.filter(condition(scoring.where))
        past = reader.history(history) if history else None
        data = as_data(rows, [] if scoring.where or sources.on else names)
        yield Job(data, scoring.actual, preds, scoring.metrics(), replace(options, history=past))


def _options(
    scoring: Scoring, grouping: Grouping, baseline: str | None, has_units: bool
) -> Options:
    options = Options(
        baseline=baseline,
        by=scoring.by,
        weight=scoring.weight,
        sum_to=grouping.sum_to or None,
        average_over=grouping.average_over or None,
    )
    if not has_units:
        return options
    ci = 0.95 if grouping.ci is None else grouping.ci
    cluster = grouping.cluster or ([] if grouping.independent_rows else None)
    return replace(options, ci=ci, cluster=cluster, time=scoring.time)


def _wanted(
    scoring: Scoring, sources: Sources, grouping: Grouping, baseline: str | None, keys: list[str]
) -> Wanted:
    groups = [*grouping.cluster, *grouping.sum_to, *grouping.average_over, *sources.series]
    preds, weight = [*scoring.pred, *filter(None, [baseline])], [*filter(None, [scoring.weight])]
    actual = str(scoring.actual)
    wanted = Wanted.of(actual, preds, weight, [*scoring.by, *groups, *keys], scoring.metrics())
    supplied = SCALES if sources.history else ()
    # The scored rows need not have the history's time. If they do, it shows a history that leaks.
    if_there = [key for key in [sources.history_time] if key and key not in wanted.required]
    required = [name for name in wanted.required if name not in supplied]
    return replace(wanted, required=required, optional_keys=if_there)


def _of_summary(summary: pn.Summary, scoring: Scoring, sources: Sources, options: Options) -> Job:
    if sources.history or sources.on:
        raise ValueError("--history and --actuals need rows, not summaries")
    if scoring.weight not in (None, summary.weight):
        raise ValueError(
            f"the summaries were made with weight {summary.weight!r}, not {scoring.weight!r}"
        )
    metrics = [spec if spec in summary.metrics else parse_metric(spec) for spec in scoring.metric]
    if scoring.where and not (summary := summary.filter(condition(scoring.where))).preds:
        raise ValueError("no part of the summaries meets the condition")
    return Job(
        summary, scoring.actual, scoring.pred or None, metrics, replace(options, weight=None)
    )


def _require_other_file(output: Path | str | None, inputs: Sequence[str]) -> None:
    files = [Path(name) for name in inputs if Path(name).exists()]
    is_a_file = output is not None and Path(output).is_file()
    if output in inputs or (is_a_file and any(file.samefile(str(output)) for file in files)):
        raise ValueError(f"{output}: --output would overwrite an input file")


@contextmanager
def _progress(names: Sequence[str]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        progress.add_task(f"Scoring {len(names)} file(s)", total=None)
        yield
