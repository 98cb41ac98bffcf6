"""An argument that several analyses share has one name, type and default."""

import inspect
import typing
from collections import defaultdict

import pytest

import polars_nmae as pn

ANALYSES = [
    pn.evaluate,
    pn.compare,
    pn.rank,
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


@pytest.mark.parametrize("analysis", [a for a in ANALYSES if typing.get_overloads(a)])
def test_the_overloads_offer_what_the_function_takes(analysis):
    taken = {n: p.annotation for n, p in inspect.signature(analysis).parameters.items()}
    for overload in typing.get_overloads(analysis):
        named = dict(inspect.signature(overload).parameters)
        [options] = typing.get_args(named.pop("options").annotation)
        assert named.keys() | options.__annotations__.keys() == taken.keys()
        assert options.__annotations__.items() <= taken.items()
