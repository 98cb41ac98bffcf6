"""Summarising many Parquet files on a Dask cluster. Needs the extra `[dask]`."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from polars_nmae import summaries
from polars_nmae.core.errors import needs_extra
from polars_nmae.inputs import (
    Columns,
    History,
    Paths,
    StorageOptions,
    as_list,
    find_sources,
    is_url,
    open_data,
)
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
    # Not resolved, since the name of a link's own folder may hold a key.
    files = [
        n if is_url(n) else str(Path(n).absolute()) for n in find_sources(source, storage_options)
    ]
    inputs = [v for metric in labelled_metrics(metrics).values() for v in metric.inputs().values()]
    schema = open_data(_rows(files[0], storage_options, scan_options), storage_options).preview()
    _require_row_wise([actual, pred, options.get("by"), options.get("weight"), *inputs], schema)
    past = history and client.scatter([history.loaded()], broadcast=True, hash=False)[0]  # type: ignore[no-untyped-call]
    arguments = {"actual": actual, "pred": pred, "metrics": metrics, **options}
    # Not pure: a file may have been rewritten since an earlier call.
    level = [
        client.submit(
            _summarize_file, name, storage_options, scan_options, past, arguments, pure=False
        )
        for name in files
    ]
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
    name: str, storage_options: StorageOptions | None, scan_options: Mapping[str, Any]
) -> Any:
    if not scan_options:
        return name
    return pl.scan_parquet(name, storage_options=storage_options, **{"glob": False, **scan_options})


def _summarize_file(
    name: str,
    storage_options: StorageOptions | None,
    scan_options: Mapping[str, Any],
    history: History | None,
    arguments: Mapping[str, Any],
) -> tuple[str, summaries.Summary]:
    try:
        rows = _rows(name, storage_options, scan_options)
        return name, summaries.summarize(
            rows, history=history, storage_options=storage_options, **arguments
        )
    except Exception as error:
        error.add_note(f"while summarising {name}")
        raise


def _merge(parts: Iterable[tuple[str, summaries.Summary]]) -> tuple[str, summaries.Summary]:
    named = dict(parts)
    return next(iter(named)), summaries.as_one_batch(named)
