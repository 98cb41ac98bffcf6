"""The columns that `margin=` adds to the tables of `compare` and `change`."""

import numpy as np
import polars as pl

from polars_nmae.engine.bound import Bound, Output, outputs
from polars_nmae.engine.cells import Column
from polars_nmae.uncertainty.verdicts import Verdicts


def verdict_outputs(bound: Bound) -> list[Output]:
    if bound.margin is None:
        return []
    passes = pl.when(pl.col("at_worst") <= bound.margin).then(pl.lit("pass"))
    verdict = pl.when("fails").then(pl.lit("fail")).otherwise(passes.otherwise(pl.lit("unclear")))
    return [*outputs(pl.Float64, "at_worst"), ("verdict", verdict, pl.String)]


def verdict_columns(found: Verdicts) -> dict[str, Column]:
    bounded = found.at_worst, ~np.isnan(found.at_worst)
    return {"at_worst": bounded, "fails": found.fails}
