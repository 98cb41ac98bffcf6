"""The tables that a command names: its rows, their actuals and a history."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import polars as pl

import polars_nmae as pn
from polars_nmae.cli.csv import CsvOptions
from polars_nmae.cli.files import reading, typed_keys
from polars_nmae.cli.headers import Wanted
from polars_nmae.cli.options import Scoring, Sources
from polars_nmae.core.columns import quantile_columns
from polars_nmae.inputs import collect


@dataclass(frozen=True)
class Reader:
    stack: ExitStack
    """Holds each `reading` open, so that a later error can name its file."""
    scoring: Scoring
    sources: Sources
    csv: CsvOptions
    tested: list[str]
    """The columns in SQL conditions."""

    @property
    def times(self) -> list[str]:
        names = (self.scoring.time, self.sources.history_time, self.sources.cutoff)
        return [name for name in names if name is not None]

    def read(
        self,
        names: Sequence[str],
        wanted: Wanted,
        numbers: Sequence[str],
        renamed: dict[str, str] | None = None,
    ) -> pl.LazyFrame:
        """`numbers` are the keys to read as numbers if they are."""
        files = reading(names, wanted, self.csv, self.sources.storage_options())
        rows = self.stack.enter_context(files).rename(renamed or {})
        texts = {name for name, dtype in rows.collect_schema().items() if dtype == pl.String}
        # A column of text that nothing names was kept because it spells dates.
        unnamed = texts - {*wanted.required, *wanted.optional_keys} if wanted.dates else set()
        times = [*self.times, *unnamed]
        if not texts & {*numbers, *times}:
            return rows
        # Text can be told from dates and numbers only by all of it, so the rows are loaded.
        return typed_keys(collect(rows), numbers, times, self.scoring.time_format).lazy()

    def aligned(
        self, names: Sequence[str], actuals: Sequence[str], wanted: Wanted
    ) -> tuple[pl.LazyFrame, list[str]]:
        """A row for each case, and the names of the models."""
        sources, preds = self.sources, self.scoring.pred
        on = {ours: theirs or ours for ours, _, theirs in (k.partition("=") for k in sources.on)}
        if not on:
            raise ValueError("--actuals, --model and --quantile need --on, the keys of a case")
        whole, numbers, truth = replace(wanted, everything=True), [*on, *self.tested], None
        forecasts = self.read(names, replace(whole, required=[*on, *preds]), numbers)
        if actuals:
            whole = replace(whole, required=[*on.values(), str(self.scoring.actual)])
            truth = self.read(
                actuals, whole, numbers, {theirs: ours for ours, theirs in on.items()}
            )
        if not (sources.model or sources.quantile):
            schema = forecasts.collect_schema()
            quantiles = {name for own in quantile_columns(schema).values() for name in own.values()}
            keep = [name for name in schema if name not in {*preds, *quantiles}]
            return pn.align(forecasts, truth, on=list(on), keep=keep), preds
        if len(preds) > 1:
            raise ValueError("with --model or --quantile, give one --pred: the column of values")
        rows = pn.align(
            forecasts,
            truth,
            on=list(on),
            value=preds[0],
            model=sources.model,
            quantile=sources.quantile,
        )
        if sources.model:
            models = forecasts.select(pl.col(sources.model).cast(pl.String).unique())
            preds = sorted(collect(models).to_series())
        return rows, preds

    def history(self, names: Sequence[str]) -> pn.History:
        sources, actual = self.sources, str(self.scoring.actual)
        if (time := sources.history_time or self.scoring.time) is None:
            raise ValueError("--history needs --history-time or --time")
        numbers = [key for key in sources.series if key in {*self.tested, *sources.on}]
        return pn.History(
            self.read(names, Wanted.of(actual, [], [], [*sources.series, time], []), numbers),
            actual,
            series=sources.series,
            time=time,
            season=int(sources.season) if sources.season.isdecimal() else sources.season,
            cutoff=sources.cutoff,
        )
