"""The commands and their options."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import cyclopts
import polars as pl
from cyclopts import Parameter

import polars_nmae as pn
from polars_nmae.cli import gates, output
from polars_nmae.cli.csv_files import CsvOptions
from polars_nmae.cli.headers import Wanted
from polars_nmae.cli.inputs import as_data, reading, typed_keys, with_times
from polars_nmae.cli.metric_specs import parse_metric
from polars_nmae.core.errors import plain_errors
from polars_nmae.inputs import collect, find_files
from polars_nmae.summaries import is_summary_file

GATE_FAILED, BAD_INPUT = 1, 2

app = cyclopts.App(
    name="polars-nmae",
    help="Score predictions in Parquet, CSV or Arrow files.",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)


@Parameter(name="*")
@dataclass(kw_only=True)
class Scoring:
    actual: str | None = None
    """The column of actual values."""
    pred: list[str] = field(default_factory=list)
    """A column of predictions. Repeat it for each model."""
    by: list[str] = field(default_factory=list)
    """A key of the segments. May be repeated."""
    metric: list[str] = field(default_factory=list)
    """A metric, with any options, as in nmae or nmae:normalizer=@capacity. May be repeated."""
    weight: str | None = None
    """A column of row weights."""
    cluster: list[str] = field(default_factory=list)
    """A key whose rows move together, for intervals and tests."""
    time: str | None = None
    """A column of dates or numbers, where rows that are close in time may move together."""
    time_format: str | None = None
    """How dates in text are spelled, such as %d/%m/%Y, where that is ambiguous."""
    independent_rows: bool = False
    """Take each row as independent, even though the files have a column of dates."""

    def units(self) -> dict[str, Any]:
        return {
            "cluster": self.cluster or ([] if self.independent_rows else None),
            "time": self.time,
        }

    def metrics(self) -> list[pn.Metric] | None:
        return list(dict.fromkeys(map(parse_metric, self.metric))) or None

    def wanted(
        self, *, numbers: Sequence[str] = (), keys: Sequence[str] = (), needs_units: bool = True
    ) -> Wanted:
        if self.actual is None or not self.pred:
            raise ValueError("name the columns to score with --actual and --pred")
        weight = [self.weight] if self.weight else []
        preds, keys = (
            [*self.pred, *numbers],
            [*self.by, *self.cluster, *filter(None, [self.time]), *keys],
        )
        wanted = Wanted.of(self.actual, preds, weight, keys, self.metrics() or [])
        return replace(wanted, dates=needs_units and not (self.time or self.cluster))


@app.command
def evaluate(
    files: list[str],
    /,
    *,
    scoring: Scoring | None = None,
    subtotals: Literal["rollup", "cube"] | None = None,
    common_rows: bool = False,
    sum_to: list[str] | None = None,
    average_over: list[str] | None = None,
    ci: float | None = None,
    format: output.Format | None = None,
    output_path: Annotated[Path | None, Parameter(name="--output")] = None,
    fail_above: list[str] | None = None,
    fail_below: list[str] | None = None,
    min_rows: int = 0,
    csv: CsvOptions | None = None,
) -> int:
    """Print or write a table of scores.

    Parameters
    ----------
    files
        Parquet, CSV, TSV or Arrow IPC files or globs; or stored summaries.
    subtotals
        Add subtotals over the keys.
    common_rows
        Score only the rows that every prediction has.
    sum_to
        Add rows up per value of this key, and score the sums.
    average_over
        Score each value of this key alone, and average the scores.
    ci
        Add intervals at this level, such as 0.95.
    format
        By default a readable table, or what the name of --output says.
    output_path
        Write this file, atomically, instead of printing.
    fail_above
        Exit with 1 if a segment's score is above a limit, null or NaN, as in nmae=0.2.
    fail_below
        The same for a score below a limit.
    min_rows
        Exempt from the limits the segments with fewer actual values than this.
    """
    scoring, paths = scoring or Scoring(), _inputs(files, output_path)
    limits = gates.parse(above=fail_above or [], below=fail_below or [])
    chosen_format = output.choose_format(format, output_path)
    with _progress(paths):
        if any(map(is_summary_file, paths)):
            if sum_to or common_rows:
                raise ValueError("--sum-to and --common-rows need rows, not summaries")
            if ci is not None and not (scoring.cluster or scoring.time or average_over):
                raise ValueError(
                    "--ci on summaries needs --time or --cluster with one of their keys"
                )
            summary = _narrowed(pn.read_summary(paths), scoring)
            table = summary.evaluate(
                by=scoring.by,
                subtotals=subtotals,
                metrics=[_label_in(summary, spec) for spec in scoring.metric] or None,
                average_over=average_over,
                ci=ci,
                **scoring.units(),
            )
        else:
            wanted = scoring.wanted(
                keys=[*(sum_to or []), *(average_over or [])], needs_units=ci is not None
            )
            with reading(paths, wanted, csv or CsvOptions()) as rows:
                if scoring.time:
                    rows = with_times(rows, scoring.time, scoring.time_format)
                query = pn.evaluate(
                    as_data(rows, paths),
                    wanted.actual,
                    scoring.pred,
                    scoring.metrics(),
                    by=scoring.by,
                    subtotals=subtotals,
                    weight=scoring.weight,
                    common_rows=common_rows,
                    sum_to=sum_to,
                    average_over=average_over,
                    ci=ci,
                    **scoring.units(),
                ).lazy()
                gates.require_columns(limits, query.collect_schema())
                table = collect(query)
    gates.require_columns(limits, table.schema)
    table = output.in_natural_order(table, scoring.by)
    output.write(table, chosen_format, output_path)
    passed, lines = gates.judge(table, limits, min_rows)
    for line in lines:
        print(output.printable(line), file=sys.stderr)
    return 0 if passed else GATE_FAILED


@app.command
def report(
    files: list[str],
    /,
    *,
    scoring: Scoring | None = None,
    output_path: Annotated[Path, Parameter(name="--output")] = Path("report.html"),
    baseline: str | None = None,
    title: str | None = None,
    csv: CsvOptions | None = None,
) -> int:
    """Write the error report, one HTML file.

    Parameters
    ----------
    files
        Parquet, CSV, TSV or Arrow IPC files or globs.
    output_path
        Where to write it; by default report.html.
    baseline
        A prediction to measure the others against.
    title
        The page's heading.
    """
    scoring, paths = scoring or Scoring(), _inputs(files, output_path)
    if summaries := [path for path in paths if is_summary_file(path)]:
        raise ValueError(f"{summaries[0]}: a report needs rows, and this is a summary")
    wanted = scoring.wanted(numbers=[baseline] if baseline else [])
    with _progress(paths):
        with reading(paths, wanted, csv or CsvOptions()) as lazy_rows:
            rows = collect(lazy_rows)
        page = pn.report(
            typed_keys(rows, scoring.by, scoring.time, scoring.time_format),
            wanted.actual,
            scoring.pred,
            scoring.metrics(),
            by=scoring.by,
            baseline=baseline,
            weight=scoring.weight,
            **scoring.units(),
            title=title,
        )
    page.write_html(output_path)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with plain_errors():
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except BrokenPipeError:  # such as a reader that wanted only the head of the table
        return 0
    except (
        cyclopts.CycloptsError,
        pl.exceptions.PolarsError,
        ValueError,
        TypeError,
        OSError,
        ModuleNotFoundError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        cause = re.sub(r"time=('[^']*')", r"--time \1", cause).replace(
            "cluster=[]", "--independent-rows"
        )
        print(output.printable(f"polars-nmae: {cause}"), file=sys.stderr)
        return BAD_INPUT


def _inputs(files: list[str], output_path: Path | None) -> list[Path]:
    paths = find_files(files)
    if output_path and output_path.exists() and any(map(output_path.samefile, paths)):
        raise ValueError(f"{output_path}: --output would overwrite an input file")
    return paths


def _narrowed(summary: pn.Summary, scoring: Scoring) -> pn.Summary:
    for option, stored in {"actual": summary.actual, "weight": summary.weight}.items():
        if (given := getattr(scoring, option)) not in (None, stored):
            raise ValueError(f"the summaries were made with {option} {stored!r}, not {given!r}")
    for name in set(scoring.pred) - set(summary.preds):
        raise ValueError(f"the summaries have no prediction {name!r}, only {summary.preds}")
    return summary.filter(pl.col("pred").is_in(scoring.pred)) if scoring.pred else summary


def _label_in(summary: pn.Summary, spec: str) -> str:
    return spec if spec in summary.metrics else parse_metric(spec).label


@contextmanager
def _progress(paths: Sequence[Path]) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    columns = (SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        progress.add_task(f"Scoring {len(paths)} file(s), {megabytes:,.0f} MB", total=None)
        yield
