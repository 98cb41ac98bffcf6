"""The table of all segments, as the compressed columns that `segments.js` unpacks.

Each column is a run of 32-bit integers, stored a byte plane at a time, which compresses best.
A score takes two: its digits as the page shows them, and its power of ten.
"""

import base64
import json
import zlib
from typing import Any

import numpy as np
import polars as pl

from polars_nmae.engine.segments import PRED, key_column
from polars_nmae.plot.labels import texts
from polars_nmae.plot.tables import Level, turn
from polars_nmae.reporting.analysis import Analysis

MOST_ROWS = 500_000
MOST_SCORES = 3_000_000
LONGEST_KEY = 200
# Powers of ten that no float has.
_SPECIAL = {"undefined": 1000, "NaN": 1001, "Infinity": 1002, "-Infinity": 1003}


def packed(analysis: Analysis) -> dict[str, Any]:
    lead, models = analysis.lead, analysis.models
    scores = [*analysis.bound.metrics, f"{lead}_low", f"{lead}_high"]
    table = _stacked(analysis, scores)
    segments = table.height // len(models)
    kept = min(segments, max(min(MOST_ROWS, MOST_SCORES // len(scores)) // len(models), 1))
    table = table.head(kept * len(models))

    firsts, labels = table.gather_every(len(models)), []
    columns = [firsts["level"].to_numpy()]
    for key in analysis.keys:
        values = firsts[key_column(key)]
        labels.append(texts(values.unique().sort(nulls_last=True)).str.head(LONGEST_KEY).to_list())
        codes = values.rank("dense")
        columns.append(codes.fill_null(len(labels[-1])).to_numpy() - 1)
    columns += [table[name].to_numpy() for name in ("n", "n_missing")]
    for index in range(len(scores)):
        columns += _digits_and_power(table[str(index)])
    planes = (column.astype("<i4").view(np.uint8).reshape(-1, 4).T.tobytes() for column in columns)
    return {
        "keys": analysis.keys,
        "levels": [[analysis.keys.index(key) for key in level] for level in analysis.levels],
        "models": models,
        "scores": scores,
        "special": {power: name for name, power in _SPECIAL.items()},
        "segments": kept,
        "leftOut": segments - kept,
        "labels": _compressed(json.dumps(labels).encode(), zlib.Z_DEFAULT_STRATEGY),
        "columns": _compressed(b"".join(planes), zlib.Z_RLE),
    }


def _stacked(analysis: Analysis, scores: list[str]) -> pl.DataFrame:
    """A row for each model of each segment. Segments that stand out for some model come first."""
    numbered = {str(index): name for index, name in enumerate(scores)}
    parts = [
        Level(table, list(keys))
        .select(n="n", n_missing="n_missing", lead=analysis.lead, **numbered)
        .with_columns(level=index)
        for index, (keys, table) in enumerate(analysis.levels.items())
    ]
    table = pl.concat(parts, how="diagonal")
    keys = ["level", *map(key_column, analysis.keys)]
    segment = table.select(pl.struct(keys).rle_id()).to_series()
    table = table.with_columns(pl.col(PRED).cast(pl.Enum(analysis.models)), segment=segment)
    table = table.with_columns(turn=turn(pl.col("lead"), pl.col("n"), analysis.best, ["level"]))
    segments = table.group_by("segment").agg(pl.first(*keys), pl.min("turn"))
    order = segments.sort("turn", "segment")
    # In a summary, a model may have no row for a segment.
    models = pl.DataFrame({PRED: analysis.models}, {PRED: pl.Enum(analysis.models)})
    wanted = order.join(models, how="cross", maintain_order="left_right")
    found = wanted.join(table.drop(keys), ["segment", PRED], "left", maintain_order="left")
    return found.with_columns(pl.col("n", "n_missing").fill_null(0))


def _digits_and_power(scores: pl.Series) -> list[Any]:
    values = scores.to_numpy()
    with np.errstate(all="ignore"):
        size = np.nan_to_num(np.floor(np.log10(abs(values))), posinf=0, neginf=3).clip(-300)
        power = np.where((size > 3) & (size < 6), 0, size - 3)
        digits = np.nan_to_num(np.rint(values / 10.0**power), posinf=0, neginf=0)
    kinds = [scores.is_null().to_numpy(), np.isnan(values), values == np.inf, values == -np.inf]
    return [digits, np.select(kinds, list(_SPECIAL.values()), power)]


def _compressed(data: bytes, strategy: int) -> str:
    packer = zlib.compressobj(strategy=strategy)
    return base64.b64encode(packer.compress(data) + packer.flush()).decode()
