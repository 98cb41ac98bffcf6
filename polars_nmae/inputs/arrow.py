"""Data that arrives as Arrow. Columns are picked first, since Polars panics on some types."""

from functools import cache, partial
from typing import Any
from weakref import WeakSet

import polars as pl

from polars_nmae.core.arrays import is_readable, require_readable
from polars_nmae.inputs.frames import Data, Scan

_opened_readers: WeakSet[Any] = WeakSet()


def open_table(table: Any) -> Data:
    return _opened(table.schema, lambda names: Scan.of(pl.DataFrame(table.select(names))))


def open_dataset(dataset: Any) -> Data:
    return _opened(dataset.schema, lambda names: _streamed(dataset.scanner(names).to_reader()))


def open_relation(relation: Any) -> Data:
    def scan(names: list[str]) -> Scan:
        quoted = ('"' + name.replace('"', '""') + '"' for name in names)
        return _streamed(relation.project(", ".join(quoted)))

    return _opened(_reader(relation.limit(0)).read_all().schema, scan)


def open_stream(stream: Any) -> Data:
    reader = _reader(stream)

    def scan(names: list[str]) -> Scan:
        import pyarrow as pa

        if isinstance(stream, pa.RecordBatchReader):
            if stream in _opened_readers:
                raise ValueError(
                    "this record batch reader has been read before, and has no rows left; "
                    "make a new one, or keep its rows with reader.read_all()"
                )
            _opened_readers.add(stream)
        schema = pa.schema(map(reader.schema.field, names))
        batches = (batch.select(names) for batch in reader)
        return _streamed(pa.RecordBatchReader.from_batches(schema, batches))

    return _opened(reader.schema, scan)


def _reader(stream: Any) -> Any:
    import pyarrow as pa

    return pa.RecordBatchReader.from_stream(stream)


def _streamed(stream: Any) -> Scan:
    return Scan(pl.scan_arrow_c_stream(stream))


def _opened(schema: Any, scan: Any) -> Data:
    def checked(names: list[str]) -> Scan:
        for field in map(schema.field, names):
            require_readable(field.name, field.type)
        return scan(names)  # type: ignore[no-any-return]

    return Data(schema.names, cache(partial(_preview, schema)), checked)


def _preview(schema: Any) -> pl.Schema:
    import pyarrow as pa

    readable = (f if is_readable(f.type) else f.with_type(pa.binary()) for f in schema)
    return pl.DataFrame(pa.schema(readable).empty_table()).schema
