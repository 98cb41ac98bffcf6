"""The working tree against earlier releases, which are taken from the git history."""

import importlib
import io
import subprocess
import sys
import tarfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars_nmae as pn
from benchmarks.data import (
    FIVE_METRICS,
    REPORT_KEYS,
    REPORT_LEVELS,
    forecasts,
    models,
    scratch,
    with_series,
)
from benchmarks.harness import Race, scores

COMMITS = {"0.1": "498ad07", "0.2": "313534b"}


def _take_modules() -> dict[str, Any]:
    names = [name for name in sys.modules if name.partition(".")[0] == "polars_nmae"]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _standing_in(modules: dict[str, Any]) -> Iterator[None]:
    """A release imports some of its modules only when they are used, and must find its own."""
    ours = _take_modules()
    sys.modules.update(modules)
    try:
        yield
    finally:
        modules.update(_take_modules())
        sys.modules.update(ours)


@cache
def _modules_of(release: str) -> dict[str, Any]:
    command = ["git", "archive", COMMITS[release], "polars_nmae"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch(release), filter="data")
    modules: dict[str, Any] = {}
    sys.path.insert(0, str(scratch(release)))
    # It registers `.metrics` anew, so the benchmarks use `pn.actual` and `pn.SeriesMetrics`.
    with _standing_in(modules), warnings.catch_warnings(action="ignore"):
        importlib.import_module("polars_nmae")
    sys.path.pop(0)
    return modules


def _call(release: str, function: str, *arguments: Any, **options: Any) -> Any:
    with _standing_in(modules := _modules_of(release)):
        return getattr(modules["polars_nmae"], function)(*arguments, **options)


def releases(rows: int) -> Iterator[Race]:
    """Earlier releases make their intervals in other ways, so only the scores must agree."""

    def race(name: str, past: list[str], ours: Callable, *arguments: Any, **options: Any) -> Race:
        peers = {r: partial(_call, r, ours.__name__, *arguments, **options) for r in past}
        ours = partial(ours, *arguments, **options)
        return Race(name, ours, peers, lambda table: scores(table.select("^(mae|difference)$")))

    frame, keys, both = forecasts(rows), REPORT_KEYS[:2], list(COMMITS)
    data = frame, "y", models(4)
    yield race("plain table", both, pn.evaluate, *data, by=keys)
    yield race("intervals over rows", both, pn.evaluate, *data, "mae", by=keys, ci=0.95)
    levels = {"by": REPORT_KEYS, "subtotals": REPORT_LEVELS, "ci": 0.95}
    yield race("the same, 5 metrics and 6 levels", both, pn.evaluate, *data, FIVE_METRICS, **levels)
    yield race("compare", both, pn.compare, frame, "y", models(4)[1:], baseline="m0", by=keys)
    data, series = (with_series(frame, rows // 100), *data[1:]), {"by": "unique_id", "time": "ds"}
    yield race(
        "intervals over time, by series", ["0.2"], pn.evaluate, *data, "mae", ci=0.95, **series
    )
