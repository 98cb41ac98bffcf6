"""The names under which a model's quantile forecasts are found."""

import re
from collections.abc import Iterable

from polars_nmae.core.columns import PRED_PLACEHOLDER

# Ours, and statsforecast's for the ends of a central interval.
_PATTERN = re.compile(r"(.+)-(q|lo-|hi-)(\d*\.?\d+(?:e-\d+)?)", re.DOTALL)


def quantile_name(pred: str, level: float) -> str:
    return f"{pred}-q{round(level, 10):.10g}"


def quantile_template(level: float) -> str:
    return quantile_name(PRED_PLACEHOLDER, level)


def quantile_columns(names: Iterable[str]) -> dict[str, dict[float, str]]:
    """For each model that has any, its column for each level."""
    found: dict[str, dict[float, str]] = {}
    for match in filter(None, map(_PATTERN.fullmatch, names)):
        pred, kind, number = match[1], match[2], float(match[3])
        level = {"q": number, "lo-": 0.5 - number / 200, "hi-": 0.5 + number / 200}[kind]
        if 0 <= level <= 1:
            found.setdefault(pred, {}).setdefault(round(level, 10), match[0])
    return found
