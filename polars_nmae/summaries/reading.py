"""`read_summary`."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import polars as pl

from polars_nmae.core.columns import literal_column
from polars_nmae.core.errors import listed, without_secrets
from polars_nmae.core.metric import Metric
from polars_nmae.engine.segments import PRED
from polars_nmae.engine.stored import BATCH
from polars_nmae.inputs.listing import File, Paths, list_files
from polars_nmae.inputs.stores import StorageOptions, for_each, is_url, reaching
from polars_nmae.summaries.definition import BATCHES_KEY, METADATA_KEY, Definition, require_alike
from polars_nmae.summaries.summary import Summary, stacked, stored_statistics

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def read_summary(
    source: Paths,
    *,
    metrics: Iterable[type[Metric] | Metric] = (),
    storage_options: StorageOptions | None = None,
) -> Summary:
    """Read stored summaries as one.

    A file that is named twice counts once. Two files that hold the same batch raise an error.

    Parameters
    ----------
    source
        A path, a folder, a glob or a URL such as `s3://bucket/scores/*.parquet`, or a list of them.
    metrics
        Your own `Metric` classes, if the files hold any. A file never names code to import.
    storage_options
        For a URL: credentials, an endpoint and the like, as `pl.scan_parquet` takes them.

    Returns
    -------
    One `Summary` of all the files.

    Examples
    --------
    >>> for day, p in enumerate([11, 15]):
    ...     pn.summarize({"y": [10], "p": [p]}, "y", "p").write_parquet(f"scores/{day}.parquet")
    >>> pn.read_summary("scores").evaluate().select("n", "mae").row(0)
    (2, 3.0)
    """
    return summary_of(list_files(source, storage_options), metrics, storage_options)


def summary_of(
    files: Sequence[File], metrics: Iterable[type[Metric] | Metric], options: StorageOptions | None
) -> Summary:
    for file in (file for file in files if file.is_delta):
        raise ValueError(f"{file.label} is a Delta table, which holds rows and not summaries")
    names = [file.label for file in files]
    # Each file is read once, so that a rewrite cannot come between its metadata and its rows.
    read = for_each(partial(_content, options=options), [file.name for file in files])
    contents = dict(zip(names, read, strict=True))
    parse, definitions, batches, schemas = cache(Definition.from_json), {}, [], set()
    for name, content in contents.items():
        with _naming(name):
            metadata = pl.read_parquet_metadata(io.BytesIO(content))
            if METADATA_KEY not in metadata:
                raise ValueError("it is a Parquet file, but Summary.write_parquet did not write it")
            definitions[name] = parse(metadata[METADATA_KEY])
            schemas.add(metadata.get("ARROW:schema", name))
            batches += json.loads(metadata.get(BATCHES_KEY, "[null]"))
    definition = require_alike(definitions)

    with _naming(names[0]):
        built = definition.build_metrics(metrics)
    statistics = stored_statistics(definition.weight is not None, built.values())
    columns = [*definition.keys, PRED, *statistics, BATCH]
    # Older files have the signed errors only if one of their metrics needs them.
    optional = pl.selectors.by_name({"sum_error"} - set(columns), require_all=False)
    # One scan is several times quicker, but casts by rules of its own, and names no file at fault.
    if len(schemas) == 1 and None not in batches and len(set(batches)) == len(batches):
        with suppress(*_UNREADABLE):
            cells = (
                pl.scan_parquet(list(contents.values()))
                .select(*map(literal_column, columns), optional)
                .collect()
            )
            return Summary(cells, definition, built)
    summaries = {}
    for name, content in contents.items():
        with _naming(name):
            cells, own = _migrated(content, definitions[name], statistics)
            if absent := [column for column in columns if column not in cells.columns]:
                raise ValueError(f"it lacks {listed(absent)}, which its metrics need")
        summaries[name] = Summary(cells.select(*map(literal_column, columns), optional), own, built)
    return stacked(summaries)


def is_summary(file: File, options: StorageOptions | None) -> bool:
    with suppress(*_UNREADABLE), reaching(file.name, options):
        if file.is_binary and not file.is_delta:
            return METADATA_KEY in pl.read_parquet_metadata(file.name, storage_options=options)
    return False


def _content(name: str, options: StorageOptions | None) -> bytes:
    if not is_url(name):
        return Path(name).read_bytes()
    # Polars has no way to fetch bytes, so the file is put together again in memory.
    with _naming(without_secrets(name)), reaching(name, options):
        metadata = pl.read_parquet_metadata(name, storage_options=options)
        cells = pl.read_parquet(name, storage_options=options, glob=False, hive_partitioning=False)
    ours: dict[str, str] = {key: metadata[key] for key in [METADATA_KEY] if key in metadata}
    cells.write_parquet(content := io.BytesIO(), metadata=ours)
    return content.getvalue()


def _migrated(
    content: bytes, definition: Definition, statistics: Iterable[str]
) -> tuple[pl.DataFrame, Definition]:
    cells = pl.read_parquet(content)
    if BATCH in cells.columns:
        return cells, definition
    # Version 1 has no batches, so a file is one, and only an exact copy can be told.
    batch = int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)
    # It counted no NaN for a subclass of a built-in metric.
    uncounted = [s for s in statistics if s.split("[")[0] == "n_nan" and s not in cells.columns]
    zeros = (pl.lit(0, pl.Int64).alias(name) for name in uncounted)
    if definition.common_rows and cells.height:
        definition = replace(definition, common_among=sorted(cells[PRED].unique()))
    return cells.with_columns(*zeros, pl.lit(batch, pl.Int64).alias(BATCH)), definition


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise ValueError(f"cannot read {name}: it is cut short or not Parquet ({error})") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot read {name}: its metadata is damaged ({error!r})") from None
    except ValueError as error:
        raise ValueError(f"cannot read {name}: {error}") from None
