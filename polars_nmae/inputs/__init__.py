"""What users hand over: data of any kind, files, column arguments and histories."""

from polars_nmae.inputs.alignment import align
from polars_nmae.inputs.columns import Columns, Resolver, as_list
from polars_nmae.inputs.files import (
    PARQUET_SUFFIXES,
    PathLike,
    Paths,
    atomic_write,
    find_sources,
)
from polars_nmae.inputs.frames import (
    SMALL_ROWS,
    Data,
    Scan,
    collect,
    common_dtype,
    iso_times,
    reusable,
    rounding_of,
)
from polars_nmae.inputs.history import CUTOFF, SCORED_TIME, SUM, History
from polars_nmae.inputs.opening import open_data
from polars_nmae.inputs.parquet import open_parquet, scan_with_footers
from polars_nmae.inputs.scales import SCALES
from polars_nmae.inputs.seasons import duration_text
from polars_nmae.inputs.stores import StorageOptions, is_url, reaching, write_object

__all__ = [
    "CUTOFF",
    "PARQUET_SUFFIXES",
    "SCALES",
    "SCORED_TIME",
    "SMALL_ROWS",
    "SUM",
    "Columns",
    "Data",
    "History",
    "PathLike",
    "Paths",
    "Resolver",
    "Scan",
    "StorageOptions",
    "align",
    "as_list",
    "atomic_write",
    "collect",
    "common_dtype",
    "duration_text",
    "find_sources",
    "is_url",
    "iso_times",
    "open_data",
    "open_parquet",
    "reaching",
    "reusable",
    "rounding_of",
    "scan_with_footers",
    "write_object",
]
