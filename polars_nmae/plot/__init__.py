"""Altair charts of the analyses' tables. They need the extra `[report]`."""

from polars_nmae.core.errors import needs_extra

with needs_extra("report"):
    from polars_nmae.plot.calibrations import calibration
    from polars_nmae.plot.dots import rank, scores
    from polars_nmae.plot.grids import heat_map
    from polars_nmae.plot.lines import over_time
    from polars_nmae.plot.waterfall import change

__all__ = ["calibration", "change", "heat_map", "over_time", "rank", "scores"]
