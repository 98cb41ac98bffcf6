"""An argument that several analyses share has one name, type and default."""

import dataclasses
import inspect
import re
import subprocess
import sys
import typing
from collections import defaultdict

import pytest

import polars_nmae as pn
from polars_nmae.engine.options import Options
from tests.support import ROOT

ANALYSES = [
    pn.evaluate,
    pn.compare,
    pn.rank,
    pn.change,
    pn.worst_segments,
    pn.summarize,
    pn.report,
    pn.Summary.evaluate,
]
POSITIONAL = {"self", "data", "actual", "pred"}


def test_shared_arguments_have_one_type_and_default():
    seen = defaultdict(set)
    for analysis in ANALYSES:
        for name, parameter in inspect.signature(analysis).parameters.items():
            if name in POSITIONAL:
                continue
            # An analysis that cannot do without an argument leaves None out of its type.
            types = frozenset(typing.get_args(parameter.annotation) or [parameter.annotation])
            is_optional = type(None) in types
            seen[name, "type"].add(types - {type(None)})
            if parameter.default is not parameter.empty:
                seen[name, "default", is_optional].add(parameter.default)
    assert {key: values for key, values in seen.items() if len(values) > 1} == {}


@pytest.mark.parametrize("analysis", [pn.evaluate, pn.compare, pn.rank, pn.report])
def test_every_table_takes_the_options_on_rows_and_units(analysis):
    shared = {"by", "weight", "sum_to", "average_over", "history", "ci", "cluster", "time"}
    assert shared <= inspect.signature(analysis).parameters.keys()


def test_the_options_object_agrees_with_the_signatures():
    """An argument whose name differed from the field's would be passed over in silence."""
    own = {"metrics", "metric", "before", "after", "over", "max_depth", "min_rows", "top", "title"}
    declared = {field.name for field in dataclasses.fields(Options)}
    taken = {name for analysis in ANALYSES for name in inspect.signature(analysis).parameters}
    assert taken - POSITIONAL - own == declared


@pytest.mark.slow
def test_a_type_checker_sees_the_options_and_whether_the_result_is_lazy():
    program = """
import polars as pl
import polars_nmae as pn
lazy: pl.LazyFrame = pn.compare(pl.LazyFrame(), "y", "p", baseline="q", by="g")
eager: pl.DataFrame = pn.evaluate(data=pl.DataFrame(), actual="y", pred="p", ci=0.9)
pn.rank(pl.DataFrame(), "y", "p", bye="g")
"""
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file=",
        "--follow-imports=silent",
        "-c",
        program,
    ]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    assert set(re.findall(r"<string>:(\d+): error", printed)) == {"6"}
