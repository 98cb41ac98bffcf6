"""Statistics that are stored per batch and merged later."""

from polars_nmae.summaries.reading import is_summary_file, read_summary
from polars_nmae.summaries.summary import Summary, as_one_batch, merge, summarize

__all__ = ["Summary", "as_one_batch", "is_summary_file", "merge", "read_summary", "summarize"]
