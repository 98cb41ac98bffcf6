"""What users hand over: data of any kind, files, column arguments and histories."""

from polars_nmae.inputs.alignment import align
from polars_nmae.inputs.columns import Columns, Resolver, as_list
from polars_nmae.inputs.files import PathLike, Paths, atomic_write, find_files, folder_keys
from polars_nmae.inputs.frames import Data, Scan, collect, reusable, rounding_of, same_kind
from polars_nmae.inputs.history import CUTOFF, SCORED_TIME, SUM, History
from polars_nmae.inputs.opening import open_data
from polars_nmae.inputs.parquet import scan_with_footers
from polars_nmae.inputs.scales import SCALES
from polars_nmae.inputs.seasons import duration_text

__all__ = [
    "CUTOFF",
    "SCALES",
    "SCORED_TIME",
    "SUM",
    "Columns",
    "Data",
    "History",
    "PathLike",
    "Paths",
    "Resolver",
    "Scan",
    "align",
    "as_list",
    "atomic_write",
    "collect",
    "duration_text",
    "find_files",
    "folder_keys",
    "open_data",
    "reusable",
    "rounding_of",
    "same_kind",
    "scan_with_footers",
]
