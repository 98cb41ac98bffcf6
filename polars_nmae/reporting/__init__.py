"""One HTML page from the analyses' tables."""

from polars_nmae.reporting.document import Report, report

__all__ = ["Report", "report"]
