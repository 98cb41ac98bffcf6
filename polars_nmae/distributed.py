"""Summarising many Parquet files on a Dask cluster. Needs the extra `[dask]`."""

import sys
from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_nmae import summaries
from polars_nmae.engine import Metrics
from polars_nmae.extras import needs_extra
from polars_nmae.inputs import Columns, Paths, find_files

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
        Paths, folders or globs that the client and every worker can read. A URL is passed to
        Polars as it is, as one task.
    actual, pred, metrics, **options
        As in `pn.summarize`. Expressions see one file at a time.
    scan_options
        For `pl.scan_parquet`, such as `{"hive_partitioning": True}`.
    progress
        Show a progress bar; by default in a terminal or a notebook.
    """
    if not hasattr(client, "submit"):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}")
    if isinstance(source, pl.LazyFrame | pl.DataFrame):
        raise TypeError("source must name Parquet files; for a frame, use pn.summarize")
    named = [source] if isinstance(source, str) or hasattr(source, "__fspath__") else list(source)
    urls = list(dict.fromkeys(str(name) for name in named if "://" in str(name)))
    local = [name for name in named if str(name) not in urls]
    files = [path.resolve() for path in find_files(local)] if local or not urls else []  # type: ignore[arg-type]
    arguments = {"actual": actual, "pred": pred, "metrics": metrics, **options}
    # Not pure: a file may have been rewritten since an earlier call.
    level = [
        client.submit(_summarize_file, str(path), scan_options or {}, arguments, pure=False)
        for path in [*files, *urls]
    ]
    while len(level) > 1:
        groups = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
        level = client.map(summaries.merge, groups, pure=False)
    if progress or (progress is None and (sys.stdout.isatty() or "ipykernel" in sys.modules)):
        distributed.progress(level)  # type: ignore[no-untyped-call]
    result: summaries.Summary = level[0].result()
    return result


def _summarize_file(
    path: str, scan_options: Mapping[str, Any], arguments: Mapping[str, Any]
) -> summaries.Summary:
    try:
        rows = pl.scan_parquet(path, **{"glob": "://" in path, **scan_options})
        return summaries.summarize(rows, **arguments)
    except Exception as error:
        error.add_note(f"while summarising {path}")
        raise
