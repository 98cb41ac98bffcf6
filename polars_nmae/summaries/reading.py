"""`read_summary`."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import polars as pl

from polars_nmae.core.errors import listed
from polars_nmae.core.metric import Metric
from polars_nmae.engine import PRED
from polars_nmae.inputs import Paths, find_files
from polars_nmae.summaries.definition import Definition
from polars_nmae.summaries.summary import (
    METADATA_KEY,
    Summary,
    require_alike,
    stacked,
    stored_statistics,
)

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


def read_summary(source: Paths, *, metrics: Iterable[type[Metric] | Metric] = ()) -> Summary:
    """Read stored summaries as one. A file that is named twice counts once.

    Parameters
    ----------
    source
        A path, a folder or a glob, or a list of them.
    metrics
        Your own `Metric` classes, if the files hold any. A file never names code to import.
    """
    # Each file is read once, so that a rewrite cannot come between its metadata and its rows.
    contents = {str(path): path.read_bytes() for path in find_files(source)}
    parse = cache(Definition.from_json)
    definitions = {}
    for name, content in contents.items():
        with _naming(name):
            metadata = pl.read_parquet_metadata(io.BytesIO(content))
            if METADATA_KEY not in metadata:
                raise ValueError("it is a Parquet file, but Summary.write_parquet did not write it")
            definitions[name] = parse(metadata[METADATA_KEY])
    require_alike(definitions)

    first_name, definition = next(iter(definitions.items()))
    with _naming(first_name):
        built = definition.build_metrics(metrics)
    columns = [*definition.keys, PRED, *stored_statistics(definition.weight is not None, built)]
    # One scan is several times quicker; if it fails, reading file by file finds out why.
    with suppress(*_UNREADABLE):
        cells = pl.scan_parquet(list(contents.values())).select(columns).collect()
        return Summary(cells, definition, built)
    summaries = {}
    for name, content in contents.items():
        with _naming(name):
            cells = pl.read_parquet(content)
            # Release 0.1 counted no NaN for a subclass of a built-in metric.
            uncounted = [c for c in columns if c.split("[")[0] == "n_nan" and c not in cells]
            cells = cells.with_columns(pl.lit(0, pl.Int64).alias(c) for c in uncounted)
            if absent := [column for column in columns if column not in cells.columns]:
                raise ValueError(f"it lacks {listed(absent)}, which its metrics need")
        summaries[name] = Summary(cells.select(columns), definition, built)
    return stacked(summaries)


def is_summary_file(path: Path) -> bool:
    if not path.is_file():  # reading from a pipe would use it up
        return False
    with suppress(*_UNREADABLE), path.open("rb") as stream:
        return METADATA_KEY in pl.read_parquet_metadata(stream)
    return False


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
