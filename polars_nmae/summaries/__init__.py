"""Statistics that are stored per batch and merged later."""

from polars_nmae.summaries.reading import read_summary
from polars_nmae.summaries.summary import Summary, as_one_batch, merge, summarize

__all__ = ["Summary", "as_one_batch", "merge", "read_summary", "summarize"]
