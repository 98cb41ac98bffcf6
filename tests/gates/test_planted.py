"""Under any options, a gate passes a sound model, and stops it once a fault is planted."""

import math
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import polars_nmae as pn
from polars_nmae.cli.app import main
from tests.support import WEIGHABLE, examples, frames, segment_rows

G, T = pl.col("g"), pl.col("t")
LIMIT = {"mae": 1.5, "rmse": 2.5, "wape": 0.02}
OPTIONS = [
    {},
    {"weight": "w"},
    {"average_over": "id"},
    {"average_over": "id", "weight": "w"},
    {"sum_to": "t"},
    {"sum_to": ["id", "t"], "average_over": "id"},
    {"cluster": "id"},
    {"cluster": ["id", "k"]},
]
WHERE = {
    "throughout": T >= 60,
    "at the end": T >= 105,
    "in one series": (T >= 60) & (pl.col("id") == 0),
}
FAULTS = {
    "a gross loss": pl.col("p") + 1000,
    "no predictions": None,
    "NaN": math.nan,
    "infinity": math.inf,
}
planted = st.tuples(st.sampled_from(list(FAULTS)), st.sampled_from(list(WHERE)))


def panel(seed):
    """3 segments of 4 series at 120 times. The model p has half the errors of old, and improves."""
    rng, (g, ids, t) = np.random.default_rng(seed), np.indices((3, 4, 120)).reshape(3, -1)
    y, error = rng.uniform(90, 110, len(t)), rng.normal(size=len(t)) * np.where(t < 60, 1, 0.5)
    keys = {"g": g, "id": ids, "t": t, "k": t % 7, "w": rng.uniform(0.5, 2, len(t))}
    return pl.DataFrame({**keys, "y": y, "p": y + error / 2, "old": y + error})


def plant(rows, fault, where):
    return rows.with_columns(p=pl.when(WHERE[where] & (G == 1)).then(FAULTS[fault]).otherwise("p"))


def stored(rows):
    """A batch for each series and 15 times. A model without a prediction there is left out."""
    batches = (batch for _, batch in rows.group_by("g", T // 15, "id"))
    return pn.merge(
        pn.summarize(
            batch,
            "y",
            ["p", "old"] if batch["p"].count() else "old",
            list(LIMIT),
            by=["g", "id", "t"],
        )
        for batch in batches
    )


def gate(data, analysis, metric, **options):
    arguments = (data, None if isinstance(data, pn.Summary) else "y", "p")
    limit = LIMIT[metric] * (4 if "sum_to" in options and metric != "wape" else 1)
    if analysis == "evaluate":
        table = pn.evaluate(*arguments, metric, ci=0.95, **options)
        return pn.gate(table, above={metric: limit})
    options["metric"] = metric
    if analysis == "rank":
        return pn.gate(pn.rank(*arguments, baseline="old", **options), above={"relative": 1})
    if analysis == "compare":
        return pn.gate(pn.compare(*arguments, baseline="old", margin=0.02, **options))
    return pn.gate(pn.change(*arguments, before=T < 60, after=T >= 60, margin=0.02, **options))


ANALYSES = ["evaluate", "compare", "rank", "change"]


@pytest.mark.parametrize("analysis", ANALYSES)
@settings(max_examples=examples(100))
@given(
    seed=st.integers(0, 99),
    fault=planted,
    metric=st.sampled_from(list(LIMIT)),
    options=st.sampled_from(OPTIONS),
    time=st.sampled_from([None, "t"]),
    subtotals=st.sampled_from([None, "rollup"]),
    is_lazy=st.booleans(),
)
def test_rows(analysis, seed, fault, metric, options, time, subtotals, is_lazy):
    rows = panel(seed).lazy() if is_lazy else panel(seed)
    options = {"by": "g", "time": time, "subtotals": subtotals, **options}
    gate(rows, analysis, metric, **options).require()
    failures = gate(plant(rows, *fault), analysis, metric, **options).failures
    assert failures.filter(pred="p")["g"].drop_nulls().to_list() == [1]


@pytest.mark.parametrize("analysis", ANALYSES)
@settings(max_examples=examples(10))
@given(
    fault=planted,
    options=st.sampled_from([{"time": "t"}, {"cluster": "id"}, {"average_over": "id"}]),
    kept=st.sampled_from([T >= 0, G == 1, T >= 30]),
)
def test_summaries(analysis, fault, options, kept):
    sound, broken = (stored(rows).filter(kept) for rows in (panel(0), plant(panel(0), *fault)))
    gate(sound, analysis, "mae", by="g", **options).require()
    failures = gate(broken, analysis, "mae", by="g", **options).failures
    assert failures.filter(pred="p")["g"].drop_nulls().to_list() == [1]


COMMANDS = {
    "evaluate": ["--fail-above=mae=1.5"],
    "compare": ["--baseline=old", "--fail-if-worse=0.02"],
    "rank": ["--fail-above=score=1.5"],
    "change": ["--before=t < 60", "--after=t >= 60", "--fail-if-worse=0.02"],
}


@pytest.mark.parametrize("command", COMMANDS)
@settings(max_examples=examples(10))
@given(
    fault=planted,
    where=st.sampled_from(["g = 1", "t >= 30", "pred = 'p'"]),
    is_stored=st.booleans(),
)
def test_commands_with_a_condition(command, fault, where, is_stored):
    if where.startswith("pred") and (command == "compare" or not is_stored):
        where = "g < 2"
    codes = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "in.parquet"
        for rows in (panel(0), plant(panel(0), *fault)):
            (stored(rows) if is_stored else rows).write_parquet(path)
            columns = ["--actual=y", "--pred=p", "--by=g", "--time=t", f"--where={where}"]
            codes.append(main([command, str(path), *columns, *COMMANDS[command]]))
    assert codes == [0, 1]


@settings(max_examples=examples(200))
@given(
    frame=frames(30),
    metric=st.sampled_from(WEIGHABLE),
    options=st.sampled_from(
        [
            {},
            {"weight": "w"},
            {"average_over": "x"},
            {"cluster": ["x", "lo"]},
            {"time": pl.col("x").cast(pl.Float64)},
        ]
    ),
)
def test_on_dirty_data_a_row_passes_only_with_finite_scores_and_few_gaps(frame, metric, options):
    assume(not metric.label.endswith(("max_error", "bias_range", "bias_max")))
    is_loss, late = isinstance(metric, pn.LossMetric), pl.col("h") == 1
    options = {"metric": metric, "by": "g", **options}
    tables = [pn.compare(frame, "y", "p", baseline="q", margin=0.5 if is_loss else None, **options)]
    if is_loss and frame["h"].n_unique() == 2:
        tables.append(pn.change(frame, "y", "p", before=~late, after=late, margin=0.5, **options))
    for table, rows in zip(tables, (frame, frame.filter(late)), strict=False):
        passed = pn.gate(table, max_missing=0).table.filter(gate="pass")
        for row in passed.iter_rows(named=True):
            own = segment_rows(rows, row).drop_nulls("y")
            assert own.height
            assert own["p"].cast(pl.Float64).is_finite().all(ignore_nulls=False)
            if is_loss:
                new, old = (
                    (row["score"], row["baseline_score"])
                    if "score" in row
                    else (row["after"], row["before"])
                )
                assert new <= 1.5 * old + 1e-9
