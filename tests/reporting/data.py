import datetime as dt

import polars as pl

from tests.support import sample

FRAME = (
    sample(3000)
    .with_row_index("row")
    .with_columns(
        day=dt.date(2024, 1, 1) + pl.duration(days=pl.col("row") % 200),
        p=pl.when(pl.col("g") == "b", pl.col("h") == 2).then(pl.col("p") + 9).otherwise("p"),
        q=pl.when(pl.col("row") >= 30).then("q"),
    )
)
