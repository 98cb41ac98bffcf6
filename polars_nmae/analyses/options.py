"""The options that analyses share, for the overloads that tell a lazy result from an eager one."""

from typing import TypedDict

import polars as pl

from polars_nmae.core.columns import Input
from polars_nmae.engine import Subtotals
from polars_nmae.inputs import Columns, History, StorageOptions


class RowOptions(TypedDict, total=False):
    weight: Input | None
    history: History | None
    cluster: Columns | None
    time: str | pl.Expr | None
    storage_options: StorageOptions | None


class TableOptions(RowOptions, total=False):
    by: Columns | None
    subtotals: Subtotals
    sum_to: Columns | None
    average_over: Columns | None
