"""CSV and TSV files as people save them."""

from polars_nmae.cli.csv.dates import parse_times
from polars_nmae.cli.csv.reader import CsvOptions, scan_text, scan_workbook

__all__ = ["CsvOptions", "parse_times", "scan_text", "scan_workbook"]
