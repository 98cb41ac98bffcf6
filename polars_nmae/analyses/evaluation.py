"""The table of `evaluate`."""

from collections.abc import Callable
from functools import partial

import polars as pl

from polars_nmae.engine.bound import Bound, Frame, count_outputs
from polars_nmae.engine.segments import SUMMED_ROWS
from polars_nmae.engine.tables import score_table


def evaluation_table(bound: Bound) -> Frame:
    columns = count_outputs(bound)
    for label, metric in bound.metrics.items():
        columns.append((label, pl.col(f"score:{label}"), pl.Float64))
        for end in () if bound.ci is None else ("low", "high"):
            columns.append((f"{label}_{end}", pl.col(f"{end}:{label}"), pl.Float64))
        trace = bound.source.trace(metric)
        # A metric that may score fewer rows than `n` shows its own count.
        if trace.scope.suffix or (bound.average_over and trace.usage.can_be_undefined):
            columns.append((f"{label}_n", pl.col(f"rows:{label}"), pl.Int64))
            if bound.sum_to:
                columns.append((f"{label}_{SUMMED_ROWS}", pl.col(f"summed:{label}"), pl.Int64))
    reads = bound.summed_history is not None or (bound.ci is not None and bound.has_cells)
    table: Callable[[Bound], Frame] = score_table
    if bound.ci is not None:
        from polars_nmae.engine.estimates import interval_table as table  # loads NumPy

        columns.append(("n_units", pl.col("n_units"), pl.Float64))
    if bound.window is not None:
        from polars_nmae.engine.windows import window_table

        return bound.result(columns, partial(window_table, bound, *bound.window, table))
    return bound.result(columns, partial(table, bound), reads=reads)
