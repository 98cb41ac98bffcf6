"""`read_summary`."""

import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import polars as pl

from polars_nmae.core.errors import listed, without_secrets
from polars_nmae.core.metric import Metric
from polars_nmae.engine.segments import PRED, SIGNED_ERROR
from polars_nmae.engine.stored import BATCH
from polars_nmae.inputs.listing import File, Paths, list_files
from polars_nmae.inputs.stores import StorageOptions, T, for_each, is_url, reaching
from polars_nmae.summaries.definition import BATCHES_KEY, METADATA_KEY, Definition
from polars_nmae.summaries.merging import Stack
from polars_nmae.summaries.summary import Summary, stacked, stored_statistics

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ATTEMPTS = 20


def read_summary(
    source: Paths,
    *,
    metrics: Iterable[type[Metric] | Metric] = (),
    storage_options: StorageOptions | None = None,
) -> Summary:
    """Read stored summaries as one.

    A file that is named twice counts once. Two files that hold the same rows raise an error.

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
    contents, classes = dict(zip(names, read, strict=True)), list(metrics)
    alike, batches = dict[tuple[str, str], list[str]](), []
    for name, content in contents.items():
        with _naming(name):
            metadata = pl.read_parquet_metadata(io.BytesIO(content))
            if METADATA_KEY not in metadata:
                raise ValueError("it is a Parquet file, but Summary.write_parquet did not write it")
            batches += json.loads(metadata.get(BATCHES_KEY, "[]"))
        schema = metadata.get("ARROW:schema", name) if BATCHES_KEY in metadata else name
        alike.setdefault((metadata[METADATA_KEY], schema), []).append(name)

    @cache
    def described(text: str) -> tuple[Definition, dict[str, Metric], list[str]]:
        built = (definition := Definition.from_json(text)).build_metrics(classes)
        return definition, built, stored_statistics(definition.weight is not None, built.values())

    def summary(text: str, group: Sequence[str]) -> Summary:
        with _naming(group[0]):
            definition, built, statistics = described(text)
            cells = _cells([contents[name] for name in group], definition.keys, statistics)
        return Summary(Stack((cells,), definition.keys), definition, built)

    # One scan of the files that are alike is several times quicker, but names no file at fault.
    if len(set(batches)) == len(batches):
        with suppress(ValueError):
            groups = {group[0]: summary(text, group) for (text, _), group in alike.items()}
            if not any(group._stack.has_lookalikes for group in groups.values()):
                return stacked(groups)
    texts = {name: text for (text, _), group in alike.items() for name in group}
    return stacked({name: summary(texts[name], [name]) for name in names})


def _cells(contents: list[bytes], keys: Sequence[str], statistics: Sequence[str]) -> pl.DataFrame:
    cells = pl.scan_parquet(contents).collect()
    if BATCH not in cells.columns:
        # Version 1 has no batches, so a file is one.
        batch = int.from_bytes(hashlib.sha256(contents[0]).digest()[:8], signed=True)
        # It counted no NaN for a subclass of a built-in metric.
        uncounted = (s for s in statistics if s.split("[")[0] == "n_nan" and s not in cells.columns)
        zeros = (pl.lit(0, pl.Int64).alias(name) for name in uncounted)
        cells = cells.with_columns(*zeros, pl.lit(batch, pl.Int64).alias(BATCH))
    columns = [*keys, PRED, *statistics, BATCH]
    if absent := [column for column in columns if column not in cells.columns]:
        raise ValueError(f"it lacks {listed(absent)}, which its metrics need")
    # Older files have the signed errors only if one of their metrics needs them.
    return pl.DataFrame([column for column in cells if column.name in {*columns, SIGNED_ERROR}])


def is_summary(file: File, options: StorageOptions | None) -> bool:
    read = partial(pl.read_parquet_metadata, file.name, storage_options=options)
    with suppress(*_UNREADABLE), reaching(file.name, options):
        return file.is_binary and not file.is_delta and METADATA_KEY in _undisturbed(read)
    return False


def _content(name: str, options: StorageOptions | None) -> bytes:
    """Polars has no way to fetch bytes, so a remote file is put together again in memory."""
    if not is_url(name):
        return Path(name).read_bytes()

    def read() -> bytes:
        metadata = pl.read_parquet_metadata(name, storage_options=options)
        cells = pl.read_parquet(name, storage_options=options, glob=False, hive_partitioning=False)
        if pl.read_parquet_metadata(name, storage_options=options) != metadata:
            raise pl.exceptions.ComputeError("it is being replaced again and again")
        ours = {key: metadata[key] for key in (METADATA_KEY, BATCHES_KEY) if key in metadata}
        cells.write_parquet(content := io.BytesIO(), metadata=ours)
        return content.getvalue()

    with _naming(without_secrets(name)), reaching(name, options):
        return _undisturbed(read)


def _undisturbed(read: Callable[[], T]) -> T:
    """A read takes several requests, and is made again if the file was replaced between them."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return read()
        except (*_UNREADABLE, OSError) as error:
            if isinstance(error, OSError) and "range" not in str(error).lower():
                raise
    return read()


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
