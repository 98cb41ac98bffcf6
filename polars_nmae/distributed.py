"""Summarising many Parquet files on a Dask cluster. Needs the extra `[dask]`."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import polars as pl

from polars_nmae import summaries
from polars_nmae.core.errors import needs_extra
from polars_nmae.inputs.columns import Columns, as_list
from polars_nmae.inputs.dtypes import SharedDtypes, shared_dtypes
from polars_nmae.inputs.frames import Data
from polars_nmae.inputs.history import History
from polars_nmae.inputs.listing import File, Paths, list_files
from polars_nmae.inputs.opening import open_data
from polars_nmae.inputs.parquet import open_parquet, parquet_parts
from polars_nmae.inputs.stores import StorageOptions, reaching
from polars_nmae.metrics.catalogue import Metrics, labelled_metrics

with needs_extra("dask"):
    import distributed

_FAN_IN = 8


def summarize(
    client: distributed.Client,
    source: Paths,
    actual: str | pl.Expr,
    pred: Columns,
    metrics: Metrics | None = None,
    *,
    history: History | None = None,
    storage_options: StorageOptions | None = None,
    scan_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> summaries.Summary:
    """`pn.summarize` with one task per file, merged in a tree. Only summaries cross the network.

    Parameters
    ----------
    client
        The Dask client.
    source
        Paths, folders, globs or URLs that the client and every worker can read.
    actual, pred, metrics, storage_options, **options
        As in `pn.summarize`. Each expression must work on one row at a time.
    history
        It is read here, and sent to each worker once.
    scan_options
        Read each file with these arguments of `pl.scan_parquet`.
    progress
        Show a progress bar; by default in a terminal or a notebook.

    Returns
    -------
    One `Summary` of all the files.

    Examples
    --------
    >>> pl.DataFrame({"y": [10, 20], "p": [12, 16]}).write_parquet("rows.parquet")
    >>> with distributed.Client(processes=False, dashboard_address=None) as client:
    ...     summary = summarize(client, "rows.parquet", "y", "p", progress=False)
    >>> summary.evaluate()["mae"].item()
    3.0
    """
    if not hasattr(client, "submit"):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}")
    if isinstance(source, pl.LazyFrame | pl.DataFrame):
        raise TypeError("source must name Parquet files; for a frame, use pn.summarize")
    scan_options = dict(scan_options or {})
    storage_options = scan_options.pop("storage_options", storage_options)
    files = list_files(source, storage_options)
    for file in (file for file in files if file.is_delta):
        raise ValueError(
            f"{file.label} is a Delta table, which cannot be split by its files; "
            "pass its path to pn.summarize, which streams it"
        )
    # Every file is read in the dtypes of all, so that an expression means the same in each.
    dtypes = {} if scan_options else shared_dtypes(parquet_parts(files, storage_options))
    rows = partial(_rows, dtypes=dtypes, storage_options=storage_options, scan_options=scan_options)
    inputs = [v for metric in labelled_metrics(metrics).values() for v in metric.inputs().values()]
    used = [actual, pred, options.get("by"), options.get("weight"), *inputs]
    _require_row_wise(used, rows(files[0]).preview())
    past = history and client.scatter([history.loaded()], broadcast=True, hash=False)[0]  # type: ignore[no-untyped-call]
    arguments = {"actual": actual, "pred": pred, "metrics": metrics, **options}
    # Not pure: a file may have been rewritten since an earlier call.
    level = [client.submit(_summarize_file, f, rows, past, arguments, pure=False) for f in files]
    while len(level) > 1:
        groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
        level = client.map(_merge, groups, pure=False)
    if progress or (progress is None and (sys.stdout.isatty() or "ipykernel" in sys.modules)):
        distributed.progress(level)  # type: ignore[no-untyped-call]
    result: summaries.Summary = level[0].result()[1]
    return result


def _require_row_wise(arguments: Iterable[Any], schema: pl.Schema) -> None:
    def check(typed: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        [(expr, _)] = typed
        is_constant = expr.meta.is_literal(allow_aliasing=True)
        if not (is_constant or expr.meta.is_row_separable(schema=schema)):
            raise ValueError(
                f"{expr} may depend on other rows, but a worker sees one file at a time; "
                "store it as a column first, or use pn.summarize"
            )
        return expr

    for value in (value for argument in arguments for value in as_list(argument)):
        if isinstance(value, pl.Expr):  # resolved by Polars, which expands any selector
            pl.LazyFrame(schema=schema).select(pl.pipe_with_dtype([value], check)).collect_schema()


def _rows(
    file: File,
    dtypes: SharedDtypes,
    storage_options: StorageOptions | None,
    scan_options: Mapping[str, Any],
) -> Data:
    if not scan_options:
        return open_parquet([file], storage_options, dtypes)
    options = {"glob": False, "storage_options": storage_options, **scan_options}
    with reaching(file.name, storage_options):
        return open_data(pl.scan_parquet(file.name, **options))


def _summarize_file(
    file: File, rows: Callable[[File], Data], history: History | None, arguments: Mapping[str, Any]
) -> tuple[str, summaries.Summary]:
    try:
        return file.label, summaries.summarize(rows(file), history=history, **arguments)
    except Exception as error:
        error.add_note(f"while summarising {file.label}")
        raise


def _merge(parts: Iterable[tuple[str, summaries.Summary]]) -> tuple[str, summaries.Summary]:
    named = dict(parts)
    return next(iter(named)), summaries.as_one_batch(named)
