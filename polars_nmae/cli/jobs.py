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
from polars_nmae.cli.files import as_data, is_summary, reading, typed_keys
from polars_nmae.cli.headers import Wanted
from polars_nmae.cli.metric_specs import parse_metric
from polars_nmae.cli.options import Grouping, Scoring, Sources
from polars_nmae.core.quantile_columns import quantile_columns
from polars_nmae.inputs import SCALES, collect, find_sources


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

    times = [name for name in (scoring.time, sources.cutoff) if name is not None]
    keys = [*scoring.by, *grouping.cluster, *grouping.sum_to, *grouping.average_over]
    keys += [*sources.series, *times, *tested]
    metrics, preds = scoring.metrics(), scoring.pred
    weight, others = [scoring.weight] if scoring.weight else [], [baseline] if baseline else []
    wanted = Wanted.of(scoring.actual, [*preds, *others], weight, keys, metrics)
    if history:
        wanted = replace(wanted, required=[name for name in wanted.required if name not in SCALES])

    with ExitStack() as stack, _progress(names):

        def read(paths: Sequence[str], columns: Wanted) -> pl.LazyFrame:
            return stack.enter_context(reading(paths, columns, csv, store))

        def typed(rows: pl.LazyFrame, numbers: Sequence[str]) -> pl.LazyFrame:
            """Text can be told from dates and numbers only by all of it, so the rows are loaded."""
            texts = {name for name, dtype in rows.collect_schema().items() if dtype == pl.String}
            if not texts & {*numbers, *times}:
                return rows
            return typed_keys(collect(rows), numbers, times, scoring.time_format).lazy()

        if actuals or sources.model or sources.quantile:
            on = {
                ours: theirs or ours for ours, _, theirs in (k.partition("=") for k in sources.on)
            }
            if not on:
                raise ValueError("--actuals, --model and --quantile need --on, the keys of a case")
            whole = replace(wanted, required=[], everything=True)
            forecasts = typed(read(names, replace(whole, required=[*on, *preds])), [*on, *tested])
            truth = None
            if actuals:
                truth = read(actuals, replace(whole, required=[*on.values(), scoring.actual]))
                truth = typed(truth.rename({t: o for o, t in on.items()}), [*on, *tested])
            rows, preds = _aligned(forecasts, truth, list(on), preds, sources)
        else:
            is_unsettled = has_units and scoring.time is None and not grouping.cluster
            rows = typed(read(names, replace(wanted, dates=is_unsettled)), tested)
        require_true_order(rows, tests)
        if scoring.where:
            rows = rows.filter(condition(scoring.where))

        past = None
        if history:
            if scoring.time is None:
                raise ValueError("--history needs --time")
            train = read(
                history, Wanted.of(scoring.actual, [], [], [*sources.series, scoring.time], [])
            )
            past = pn.History(
                typed(train, [key for key in sources.series if key in {*tested, *sources.on}]),
                scoring.actual,
                series=sources.series,
                time=scoring.time,
                season=int(sources.season) if sources.season.isdecimal() else sources.season,
                cutoff=sources.cutoff,
            )
        data = as_data(rows, [] if scoring.where or sources.on else names)
        yield Job(data, scoring.actual, preds, list(metrics), scoring, grouping, past)


def _aligned(
    forecasts: pl.LazyFrame,
    truth: pl.LazyFrame | None,
    on: list[str],
    preds: list[str],
    sources: Sources,
) -> tuple[pl.LazyFrame, list[str]]:
    """The aligned rows, and the names of their models."""
    if not (sources.model or sources.quantile):
        schema = forecasts.collect_schema()
        quantiles = {name for own in quantile_columns(schema).values() for name in own.values()}
        keep = [name for name in schema if name not in {*preds, *quantiles}]
        return pn.align(forecasts, truth, on=on, keep=keep), preds
    if len(preds) > 1:
        raise ValueError("with --model or --quantile, give one --pred: the column of values")
    rows = pn.align(
        forecasts, truth, on=on, value=preds[0], model=sources.model, quantile=sources.quantile
    )
    if sources.model:
        preds = sorted(
            collect(forecasts.select(pl.col(sources.model).cast(pl.String).unique())).to_series()
        )
    return rows, preds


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
