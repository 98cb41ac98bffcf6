"""From a command's files and options to the arguments of a function of the library."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

import polars_nmae as pn
from polars_nmae.cli.conditions import condition, require_true_order
from polars_nmae.cli.csv import CsvOptions
from polars_nmae.cli.files import as_data, is_summary
from polars_nmae.cli.headers import Wanted
from polars_nmae.cli.metric_specs import parse_metric
from polars_nmae.cli.options import Grouping, Scoring, Sources
from polars_nmae.cli.tables import Reader
from polars_nmae.inputs import SCALES, find_sources


@dataclass(frozen=True)
class Job:
    data: Any
    """Rows, or a `pn.Summary`."""
    actual: str | None
    preds: list[str] | None
    metrics: list[Any]
    scoring: Scoring
    grouping: Grouping
    history: pn.History | None = None

    def arguments(self, *, has_units: bool = True) -> dict[str, Any]:
        """Those that all analyses take."""
        scoring, grouping = self.scoring, self.grouping
        arguments = {
            "data": self.data,
            "actual": self.actual,
            "pred": self.preds,
            "by": scoring.by,
            "weight": scoring.weight,
            "sum_to": grouping.sum_to or None,
            "average_over": grouping.average_over or None,
            "history": self.history,
        }
        cluster = grouping.cluster or ([] if grouping.independent_rows else None)
        units = {"ci": self.confidence, "cluster": cluster, "time": scoring.time}
        return arguments | units if has_units else arguments

    @property
    def confidence(self) -> float:
        return 0.95 if self.grouping.ci is None else self.grouping.ci

    @property
    def metric(self) -> Any:
        if len(self.metrics) > 1:
            raise ValueError("this command takes one --metric")
        return self.metrics[0] if self.metrics else "mae"

    def only_date(self) -> str | None:
        """The rows' one column of dates, if nothing else says what is independent."""
        grouping = self.grouping
        named = [self.scoring.time, self.history, grouping.cluster, grouping.independent_rows]
        if isinstance(self.data, pn.Summary) or any(
            [*named, grouping.sum_to, grouping.average_over]
        ):
            return None
        dates = [
            name for name, dtype in self.data.preview().items() if dtype in (pl.Date, pl.Datetime)
        ]
        others = [name for name in dates if name not in self.scoring.by]
        return others[0] if len(others) == 1 else None

    def where(self, condition: pl.Expr) -> "Job":
        if isinstance(self.data, pn.Summary):
            if not (part := self.data.filter(condition)).preds:
                raise ValueError("no part of the summaries meets the condition")
            return replace(self, data=part)
        return replace(self, data=self.data.scan(list(self.data.names)).frame.filter(condition))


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
    store = sources.storage_options()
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
        yield _of_summary(summary, scoring, sources, grouping)
        return
    if scoring.actual is None or not scoring.pred:
        raise ValueError("name the columns to score with --actual and --pred")

    with ExitStack() as stack, _progress(names):
        reader = Reader(stack, scoring, sources, csv, tested)
        wanted = _wanted(scoring, sources, grouping, baseline, reader.times + tested)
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
        yield Job(data, scoring.actual, preds, list(scoring.metrics()), scoring, grouping, past)


def _wanted(
    scoring: Scoring, sources: Sources, grouping: Grouping, baseline: str | None, keys: list[str]
) -> Wanted:
    groups = [*grouping.cluster, *grouping.sum_to, *grouping.average_over, *sources.series]
    preds, weight = [*scoring.pred, *filter(None, [baseline])], [*filter(None, [scoring.weight])]
    actual = str(scoring.actual)
    wanted = Wanted.of(actual, preds, weight, [*scoring.by, *groups, *keys], scoring.metrics())
    supplied = SCALES if sources.history else ()
    return replace(wanted, required=[name for name in wanted.required if name not in supplied])


def _of_summary(summary: pn.Summary, scoring: Scoring, sources: Sources, grouping: Grouping) -> Job:
    if sources.history or sources.on:
        raise ValueError("--history and --actuals need rows, not summaries")
    if scoring.weight not in (None, summary.weight):
        raise ValueError(
            f"the summaries were made with weight {summary.weight!r}, not {scoring.weight!r}"
        )
    metrics = [spec if spec in summary.metrics else parse_metric(spec) for spec in scoring.metric]
    job = Job(
        summary,
        scoring.actual,
        scoring.pred or None,
        metrics,
        replace(scoring, weight=None),
        grouping,
    )
    return job.where(condition(scoring.where)) if scoring.where else job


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
