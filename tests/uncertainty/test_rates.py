"""The measured rates, with a fifth of the runs and room for that."""

import math

import numpy as np
import pytest

from benchmarks import alert_rates, verdict_rates
from benchmarks.rates import CASES, needs_data
from tests.support import needs_shared


def bounded(limits):
    """The cases whose rate has a limit. The others are only published."""
    return [
        pytest.param(name, marks=[pytest.mark.slow, *[needs_shared] * needs_data(name)])
        for name, (least, most) in limits.items()
        if (least, most) != (0, 1)
    ]


def assert_between(rate, least, most, runs):
    low, high = (2 * math.sqrt(limit * (1 - limit) / runs) for limit in (least, most))
    assert least - low <= rate <= most + high


@pytest.mark.parametrize(
    "name", bounded({name: case[2:] for name, case in CASES.items() if "among 50" not in name})
)
def test_rate(name):
    case, runs, least, most = CASES[name]
    assert_between(case(np.random.default_rng(1), runs // 5), least, most, runs // 5)


@pytest.mark.parametrize(
    "name", bounded({name: case[2][1:] for name, case in verdict_rates.CASES.items()})
)
def test_verdict_rate(name):
    case, runs, (verdict, least, most) = verdict_rates.CASES[name]
    shares = verdict_rates.shares(case, np.random.default_rng(1), runs // 5)
    assert_between(shares[verdict], least, most, runs // 5)


@pytest.mark.slow
def test_the_alert_is_quiet_for_half_a_year_and_finds_planted_breaks():
    found = alert_rates.rates(alert_rates.simulated, range(182, 365), years=1, breaks=8, seed=1)
    assert (found.alarms, found.absences, found.tenfold_days) == (0, 0, 1)
    assert found.doubled_days <= 6 and found.still_found == 1 and found.dated >= 0.75
