"""Timing contenders in turn, after checking that they agree."""

import gc
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import psutil

Job = Callable[[], Any]
OURS = "polars-nmae"
_SECONDS_PER_CONTENDER = 0.8
# Memory that an earlier job freed would hide this one's, until the allocator hands it back.
_ALLOCATOR_DECAY = 0.6


@dataclass
class Race:
    """One job, done by us and by each peer."""

    name: str
    ours: Job
    peers: Mapping[str, Job] = field(default_factory=dict)
    values: Callable[[Any], Any] | None = None
    """Takes the numbers that must agree from a result; None where the jobs differ by design."""
    careless: Sequence[str] = ()
    """Peers that get this input wrong or do only part of the job, and are shown only for their time."""
    tolerance: float = 1e-7


@dataclass
class Outcome:
    name: str
    seconds: dict[str, float]

    def ratios(self) -> dict[str, float]:
        """How many times as long each peer takes."""
        return {name: s / self.seconds[OURS] for name, s in self.seconds.items() if name != OURS}


def scores(result: Any) -> np.ndarray:
    """All floats of a table, sorted: equal tables match whatever their layout and row order."""
    frame = result if isinstance(result, pl.DataFrame) else pl.DataFrame(result)
    values = frame.select(pl.selectors.float()).to_numpy().ravel().astype(np.float64)
    return np.sort(values[np.isfinite(values)])


def run(race: Race) -> Outcome:
    jobs = {OURS: race.ours, **race.peers}
    seconds, expected = {}, None
    for name, job in jobs.items():
        result, seconds[name] = _timed(job)
        if race.values is not None and name not in race.careless:
            values = race.values(result)
            expected = values if expected is None else expected
            assert len(values), f"{race.name}: {name} gave no values"
            np.testing.assert_allclose(
                values, expected, race.tolerance, race.tolerance, err_msg=f"{race.name}: {name}"
            )
    del result
    # Taking turns spreads any drift of the machine over all contenders.
    spent = dict(seconds)
    for turn in range(40):
        for name, job in jobs.items():
            if spent[name] < _SECONDS_PER_CONTENDER or (turn < 2 and seconds[name] < 1.5):
                elapsed = _timed(job)[1]
                spent[name] += elapsed
                seconds[name] = min(seconds[name], elapsed)
    return Outcome(race.name, seconds)


def _timed(job: Job) -> tuple[Any, float]:
    gc.disable()
    try:
        start = time.perf_counter()
        return job(), time.perf_counter() - start
    finally:
        gc.enable()


def extra_memory(job: Job) -> int:
    """The most bytes that this process and its children hold during the job, above its start."""
    gc.collect()
    time.sleep(_ALLOCATOR_DECAY)
    process, done = psutil.Process(), threading.Event()

    def resident() -> int:
        total = process.memory_info().rss
        for child in process.children():
            with suppress(psutil.Error):
                total += child.memory_info().rss
        return total

    samples = [resident()]

    def watch() -> None:
        while not done.wait(0.004):
            samples.append(resident())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        job()
    finally:
        done.set()
        watcher.join()
    return max(*samples, resident()) - samples[0]
